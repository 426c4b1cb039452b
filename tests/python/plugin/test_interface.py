"""The C interface itself, which shows the fields of the options that jaxlib has no setter for."""

import ctypes
import re
import struct

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT, normal
from platforms import LIBRARY

MODULE = b"""
func.func @main(%x: tensor<2x3xf32>, %y: tensor<3x2xf32>) -> tensor<2x3xf32> {
  %t = stablehlo.transpose %y, dims = [1, 0] : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %sum = stablehlo.add %x, %t : tensor<2x3xf32>
  return %sum : tensor<2x3xf32>
}
"""
SLOTS = {
    "Error_Destroy": 0,
    "Error_Message": 1,
    "Event_Destroy": 5,
    "Client_Create": 10,
    "Client_Destroy": 11,
    "Client_Devices": 15,
    "Client_Compile": 20,
    "Client_BufferFromHostBuffer": 22,
    "Executable_Destroy": 40,
    "Executable_Serialize": 49,
    "LoadedExecutable_Destroy": 50,
    "LoadedExecutable_Execute": 55,
    "Executable_DeserializeAndLoad": 56,
    "Buffer_Destroy": 58,
    "Buffer_ToHostBuffer": 70,
    "Buffer_UnsafePointer": 73,
    "CopyToDeviceStream_Destroy": 77,
    "TopologyDescription_Destroy": 83,
    "ExecuteContext_Destroy": 99,
    "AsyncHostToDeviceTransferManager_Destroy": 101,
    "Client_DmaMap": 110,
    "LoadedExecutable_GetDeviceAssignment": 117,
    "Executable_GetCompileOptions": 124,
}


class PluginError(Exception):
    pass


def call(name, *inputs, after=(), outputs=0):
    """Calls a function whose fields are all words. Bytes stand for a pointer and a size."""
    library = ctypes.CDLL(str(LIBRARY))
    library.GetPjrtApi.restype = ctypes.POINTER(ctypes.c_size_t)
    function = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)(
        library.GetPjrtApi()[5 + SLOTS[name]]
    )
    args = struct_of(*inputs, *[0] * outputs, *after)
    if error := function(args):
        message = ctypes.string_at(*call("Error_Message", error, outputs=2)).decode()
        call("Error_Destroy", error)
        raise PluginError(message)
    start = len(struct_of(*inputs))
    return args[start : start + outputs]


def struct_of(*fields):
    words = []
    for value in fields:
        if isinstance(value, bytes):
            words += [ctypes.cast(value, ctypes.c_void_p).value, len(value)]
        else:
            words.append(value)
    return (ctypes.c_size_t * (len(words) + 2))(8 * (len(words) + 2), 0, *words)


def fetch(name, executable):
    data, size, owner, deleter = call(name, executable, outputs=4)
    message = ctypes.string_at(data, size)
    ctypes.CFUNCTYPE(None, ctypes.c_size_t)(deleter)(owner)
    return message


@pytest.fixture(scope="module")
def client():
    (handle,) = call("Client_Create", *[0] * 6, outputs=1)
    yield handle
    call("Client_Destroy", handle)


def compile_with(client, options, module=MODULE, format=b"mlir"):
    source = struct_of(module, format)
    return call("Client_Compile", client, ctypes.addressof(source), options, outputs=1)[0]


def load(client, saved):
    return call("Executable_DeserializeAndLoad", client, saved, outputs=1, after=(0, 0))[0]


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    return varint(number << 3) + varint(value)


def build(number, value):
    return field(3, field(number, value))


def override(name, value):
    return field(7, field(1, name) + field(2, value))


def f32(dims, minor_to_major, more_layout=b""):
    return (
        field(2, 11)
        + field(3, bytes(dims))
        + field(5, field(1, bytes(minor_to_major)) + more_layout)
    )


def tuple_of(*shapes):
    return field(2, 13) + b"".join(field(4, shape) for shape in shapes)


def assignment(device):
    return build(9, field(1, 1) + field(2, 1) + field(3, field(1, device)))


def gpu(major, more=b""):
    return field(8, field(1, field(16, field(1, major)) + more) + field(4, b"CUDA"))


REFUSED = [
    ("argument_layouts", field(1, f32([2, 3], [1, 0]))),
    ("argument_layouts", field(1, f32([2, 3], [1, 0])) * 2),
    ("compile_portable_executable", field(4, 1) + assignment(0)),
    ("profile_version", field(5, 3)),
    ("serialized_multi_slice_config", field(6, b"x")),
    ("target_config", field(8, b"")),
    ("target_config", gpu(7)),
    ("target_config", field(8, field(1, field(17, field(1, b"gfx90a"))))),
    ("target_config", gpu(9, field(15, 1000))),
    ("target_config", gpu(9) + override(b"device", field(1, b"cpu"))),
    ("device_memory_size", gpu(9, field(14, 10))),
    ("compiler_variant", field(11, b"other")),
    ("device_ordinal", build(1, 1)),
    ("result_layout", build(2, f32([2, 3], [1, 0], field(6, b"")))),
    ("result_layout", build(2, f32([3, 2], [1, 0]))),
    ("xla_dump_hlo_as_html", build(3, field(116, 1))),
    ("num_replicas", build(4, 2)),
    ("num_partitions", build(5, 2)),
    ("use_auto_spmd_partitioning", build(7, 1)),
    ("device_assignment", assignment(1)),
    ("device_assignment", assignment(0) + build(5, 2)),
    ("device_assignment", build(9, field(3, field(1, 0)) * 2) + build(5, 2)),
    ("comp_envs", build(13, field(1, b""))),
    ("fdo_profile", build(14, b"profile")),
    ("device_memory_size", build(15, 10)),
    ("auto_spmd_partitioning_mesh_shape", build(16, b"\2\2")),
    ("auto_spmd_partitioning_mesh_ids", build(17, b"\0\1")),
    ("exec_time_optimization_effort", build(20, 2.0)),
    ("memory_fitting_effort", build(21, -2.0)),
    ("optimization_level", build(24, 5)),
    ("memory_fitting_level", build(25, 5)),
    ("drop_donated_results", override(b"drop_donated_results", field(2, 1))),
    ("vector_bits", override(b"vector_bits", field(3, 100))),
    ("isa", override(b"isa", field(1, b"z80"))),
]
ACCEPTED = {
    "parameter_is_tupled_arguments": field(2, 1),
    "compile_portable_executable": field(4, 1),
    "profile_version": field(5, -1),
    "target_config": gpu(9, field(14, 80 << 30)),
    "allow_in_place_mlir_modification": field(9, 1),
    "matrix_unit_operand_precision": field(10, 2),
    "device_ordinal": build(1, 0),
    "debug_options": build(3, field(31, 3) + field(61, b"/cuda") + field(113, 0)),
    "use_spmd_partitioning": build(6, 1),
    "deduplicate_hlo": build(8, 1),
    "device_assignment": assignment(0),
    "alias_passthrough_params": build(10, 1),
    "run_backend_only": build(11, 1),
    "allow_spmd_sharding_propagation_to_output": build(12, b"\1"),
    "device_memory_size": build(15, 1 << 20),
    "allow_spmd_sharding_propagation_to_parameters": build(18, b"\1\1"),
    "use_shardy_partitioner": build(19, 1),
    "exec_time_optimization_effort": build(20, -0.5),
    "process_index": build(22, 1),
    "process_count": build(23, 2),
    "optimization_level": build(24, 39),
    "slice_size": build(26, 4),
    "env_option_overrides": override(b"memory_fitting_effort", b"\x21" + struct.pack("<d", 0.5)),
}


@pytest.mark.parametrize(
    ("name", "options"), REFUSED, ids=[f"{i}-{name}" for i, (name, _) in enumerate(REFUSED)]
)
def test_what_cannot_be_honoured_is_refused_by_name(client, name, options):
    with pytest.raises(PluginError, match=name):
        compile_with(client, options)


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted_options_survive_serialisation(client, name):
    options = ACCEPTED[name] + field(1000, b"a field of the future")
    saved = fetch("Executable_Serialize", compile_with(client, options))
    assert saved.endswith(field(2, options) + field(3, b"pliant"))
    assert fetch("Executable_GetCompileOptions", load(client, saved)) == options


def test_a_target_config_gives_code_for_a_gpu_that_need_not_be_there(client):
    assert b".target sm_80" in fetch("Executable_Serialize", compile_with(client, gpu(12)))
    with pytest.raises(PluginError, match="cannot use several GPUs"):
        compile_with(client, gpu(9) + build(4, 2))


def test_the_highest_operand_precision_keeps_tf32_out_of_a_gpus_matmul(client):
    module = b"""func.func @main(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
      %square = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
          : (tensor<1024x1024xf32>, tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
      return %square : tensor<1024x1024xf32>
    }"""
    for precision, uses_tf32 in (0, True), (1, True), (2, False):
        executable = compile_with(client, gpu(9) + field(10, precision), module)
        assert (b".tf32.tf32" in fetch("Executable_Serialize", executable)) == uses_tf32


def test_the_manual_has_every_field():
    names = set(re.findall(r"\w+", (ROOT / "docs/plugin.md").read_text()))
    assert {*dict(REFUSED), *ACCEPTED} - names <= {"vector_bits", "isa"}


def test_damaged_input_is_an_error(client):
    saved = fetch("Executable_Serialize", compile_with(client, b""))
    for size in range(0, len(saved), 37):
        with pytest.raises(PluginError, match=r"damaged|not Pliant's"):
            load(client, saved[:size])
    with pytest.raises(PluginError, match='pjrt_client_name is "cpu"'):
        load(client, saved + field(3, b"cpu"))
    with pytest.raises(PluginError, match="damaged"):
        load(client, saved[:200] + bytes([saved[200] ^ 1]) + saved[201:])
    for options in (b"\xff", field(3, 1), build(1, b"x"), field(3, b"\x12\x7f")):
        with pytest.raises(PluginError, match="damaged"):
            compile_with(client, options)
    with pytest.raises(PluginError, match=r"\{0,0\} is not an order of 2 axes"):
        compile_with(client, build(2, f32([2, 3], [0, 0])))
    with pytest.raises(PluginError, match="cannot read the bytecode"):
        compile_with(client, b"", module=b"ML\xefR\x0d")
    with pytest.raises(PluginError, match='not the format "hlo"'):
        compile_with(client, b"", format=b"hlo")


def test_an_unused_slot_names_itself_and_a_short_struct_is_not_written(client):
    with pytest.raises(PluginError, match="does not implement PJRT_Client_DmaMap"):
        call("Client_DmaMap", client, 0, 0)
    with pytest.raises(PluginError, match=r"before 0\.104"):
        call("Client_Compile", client)


def test_a_portable_executable_has_no_device_until_it_runs(client):
    module = b"""func.func @main() -> tensor<3xi32> {
      %counts = stablehlo.iota dim = 0 : tensor<3xi32>
      return %counts : tensor<3xi32>
    }"""
    assert fetch("LoadedExecutable_GetDeviceAssignment", compile_with(client, b"", module))
    executable = compile_with(client, field(4, 1), module)
    assert fetch("LoadedExecutable_GetDeviceAssignment", executable) == b""

    device = ctypes.c_size_t.from_address(call("Client_Devices", client, outputs=2)[0]).value
    options, no_arguments, result = struct_of(*[0] * 7), ctypes.c_size_t(), ctypes.c_size_t()
    results = ctypes.pointer(result)
    call(
        "LoadedExecutable_Execute",
        *(executable, ctypes.addressof(options), ctypes.addressof(no_arguments), 1, 0),
        *(ctypes.addressof(results), 0, device),
    )
    (address,) = call("Buffer_UnsafePointer", result.value, outputs=1)
    assert list((ctypes.c_int32 * 3).from_address(address)) == [0, 1, 2]
    call("Buffer_Destroy", result.value)


def execute(executable, arguments=0, count=0, results=0):
    """On one device, with null for the options, the events and the device."""
    call("LoadedExecutable_Execute", executable, 0, arguments, 1, count, results, 0, 0)


def test_lists_that_are_empty_may_be_null(client):
    def compile_without_options(module):
        source = struct_of(module, b"mlir")
        return call("Client_Compile", client, ctypes.addressof(source), 0, 0, outputs=1)[0]

    execute(compile_without_options(b"func.func @main() { return }"))
    executable = compile_without_options(b"""func.func @main() -> tensor<i32> {
      %seven = stablehlo.constant dense<7> : tensor<i32>
      return %seven : tensor<i32>
    }""")
    saved = fetch("Executable_Serialize", executable)
    (loaded,) = call("Executable_DeserializeAndLoad", client, saved, outputs=1, after=(0, 99))
    result = ctypes.c_size_t()
    results = ctypes.pointer(result)
    execute(loaded, results=ctypes.addressof(results))
    (address,) = call("Buffer_UnsafePointer", result.value, outputs=1)
    assert ctypes.c_int32.from_address(address).value == 7
    call("Buffer_Destroy", result.value)

    # An f32[0] without data, strides, a device, a memory or a layout.
    dims = ctypes.c_int64(0)
    fields = client, 0, 11, ctypes.addressof(dims), 1, *[0] * 6
    _, empty = call("Client_BufferFromHostBuffer", *fields, outputs=2)
    assert call("Buffer_ToHostBuffer", empty, 0, 0, outputs=2)[0] == 0
    call("Buffer_Destroy", empty)


def test_a_null_list_that_is_needed_is_an_error(client):
    executable = compile_with(client, b"")
    nulls = ctypes.pointer((ctypes.c_size_t * 2)())
    with pytest.raises(PluginError, match="2 arguments, but their list is null"):
        execute(executable, count=2)
    with pytest.raises(PluginError, match="has results, but their list is null"):
        execute(executable, ctypes.addressof(nulls), 2)
    with pytest.raises(PluginError, match="argument 0 of main is null"):
        execute(executable, ctypes.addressof(nulls), 2, ctypes.addressof(nulls))


@pytest.mark.parametrize("name", [name for name in SLOTS if name.endswith("_Destroy")])
def test_destroying_null_does_nothing(name):
    call(name, 0)


def run_with(options):
    """Runs MODULE through jaxlib, and gives its executable and its result."""
    backend = jax.extend.backend.get_backend()
    parsed = type(jax.extend.backend.get_compile_options(1, 1)).ParseFromString(
        options + field(3, field(1, -1) + field(4, 1) + field(5, 1))
    )
    executable = backend.compile_and_load(MODULE.decode(), backend.devices()[:1], parsed)
    results = executable.execute_sharded(jax.device_put([normal(2, 3), normal(3, 2)]))
    ((result,),) = results.disassemble_into_single_device_arrays()
    np.testing.assert_array_equal(result, normal(2, 3) + normal(3, 2).T)
    return executable, result


def orders(layouts):
    return [str(layout) for layout in layouts]


def test_layouts_in_the_options():
    shapes = f32([2, 3], [0, 1]), f32([3, 2], [1, 0])
    result_layout = build(2, f32([2, 3], [0, 1]))
    executable, result = run_with(field(1, shapes[0]) + field(1, shapes[1]) + result_layout)
    assert orders(executable.get_parameter_layouts()) == ["{0,1}", "{1,0}"]
    assert orders(executable.get_output_layouts()) == ["{0,1}"]
    stored = (ctypes.c_float * 6).from_address(result.unsafe_buffer_pointer())
    np.testing.assert_array_equal(stored, np.asarray(result).T.ravel())

    executable, _ = run_with(field(1, tuple_of(*shapes)) + field(2, 1))
    assert orders(executable.get_parameter_layouts()) == ["{0,1}", "{1,0}"]


def test_dump_options_of_xla_flags_and_of_compiler_options(tmp_path):
    run_with(build(3, field(109, bytes(tmp_path / "flags"))))
    assert list((tmp_path / "flags").iterdir())
    options = {"xla_dump_to": str(tmp_path / "own"), "xla_dump_hlo_module_re": "jit_cos"}
    for fun in (jnp.sin, jnp.cos):
        jax.jit(fun, compiler_options=options)(1.0)
    assert {"jit_cos" in path.name for path in (tmp_path / "own").iterdir()} == {True}


def test_a_misspelt_option_gets_the_nearest_name():
    with pytest.raises(jax.errors.JaxRuntimeError, match="the nearest is run_backend_only"):
        jax.jit(jnp.sin, compiler_options={"run_backed_only": True})(1.0)


def test_an_option_of_xlas_is_ignored_unless_it_demands_something():
    options = {"xla_cpu_enable_fast_math": False, "xla_gpu_autotune_level": 0}
    assert jax.jit(lambda x: x + 1, compiler_options=options)(1) == 2
    assert jax.jit(lambda x: x + 2).lower(1).compile(options)(1) == 3
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"xla_cpu_ftz .* denormal"):
        jax.jit(jnp.sin, compiler_options={"xla_cpu_ftz": False})(1.0)


def test_a_client_option_that_pliant_uses_must_have_its_type():
    name, value = b"num_devices", b"2"
    option = struct_of(name, 0, value)  # The type 0 is a string.
    with pytest.raises(PluginError, match="num_devices must be an integer"):
        call("Client_Create", ctypes.addressof(option), 1, *[0] * 4, outputs=1)
