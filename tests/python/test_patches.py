"""JAX's own functions stay symbolic in the uses that the library sweep's one call does not have."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, normal
from jax import lax
from jax.experimental.ode import odeint
from jax.scipy import linalg
from jax.scipy.spatial.transform import Rotation, Slerp
from jax.scipy.stats import gaussian_kde
from library_sweep import compare, plain_result, with_gradient
from marks import slow_but_every

import pliant


def over_rows(fun, **options):
    return jax.vmap(fun, axis_name="rows", **options)


def over_both(fun):
    return over_rows(jax.vmap(fun, axis_name="columns"))


def rotations(x):
    return Rotation.from_rotvec(x[:, :3])


def times(x):
    return jnp.cumsum(0.05 + x[:, 0] ** 2 / 20)


def sums_of_numbers(x):
    size = lax.psum(1, "rows")
    assert isinstance(size, int)
    numbers = (0.5, True, np.float16(2), np.int8([1, 2]), x.shape[0])
    return jnp.zeros(size), lax.psum(numbers, "rows"), lax.pmean(3, "rows")


def by_experts(x, groups):
    """A ragged product of `x` with this many matrices, some of whose groups are empty."""
    weights = jnp.sin(jnp.arange(groups * 8)).reshape(groups, 4, 2) * x.sum()
    return lax.ragged_dot(x, weights, jnp.arange(groups) % 3)


def ragged_sums(x):
    numbers = lax.RaggedDotDimensionNumbers((((0,), (0,)), ((), ())), (0,), ())
    return lax.ragged_dot_general(x, x, (x[:, 0] > 0).astype(int), numbers)


def rotation_forms(x):
    r = Rotation.from_matrix(Rotation.from_quat(x).as_matrix())
    r = Rotation.concatenate([r, Rotation.from_mrp(r.as_mrp())[::2]])
    return r.as_quat(canonical=True, scalar_first=True), r.as_rotvec(), r.magnitude()


def density(kde, points):
    return kde(points), kde.logpdf(points), kde.neff, kde.n


def integrals(x):
    kde, other = gaussian_kde(x[:, 0], "silverman"), gaussian_kde(x[:, 1:].ravel(), 0.5)
    return kde.integrate_box_1d(0, 1), kde.integrate_gaussian(0.1, 2.0), kde.integrate_kde(other)


def pendulum(x):
    def slope(y, t, damping):
        return jnp.stack([y[1], -damping * y[1] - jnp.sin(y[0])])

    return odeint(slope, x[0, :2], times(x), x[0, 3] ** 2, rtol=1e-6, atol=1e-6)


def tridiagonal(x):
    values, vectors = linalg.eigh_tridiagonal(3.0 * jnp.arange(x.shape[0]), x[1:, 0])
    return values, vectors**2


def as_static_argument(x):
    ramp = jax.jit(lambda n: jnp.arange(n) if n > 2 else jnp.ones(n, int), static_argnums=0)
    return ramp(x.size), ramp(x.shape[0]), ramp(x.size)


# Each takes an array `[n, 4]`.
CASES = {
    "pmean": over_rows(lambda x: x - lax.pmean(x, "rows")),
    "sums of numbers": over_rows(sums_of_numbers),
    "unmapped sum": lambda x: over_rows(lambda y: y + lax.psum(x.sum(0), "rows"))(x),
    "two axes": over_both(
        lambda x: lax.pmean(x, ("rows", "columns")) * lax.axis_index(("columns", "rows"))
    ),
    "outer axis": over_both(lambda x: lax.psum(x, "rows") + lax.pmean(x, "columns")),
    "extrema": over_rows(lambda x: lax.pmax(x, "rows") - lax.pmin(x > 0, "rows")),
    "within a loop": over_rows(
        lambda x: lax.fori_loop(0, 2, jax.jit(lambda _, y: y * lax.pmean(y, "rows")), x)
    ),
    "tiled gather": over_rows(
        lambda x: lax.psum_scatter(lax.all_gather(x, "rows", tiled=True), "rows", tiled=True)
    ),
    "tiled exchange": over_rows(
        lambda x: lax.all_to_all(jnp.outer(lax.all_gather(x, "rows"), x), "rows", 0, 1, tiled=True)
    ),
    "ragged rows": lambda x: by_experts(x, 3),
    "ragged groups": lambda x: by_experts(x, x.shape[0]),
    "ragged sums": ragged_sums,
    "mean rotation": lambda x: rotations(x).mean(x[:, 3] ** 2).as_matrix(),
    "rotation forms": rotation_forms,
    "euler angles": lambda x: Rotation.from_euler("zyx", x[:, :3]).inv().as_euler("XZX"),
    "rotating": lambda x: (rotations(x) * rotations(x)[0]).apply(x[:, 1:]) / len(rotations(x)),
    "slerp": lambda x: Slerp.init(times(x), rotations(x))(0.9 * times(x)).as_quat(),
    "density": lambda x: density(gaussian_kde(x[:, 0], weights=1 + x[:, 1] ** 2), x[:, 2]),
    "density in the plane": lambda x: density(
        gaussian_kde(jnp.c_[x.reshape(2, -1), jnp.eye(2)]), x.T[:2]
    ),
    "integrals": integrals,
    "resample": lambda x: gaussian_kde(x[:, 0]).resample(jax.random.key(0), x.shape[:1]),
    "pendulum": pendulum,
    "many equations": lambda x: odeint(lambda y, t: -y * x[:, 1], x[:, 0], jnp.arange(3) / 9),
    "empty remainder": lambda x: (x[1:][::-1], x[2:][::2], x[1:].at[::2].mul(3)),
    "wrap": lambda x: (jnp.pad(x, (1, 9), "wrap"), jnp.pad(x, x.shape[0], "wrap")),
    "search by sorting": lambda x: [
        jnp.searchsorted(jnp.sort(x[:, 0]), x, side, method="sort") for side in ("left", "right")
    ],
    "characteristic polynomial": lambda x: jnp.poly(lax.stop_gradient(x @ x.T) / 9).real,
    "polydiv": lambda x: (
        jnp.polydiv(x.ravel(), x[:, 0].at[0].set(9)),
        jnp.polydiv(x[:, 0], x.ravel() + 9),
    ),
    "polyfit": lambda x: jnp.polyfit(x.ravel(), x.ravel() ** 3, 1, full=True),
    "ravel_multi_index": lambda x: [
        jnp.ravel_multi_index((9 * x.T[:3]).astype(int), (3, *x.shape), "wrap", order)
        for order in "CF"
    ],
    "index_take": lambda x: lax.index_take(x[..., None] * x[0], (9 * x.T[:2]).astype(int), (0, 2)),
    "cholesky_update": lambda x: lax.linalg.cholesky_update(
        jnp.eye(x.shape[0]), lax.stop_gradient(x[:, 0].at[:2].set(0))
    ),
    "hessenberg": lambda x: linalg.hessenberg(
        lax.stop_gradient(x.T[:2, :, None] + jnp.diag(x[:, 3]) * x[:, 2]), calc_q=True
    ),
    "eigenvectors": lambda x: tridiagonal(lax.stop_gradient(x)),
    "convolution_matrix": lambda x: [
        linalg.convolution_matrix(x[:, 0], x.size, mode) for mode in ("same", "valid")
    ],
    "inverse matrices": lambda x: [
        linalg.invhilbert(x.shape[0] // 2)[:2, :2],
        linalg.invpascal(x.shape[0] // 2)[:2, :2],
    ],
    "static argument": as_static_argument,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", slow_but_every(6, list(CASES)))
def test_stays_symbolic_with_its_gradient(name):
    fun = with_gradient(CASES[name])
    if plain_result(fun, [normal(6, 4)]) is None:
        fun = CASES[name]
    ours = pliant.jit(fun, shapes=["n, 4"], strict=True)
    compare(ours(normal(6, 4)), plain_result(fun, [normal(6, 4)]), 6)
    before = pliant.stats()["traces"]
    compare(ours(normal(9, 4)), jax.tree.leaves(jax.jit(fun)(normal(9, 4))), 9)
    assert pliant.stats()["traces"] == before
    for n in (1, 0):
        if (wanted := plain_result(fun, [normal(n, 4)])) is not None:
            compare(ours(normal(n, 4)), wanted, n)


def test_uniform_draws_fill_a_symbolic_shape():
    draw = pliant.jit(lambda x: lax.rng_uniform(2.0, 3.0, x.shape), shapes=["n, 2"], strict=True)
    for n in (3, 500):
        drawn = np.asarray(draw(normal(n, 2)))
        assert drawn.shape == (n, 2)
        assert 2 <= drawn.min() < drawn.max() < 3
    assert_close(drawn.mean(), np.float32(2.5), 0.03)


@pytest.mark.parametrize(
    ("fun", "error"),
    [
        (lambda x: lax.ragged_dot(x, x[..., None], jnp.ones(x.shape[0] + 1, int)), TypeError),
        (lambda x: jnp.ravel_multi_index((1, 1), (x.size, 9), "clip", dtype="int8"), ValueError),
        (jnp.poly, ValueError),
    ],
    ids=["groups", "narrow index", "not square"],
)
def test_bad_input_gets_the_error_of_jax(fun, error):
    for jitted in (jax.jit(fun), pliant.jit(fun, shapes=["n, 4"])):
        with pytest.raises(error):
            jitted(normal(6, 4))


def test_jaxs_name_for_a_callable_object_does_not_pin_what_it_prints():
    class Scale:
        def __init__(self, shape):
            self.shape = shape

        def __repr__(self):
            return f"Scale({self.shape})"

        def __call__(self, x):
            return x / self.shape[0]

    f = pliant.jit(lambda x: jax.jit(Scale(x.shape))(x), "n", strict=True)
    assert_close(f(normal(5)), normal(5) / 5)


def test_a_check_of_a_traced_array_at_compile_time_stays_symbolic():
    def check(x):
        with jax.ensure_compile_time_eval():
            return jnp.linalg.eigh(x)[0][0] + jnp.tril(x).sum() * float(jnp.ones(2).sum())

    assert_close(pliant.jit(check, "n, n", strict=True)(normal(5, 5)), jax.jit(check)(normal(5, 5)))


def test_a_constant_of_a_symbolic_size_is_still_evaluated_at_compile_time():
    def count(x):
        with jax.ensure_compile_time_eval():
            return int(jnp.tril(jnp.ones(x.shape)).sum())

    assert pliant.jit(count, "n, n")(normal(4, 4)) == 10
