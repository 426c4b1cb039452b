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
from jax.interpreters import mlir

from pliant._jax.tracing import hooks
from pliant._jax.tracing.expressions import is_symbolic
from pliant._jax.tracing.numbers.sizes import Size, has_size


def _index(value: Any) -> Any:
    return value.as_int() if isinstance(value, Size) else operator.index(value)


# These use `operator.index` only to validate.
_MODULES_WITH_INDEX = ("lax.convolution", "numpy.fft")

for _name in _MODULES_WITH_INDEX:
    _operator = types.SimpleNamespace(**{**vars(operator), "index": _index})
    hooks.assign(importlib.import_module(f"jax._src.{_name}"), "operator", _operator)


@hooks.instead_of(core.divide_shape_sizes)
def _divide_by_positive(original: Any, s1: Any, s2: Any) -> Any:
    """Keeps the sign of the -1 in `reshape(-1, 2)` out of the quotient's expression."""
    if has_size(s1, s2) and any(not is_symbolic(size) and size == -1 for size in s2):
        return -original(s1, (-math.prod(s2),))
    return original(s1, s2)


@hooks.instead_of(lax_internal._composite_lowering)
def _inline_composite(_: Any, context: Any, *args: Any, **params: Any) -> Any:
    """Inlines `lax.composite`. JAX's rule declares the symbols as arguments, and omits them."""
    jaxpr = params.get("jaxpr") or params["call_jaxpr"]  # renamed in JAX 0.12
    return mlir.lower_fun(core.jaxpr_as_fun(jaxpr))(context, *args)


@hooks.instead_of(fft._dct_deinterleave)
def _deinterleave_by_index(original: Any, x: Any, axis: int) -> Any:
    """For `idct`, where JAX halves the length as a float."""
    length = x.shape[axis]
    if type(length) is not Size:
        return original(x, axis)
    places = jnp.arange(length)
    return jnp.take(x, jnp.where(places % 2, length - 1 - places // 2, places // 2), axis)
