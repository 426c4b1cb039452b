import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import normal
from jax.experimental.layout import Format, Layout
from platforms import placed, platforms_of

DTYPES = [
    *("bool", "int2", "int4", "int8", "int16", "int32", "int64"),
    *("uint2", "uint4", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("float4_e2m1fn", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn"),
    *("float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
]


def with_order(*major_to_minor):
    sharding = jax.sharding.make_single_device_sharding(jax.devices()[0])
    return Format(Layout(major_to_minor), sharding)


@pytest.mark.parametrize("name", DTYPES)
def test_each_element_type_goes_in_through_a_program_and_out(name):
    values = np.array([[1, -2, 1], [2, 1, -1]]).astype(jnp.dtype(name))
    with jax.enable_x64(True):
        result = np.asarray(jax.jit(jnp.transpose)(jax.device_put(values)))
    assert (result.dtype, result.tobytes()) == (values.dtype, values.T.tobytes())


@pytest.mark.parametrize(
    "view",
    [
        np.transpose,
        lambda x: x[::-1, 1:, ::2],
        lambda x: x[:, 1:3],
        lambda x: np.broadcast_to(x[0, 0], (3, 5)),
        lambda x: x[:0],
        lambda x: x[1, 2, 3, ...],
    ],
    ids=["transposed", "stepped", "sliced", "broadcast", "empty", "scalar"],
)
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.complex64])
def test_any_strides_go_in(view, dtype):
    values = view(placed(np.arange(60).reshape(3, 4, 5).astype(dtype), 0))
    np.testing.assert_array_equal(jax.device_put(values), values, strict=True)


def test_aligned_numpy_memory_is_borrowed_until_the_array_goes():
    values = placed(normal(100), 0)
    array = jax.device_put(values)
    assert array.unsafe_buffer_pointer() == values.ctypes.data
    alive = weakref.ref(values.base)
    del values
    gc.collect()
    assert alive() is not None
    del array
    gc.collect()
    assert alive() is None


def test_other_numpy_memory_is_copied_as_on_cpu():
    values = placed(normal(100), 16)
    array = jax.device_put(values)
    values[:] = 0
    np.testing.assert_array_equal(array, normal(100))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_numpy_gets_a_view_that_outlives_deletion(dtype):
    array = jnp.full(100_000, 3, dtype)
    view = np.asarray(array)
    assert view.ctypes.data == array.unsafe_buffer_pointer()
    assert not view.flags.writeable
    array.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        np.asarray(array)
    jnp.full(100_000, 4, dtype).block_until_ready()
    assert (view == 3).all()


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_dlpack_shares_memory_both_ways(dtype):
    array = jnp.arange(6, dtype=dtype)
    back = jnp.from_dlpack(array, copy=False)
    assert back.unsafe_buffer_pointer() == array.unsafe_buffer_pointer()
    assert (back.dtype, back.device) == (dtype, array.device)


def test_dlpack_with_numpy_and_with_cpu():
    array = jnp.arange(6.0)
    assert np.from_dlpack(array).ctypes.data == array.unsafe_buffer_pointer()
    values = placed(normal(8), 0)
    imported = jnp.from_dlpack(values, device=jax.devices()[0], copy=False)
    assert imported.unsafe_buffer_pointer() == values.ctypes.data
    on_cpu = jnp.from_dlpack(values, device=jax.devices("cpu")[0])
    assert platforms_of(on_cpu) == {"cpu"}
    np.testing.assert_array_equal(np.from_dlpack(on_cpu), values)


def test_arrays_move_between_platforms():
    array = jax.device_put(jax.device_put(normal(2, 3)), jax.devices("cpu")[0])
    assert platforms_of(array) == {"cpu"}
    back = jax.device_put(array, jax.devices()[0])
    assert platforms_of(back + 1) == {"pliant"}
    np.testing.assert_array_equal(back, normal(2, 3))


@pytest.mark.parametrize("kind", ["pinned_host", "unpinned_host"])
def test_memory_kinds(kind):
    array = jax.device_put(normal(4))
    assert array.sharding.memory_kind == "device"
    elsewhere = array.sharding.with_memory_kind(kind)
    moved = jax.device_put(array, elsewhere)
    doubled = jax.jit(lambda x: 2 * x, out_shardings=elsewhere)(array)
    assert (moved.sharding.memory_kind, doubled.sharding.memory_kind) == (kind, kind)
    back = jax.jit(lambda x: jax.device_put(x, jax.memory.Space.Device) + 1)(doubled)
    assert back.sharding.memory_kind == "device"
    np.testing.assert_array_equal(back, 2 * np.asarray(moved) + 1)


def test_layouts_order_the_memory_and_leave_the_values():
    values = normal(2, 3, 4)
    array = jax.device_put(values, with_order(2, 0, 1))
    assert array.format.layout.major_to_minor == (2, 0, 1)
    memory = np.ctypeslib.ctypes.c_float * 24
    stored = np.array(memory.from_address(array.unsafe_buffer_pointer()), np.float32)
    np.testing.assert_array_equal(stored, values.transpose(2, 0, 1).ravel())
    np.testing.assert_array_equal(array, values)
    with pytest.raises(BufferError, match="copy=False"):
        array.__dlpack__(copy=False)

    compiled = jax.jit(lambda x: x + 1, out_shardings=with_order(1, 2, 0)).lower(array).compile()
    assert compiled.input_formats[0][0].layout.major_to_minor == (2, 0, 1)
    assert compiled.output_formats.layout.major_to_minor == (1, 2, 0)
    np.testing.assert_array_equal(compiled(array), values + 1)


def test_an_open_layout_is_row_major_and_tiles_are_refused():
    sharding = with_order(0, 1).sharding
    result = jax.jit(jnp.negative, out_shardings=Format(Layout.AUTO, sharding))(normal(2, 3))
    assert result.format.layout.major_to_minor == (0, 1)
    tiled = Format(Layout((0, 1), tiling=((8, 128),)), sharding)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"T\(8,128\).*no tiles"):
        jax.jit(jnp.negative, out_shardings=tiled)(normal(2, 3))


def test_threads_share_arrays_and_programs():
    shared = jnp.arange(1000.0)
    step = jax.jit(lambda total, x: total + x, donate_argnums=0)

    def work(count):
        total = jnp.zeros(1000)
        for _ in range(count):
            total = step(total, shared)
            assert np.asarray(shared)[1] == 1
        return float(total[2])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(100, 104))) == [200, 202, 204, 206]
