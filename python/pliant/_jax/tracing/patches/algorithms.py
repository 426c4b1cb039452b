"""Replaces functions of JAX whose Python code is specialised to one size.

`jnp.searchsorted`, for example, computes `ceil(log2(n + 1))` with NumPy and halves its range that
many times, which would pin `n`. The version here computes the count in the program. Each docstring
says what JAX's version does that needs a number.
"""

import bisect
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src import core, dtypes
from jax._src.lax import lax as lax_internal
from jax._src.numpy import array_creation, hijax, lax_numpy

from pliant._jax.tracing import hooks
from pliant._jax.tracing.data_dependent.integers import as_index, clamped
from pliant._jax.tracing.data_dependent.traced_sizes import as_size, is_traced, is_traced_integer
from pliant._jax.tracing.expressions import Dim
from pliant._jax.tracing.jaxprs import resized
from pliant._jax.tracing.numbers.sizes import has_size


@hooks.instead_of(hijax._searchsorted_scan_impl)
def _search(
    original: Any, sorted_arr: Any, query: Any, side: str, dtype: Any, unrolled: bool
) -> Any:
    """JAX computes the number of halvings with NumPy."""
    if not has_size(sorted_arr.shape):
        return original(sorted_arr, query, side, dtype, unrolled)
    is_before: Any = (
        lax_internal._sort_le_comparator if side == "left" else lax_internal._sort_lt_comparator
    )

    # An empty array takes no step, but the program would still require an element to read.
    readable = resized(sorted_arr, [core.max_dim(sorted_arr.shape[0], 1), *sorted_arr.shape[1:]])

    def halve(_: Any, bounds: tuple[Any, Any]) -> tuple[Any, Any]:
        low, high = bounds
        middle = low + ((high - low) >> 1)
        goes_left = is_before(query, readable[middle])
        return lax.select(goes_left, low, middle), lax.select(goes_left, middle, high)

    length = jnp.asarray(sorted_arr.shape[0]).astype(jnp.uint32)
    start = jnp.zeros(query.shape, jnp.uint32), jnp.full(query.shape, length)
    return lax.fori_loop(0, 32 - lax.clz(length).astype(int), halve, start)[1].astype(dtype)


@functools.cache
def _largest_shuffled(rounds: int) -> int:
    """The most elements that JAX shuffles with this many rounds of sorting."""

    def rounds_for(size: int) -> int:
        return int(np.ceil(3 * np.log(size) / np.log(np.iinfo(np.uint32).max)))

    return bisect.bisect_right(range(1, 2**62), rounds, key=rounds_for)


@hooks.instead_of(jax.random.permutation.__globals__["_shuffle"])
def _shuffle(original: Any, key: Any, x: Any, axis: int, *sharding: Any, **options: Any) -> Any:
    """JAX computes the number of sorts from the size. Here a guard keeps it in one range."""
    if not has_size(x.shape):
        return original(key, x, axis, *sharding, **options)
    rounds = 0
    # One element needs no round, but takes no harm from one.
    while rounds == 0 or x.size > _largest_shuffled(rounds):
        key, subkey = jax.random.split(key)
        _, x = lax.sort_key_val(jax.random.bits(subkey, x.shape, jnp.uint32), x, axis)
        rounds += 1
    return x


@hooks.instead_of(lax_internal._reduce_jvp)
def _differentiate_reduction(
    original: Any, reducer: Any, init_values: Any, primals: Any, tangents: Any, axes: Any
) -> Any:
    """JAX halves the array in a Python loop."""
    shape = primals[0].shape
    if not has_size(shape):
        return original(reducer, init_values, primals, tangents, axes)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    rest = [shape[axis] for axis in kept]
    flat = (math.prod(shape[axis] for axis in axes), *rest)
    for _ in flat:
        reducer = jax.vmap(reducer)

    def fold(*arrays: Any) -> tuple[Any, ...]:
        terms = [
            jnp.concatenate(
                [lax.full((1, *rest), y, x.dtype), lax.reshape(x, flat, (*axes, *kept))]
            )
            for x, y in zip(arrays, init_values, strict=True)
        ]
        # This is a tree, because the error of a sequential fold would grow with the length.
        return tuple(x[-1] for x in lax.associative_scan(lambda a, b: list(reducer(*a, *b)), terms))

    return jax.jvp(fold, tuple(primals), tuple(tangents))


@hooks.instead_of(array_creation._linspace)
def _linspace(
    original: Any,
    start: Any,
    stop: Any,
    num: Dim = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    **options: Any,
) -> Any:
    """JAX has a case each for no point and one, and a size that depends on data may be either."""
    if not has_size([num]) or retstep or num < 0:
        return original(start, stop, num, endpoint, retstep, dtype, axis, **options)
    dtype = original(start, stop, 0, dtype=dtype).dtype
    ends = original(start, stop, 2, dtype=dtypes.to_inexact_dtype(dtype))
    real = np.zeros((), ends.dtype).real.dtype
    places = jnp.expand_dims(lax.iota(np.int32, num), range(1, ends.ndim))
    gaps = jnp.maximum(num - 1 if endpoint else num, 1)
    step = (places.astype(real) / gaps.astype(real)).astype(ends.dtype)
    start, stop = (jnp.asarray(x).astype(ends.dtype) for x in (start, stop))
    points = jnp.where(places == gaps, stop, start * (1 - step) + stop * step)
    points = jnp.where(jnp.asarray(num) == 1, start, points)
    points = jnp.floor(points) if jnp.issubdtype(dtype, np.integer) else points
    return jnp.moveaxis(points, 0, axis).astype(dtype)


@hooks.instead_of(lax_numpy._squeeze)
def _squeeze(original: Any, a: Any, axis: Sequence[int] | None) -> Any:
    """Without an axis, the rank of the result depends on which sizes are 1, so that is guarded."""
    if axis is None and has_size(a.shape):
        # Unlike `==`, these comparisons get the true answer in Pliant's own code.
        axis = tuple(place for place, size in enumerate(a.shape) if 1 <= size <= 1)
    return original(a, axis)


@hooks.instead_of(lax_numpy._split)
def _split(original: Any, op: str, ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Takes traced places. JAX's `array_split` also builds a list as long as the remainder."""
    parts = indices_or_sections
    if isinstance(parts, (list, tuple)) or (is_traced(parts) and parts.ndim == 1):
        end = jnp.shape(ary)[axis]
        parts = [clamped(x, as_index(end), 0, end) if is_traced_integer(x) else x for x in parts]
    if op != "array_split" or type(parts) is not int or parts < 1 or not has_size(jnp.shape(ary)):
        return original(op, ary, parts, axis)
    length = ary.shape[axis]
    share, over = divmod(length, parts)
    starts = [part * share + core.min_dim(part, over) for part in range(parts)]
    ends = [*starts[1:], length]
    return [lax.slice_in_dim(ary, *bounds, axis=axis) for bounds in zip(starts, ends, strict=True)]


@hooks.instead_of(lax_numpy._tile_to_size)
def _repeat_up_to(original: Any, arr: Any, size: Dim) -> Any:
    """JAX computes the number of copies with NumPy."""
    if not has_size(arr.shape, [size]):
        return original(arr, size)
    return arr[jnp.arange(size) % arr.size]


@hooks.instead_of(jnp.resize)
def _resize(original: Any, a: Any, new_shape: Any) -> Any:
    """JAX computes the number of copies with NumPy."""
    shape = tuple(map(as_size, new_shape if isinstance(new_shape, Sequence) else [new_shape]))
    if not has_size(jnp.shape(a), shape):
        return original(a, new_shape)
    # An empty array gives zeros.
    flat = jnp.pad(jnp.ravel(a), (0, core.max_dim(1 - jnp.size(a), 0)))
    return flat[jnp.arange(math.prod(shape)) % flat.size].reshape(shape)


@hooks.instead_of(jnp.ravel_multi_index)
def _ravel_indices(
    original: Any,
    multi_index: Any,
    dims: Sequence[Dim],
    mode: str = "raise",
    order: str = "C",
    *,
    dtype: Any = None,
) -> Any:
    """JAX computes the strides with NumPy. A single axis has none, so it still checks each axis."""
    if len(multi_index) != len(dims) or not has_size(dims):
        return original(multi_index, dims, mode, order, dtype=dtype)
    indices = [jnp.asarray(index) for index in multi_index]
    dtype = jnp.result_type(int, *indices) if dtype is None else dtype
    # This is a zero, or JAX's error if the type cannot hold the last index.
    total = original([0], [math.prod(dims)], "ignore", dtype=dtype)
    for axis, (index, size) in enumerate(zip(indices, dims, strict=True)):
        stride = math.prod(dims[axis + 1 :] if order == "C" else dims[:axis])
        total += original([index], [size], mode, order, dtype=dtype) * stride
    return total


@hooks.instead_of(lax.index_take)
def _take_wrapped(original: Any, src: Any, idxs: Any, axes: Sequence[int]) -> Any:
    """JAX puts the sizes by which the indices wrap into a NumPy array."""
    sizes = [src.shape[axis] for axis in axes]
    if not has_size(sizes):
        return original(src, idxs, axes)
    indices = jnp.stack(list(idxs), 1) % jnp.array(sizes)[None]
    return jnp.moveaxis(src, axes, range(len(axes)))[tuple(indices.T)]
