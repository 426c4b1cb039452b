"""Patches the places where JAX asks for a number, but works just as well with a symbol.

A convolution checks its padding with `operator.index`, which must give a real `int` and so would
pin a size. In that module, it lets a symbol through instead.
"""

import importlib
import math
import operator
import types
from typing import Any

import jax.numpy as jnp
from jax._src import core
from jax._src.lax import lax as lax_internal
from jax._src.scipy import fft

from pliant._jax.tracing import hooks
from pliant._jax.tracing.expressions import is_symbolic
from pliant._jax.tracing.guards.session import current
from pliant._jax.tracing.jaxprs import replaced
from pliant._jax.tracing.numbers.sizes import Size, has_size


def _index(value: Any) -> Any:
    return value.as_int() if isinstance(value, Size) else operator.index(value)


# These use `operator.index` only to validate.
_MODULES_WITH_INDEX = ("lax.convolution", "numpy.fft", "scipy.linalg")

for _name in _MODULES_WITH_INDEX:
    _operator = types.SimpleNamespace(**{**vars(operator), "index": _index})
    hooks.assign(importlib.import_module(f"jax._src.{_name}"), "operator", _operator)


@hooks.instead_of(core.divide_shape_sizes)
def _divide_by_positive(original: Any, s1: Any, s2: Any) -> Any:
    """Keeps the sign of the -1 in `reshape(-1, 2)` out of the quotient's expression."""
    if has_size(s1, s2) and any(not is_symbolic(size) and size == -1 for size in s2):
        return -original(s1, (-math.prod(s2),))
    return original(s1, s2)


@hooks.instead_of(lax_internal._ragged_dot_general_shape_rule)
def _allow_any_number_of_groups(
    original: Any, lhs: Any, rhs: Any, group_sizes: Any, **params: Any
) -> Any:
    """JAX refuses a symbolic number of groups for a TPU's sake, so it is shown a single group."""
    if not has_size(group_sizes.shape[-1:]):
        return original(lhs, rhs, group_sizes, **params)
    groups = group_sizes.shape[-1]
    numbers = params["ragged_dot_dimension_numbers"]
    axes = [axis for axis in range(rhs.ndim) if axis in numbers.rhs_group_dimensions]
    if not all(current().try_to_equate(rhs.shape[axis], groups) for axis in axes):
        raise TypeError(f"ragged_dot got {groups} group sizes for the matrices {rhs.shape}")
    rhs = rhs.update(shape=tuple(replaced(rhs.shape, axes, [1] * len(axes))))
    shape = original(lhs, rhs, group_sizes.update(shape=(*group_sizes.shape[:-1], 1)), **params)
    # The result has an axis for the groups if they are parts of a sum.
    return (groups, *shape[1:]) if lax_internal._is_ragged_contracting(lhs.ndim, numbers) else shape


@hooks.instead_of(fft._dct_deinterleave)
def _deinterleave_by_index(original: Any, x: Any, axis: int) -> Any:
    """For `idct`, where JAX halves the length as a float."""
    length = x.shape[axis]
    if type(length) is not Size:
        return original(x, axis)
    places = jnp.arange(length)
    return jnp.take(x, jnp.where(places % 2, length - 1 - places // 2, places // 2), axis)
