"""Donation through `pliant.jit`, and its use of memory through `jax.jit` on the plugin too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal, run_python

import pliant

LARGE = 1 << 19  # elements: enough that XLA is asked for the memory at any call

MARKED = """
func.func @main(%x: tensor<?xf32> {MARK}, %y: tensor<f32>) -> (tensor<f32>, tensor<?xf32>) {
  %r = stablehlo.negate %x : tensor<?xf32>
  return %y, %r : tensor<f32>, tensor<?xf32>
}
"""


def xla_array(size, dtype=np.float32):
    """One whose memory is XLA's own."""
    return jnp.array(np.arange(size).astype(dtype)) + 0


def pliant_array(size, dtype=np.float32):
    return pliant.jit(lambda x: x + x - x, shapes="n")(np.arange(size).astype(dtype))


def address(array):
    return array.unsafe_buffer_pointer()


@pytest.fixture
def double():
    return pliant.jit(lambda x: x * 2, shapes="n", donate_argnums=0)


@pytest.mark.parametrize("make", [xla_array, pliant_array])
def test_results_keep_the_address_at_every_size(make, double):
    arrays = [make(size) for size in (5, LARGE, LARGE + 3)]
    with counting(traces=1, compiles=1):
        for x in arrays:
            size, start = x.size, address(x)
            y = double(x)
            z = double(y)
            assert (x.is_deleted(), y.is_deleted(), address(z)) == (True, True, start)
            assert_same(z, np.arange(size, dtype=np.float32) * 4)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.int8, jnp.complex64])
def test_other_element_types(dtype, double):
    x = xla_array(20, dtype)
    start = address(x)
    y = double(double(x))
    assert address(y) == start
    np.testing.assert_array_equal(y, np.arange(20).astype(dtype) * 4)


@pytest.mark.parametrize("make", [xla_array, pliant_array])
@pytest.mark.parametrize("share", [np.asarray, np.from_dlpack, lambda x: np.asarray(x)[3:]])
def test_memory_that_a_view_shares_is_not_overwritten(make, share, double):
    x = make(LARGE)
    view = share(x)
    before = view.copy()
    assert_same(double(x), np.arange(LARGE, dtype=np.float32) * 2)
    assert x.is_deleted()
    np.testing.assert_array_equal(view, before)


def test_numpy_memory_is_not_overwritten(double):
    host = np.ones(LARGE + 16, np.float32)
    host = host[-host.ctypes.data % 64 // 4 :][:LARGE]
    borrowed = jax.device_put(host)
    assert address(borrowed) == host.ctypes.data
    assert_same([double(host), double(borrowed)], [np.full(LARGE, 2, np.float32)] * 2)
    assert (host == 1).all()


def test_a_view_that_is_another_argument_is_read_unchanged():
    f = pliant.jit(lambda x, y: x + y[::-1], donate_argnums=0)
    x = pliant_array(100)
    assert_same(f(x, np.asarray(x)), np.full(100, 99, np.float32))


def test_sharded_arrays_keys_and_keywords():
    mesh = jax.make_mesh((2,), "i", axis_types=(jax.sharding.AxisType.Auto,))
    x = jax.device_put(normal(8), jax.NamedSharding(mesh, jax.P("i")))
    key = jax.random.key(1)
    f = pliant.jit(
        lambda k, x, key: (x * k, jax.random.fold_in(key, k)),
        static_argnums=0,
        donate_argnames=("x", "key"),
    )
    y, folded = f(3, key=key, x=x)
    assert (x.is_deleted(), key.is_deleted()) == (True, True)
    assert_same(y, normal(8) * 3)
    assert folded == jax.random.fold_in(jax.random.key(1), 3)


def test_results_that_need_the_old_values():
    def fun(a, b):
        return b + a.T, a @ b, a.sum()

    a, b = normal(40, 40), normal(40, 40, seed=1)
    f = pliant.jit(fun, shapes="n, n", donate_argnums=(0, 1))
    assert_same(f(jnp.array(a) + 0, jnp.array(b) + 0), jax.jit(fun)(a, b))


@pytest.mark.parametrize("fun", [jnp.sum, lambda x: x.astype(jnp.int32)])
def test_an_unusable_donation_warns_and_keeps_the_array(fun):
    x = xla_array(6)
    with pytest.warns(UserWarning, match=r"donated buffers were not usable.*f(loat)?32\[n\]"):
        assert_same(pliant.jit(fun, shapes="n", donate_argnums=0)(x), fun(x))
    assert not x.is_deleted()


def test_a_refused_call_leaves_its_arguments_intact():
    f = pliant.jit(
        lambda x, y: x + y,
        shapes="n",
        constraints=("n >= 4",),
        donate_argnums=0,
        compiler_options={"device_memory_size": 1000},
    )
    used = xla_array(8)
    f(used, normal(8))
    x, short, long = pliant_array(8), xla_array(2), xla_array(200)
    for args, error, message in [
        ((x, x), ValueError, "`x` is donated, so the same array cannot also be passed as `y`"),
        ((x, normal(9)), ValueError, "n=8"),
        ((x, used), ValueError, "`y`: the array has been deleted or donated"),
        ((short, normal(2)), ValueError, "n >= 4"),
        ((long, normal(200)), MemoryError, "needs 1600 bytes"),
    ]:
        with pytest.raises(error, match=message):
            f(*args)
        assert_same(args[0], np.arange(args[0].size, dtype=np.float32))


@pytest.mark.parametrize("mark", ["tf.aliasing_output = 1 : i32", "jax.buffer_donor = true"])
def test_marks_in_a_module_survive_saving(mark, tmp_path):
    pliant.compile(MARKED.replace("MARK", mark)).save(tmp_path / "f.pliant")
    f = pliant.load(tmp_path / "f.pliant")
    assert "donated to result1" in pliant.explain(f)
    x = xla_array(7)
    start = address(x)
    _, y = f(x, 1.0)
    assert (x.is_deleted(), address(y)) == (True, start)
    assert_same(y, -np.arange(7, dtype=np.float32))


@pytest.mark.parametrize("index", ["2 : i32", "-1 : i32", '"x"'])
def test_a_mark_must_name_a_result(index):
    with pytest.raises(ValueError, match=r"`arg0`.* result"):
        pliant.compile(MARKED.replace("MARK", f"tf.aliasing_output = {index}"))


def test_dropped_results_update_numpy_arrays_in_place():
    options = {"drop_donated_results": True}
    f = pliant.compile(MARKED.replace("MARK", "jax.buffer_donor = true"), compiler_options=options)
    x = normal(6)
    assert f(x, 3.0) == 3
    assert_same(x, -normal(6))
    for unfit in (x[::2], jnp.array(x), np.broadcast_to(x, 6)):
        with pytest.raises(ValueError, match="`arg0` is updated in place"):
            f(unfit, 3.0)
    with pytest.raises(ValueError, match="drop_donated_results is for modules"):
        pliant.jit(jnp.sin, compiler_options=options)(x)


PEAK_MEMORY = """
import re, jax, jax.numpy as jnp, numpy as np, pliant

def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

def check(fun, shapes, make_state, *others):
    small = make_state(8), *(other(8) for other in others)
    state, others = jax.block_until_ready((make_state(None), [other(None) for other in others]))
    # Compiling maps LLVM's pages, which are not the call's.
    if "pliant" in jax.config.jax_platforms:
        f = jax.jit(fun, donate_argnums=0)
        f.lower(state, *others).compile()
    else:
        f = pliant.jit(fun, shapes=shapes, donate_argnums=0)
    f(*small)
    addresses = lambda: [leaf.unsafe_buffer_pointer() for leaf in jax.tree.leaves(state)]
    before, size = addresses(), sum(leaf.nbytes for leaf in jax.tree.leaves(state))
    open("/proc/self/clear_refs", "w").write("5")  # resets the peak
    resident = kilobytes("VmRSS")
    for _ in range(3):
        state = f(state, *others)
        assert addresses() == before
    growth = 1024 * (kilobytes("VmHWM") - resident)
    assert growth < size / 10, (growth, size)
    return state

def adam(state, grads):
    params, mean, variance, count = state
    count += 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
    variance = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, variance, grads)
    step = lambda m, v: m / (1 - 0.9**count) / (jnp.sqrt(v / (1 - 0.999**count)) + 1e-8)
    params = jax.tree.map(lambda p, m, v: p - 0.01 * step(m, v), params, mean, variance)
    return params, mean, variance, count

def layers(value, rows):
    return {name: jnp.full((rows or 6144, width), value, jnp.float32)
            for name, width in [("w1", 1024), ("w2", 1000), ("bias", 3)]}

state = check(
    adam, (("n, _", "n, _", "n, _", None), "n, _"),
    lambda rows: (layers(1, rows), layers(0, rows), layers(0, rows), jnp.zeros((), jnp.int32)),
    lambda rows: layers(2, rows))
np.testing.assert_allclose(np.asarray(state[0]["w2"])[-1], 0.97, rtol=1e-4)
del state

cache = check(
    lambda cache, row, i: cache.at[i].set(cache[i] + row), ("n, _", None, None),
    lambda rows: jnp.ones((rows or 65536, 1024)), lambda _: jnp.ones(1024), lambda _: 5)
print(cache.nbytes >> 20, *np.asarray(cache)[4:7, 0])
"""


@pytest.mark.parametrize("platform", ["cpu", "pliant"])
def test_a_cache_and_an_optimiser_step_need_no_second_copy(platform):
    assert run_python(PEAK_MEMORY, JAX_PLATFORMS=platform) == "256 1.0 4.0 1.0\n"


def step(state, x):
    return [part + x.astype(part.dtype) for part in state]


@pytest.mark.parametrize("make", [xla_array, pliant_array])
def test_many_donated_arrays_stay_in_their_memory(make):
    f = pliant.jit(step, ("n", None), donate_argnums=0)
    types = [np.float32, jnp.bfloat16, np.int8, np.complex64, jnp.int4, np.float32]
    for size in (3, 5, 3):
        state = f(f([make(size, dtype) for dtype in types], jnp.ones(())), jnp.ones(()))
        old, starts = state, list(map(address, state))
        state = f(state, jnp.ones(()))
        assert all(part.is_deleted() for part in old)
        assert not any(part.committed for part in state)
        assert_same(state, [(np.arange(size) + 3).astype(dtype) for dtype in types])
        # The array of 4 bits is packed, and so copied.
        assert [address(part) for part in state[:4]] == starts[:4]


def test_a_view_of_one_of_many_donated_arrays_is_not_overwritten():
    f, state = pliant.jit(step, donate_argnums=0), [xla_array(3) for _ in range(5)]
    views = []
    for _ in range(4):
        views.append(np.asarray(state[2]))
        state = f(state, jnp.ones(()))
    assert [view[0] for view in views] == [0, 1, 2, 3]
    assert_same(state, 5 * [np.float32([4, 5, 6])])


def test_many_donated_arrays_keep_the_types_of_their_results():
    f = pliant.jit(
        lambda *xs: (jnp.full(3, 2.0), *(2 * x for x in xs[1:])), donate_argnums=range(5)
    )
    mesh = jax.make_mesh((2,), "i", axis_types=(jax.sharding.AxisType.Auto,))
    state = [jnp.full(3, 1.0), *(xla_array(3) for _ in range(4))]
    state[1] = jax.device_put(state[1], jax.devices()[0])
    with jax.set_mesh(mesh):
        for _ in range(3):
            state = f(*state)
    assert [part.weak_type for part in state] == [True] + 4 * [False]
    assert_same(state[1:], 4 * (np.float32([0, 8, 16]),))


def test_a_forked_child_donates_many_arrays():
    script = """
        import os, warnings, jax.numpy as jnp, numpy as np, pliant
        f = pliant.jit(lambda state: [part + 1 for part in state], donate_argnums=0)
        state = f([jnp.zeros(2) for _ in range(5)])
        with warnings.catch_warnings(action="ignore"):
            if os.fork() == 0:
                longer = f(f([np.zeros(3, np.float32)] * 5))
                print(np.asarray(f(state)[4]), np.asarray(longer[0]), flush=True)
                os._exit(0)
        os.wait()
    """
    assert run_python(script) == "[2. 2.] [2. 2. 2.]\n"
