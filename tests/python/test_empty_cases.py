"""An Executable takes the empty arrays for which its function takes another branch."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import fails, succeeds
from helpers import assert_same, counting, normal
from jax import lax

import pliant

KEY = jax.random.key(0)
WEIGHTS = normal(256, 256)


def mean_or_zero(x):
    return x.mean() if x.shape[0] > 0 else 0.0


def each_apart(x, y):
    if x.size == 0:
        return y.max() if y.size else jnp.float32(-1)
    return x.min() if y.size == 0 else x[-1] * y[-1]


BRANCHES = {
    "each_apart": each_apart,
    "only_both": lambda x, y: jnp.append(x, y).max() if x.size + y.size > 0 else jnp.float32(7),
    "weak_type": lambda x, y: (mean_or_zero(x), 1.0 if y.size > 0 else x.sum()),
    "longer": lambda x, y: jnp.outer(x, y) if x.size > 0 else jnp.ones((y.size + 2, 3)),
    "fixed_size": lambda x, y: jnp.ones(3) * x[0] if x.size > 0 else y,
    "no_divisor": lambda x, y: x * (y.size // x.size) if x.size > 0 else x,
    "keys": lambda x, y: jax.random.split(KEY, x.size if x.size > 0 else 2),
    "complex": lambda x, y: jax.lax.complex(x, -x) if x.size > 0 else y * 1j,
    "loop": lambda x, y: lax.scan(lambda a, t: (a + t, a), y, x) if x.size > 0 else (-y, y[None]),
    "selection": lambda x, y: (jnp.outer(x, y)[x > 0], y) if x.size > 0 else (y[None], -y),
    "two_selections": lambda x, y: x[x > 0].sum() if x.size > 0 else y[y < 0].sum(),
    "solve": lambda x, y: jnp.linalg.solve(jnp.diag(2 + x * x), jnp.outer(x, y)),
    "det": lambda x, y: jnp.linalg.det(jnp.diag(2 + x * x)),
    "window": lambda x, y: jnp.hanning(x.size),
    "op_requirement": lambda x, y: lax.linalg.lu(jnp.eye(x.size, y.size))[0],
    "gradient": jax.grad(lambda x, y: (jnp.unwrap(jnp.outer(x, y)) ** 2).sum()),
}


def plain_data(tree):
    def data(x):
        return jax.random.key_data(x) if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x

    return jax.tree.map(data, tree)


@pytest.mark.parametrize("name", BRANCHES)
def test_a_saved_function_takes_its_branch_for_empty_arrays(name, tmp_path):
    fun = BRANCHES[name]
    pliant.jit(fun, shapes=("n", "m")).compile(normal(5), normal(4)).save(tmp_path / "f.pliant")
    loaded = pliant.load(tmp_path / "f.pliant")
    plain = fun if "selection" in name else jax.jit(fun)
    for n, m in itertools.product((7, 0), (6, 0)):
        args = jnp.asarray(normal(n)), jnp.asarray(normal(m, seed=1))
        got, want = plain_data(loaded(*args)), plain_data(plain(*args))
        assert_same(got, want)
        assert jax.tree.map(jax.typeof, got) == jax.tree.map(jax.typeof, want)


def test_the_command_takes_an_empty_array(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    f = pliant.jit(lambda x: x[1:] if x.shape[0] > 1 else jnp.ones(2), shapes="n")
    f.compile(normal(5)).save("f.pliant")
    for n, want in [(0, np.ones(2, np.float32)), (4, normal(4)[1:])]:
        np.save("x.npy", normal(n))
        assert succeeds("run", "f.pliant", "x.npy", "-o", "out/") == f"result0: f32[{want.size}]\n"
        assert_same(np.load("out/result0.npy"), want)
    np.save("x.npy", normal(1))
    assert "the guard `n > 1`" in fails("run", "f.pliant", "x.npy", "-o", "out/")


def raises(x):
    raise KeyError(x)


UNLIKE = {
    "error": raises,
    "error_of_jax": lambda x: lax.slice(x, (1,), (0,)),
    "structure": lambda x: (x, x),
    "element_type": lambda x: x.astype(int),
    "rank": lambda x: x[None],
    "size_from_data": lambda x: jnp.zeros(x.sum().astype(int)),
}


@pytest.mark.parametrize("name", UNLIKE)
def test_the_guard_stays_if_the_empty_case_is_unlike_the_others(name):
    executable = pliant.jit(lambda x: -x if x.size > 0 else UNLIKE[name](x), "n").compile(normal(3))
    assert_same(executable(normal(2)), -normal(2))
    with pytest.raises(ValueError, match=r"the guard `n > 0` .* has n=0"):
        executable(normal(0))


def test_each_case_has_its_own_guards():
    def fun(x, y):
        if x.size == 0:
            return y * 2 if y.size > 3 else y * 3
        return y + x[0] if y.size < 6 else y

    executable = pliant.jit(fun, shapes=("n", "m")).compile(normal(2), normal(5))
    for n, m in [(0, 9), (3, 2), (0, 0)]:
        assert_same(executable(normal(n), normal(m)), fun(normal(n), normal(m)))
    with pytest.raises(ValueError, match=r"the guard `m > 3` .* has m=2"):
        executable(normal(0), normal(2))
    with pytest.raises(ValueError, match=r"the guard `m < 6` .* has m=9"):
        executable(normal(3), normal(9))


def test_a_pin_of_an_empty_case_leaves_the_others_open():
    f = pliant.jit(
        lambda x, y: y + x[0] if x.size > 0 else y * len(range(y.size)), shapes=("n", "m")
    )
    executable = f.compile(normal(2), normal(5))
    assert_same(executable(normal(0), normal(5)), normal(5) * 5)
    assert_same(executable(normal(1), normal(8)), normal(8) + normal(1)[0])
    with pytest.raises(ValueError, match="the guard `m == 5`"):
        executable(normal(0), normal(8))


def test_a_case_checks_its_guards_on_data_and_its_ops():
    def fun(x, y):
        if x.size == 0:
            return y.sum() if y[y > 0].size < 3 else y.max()
        return lax.dynamic_slice(x, (0,), (2,)).sum()

    executable = pliant.jit(fun, shapes=("n", "m")).compile(normal(4), normal(4))
    few, many = np.float32([1, -2, 4]), np.float32([1, 2, 4])
    assert (executable(normal(0), many), executable(many, many)) == (4, 3)
    with pytest.raises(ValueError, match="is required by the guard"):
        executable(normal(0), few)
    with pytest.raises(ValueError, match="is required by"):
        executable(normal(1), few)


def test_only_the_effects_of_the_chosen_case_happen():
    seen = []

    def fun(x):
        for word in ("full", "end") if x.size > 0 else ("empty",):
            jax.debug.callback(lambda _, word=word: seen.append(word), x, ordered=True)
        return x

    executable = pliant.jit(fun, shapes="n").compile(normal(2))
    executable(normal(0))
    executable(normal(3))
    assert seen == ["empty", "full", "end"]


def test_an_argument_is_still_donated():
    f = pliant.jit(lambda x: x.at[0].set(1) if x.size > 0 else x, shapes="n", donate_argnums=0)
    executable, x = f.compile(normal(2)), jnp.zeros(3)
    assert executable(x).tolist() == [1, 0, 0]
    assert x.is_deleted()
    assert executable(jnp.zeros(0)).shape == (0,)


def test_the_cases_share_their_weights(tmp_path):
    def fun(x, y):
        return (y @ WEIGHTS) * (x[0] if x.size > 0 else 2)

    pliant.jit(fun, shapes=("n", "m, _")).compile(normal(2), WEIGHTS).save(tmp_path / "f.pliant")
    assert (tmp_path / "f.pliant").stat().st_size < 1.5 * WEIGHTS.nbytes


def test_only_compile_traces_the_empty_case_and_only_once():
    f = pliant.jit(mean_or_zero, shapes="n")
    with counting(traces=2):
        f.compile(normal(3))
    with counting(traces=0):
        assert f.compile(normal(4))(normal(0)) == 0
        assert_same(f(normal(5)), normal(5).mean())
    f.clear_cache()
    with counting(traces=1, compiles=1):
        f(normal(3))


def test_a_function_that_refuses_empty_arrays_runs_once_more_for_each_symbol():
    with counting(traces=3, compiles=1):
        pliant.jit(jnp.max, shapes="n, m").compile(normal(2, 3))


def test_a_constraint_rules_the_empty_case_out():
    with counting(traces=1, compiles=1):
        executable = pliant.jit(mean_or_zero, "n", ["n >= 1"]).compile(normal(3))
    with pytest.raises(ValueError, match="required by the constraints"):
        executable(normal(0))


def test_a_symbol_of_0_need_not_make_an_array_empty():
    f = pliant.jit(lambda x: x[2:].max() if x.size > 2 else x.sum(), shapes="n + 2")
    executable = f.compile(normal(5))
    assert (executable(np.float32([1, 2])), executable(np.float32([9, 2, 4]))) == (3, 4)
