"""Turns a traced integer into a size, wherever JAX wants a size and would refuse a tracer.

`jnp.zeros(k)` with a traced `k` becomes:

    define_size[name=$1] k
    a:f32[$1] = broadcast_in_dim[shape=($1,)] 0.0

Two counts that are computed in the same way from the same values get one symbol, by value
numbering. So the two operands of `x[m] + y[m]` have the same size, and need no check.
"""

import operator
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src import core
from jax._src.interpreters import partial_eval as pe
from jax._src.lax import lax as lax_internal

from pliant._jax.tracing import hooks
from pliant._jax.tracing.expressions import (
    Dim,
    are_identical,
    depends_on_data,
    is_symbolic,
)
from pliant._jax.tracing.guards.session import current
from pliant._jax.tracing.jaxprs import draws_anew
from pliant._jax.tracing.numbers.proxy import is_proxy
from pliant._jax.tracing.numbers.sizes import Size, symbol
from pliant._jax.tracing.primitives.statements import define, require_zero

# Value numbering looks this many equations back.
_COMPARED_DEPTH = 12
# JAX asks for an axis and for a size with the same function. Only its message tells them apart.
_NAMES_A_SIZE = re.compile(
    r"size|length|shape|\bnum\b|'[NMnm]'|\bargument [NMnm]\b|^(M|bins|dimensions) argument"
)


def new_size(count: Any, guess: int = 1, is_bound: bool = False) -> Size:
    """Defines a new size. `guess` is used for its value where the trace must decide something."""
    name = current().new_data_symbol(guess)
    define(name, count, is_bound)
    return symbol(name)


def size_of(count: Any, guess: int = 1) -> Dim:
    """The size whose value is this traced integer. Equal computations give the same size."""
    tracer = _primal_of(count)
    if not isinstance(tracer, pe.DynamicJaxprTracer):
        return new_size(count, guess)
    # A size that was turned into an array becomes that size again, unless it may be negative.
    if tracer.parent is not None and "dim" in tracer.parent.params:
        size = tracer.parent.params["dim"]
        if type(size) is Size and size.max(0) is size:
            return size
    sizes = current().notes.setdefault("sizes of counts", {})
    key = (id(tracer._trace), _value_number(tracer, _COMPARED_DEPTH, {}))
    if key not in sizes:
        sizes[key] = (new_size(count, guess), tracer)  # Holding the tracer keeps the ids unique.
    return sizes[key][0]


def _primal_of(value: Any) -> Any:
    """Looks through the tracers of differentiation, which change no value."""
    while isinstance(value, core.Tracer) and hasattr(type(value), "primal"):
        value = value.primal
    return value


def _value_number(tracer: Any, depth: int, seen: dict[int, int]) -> int:
    """A number that two tracers share only if they are computed alike from the same values."""
    if id(tracer) not in seen:
        equation = tracer.parent
        key: object = id(tracer.val)
        if isinstance(tracer.val, core.Literal) and tracer.shape == ():
            key = (tracer.aval, np.asarray(tracer.val.val).tobytes())
        elif equation is not None and depth > 0 and _is_pure(equation):
            operands = tuple(_value_number(x, depth - 1, seen) for x in equation.in_tracers)
            params = tuple(sorted(equation.params.items()))
            key = (equation.primitive, params, equation.outvars.index(tracer.val), operands)
        numbers = current().notes.setdefault("value numbers", {})
        seen[id(tracer)] = numbers.setdefault(key, (len(numbers), tracer))[0]
    return seen[id(tracer)]


def _is_pure(equation: Any) -> bool:
    return not equation.effects and not draws_anew([equation])


def is_traced(value: object) -> bool:
    return isinstance(value, core.Tracer) and not core.is_concrete(value)


def is_traced_integer(value: Any) -> bool:
    return is_traced(value) and value.shape == () and holds_integers(value)


def holds_integers(value: Any) -> bool:
    """Bools count too, because `True` is an integer in Python and is traced as a bool."""
    return bool(jnp.isdtype(jnp.result_type(value), ("integral", "bool")))


def as_size(value: Any) -> Any:
    """Turns a traced integer into a size, and leaves anything else as it is."""
    return size_of(value) if is_traced_integer(value) else value


@hooks.instead_of(core._canonicalize_dimension)
def _take_as_dimension(original: Any, dim: Any) -> Any:
    return dim.as_int() if issubclass(type(dim), Size) and dim.session else original(as_size(dim))


@hooks.instead_of(core.concrete_dim_or_error)
def _take_as_size(original: Any, val: Any, context: str = "") -> Any:
    return original(as_size(val), context)


@hooks.instead_of(core.concrete_or_error)
def _take_as_number(original: Any, force: Any, val: Any, context: str = "") -> Any:
    """Much of JAX asks for a number only to refuse arrays, and works well with a symbol."""
    # JAX asks this of a static argument whose default it computes from a size, such as `n * eps`.
    if force is float and (is_proxy(val) or is_traced(val)):
        return val
    if force is operator.index or force is int:
        if _NAMES_A_SIZE.search(context):
            val = as_size(val)
        if is_symbolic(val):
            return val
    return original(force, val, context)


@hooks.instead_of(lax.top_k)
def _take_as_count(original: Any, operand: Any, k: Any, **options: Any) -> Any:
    return original(operand, as_size(k), **options)


@hooks.instead_of(lax.tile)
def _take_as_repeats(original: Any, operand: Any, reps: Any) -> Any:
    return original(operand, tuple(map(as_size, reps)))


@hooks.instead_of(lax.slice)
def _take_as_limits(
    original: Any, operand: Any, start_indices: Any, limit_indices: Any, strides: Any = None
) -> Any:
    return original(operand, *jax.tree.map(as_size, (start_indices, limit_indices)), strides)


@hooks.instead_of(jax.random.split)
def _take_as_number_of_keys(original: Any, key: Any, num: Any = 2) -> Any:
    return original(key, jax.tree.map(as_size, num))


@hooks.instead_of(lax_internal.broadcast_to)
def _stretch_or_keep(original: Any, arr: Any, shape: Any, *args: Any, **options: Any) -> Any:
    """Broadcasts an axis that may turn out to be 1 or the target. A clamped gather suits both."""
    for axis in range(-min(jnp.ndim(arr), len(shape)), 0):
        size, target = jnp.shape(arr)[axis], shape[axis]
        if not depends_on_data(size) or are_identical(size, target):
            continue
        if current().recall(size, "==", target) or current().recall(size, "==", 1):
            continue
        length = jnp.asarray(size)
        reason = "an axis can only be broadcast if it has the target's size or 1"
        require_zero((length != 1) & (length != jnp.asarray(target)), reason)
        arr = jnp.take(arr, jnp.arange(target), axis, mode="clip")
    return original(arr, shape, *args, **options)
