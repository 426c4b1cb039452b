"""Replaces the functions of JAX that loop over a size in Python with ones that use `lax.scan`.

A scan's state cannot change its shape, so where JAX's arrays grow or shrink from step to step,
these keep the largest. `jnp.poly([2, 3])` goes through `[1, 0, 0]`, `[1, -2, 0]` and `[1, -5, 6]`.
"""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import jax.scipy.linalg
from jax import lax
from jax._src import core
from jax._src.lax import linalg
from jax._src.numpy.util import promote_dtypes_inexact

from pliant._jax.tracing import hooks
from pliant._jax.tracing.guards.comparisons import is_zero
from pliant._jax.tracing.numbers.proxy import value_of
from pliant._jax.tracing.numbers.sizes import has_size


@hooks.instead_of(jnp.poly)
def _multiply_out_roots(original: Any, seq_of_zeros: Any) -> Any:
    shape = jnp.shape(seq_of_zeros)
    if not has_size(shape) or len(shape) > 2:
        return original(seq_of_zeros)
    if is_zero(shape[0]):  # Without a root, JAX gives a scalar or an error.
        return original(jnp.zeros((0, *shape[1:]), seq_of_zeros.dtype))
    (roots,) = promote_dtypes_inexact(seq_of_zeros)
    if roots.ndim == 2:
        if not is_zero(shape[0] - shape[1]):
            return original(seq_of_zeros)
        roots = jnp.linalg.eigvals(roots)
    places = jnp.arange(shape[0])

    def multiply(terms: Any, item: tuple[Any, Any]) -> tuple[Any, None]:
        degree, root = item
        # The mask keeps an infinite root from turning the unused zeros into NaN.
        lower = terms[1:] - jnp.where(places <= degree, root, 0) * terms[:-1]
        return jnp.concatenate([terms[:1], jnp.where(places <= degree, lower, 0)]), None

    one = jnp.pad(jnp.ones(1, roots.dtype), (0, shape[0]))
    return lax.scan(multiply, one, (places, roots))[0]


@hooks.instead_of(jnp.polydiv)
def _long_division(original: Any, u: Any, v: Any, *, trim_leading_zeros: bool = False) -> Any:
    are_vectors = all(getattr(x, "ndim", None) == 1 for x in (u, v))
    if not are_vectors or not has_size(u.shape, v.shape) or trim_leading_zeros:
        return original(u, v, trim_leading_zeros=trim_leading_zeros)
    dividend, divisor = promote_dtypes_inexact(u, v)
    scale = 1.0 / divisor[0]
    if dividend.size < divisor.size:
        return jnp.zeros(1, dividend.dtype), dividend

    def subtract(rest: Any, place: Any) -> tuple[Any, Any]:
        window = lax.dynamic_slice_in_dim(rest, place, divisor.size)
        digit = scale * window[0]
        return lax.dynamic_update_slice_in_dim(rest, window - digit * divisor, place, 0), digit

    rest, quotient = lax.scan(subtract, dividend, jnp.arange(dividend.size - divisor.size + 1))
    return quotient, rest


@hooks.instead_of(linalg._cholesky_update_jax_fn)
def _rotate_into_rows(original: Any, factor: Any, vector: Any) -> Any:
    """Each row takes in one element of the vector by a Givens rotation."""
    if not has_size(vector.shape):
        return original(factor, vector)

    def rotate(rest: Any, item: tuple[Any, Any]) -> tuple[Any, Any]:
        place, row = item
        pair = jnp.stack([row[place], rest[place]])
        scaled = pair / jnp.abs(pair).max()  # Its squares cannot overflow.
        unit = scaled / jnp.sqrt(jnp.square(scaled).sum())
        cosine, sine = jnp.where(pair[1] == 0, jnp.array([1, 0], unit.dtype), unit)
        return cosine * rest - sine * row, cosine * row + sine * rest

    return lax.scan(rotate, vector, (jnp.arange(vector.size), factor))[1]


@hooks.instead_of_local(jax.scipy.linalg.eigh_tridiagonal, "_sturm")
def _count_eigenvalues_below(
    original: Any, diagonal: Any, squares: Any, least_pivot: Any, nudge: Any, limits: Any
) -> Any:
    """Counts the negative pivots of the matrix minus each limit. JAX unrolls `(n - 1) % 16`."""
    if not has_size(diagonal.shape):
        return original(diagonal, squares, least_pivot, nudge, limits)

    def eliminate(row: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        pivot = diagonal[row] - squares[row - 1] / state[0] - limits
        is_negative = pivot <= least_pivot
        pivot = jnp.where(is_negative, jnp.minimum(pivot, -least_pivot), pivot)
        return pivot, state[1] + is_negative.astype(jnp.int32)

    first = diagonal[0] - limits
    start = jnp.where(diagonal[0] == limits, nudge, first), (first < 0).astype(jnp.int32)
    return lax.fori_loop(1, diagonal.size, eliminate, start)[1]


@hooks.instead_of(core.Tracer.__iter__)
def _rows_of_a_pinned_axis(original: Any, self: Any) -> Any:
    """`for row in x` has to pin the size, and this says why, which JAX's error would not."""

    def rows() -> Iterator[Any]:
        reason = "Python loops over an array's rows", "use `lax.scan` or `jax.vmap`"
        yield from (self[row] for row in range(value_of(self.shape[0], reason)))

    is_open = isinstance(self.aval, core.ShapedArray) and has_size(self.shape[:1])
    return rows() if is_open else original(self)
