"""Sizes that depend on data. JAX without `jit` has the right results."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, count, counting, line_after, normal
from jax import lax
from jax.experimental import checkify
from marks import slow, slow_but_every

import pliant


def digits(x):
    return (3 * abs(x)).astype(int)


def inputs():
    """Some positive, none, all, one element, and no element."""
    return [normal(9), -abs(normal(9)), abs(normal(9)), normal(1), normal(0), normal(12)]


def matches_eager(fun, most_versions=2, reference=None):
    ours, compared, fun = pliant.jit(fun, shapes="n"), 0, reference or fun
    for x in map(jnp.asarray, inputs()):
        try:
            with jax.disable_jit():
                want = jax.tree.map(jnp.asarray, fun(x))
        except (ValueError, IndexError, TypeError):
            continue
        assert_same(ours(x), want)
        compared += 1
    assert compared >= 3
    assert "pin:" not in pliant.explain(ours)
    assert len(ours._log) <= most_versions, pliant.explain(ours)


SIZED = {
    "mask": lambda x: x[x > 0],
    "mask_2d": lambda x: (y := jnp.outer(x, x))[y > 0],
    "mask_columns": lambda x: jnp.stack([x, -x])[:, x > 0],
    "mask_set": lambda x: x.at[x > 0].set(7.0),
    "mask_add": lambda x: x.at[x > 0].add(x[x > 0]),
    "two_masks_alike": lambda x: x[x > 0] + x[~(x <= 0)],
    "outer_of_two": lambda x: x[x > 0][:, None] * x[x < 0],
    "joined": lambda x: jnp.concatenate([x[x > 0], x, x[x < 0]]),
    "where": lambda x: jnp.where(jnp.outer(x, x) > 0.1),
    "flatnonzero": lambda x: jnp.flatnonzero(digits(x)),
    "nonzero_sized": lambda x: jnp.nonzero(x > 0, size=count(x) + 2, fill_value=-1),
    "unique": lambda x: jnp.unique(digits(x), True, True, True),
    "unique_rows": lambda x: jnp.unique(jnp.stack([digits(x) % 2, digits(x) // 3], 1), axis=0),
    "unique_of_mask": lambda x: jnp.unique(digits(x)[x > 0]),
    "repeat": lambda x: jnp.repeat(jnp.stack([x, -x]), digits(x), 1),
    "repeat_scalar": lambda x: jnp.repeat(x, count(x)),
    "bincount": lambda x: jnp.bincount(digits(x), x, minlength=2),
    "compress": lambda x: jnp.compress(x > 0, jnp.stack([x, -x]), 1),
    "extract": lambda x: jnp.extract(x > 0, x),
    "intersect": lambda x: jnp.intersect1d(digits(x), 2 * digits(x), return_indices=True),
    "union": lambda x: jnp.union1d(digits(x), 2 * digits(x)),
    "difference": lambda x: jnp.setdiff1d(digits(x), 2 * digits(x)),
    "symmetric_difference": lambda x: jnp.setxor1d(digits(x), 2 * digits(x)),
    "delete": lambda x: jnp.delete(x, x > 0),
    "trim_zeros": lambda x: jnp.trim_zeros(jnp.maximum(x, 0)),
    "arange": lambda x: jnp.arange(2, 2 * count(x), 3),
    "arange_down": lambda x: jnp.arange(count(x), -2, -2),
    "arange_floats": lambda x: jnp.arange(0, abs(x).sum(), 0.5),
    "zeros": lambda x: jnp.zeros((count(x), 2)) + jnp.ones(count(x))[:, None],
    "eye": lambda x: jnp.eye(count(x)),
    "linspace": lambda x: jnp.linspace(0, 1, count(x) + 2),
    "random": lambda x: jax.random.normal(jax.random.key(0), (count(x), 2)),
    "tile": lambda x: jnp.tile(x, count(x)),
    "pad": lambda x: jnp.pad(x, (count(x), 1)),
    "broadcast_to": lambda x: jnp.broadcast_to(x, (count(x), x.shape[0])),
    "reshape": lambda x: x[x > 0].reshape(count(x), 1),
    "one_hot": lambda x: jax.nn.one_hot(digits(x), count(x)),
    "segment_sum": lambda x: jax.ops.segment_sum(x, digits(x), count(x)),
    "top_k": lambda x: lax.top_k(x, count(x)),
    "dynamic_slice": lambda x: lax.dynamic_slice(x, (1,), (count(x),)),
    "prefix": lambda x: x[: count(x)],
    "window": lambda x: x[count(x) - 3 : 2 * count(x) : 2],
    "backwards": lambda x: x[count(x) :: -1],
    "set_prefix": lambda x: x.at[: count(x)].set(1.0),
    "size_as_value": lambda x: x[x > 0].size * x,
    "sort": lambda x: (jnp.sort(x[x > 0]), jnp.argsort(x[x > 0])),
    "cumulative": lambda x: (jnp.cumsum(x[x > 0]), jnp.cumprod(x[x > 0])),
    "statistics": lambda x: (x[x > 0].mean(), x[x > 0].var(), x[x > 0].max(initial=0)),
    "max": lambda x: x[x > 0].max(),
    "argmax": lambda x: x[x > 0].argmax(),
    "first": lambda x: x[x > 0][0] + x[x > 0][-1],
    "diff": lambda x: jnp.diff(x[x > 0]),
    "softmax": lambda x: jax.nn.softmax(x[x > 0]),
    "product": lambda x: (y := jnp.stack([x, x * x], 1)[x > 0]).T @ y @ y.T,
    "fft": lambda x: abs(jnp.fft.fft(jnp.append(x[x > 0], 1))),
    "solve": lambda x: jnp.linalg.solve(jnp.outer(y := x[x > 0], y) + jnp.eye(y.size), y),
    "scan": lambda x: lax.scan(lambda s, y: (s + y, s), 0.0, jnp.append(x[x > 0], 1)),
    "map": lambda x: jax.vmap(lambda y: y * x)(x[x > 0]),
    "called_twice": lambda x: [jax.jit(positives)(y) for y in (x, -x)],
    "checkpoint": lambda x: jax.checkpoint(positives)(x),
    "in_cond": lambda x: lax.cond(x.sum() > 0, lambda: x[x > 0].sum(), lambda: x[x < 0].prod()),
    "from_cond": lambda x: lax.cond(x.sum() > 0, lambda: x[x > 0], lambda: x),
    "from_switch": lambda x: lax.switch(count(x) % 3, [positives, jnp.sin, lambda x: x[1:]], x),
    "in_scan": lambda x: lax.scan(lambda s, y: (s + x[x > y].sum(), x[x < y].size), 0.0, x),
    "in_while": lambda x: lax.while_loop(lambda t: x[x > t].size > 2, lambda t: t + 0.25, -1.0),
    "jnp_where_on_size": lambda x: jnp.where(x[x > 0].size > 3, x, -x),
    "cond_on_size": lambda x: lax.cond(x[x > 0].size == 0, jnp.sin, jnp.cos, x),
    "per_member": lambda x: jax.vmap(lambda s: (s * x)[x > 0])(jnp.arange(3.0)),
    "equal_over_batch": lambda x: jax.vmap(positives)(jnp.stack([x, x[::-1]])),
}


def positives(x):
    return x[x > 0]


# JAX traces these two even without `jit`.
REFERENCES = SIZED | {
    "checkpoint": positives,
    "equal_over_batch": lambda x: jnp.stack([positives(x), positives(x[::-1])]),
}


@pytest.mark.parametrize("name", slow_but_every(3, SIZED))
def test_matches_eager_jax(name):
    matches_eager(SIZED[name], reference=REFERENCES[name])


DIFFERENTIATED = [
    *("mask", "mask_2d", "mask_add", "two_masks_alike", "joined", "repeat", "bincount", "window"),
    *("cumulative", "softmax", "product", "scan", "called_twice", "checkpoint", "in_cond"),
    *("from_cond", "in_scan", "per_member", "equal_over_batch"),
]


def scalar_of(fun):
    def total(x):
        leaves = jax.tree.leaves(fun(x))
        return sum(jnp.sin(y).sum() for y in leaves if jnp.result_type(y) == jnp.float32)

    return total


@pytest.mark.parametrize("name", slow_but_every(3, DIFFERENTIATED))
def test_gradient(name):
    matches_eager(jax.grad(scalar_of(SIZED[name])), reference=jax.grad(scalar_of(REFERENCES[name])))


@pytest.mark.parametrize("name", ["mask", slow("in_cond"), "from_cond", slow("in_scan")])
def test_second_derivative(name):
    matches_eager(jax.hessian(scalar_of(SIZED[name])))


def test_one_compile_serves_all_data():
    f = pliant.jit(positives, shapes="n")
    with counting(traces=1, compiles=1):
        for n in (5, 70, 1_000_003):
            assert_same(f(normal(n)), normal(n)[normal(n) > 0])


def test_memory_follows_the_real_size():
    def f(x):
        kept = x[x > 3]
        return jnp.sort(kept[:, None] * kept).sum()

    x = normal(100_000)
    limited = pliant.jit(f, shapes="n", compiler_options={"device_memory_size": 4 << 20})
    assert_same(limited(x), f(jnp.asarray(x)))
    with pytest.raises(MemoryError):
        limited(x + 3)


def test_python_may_branch_on_such_a_size():
    def f(x):
        kept = x[x > 0]
        return kept.max() if kept.size > 0 else x.sum()

    matches_eager(f, most_versions=3)


def test_a_saved_program_keeps_them(tmp_path):
    pliant.jit(jnp.unique, shapes="n").compile(np.arange(3)).save(tmp_path / "unique.pliant")
    assert pliant.load(tmp_path / "unique.pliant")(np.array([4, 1, 4, 2])).tolist() == [1, 2, 4]


def test_sizes_that_turn_out_unequal():
    line = re.escape(line_after())
    f = pliant.jit(lambda x, y: x[x > 0] + y[y > 0], shapes="n")
    assert_same(f(normal(9), normal(9)), 2 * positives(normal(9)))
    with pytest.raises(ValueError, match=line):
        f(normal(9), abs(normal(9)))


def test_a_negative_size():
    line = Path(line_after()).name
    f = pliant.jit(lambda k: jnp.zeros(k))
    with pytest.raises(ValueError, match=f"{line} is -2"):
        f(-2)
    assert f(2).shape == (2,)


def test_a_size_that_differs_across_a_batch():
    line = Path(line_after()).name
    f = pliant.jit(jax.vmap(lambda x: x[x > 0]))
    with pytest.raises(ValueError, match=f"the code at {line}.*`vmap`"):
        f(jnp.array([[1.0, 2.0], [1.0, -2.0]]))


def test_a_scan_cannot_stack_them():
    line = re.escape(line_after())
    f = pliant.jit(lambda x: lax.map(lambda t: x[x > t], x))
    with pytest.raises(TypeError, match=f"{line} depends on data"):
        f(normal(4))


def test_python_cannot_have_one_as_a_number():
    line = re.escape(line_after())
    f = pliant.jit(lambda x: x / sum(range(len(x[x > 0]))), shapes="n")
    with pytest.raises(TypeError, match=f"{line}, but this size depends on data"):
        f(normal(4))


def test_the_maximum_of_nothing_is_an_error():
    f = pliant.jit(lambda x: x[x > 0].max(), shapes="n")
    with pytest.raises(ValueError, match="zero-size"):
        f(-abs(normal(4)))
    with pytest.raises(ValueError, match=Path(line_after()).name):
        pliant.jit(lambda x: x[x > 0][0], shapes="n")(-abs(normal(4)))


def test_a_python_branch_that_changes_within_a_loop():
    def step(total, t):
        return (total + 1 if jnp.arange(t).size > 1 else total), None

    with pytest.raises(ValueError, match=f"{re.escape(line_after(-2))} is decided while"):
        pliant.jit(lambda x: lax.scan(step, 0, x)[0])(np.arange(4))


def test_checkify_sees_into_a_step_with_such_a_size():
    def logs(x):
        return lax.map(lambda t: jnp.log(x[x > t]).sum(), x)

    checked = pliant.jit(checkify.checkify(logs, checkify.nan_checks))
    assert checked(np.float32([1, 2, 3]))[0].get() is None
    assert "nan" in checked(np.float32([-2, -1, 3]))[0].get()


def test_a_gradient_does_not_draw_again():
    def noisy(x, steps):
        return lax.fori_loop(0, steps, lambda _, y: y * lax.rng_uniform(1.0, 2.0, ()), x)

    with pytest.raises(NotImplementedError, match="rng_uniform"):
        pliant.jit(jax.grad(noisy))(1.0, 3)


def test_bincount_has_a_bin_for_values_that_are_all_negative():
    matches_eager(lambda x: jnp.bincount(-1 - digits(x)))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jitted"])
def test_two_draws_without_a_key_give_two_sizes(wrap):
    def f(x):
        draw = wrap(lambda: lax.rng_uniform(0.0, 1.0, x.shape) > 0.5)
        masks = [draw() for _ in range(4)]
        return [x[mask].size for mask in masks], [mask.sum() for mask in masks]

    sizes, counts = pliant.jit(f)(normal(10_000))
    assert list(map(int, sizes)) == list(map(int, counts))


@pytest.mark.parametrize(
    "root", [lambda k: (k - 2) ** 0.5, lambda k: (k / 2 - 1) ** (k / 2)], ids=["size", "float"]
)
def test_a_power_that_python_would_make_complex_is_an_error(root):
    ours = pliant.jit(lambda x: root(x[x > 0].size))
    assert ours(np.float32([1, 1, 1])) == pytest.approx(root(3))
    with pytest.raises(ValueError, match="base may not be negative"):
        ours(np.float32([1, -1, -1]))
