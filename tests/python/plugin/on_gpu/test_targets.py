"""Compiles for a GPU that is described and not there, and the choice of a client's device."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal, run_python
from jax.experimental import serialize_executable, topologies
from test_interface import PluginError, build, client, compile_with  # noqa: F401

H100 = """
# As XLA's own descriptions are written.
gpu_device_info {
  threads_per_block_limit: 1024
  threads_per_warp: 32
  clock_rate_ghz: 1.98
  device_memory_size: 84942979072
  shared_memory_per_block_optin: 232448
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  scalar_unit_description { rate_infos { key: 4 value < units_per_core: 64, ops: [1, 2]; > } }
}
platform_name: "CUDA"
device_description_str: "NVIDIA H100 \\"SXM\\" # 80 GB }"
"""


def compile_for(function, *shape, **topology):
    (device,) = topologies.get_topology_desc(platform="pliant", **topology).devices
    sharding = jax.sharding.make_single_device_sharding(device)
    return jax.jit(function).lower(jax.ShapeDtypeStruct(shape, "f4", sharding=sharding)).compile()


def test_a_compile_for_a_topology_can_be_examined_saved_and_loaded():
    compiled = compile_for(jnp.sin, 5, 3, target_config=H100, topology="1x1x1")
    assert compiled.memory_analysis().argument_size_in_bytes == 60
    assert compiled.cost_analysis()["transcendentals"] == 15
    loaded = serialize_executable.deserialize_and_load(*serialize_executable.serialize(compiled))
    with counting(compiles=0, gpu_launches=1):
        assert_same(loaded(normal(5, 3)), np.sin(normal(5, 3)))


def test_a_program_must_fit_the_memory_that_is_described():
    small = H100.replace("84942979072", "10000")
    compile_for(jnp.sin, 1000, target_config=small)
    with pytest.raises(jax.errors.JaxRuntimeError, match="device_memory_size is 10000"):
        compile_for(jnp.sin, 2000, target_config=small)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("major: 9", "major: 7 minor: 5", "an sm_75 GPU, but Pliant needs sm_80 or later"),
        ("cuda_compute", "rocm_compute", "a GPU of AMD's"),
        ("cuda_compute", "oneapi_compute", "a GPU of Intel's"),
        ('"CUDA"', '"SYCL"', 'the platform "SYCL"'),
        ("cuda_compute", "other", "has no gpu_device_info.cuda_compute_capability"),
        ("warp: 32", "warp: 64", "threads_per_warp 64"),
        (
            "limit: 1024",
            "limit: 512",
            "threads_per_block_limit 512, but Pliant's kernels need 1024",
        ),
        ("232448", "65536", "shared_memory_per_block_optin 65536"),
        ("84942979072", "lots", 'damaged: device_memory_size is "lots"'),
        ("}\nplatform", "platform", "damaged: expected the name of a field on line 13"),
        ('GB }"', "", "damaged: expected the end of a string on line 13"),
        ("key: 4", "a {" * 100, "damaged: expected fewer nested messages"),
    ],
)
def test_a_gpu_that_pliant_cannot_use_is_refused_by_name(old, new, message):
    with pytest.raises((NotImplementedError, jax.errors.JaxRuntimeError), match=message):
        compile_for(jnp.sin, 3, target_config=H100.replace(old, new))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topology": "1x1x8"}, 'cannot be "1x1x8": it has one device'),
        ({"device": "cpu", "target_config": H100}, "describes a GPU, but the option device is cpu"),
        ({"device": "tpu"}, "device is cpu or cuda"),
        ({"chips": "4"}, 'unknown topology option "chips"'),
    ],
)
def test_a_topology_that_cannot_be_is_refused(options, message):
    with pytest.raises((NotImplementedError, jax.errors.JaxRuntimeError), match=message):
        compile_for(jnp.sin, 3, **options)


def test_an_executable_is_not_loaded_for_another_device_unless_it_chose_that():
    saved = serialize_executable.serialize(compile_for(jnp.negative, 3, device="cpu"))
    with pytest.raises(jax.errors.JaxRuntimeError, match="for the device cpu, but the client's is"):
        serialize_executable.deserialize_and_load(*saved)

    chosen = jax.jit(jnp.negative, compiler_options={"device": "cpu"}).lower(normal(3)).compile()
    loaded = serialize_executable.deserialize_and_load(*serialize_executable.serialize(chosen))
    with counting(gpu_launches=0):
        assert_same(loaded(normal(3)), -normal(3))


def test_an_export_for_cuda_runs_with_fixed_sizes_or_with_symbols():
    for spec in "3", "n":
        specs = jax.export.symbolic_args_specs((normal(3),), (spec,))
        exported = jax.export.export(jax.jit(jnp.negative), platforms=["tpu", "cuda"])(*specs)
        for call in exported.call, jax.jit(exported.call):
            with counting(gpu_launches=1):
                assert_same(call(normal(3)), -normal(3))


def test_several_devices_in_one_program_are_refused(client):  # noqa: F811
    with pytest.raises(PluginError, match="for 2 devices, but Pliant cannot use several GPUs"):
        compile_with(client, build(4, 2))


def test_a_process_without_a_gpu_compiles_and_then_finds_one(emulator, tmp_path):
    script = f"""
        import ctypes, os, pickle, jax, jax.numpy as jnp, numpy as np
        from jax.experimental import serialize_executable

        def attempt(function):
            try:
                print(function())
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                print(error)

        compiled = jax.jit(jnp.negative).lower(jax.ShapeDtypeStruct((3,), "f4")).compile()
        with open("{tmp_path}/saved", "wb") as file:
            pickle.dump(serialize_executable.serialize(compiled), file)
        attempt(lambda: jax.device_put(1))
        ctypes.CDLL("{emulator._name}")
        os.environ["PLIANT_EMULATOR_DEVICES"] = "0"
        attempt(lambda: jnp.arange(3))
        os.environ.update(PLIANT_EMULATOR_DEVICES="2", PLIANT_EMULATOR_MEMORY=str(1 << 22))
        attempt(lambda: jnp.zeros(1 << 21))
        attempt(lambda: [jnp.zeros(1 << 19) for _ in range(3)])
        attempt(lambda: jax.device_put(np.zeros(1 << 21, "f4")))
        attempt(lambda: (jnp.arange(2), len(jax.devices())))
    """
    lines = run_python(script, LD_LIBRARY_PATH="").splitlines()
    no_driver, no_device, too_large, call, transfer, works = lines
    assert "needs an NVIDIA driver" in no_driver
    assert "the NVIDIA driver finds none" in no_device
    assert "device_memory_size is 4194304" in too_large
    for message, size in (call, 2 << 20), (transfer, 8 << 20):
        assert message.startswith("RESOURCE_EXHAUSTED")
        assert f"cannot allocate {size} bytes of the GPU's memory" in message
    assert works == "(Array([0, 1], dtype=int32), 1)"

    saved = pickle.loads((tmp_path / "saved").read_bytes())
    with counting(compiles=0, gpu_launches=1):
        assert_same(serialize_executable.deserialize_and_load(*saved)(normal(3)), -normal(3))


@pytest.mark.slow
@pytest.mark.usefixtures("emulator")
def test_an_old_gpu_is_named_and_the_cpu_stays_at_hand():
    script = """
        import jax, jax.numpy as jnp
        try:
            jnp.arange(3)
        except jax.errors.JaxRuntimeError as error:
            print(error)
        with jax.default_device(jax.devices("cpu")[0]):
            print(jnp.arange(3))
    """
    refusal, works = run_python(script, PLIANT_EMULATOR_CAPABILITY="7.5").splitlines()
    assert "compute capability 7.5" in refusal
    assert works == "[0 1 2]"


@pytest.mark.slow
@pytest.mark.usefixtures("emulator")
def test_a_kernel_that_fails_after_its_call_has_returned_is_reported_by_its_results():
    script = """
        import jax, jax.numpy as jnp, numpy as np
        x = jax.jit(lambda x: jax.lax.fori_loop(0, 10**6, lambda _, x: jnp.sin(x), x))(1.0)
        for use in jax.block_until_ready, np.asarray:
            try:
                use(x)
            except jax.errors.JaxRuntimeError as error:
                print(error)
    """
    errors = run_python(script, PLIANT_EMULATOR_WATCHDOG="1000").splitlines()
    assert ["a kernel has failed on the GPU" in error for error in errors] == [True, True]


@pytest.mark.slow
def test_a_process_exits_cleanly_with_work_in_the_queue():
    script = """
        import jax.numpy as jnp
        x = jnp.arange(1e4)
        for _ in range(50):
            x = jnp.sin(x)
        x.copy_to_host_async()
    """
    assert run_python(script) == ""


@pytest.mark.slow
def test_each_way_to_choose_the_device_has_entries_of_its_own_in_the_persistent_cache(tmp_path):
    script = """
        import jax, numpy as np, pliant
        for options in {}, {"device": "cpu"}, {"device": "cuda"}:
            before = pliant.stats()
            result = jax.jit(lambda x: 3 * x, compiler_options=options)(np.float32([1, 2]))
            assert result.tolist() == [3, 6]
            print(*(pliant.stats()[key] - before[key] for key in ("compiles", "gpu_launches")))
    """

    def run(**environment):
        return run_python(
            script,
            JAX_COMPILATION_CACHE_DIR=str(tmp_path),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
            **environment,
        ).splitlines()

    assert run(PLIANT_DEVICE="cpu") == ["1 0", "1 0", "1 1"]
    assert run(PLIANT_DEVICE="cuda") == ["1 1", "1 0", "1 1"]
    option = "JAX_PJRT_CLIENT_CREATE_OPTIONS"
    assert run(PLIANT_DEVICE="", **{option: "device:cuda"}) == ["0 1", "0 0", "0 1"]
    assert run(PLIANT_DEVICE="cuda", **{option: "device:cpu"}) == ["0 0", "0 0", "0 1"]
