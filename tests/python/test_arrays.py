"""Arrays on their way in and out."""

import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal, run_python

import pliant

DTYPES = [
    *(np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
    *(np.float16, jnp.bfloat16, np.float32, np.float64),
]

flip = pliant.jit(lambda x: x[::-1], shapes=("n, m",))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_element_type_passes_both_ways(dtype):
    flip = pliant.jit(lambda x: x[::-1], shapes=("n, m",))
    x = (np.arange(15).reshape(5, 3) % 4).astype(dtype)
    with jax.enable_x64(True), counting(traces=1):
        np.testing.assert_array_equal(flip(x), x[::-1], strict=True)
        np.testing.assert_array_equal(flip(jnp.asarray(x)), x[::-1], strict=True)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def read_only(x):
    x.flags.writeable = False
    return x


def sharded(x):
    mesh = jax.sharding.Mesh(jax.devices(), "d")
    return jax.device_put(x, jax.NamedSharding(mesh, jax.P("d")))


LAYOUTS = {
    "strided": lambda x: x[::2, 1::3],
    "reversed": lambda x: x[::-1],
    "column-major": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "unaligned": unaligned,
    "read-only": read_only,
    "other byte order": lambda x: x.astype(">f4"),
    "wide, in the other byte order": lambda x: x.astype(">f8").T,
    "subclass": lambda x: x.view(type("Subclass", (np.ndarray,), {})),
    "column-major in JAX": lambda x: jnp.from_dlpack(np.asfortranarray(x)),
    "on another device": lambda x: jax.device_put(x, jax.devices()[1]),
    "sharded": sharded,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_is_read_right(layout):
    x, f = layout(normal(6, 8)), pliant.jit(lambda x: x[::-1], shapes=("n, m",))
    for _ in range(2):  # The first call takes another path than later ones.
        np.testing.assert_array_equal(f(x), np.asarray(x, np.float32)[::-1], strict=True)


def test_results_are_ordinary_uncommitted_arrays():
    y = flip(normal(4, 3))
    assert type(y) is type(jnp.zeros(1))
    assert (y.committed, y.devices()) == (False, {jax.devices()[0]})
    assert_same(jax.jit(lambda y: y + 1, donate_argnums=0)(y), normal(4, 3)[::-1] + 1)


def test_results_own_their_memory():
    identity = pliant.jit(lambda x: x, shapes=("n",))
    x = np.zeros(1000, np.float32)
    results = []
    for value in range(5):
        x[:] = value
        results.append(identity(x))
    views = [np.asarray(y) for y in results]
    del identity, results
    flip(normal(10, 100))
    np.testing.assert_array_equal(views, np.repeat(np.arange(5.0)[:, None], 1000, 1))


def test_a_call_waits_for_an_argument_that_jax_is_still_computing():
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 100, lambda _, x: jnp.sqrt(x * x) + 1, x))
    for dtype in (np.float32, jnp.bfloat16):
        x = jnp.zeros((300, 300), dtype)
        flip(x)
        np.testing.assert_array_equal(flip(slow(x)), np.full(x.shape, 100, dtype))


def test_nothing_is_copied_in_or_out():
    """A copy of any of these arrays of 128 MiB would show in the peak of resident memory."""
    growth = run_python("""
        import jax.numpy as jnp, numpy as np, pliant

        def mebibytes(key):
            line = next(line for line in open("/proc/self/status") if line.startswith(key))
            return int(line.split()[1]) >> 10

        def growth(f, x):
            f(x[:5])
            open("/proc/self/clear_refs", "w").write("5")  # resets the peak
            before = mebibytes("VmRSS")
            kept.append(np.asarray(f(x)))
            return mebibytes("VmHWM") - before

        kept = []
        for dtype in (np.float32, jnp.bfloat16):
            count = 2**27 // np.dtype(dtype).itemsize
            for x in (np.ones(count, dtype), jnp.ones(count, dtype).block_until_ready()):
                kept.append(x)
                print(round(growth(pliant.jit(lambda x: x[-1], shapes="n"), x) / 128))
            print(round(growth(pliant.jit(lambda x: -x, shapes="n"), x) / 128))
    """)
    assert growth.split() == ["0", "0", "1"] * 2


def test_a_dropped_result_gives_its_memory_to_the_next_call():
    x = normal(256, 256)
    flip(x)
    assert len({flip(x).unsafe_buffer_pointer() for _ in range(5)}) == 1


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_an_array_that_comes_in_every_call_is_read_anew(dtype):
    host = np.zeros(64 + 4, dtype)
    host = host[-host.ctypes.data % 64 // host.itemsize :][:4]
    f, w = pliant.jit(jnp.negative), jax.device_put(host)
    assert w.unsafe_buffer_pointer() == host.ctypes.data
    for value in range(5):
        host[:] = value
        assert f(w).tolist() == [-value] * 4
    w.delete()
    with pytest.raises(ValueError, match="deleted or donated"):
        f(w)


def test_such_an_array_is_not_kept_and_not_mistaken_for_its_successor():
    f, donate = pliant.jit(jnp.negative), jax.jit(jnp.negative, donate_argnums=0)
    for value in range(20):
        w = jnp.full(value % 3 + 1, value, np.float32)
        assert [f(w)[0] for _ in range(3)] == [-value] * 3
        donate(w)
        assert w.is_deleted()
        alive = weakref.ref(w)
        del w
        assert alive() is None
