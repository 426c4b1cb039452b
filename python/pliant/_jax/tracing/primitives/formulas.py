"""Numbers that Python or NumPy would compute from sizes, as formulas that the program evaluates.

Under `jax.jit`, `x * n ** -0.5` computes the factor in Python, in 64 bits, and only then rounds it
to the type of `x`. Tracing the power would compute it in 32 bits. To give the same bits, the factor
becomes `Formula("power", float64, (), (n, Constant(-0.5)))`, in which each step has the type that
it has on the host. The whole formula is one equation, so JAX cannot narrow its steps.

A *term* is a formula, a constant or a size.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax._src import core
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import chlo, hlo
from jax.interpreters import mlir

from pliant._jax.tracing.expressions import Dim
from pliant._jax.tracing.primitives.custom_calls import emit_size


def _filled(like: Any, value: float) -> Any:
    element = ir.FloatAttr.get(like.type.element_type, value)
    return hlo.constant(ir.DenseElementsAttr.get_splat(like.type, element))


def _emit_logarithm(base: int, x: Any) -> Any:
    """The quotient of two logarithms is not exact at the powers of the base, so those are found."""
    rough = hlo.divide(hlo.log(x), _filled(x, math.log(base)))
    whole = hlo.round_nearest_even(rough)
    equal = hlo.ComparisonDirectionAttr.get("EQ")
    return hlo.select(hlo.compare(hlo.power(_filled(x, base), whole), x, equal), whole, rough)


def _emit_lgamma(x: Any) -> Any:
    """The series is not exact at the two zeros, 1 and 2."""
    distance = hlo.abs(hlo.subtract(x, _filled(x, 1.5)))
    is_zero = hlo.compare(distance, _filled(x, 0.5), hlo.ComparisonDirectionAttr.get("EQ"))
    return hlo.select(is_zero, _filled(x, 0), chlo.lgamma(x))


# The operations that a formula may have, by NumPy's name for each, or else `math`'s.
EMITTERS: dict[str, Callable[..., Any]] = {
    "absolute": hlo.abs,
    "add": hlo.add,
    "arccos": chlo.acos,
    "arccosh": chlo.acosh,
    "arcsin": chlo.asin,
    "arcsinh": chlo.asinh,
    "arctan": lambda x: hlo.atan2(x, _filled(x, 1)),
    "arctan2": hlo.atan2,
    "arctanh": chlo.atanh,
    "cbrt": hlo.cbrt,
    "cos": hlo.cosine,
    "cosh": chlo.cosh,
    "divide": hlo.divide,
    "erf": chlo.erf,
    "erfc": chlo.erfc,
    "exp": hlo.exponential,
    "exp2": lambda x: hlo.power(_filled(x, 2), x),
    "expm1": hlo.exponential_minus_one,
    "hypot": lambda x, y: hlo.abs(hlo.complex(x, y)),
    "lgamma": _emit_lgamma,
    "log": hlo.log,
    "log10": functools.partial(_emit_logarithm, 10),
    "log1p": hlo.log_plus_one,
    "log2": functools.partial(_emit_logarithm, 2),
    "maximum": hlo.maximum,
    "minimum": hlo.minimum,
    "multiply": hlo.multiply,
    "negative": hlo.negate,
    "positive": lambda x: x,
    "power": hlo.power,
    "sin": hlo.sine,
    "sinh": chlo.sinh,
    "sqrt": hlo.sqrt,
    "square": lambda x: hlo.multiply(x, x),
    "subtract": hlo.subtract,
    "tan": hlo.tan,
    "tanh": hlo.tanh,
}
# Those of one float that `math` has too.
FUNCTIONS: dict[str, Callable[..., float]] = {
    name: getattr(math, short)
    for name in EMITTERS
    if hasattr(math, short := name.replace("arc", "a")) and name not in ("arctan2", "hypot")
}
_PERIODIC = {
    "arctan2": (-math.pi, math.pi),
    "cos": (-1.0, 1.0),
    "sin": (-1.0, 1.0),
    "tan": (-math.inf, math.inf),
}
# These depend only on the magnitudes of their operands, and grow with them.
_EVEN: dict[str, Callable[..., float]] = {
    "absolute": abs,
    "cosh": math.cosh,
    "hypot": math.hypot,
    "square": lambda x: x**2,
}
# `lgamma` falls until about here, where it is least, and then rises.
_LEAST_GAMMA_AT = 1.4616321449683623
# Over the ranges that `python_bounds` allows, these take their extremes at the corners.
_MONOTONIC: dict[str, Callable[..., float]] = {
    **{name: function for name, function in FUNCTIONS.items() if name not in _PERIODIC},
    "add": operator.add,
    "divide": operator.truediv,
    "maximum": max,
    "minimum": min,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": operator.pos,
    "power": operator.pow,
    "subtract": operator.sub,
}


class Constant(NamedTuple):
    """An array that can be hashed, as a primitive's parameters must be."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: bytes

    @staticmethod
    def of(value: Any, dtype: np.dtype[Any]) -> "Constant":
        array = np.asarray(value, dtype)
        return Constant(dtype, array.shape, array.tobytes())

    def array(self) -> Any:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Formula(NamedTuple):
    """An operation on terms, each of which is first converted to `dtype`."""

    operation: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    operands: tuple[Any, ...]


def _is_size(term: Any) -> bool:
    return type(term) not in (Formula, Constant)


def conversion(term: Any, dtype: Any) -> Formula:
    shape = () if _is_size(term) else term.shape
    return Formula("positive", np.dtype(dtype), shape, (term,))


def sizes_in(term: Any) -> list[Dim]:
    if type(term) is Formula:
        return [size for operand in term.operands for size in sizes_in(operand)]
    return [term] if _is_size(term) else []


def compute(term: Any, value_of: Callable[[Dim], int]) -> Any:
    """Evaluates the term with NumPy."""
    if type(term) is not Formula:
        return value_of(term) if _is_size(term) else term.array()
    operands = (np.asarray(compute(x, value_of)).astype(term.dtype) for x in term.operands)
    return (getattr(np, term.operation, None) or FUNCTIONS[term.operation])(*operands)


def python_bounds(term: Any, range_of: Callable[[Dim], tuple[int, int]]) -> tuple[float, float]:
    """Bounds on a Python float, while each size in it stays in its range.

    Raises an ArithmeticError if Python might raise one there, or give a complex number.
    """
    if _is_size(term):
        least, most = range_of(term)
        return float(least), float(most)
    if term.dtype != np.float64:
        raise ArithmeticError
    if type(term) is Constant:
        if np.isnan(value := float(term.array())):
            raise ArithmeticError
        return value, value
    ranges = [python_bounds(operand, range_of) for operand in term.operands]
    (low, high), (other_low, other_high) = ranges[0], ranges[-1]
    magnitude = max(-low, high)
    if term.operation in _EVEN:
        near, far = zip(*((max(a, -b, 0), max(-a, b)) for a, b in ranges), strict=True)
        return _EVEN[term.operation](*near), _EVEN[term.operation](*far)
    if term.operation == "lgamma":
        if low <= 0:
            raise ArithmeticError
        values = [*map(math.lgamma, (low, high, min(max(low, _LEAST_GAMMA_AT), high)))]
        return min(values), max(values)
    if term.operation in _PERIODIC:
        if not math.isfinite(magnitude):
            raise ArithmeticError
        return _PERIODIC[term.operation]
    if term.operation == "divide" and other_low <= 0 <= other_high:
        raise ZeroDivisionError
    if term.operation == "power" and low < 0:
        if other_low != other_high or other_low < 0 or not other_low.is_integer():
            raise ArithmeticError
        return -(magnitude**other_low), magnitude**other_low
    try:
        corners = [_MONOTONIC[term.operation](*corner) for corner in itertools.product(*ranges)]
    except ValueError as error:  # as for the logarithm of 0
        raise ArithmeticError from error
    if any(np.isnan(corners)):
        raise ArithmeticError
    return min(corners), max(corners)


def _type(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    return ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(dtype))


def _emit(term: Any) -> Any:
    if _is_size(term):
        return emit_size(term, np.int64)
    if type(term) is Constant:
        element = mlir.dtype_to_ir_type(term.dtype)
        return hlo.constant(ir.DenseElementsAttr.get(term.array(), type=element, shape=term.shape))
    operands = [_emit_as(operand, term) for operand in term.operands]
    if term.operation == "divide" and type(term.operands[1]) is Constant:
        # The compiler would multiply by the reciprocal of a constant, and 49 * (1 / 49) is less
        # than 1. Adding `0 * n` hides that the divisor is constant.
        opaque = Formula(
            "multiply", term.dtype, (), (sizes_in(term)[0], Constant.of(0, term.dtype))
        )
        operands[1] = hlo.add(operands[1], _emit_as(opaque, term))
    return EMITTERS[term.operation](*operands)


def _emit_as(operand: Any, user: Formula) -> Any:
    value = _emit(operand)
    shape, rank = tuple(value.type.shape), len(user.shape)
    value = hlo.convert(_type(shape, user.dtype), value)
    if shape == user.shape:
        return value
    axes = ir.DenseI64ArrayAttr.get(list(range(rank - len(shape), rank)))
    return hlo.broadcast_in_dim(_type(user.shape, user.dtype), value, axes)


def _aval(*, formula: Formula, weak_type: bool) -> core.ShapedArray:
    return core.ShapedArray(formula.shape, formula.dtype, weak_type)


formula_p = core.Primitive("formula_of_sizes")
formula_p.def_abstract_eval(_aval)
mlir.register_lowering(formula_p, lambda _, formula, weak_type: [_emit(formula)], cacheable=False)
