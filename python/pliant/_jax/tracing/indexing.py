"""Indices whose results have a size that depends on data: masks, and slices with traced bounds."""

import operator
import re
from typing import Any

import jax
import jax.numpy as jnp
from jax._src.numpy.indexing import IndexType, NDIndexer, ParsedIndex, rewriting_take
from jax._src.state.indexing import Slice

from pliant._jax.tracing import hooks
from pliant._jax.tracing.callers import is_in_control_flow
from pliant._jax.tracing.data_sizes import is_traced_integer, require_zero, size_of
from pliant._jax.tracing.expressions import Dim, are_identical
from pliant._jax.tracing.selection import is_traced
from pliant._jax.tracing.session import current

_EMPTY_AXIS = re.compile(r"out of bounds for axis (\d+) with size 0")


def _is_traced_mask(index: Any) -> bool:
    return index.typ == IndexType.BOOLEAN and is_traced(index.index) and index.index.ndim > 0


@hooks.instead_of(NDIndexer.expand_bool_indices)
def _expand_masks(original: Any, indexer: Any) -> Any:
    expanded = []
    for index in indexer.indices:
        if not _is_traced_mask(index):
            expanded.append(index)
            continue
        shape = tuple(indexer.shape[axis] for axis in index.consumed_axes)
        if not all(map(current().try_to_equate, index.index.shape, shape)):
            raise IndexError(f"a mask of the shape {index.index.shape} cannot index {shape}")
        for axis, places in zip(index.consumed_axes, jnp.nonzero(index.index), strict=True):
            # Unsigned, since JAX would otherwise test each one for being negative.
            unsigned = places.astype(jnp.uint32)
            expanded.append(ParsedIndex(index=unsigned, typ=IndexType.ARRAY, consumed_axes=(axis,)))
    return original(NDIndexer(shape=indexer.shape, indices=expanded))


def _traced_slice(bounds: slice, length: Dim) -> Any:
    """Python's rules for the bounds, applied to arrays. The step must be known."""
    step = 1 if bounds.step is None else operator.index(bounds.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if are_identical(length, 0):
        return slice(None)
    total = jnp.asarray(length)
    lowest, highest = (0, total) if step > 0 else (-1, total - 1)

    def clamp(bound: Any, default: Any) -> Any:
        if bound is None:
            return jnp.asarray(default)
        bound = jnp.asarray(bound).astype(int)
        return jnp.clip(jnp.where(bound < 0, bound + total, bound), lowest, highest)

    start = clamp(bounds.start, lowest if step > 0 else highest)
    stop = clamp(bounds.stop, highest if step > 0 else lowest)
    size = size_of(jnp.maximum(-((start - stop) // step), 0), guess=current().value_of(length))
    if step > 0:
        return Slice(start, size, step)
    # A Slice cannot step backwards.
    first = size_of(start + 1) - 1
    return slice(first - length, first - length + size * step, step)


@hooks.instead_of(NDIndexer.from_raw_indices.__func__)  # type: ignore[attr-defined]
def _take_traced_bounds(original: Any, cls: Any, indices: Any, shape: Any) -> Any:
    indexer = original(cls, indices, shape)
    for place, index in enumerate(indexer.indices):
        bounds = index.index
        if index.typ == IndexType.SLICE and any(
            map(is_traced_integer, (bounds.start, bounds.stop))
        ):
            bounds = _traced_slice(bounds, shape[index.consumed_axes[0]])
            typ = IndexType.from_index(bounds)
            indexer.indices[place] = ParsedIndex(bounds, typ, index.consumed_axes)
    return indexer


@hooks.instead_of(rewriting_take)
def _take_from_nothing(original: Any, arr: Any, idx: Any, *args: Any, **options: Any) -> Any:
    """A loop over an empty array may index it, since its body never runs."""
    try:
        return original(arr, idx, *args, **options)
    except IndexError as error:
        empty = _EMPTY_AXIS.search(str(error))
        if not (empty and any(map(is_traced, jax.tree.leaves(idx))) and is_in_control_flow()):
            raise
        require_zero(jnp.ones((), int), str(error))
    shape = [1 if axis == int(empty[1]) else size for axis, size in enumerate(arr.shape)]
    return original(jnp.zeros(shape, arr.dtype), idx, *args, **options)
