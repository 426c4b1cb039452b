"""Operations that have a fast way of their own, against `jax.jit` at sizes around its limits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, normal
from jax import lax

import pliant


def integers(limit, *shape, dtype=np.int32):
    return np.random.default_rng([limit, *shape]).integers(-3, limit + 3, shape).astype(dtype)


ALONG_ROWS = {
    "argmin": lambda x: x.argmin(1),
    "transposed": lambda x: (x * 2).T,
    "running": lambda x: lax.cummax(x, 1),
    "two at once": lambda x: (x[:, 1:] - x[:, :-1]).argmax(1),
    "reversed": lambda x: x[1:-1, ::-1] + 1,
    "backwards by two": lambda x: x[jnp.arange(x.shape[0])[::-2]],
}


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32", "int64"])
@pytest.mark.parametrize("name", ALONG_ROWS)
def test_lanes_that_walk_along_rows(name, dtype):
    with jax.enable_x64(True):
        for shapes, columns in ("n, 10", [10]), ("n, m", [5, 16, 37]):
            ours = pliant.jit(ALONG_ROWS[name], shapes)
            for rows, width in zip([3, 17, 150], columns * 3, strict=False):
                x = jnp.asarray(integers(50, rows, width), dtype)
                assert_same(ours(x), jax.jit(ALONG_ROWS[name])(x))


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "float64"])
def test_the_first_extremum_of_a_long_row(dtype):
    def f(x):
        return x.argmax(1), x.argmin(1), x.argmax()

    with jax.enable_x64(True):
        ours = pliant.jit(f, "5, n")
        for n in 3, 100, 70_001:
            x = np.abs(integers(9, 5, n)).astype(float)
            if dtype != "uint8":
                x[0, [n // 2, -1]], x[1], x[2], x[2, 1] = np.nan, -np.inf, -0.0, 0.0
            assert_same(ours(jnp.asarray(x, dtype)), jax.jit(f)(jnp.asarray(x, dtype)))


@pytest.mark.parametrize("side", [2, 3, 5, 9])
def test_batches_of_tiny_matrices(side):
    def f(a, v):
        return a @ a.mT + a, jnp.einsum("bij,bj->bi", a, v), a[:, ::-1, 1:].sum(1)

    ours = pliant.jit(f, ("n, _, _", "n, _"))
    for n in 1, 16, 45:
        args = normal(n, side, side), normal(n, side)
        assert_same(ours(*args), f(*args))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_reads_its_layers_in_place(reverse):
    def f(x, w):
        return lax.scan(lambda x, w: (jnp.tanh(x @ w @ w.T),) * 2, x, w, reverse=reverse)

    x, w = normal(3, 200), normal(4, 200, 200) / 20
    program = pliant.jit(f, ("n, _", None)).compile(x, w)
    assert "dynamic_slice]" not in pliant.explain(program)
    assert_same(program(x, w), f(x, w))


def test_a_reversed_slice_is_no_gather():
    assert "gather" not in pliant.explain(
        pliant.jit(ALONG_ROWS["reversed"], "n, m").compile(normal(9, 9))
    )


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32])
def test_scatters_drop_what_is_out_of_range(dtype):
    def f(i, x):
        rows = jnp.zeros((7, 3)).at[i]
        pairs = jax.vmap(lambda v: jnp.ones(7, int).at[i].add(v))(x.T.astype(int))
        return jnp.bincount(i, length=7), rows.add(x), rows.max(x), pairs

    ours = pliant.jit(f, ("n", "n, 3"))
    for n in 1, 40, 100_003:
        i, x = integers(7, n, dtype=dtype), normal(n, 3)
        jax.tree.map(np.testing.assert_array_equal, ours(i, x), jax.jit(f)(i, x))


@pytest.mark.parametrize(
    ("formula", "shapes"),
    [
        ("hwc,wv->hvc", ("n, 20, 3", "20, 40")),
        ("aibj,jcid->abcd", ("n, 4, 9, 5", "5, n, 4, 11")),
        ("zkcd,zak->zacd", ("2, 17, n, 2", "2, 40, 17")),
    ],
)
def test_products_with_a_short_last_axis(formula, shapes):
    ours = pliant.jit(lambda a, b: jnp.einsum(formula, a, b), shapes)
    for n in 1, 6, 30:
        a, b = (normal(*map(int, shape.replace("n", str(n)).split(","))) for shape in shapes)
        assert_same(ours(a, b), jnp.einsum(formula, a, b))


@pytest.mark.parametrize("sizes", [[9, 0, 4, 7], [0, 0, 0, 0], [1, 2, 0, 0], [15, 15, 15, 0]])
def test_ragged_dot_and_its_gradients(sizes):
    def f(x, w, sizes):
        y, back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y, back(jnp.sin(y))

    args = normal(20, 33), normal(4, 33, 18), np.int32(sizes)
    assert_same(pliant.jit(f, ("n, _", None, None))(*args), jax.jit(f)(*args))


def test_a_group_of_ragged_dot_reads_only_its_own_matrix():
    w = np.stack([np.eye(8), np.full((8, 8), np.nan)]).astype(np.float32)
    y = pliant.jit(lax.ragged_dot)(normal(5, 8), w, np.int32([3, 2]))
    np.testing.assert_array_equal(y[:3], normal(5, 8)[:3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_scan_gets_the_same_sines_as_a_vector(dtype):
    def both(x):
        return jnp.sin(x), jnp.cos(x)

    edges = [0.0, -0.0, 0.785, 0.7853, -0.7854, 1e-30, 1e20, np.inf, np.nan]
    x = np.concatenate([normal(500, dtype=dtype), np.array(edges, dtype)])
    with jax.enable_x64(True):
        one_by_one = pliant.jit(lambda x: lax.scan(lambda _, v: (v, both(v)), x[0], x)[1])(x)
        for got, want in zip(one_by_one, pliant.jit(both)(x), strict=True):
            np.testing.assert_array_equal(got, want)
            np.testing.assert_array_equal(np.signbit(got[:-2]), np.signbit(want[:-2]))
