"""Python's and NumPy's arithmetic on proxies, with their types, their ranges and their errors.

`operate` first applies the operation to the operands' examples, which gives the type of the result:

    n // 2            an `int`, so a `Size`
    np.int32(2) * n   an `np.int32`, so a `TypedSize`, with a guard that it fits 32 bits
    1 / (n - 3)       a `float`, so a `FormulaProxy`, with the guard `n - 3 != 0`
    n & 5             has no symbolic form, so it pins `n`

Where Python would raise an error or NumPy would overflow, a guard keeps those sizes out.
"""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import core, dtypes

from pliant._jax.tracing.callers import Caller, caller_from, find_caller, outside
from pliant._jax.tracing.expressions import (
    Dim,
    depends_on_data,
    is_at_most,
    is_linear,
    is_symbolic,
    terms_of,
)
from pliant._jax.tracing.guards.bounds import LARGEST, TOO_LARGE, fits, is_count, is_within
from pliant._jax.tracing.guards.comparisons import compare, is_zero
from pliant._jax.tracing.numbers import ratios
from pliant._jax.tracing.numbers.proxy import AS_NUMBER, Proxy, concrete, is_proxy, value_of
from pliant._jax.tracing.numbers.ranges import float_bounds, rounded_logarithm, sign_of_gap
from pliant._jax.tracing.primitives import formulas
from pliant._jax.tracing.primitives.formulas import Constant, Formula
from pliant._jax.tracing.primitives.statements import require_zero

# Python's operators, by the names of their special methods, and the ufunc that each stands for.
OPERATORS: dict[str, tuple[Callable[..., Any], np.ufunc]] = {
    "add": (operator.add, np.add),
    "sub": (operator.sub, np.subtract),
    "mul": (operator.mul, np.multiply),
    "truediv": (operator.truediv, np.divide),
    "floordiv": (operator.floordiv, np.floor_divide),
    "mod": (operator.mod, np.remainder),
    "divmod": (divmod, np.divmod),
    "pow": (pow, np.power),
    "and": (operator.and_, np.bitwise_and),
    "or": (operator.or_, np.bitwise_or),
    "xor": (operator.xor, np.bitwise_xor),
    "lshift": (operator.lshift, np.left_shift),
    "rshift": (operator.rshift, np.right_shift),
    "matmul": (operator.matmul, np.matmul),
    "neg": (operator.neg, np.negative),
    "pos": (operator.pos, np.positive),
    "abs": (abs, np.absolute),
    "invert": (operator.invert, np.invert),
    "eq": (operator.eq, np.equal),
    "ne": (operator.ne, np.not_equal),
    "lt": (operator.lt, np.less),
    "le": (operator.le, np.less_equal),
    "gt": (operator.gt, np.greater),
    "ge": (operator.ge, np.greater_equal),
    "floor": (math.floor, np.floor),
    "ceil": (math.ceil, np.ceil),
    "trunc": (math.trunc, np.trunc),
    "round": (round, np.rint),
}
_UFUNCS = dict(OPERATORS.values())
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "rint": round,
}
# How to compute each ufunc on sizes, by its name.
_ON_SIZES: dict[str, Callable[..., Dim]] = {
    **{ufunc.__name__: function for function, ufunc in OPERATORS.values()},
    **dict.fromkeys(("positive", *_ROUNDINGS), lambda a: a),
    "absolute": lambda a: core.max_dim(a, -a),
    "invert": lambda a: -1 - a,
    "left_shift": lambda a, b: a * 2**b,
    "right_shift": lambda a, b: a // 2**b,
    "maximum": core.max_dim,
    "minimum": core.min_dim,
    "square": lambda a: a * a,
}
_POLYNOMIAL = ("add", "subtract", "multiply", "negative", "positive", "square")
_EXPONENTIAL = ("power", "left_shift", "right_shift")
_NOT_ON_SIZES = ("bitwise_and", "bitwise_or", "bitwise_xor", "matmul")
# JAX's prover computes with floats, which are exact up to this.
_LARGEST_COEFFICIENT = 2**53
_LARGEST_EXPONENT = 62
_MOST_SIZES_IN_FORMULA = 64
_FLOAT = np.dtype(np.float64)


def is_number(value: object) -> bool:
    return issubclass(type(value), (Proxy, int, float, complex, np.generic, np.ndarray))


def _example_of(value: Any) -> Any:
    return value._example if is_proxy(value) else value


def _integer_of(value: Any) -> Dim:
    return value.as_int() if is_symbolic(value) else int(value)


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies one of `OPERATORS` or a ufunc to numbers, some of which are proxies."""
    operands = tuple(x._value() if is_proxy(x) and not x._is_live() else x for x in operands)
    if not any(map(is_proxy, operands)):
        return function(*operands)
    name = _UFUNCS.get(function, function).__name__
    if function is divmod:
        return operate(operator.floordiv, *operands), operate(operator.mod, *operands)
    try:
        with np.errstate(all="ignore"):
            example = function(*map(_example_of, operands))
    except (TypeError, ValueError):
        return on_values(function, *operands)
    dtype = np.asarray(example).dtype
    if type(example) is int or isinstance(example, np.integer):
        result = _integer_result(name, example, operands)
    elif name in _COMPARISONS and np.ndim(example) == 0:
        answer = _compare_floats(_ON_SIZES[name], *operands)
        result = None if answer is None else type(example)(answer)
    else:
        is_supported = dtype.char in "efdFD" or dtype.kind in "iu"
        result = _number_result(name, example, dtype, operands) if is_supported else None
    return on_values(function, *operands) if result is None else result


def on_values(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies the function to the operands' values, which pins them.

    A data-dependent operand has no value yet, so then `jax.numpy` computes the result instead.
    """
    name = _UFUNCS.get(function, function).__name__
    is_data = any(is_proxy(x) and x._is_on_data() for x in operands)
    if not is_data or not hasattr(jax.numpy, name):
        return function(*map(concrete, operands))
    if name in _ROUNDINGS and not isinstance(function, np.ufunc):
        array = getattr(jax.numpy, function.__name__)(*operands)
        return array if len(operands) > 1 else array.astype(int)
    _check_integers(name, operands)
    result = getattr(jax.numpy, name)(*operands)
    if name in _COMPARISONS and result.shape == ():
        return _as_condition(result, function(*map(_example_of, operands)))
    return result


def _as_condition(holds: jax.Array, example: Any) -> Any:
    """Turns a comparison of floats into one of sizes, which acts as the example's type does."""
    caller, frame = caller_from(outside(sys._getframe(), __package__))
    if caller is not Caller.USER:
        return holds
    count: Any = core.canonicalize_dim(holds.astype(int))
    return count._compare(operator.ge, 1 if type(example) is bool else np.int64(1), caller, frame)


def _compare_floats(test: Callable[..., bool], *operands: Any) -> bool | None:
    """Compares exactly, with a guard. Gives None if that takes a pin."""
    if not all(isinstance(_example_of(x), (int, float, np.integer)) for x in operands):
        return None
    sizes = [size for x in operands if is_proxy(x) for size in x._sizes()]
    if depends_on_data(*sizes) or any(type(x) is int and abs(x) > 2**53 for x in operands):
        return None
    terms = [_term_of(x, _FLOAT) for x in operands]
    if any(term is None for term in terms):
        return None
    if (difference := ratios.difference(*terms)) is not None:
        session = sizes[0].scope.session
        return bool(compare(session, test, difference, 0, Caller.USER, sys._getframe()))
    sign = sign_of_gap(*terms)
    return None if sign is None else test(sign, 0)


def _check_integers(name: str, operands: Sequence[Any]) -> None:
    """Guards that a power or shift fits, since JAX would wrap around where Python is exact."""
    if name not in _EXPONENTIAL or any(type(_example_of(x)) is not int for x in operands):
        return
    base, exponent = operands[:2]
    largest = np.iinfo(dtypes.canonicalize_dtype(int)).max
    if name == "right_shift":
        most = largest
    elif is_symbolic(base):
        most = 1 if name == "power" else 0
    else:
        grow = _ON_SIZES[name]
        most = max((k for k in range(64) if abs(grow(base, k)) <= largest), default=-1)
    if not is_within(exponent, 0, largest if most == 63 else most):
        raise OverflowError(f"the exponent of an integer depends on data, and is not in 0..{most}")


def _integer_result(name: str, example: Any, operands: Sequence[Any]) -> Any:
    """The result of an integer operation as a size, or None if that takes a pin."""
    if len(operands) == 1 and isinstance(operands[0], FormulaProxy):
        return operands[0]._rounded(name) if type(example) is int else None
    if name not in _ON_SIZES or name in _NOT_ON_SIZES or len(operands) > 2:
        return None
    if any(isinstance(x, FormulaProxy) for x in operands):
        return None
    if name == "rint" and len(operands) > 1:
        return _round_to_digits(*operands) if type(example) is int else None
    integers = [*map(_integer_of, operands)]
    last = integers[-1]
    if name in _EXPONENTIAL and (is_symbolic(last) or not 0 <= last <= _LARGEST_EXPONENT):
        return None
    if name in ("floor_divide", "remainder") and is_zero(last):
        if type(example) is int:
            raise ZeroDivisionError("integer division or modulo by zero")
        return None
    # A sum or product of Python integers may wrap around on the way, since a guard sees to it that
    # the final value fits. The operands of a quotient, or of a NumPy operation, must fit as they
    # are.
    dtype = np.int64 if type(example) is int else type(example)
    is_exact = type(example) is int and name in (*_POLYNOMIAL, "power", "left_shift")
    if not is_exact and not all(fits(x, dtype) for x in integers):
        return _too_large(operands, type(example) is int)
    size = _ON_SIZES[name](*integers)
    if is_symbolic(size) and any(abs(k) > _LARGEST_COEFFICIENT for k, _ in terms_of(size)):
        return _too_large(operands, True)
    if type(example) is int:
        return size
    if not fits(size, dtype):
        return _too_large(operands, False)
    return size.like(example) if is_symbolic(size) else type(example)(size)


def _round_to_digits(size: Any, digits: Any) -> Any:
    if type(digits) is not int or digits < -9:
        return None
    size = size.as_int()
    if digits >= 0:
        return size
    unit = 10**-digits
    return unit * ratios.nearest(size, unit) if is_within(size, -(2**60), 2**60) else None


def _too_large(operands: Sequence[Any], must_be_exact: bool) -> None:
    """Pins the operands, after which the caller goes on with their values."""
    for operand in filter(is_symbolic, operands):
        if not depends_on_data(operand):
            value_of(operand, TOO_LARGE)
        elif must_be_exact:
            raise OverflowError("an integer that depends on data is too large for 64 bits")


def float_term(size: Dim) -> Any:
    """The term of a formula for a size that becomes a float, or None if that takes a pin."""
    if is_count(size):
        return size
    if not depends_on_data(size) or is_linear(size):
        return size if is_within(size, -LARGEST, LARGEST) else _too_large([size], True)
    # It cannot be pinned, so it is multiplied out in floats, which are exact below 2**53.
    total: Any = Constant.of(0, _FLOAT)
    for coefficient, factors in terms_of(size):
        product: Any = Constant.of(coefficient, _FLOAT)
        for factor in factors:
            product = Formula("multiply", _FLOAT, (), (product, factor))
        total = Formula("add", _FLOAT, (), (total, product))
    return total


def _number_result(name: str, example: Any, dtype: np.dtype[Any], operands: Sequence[Any]) -> Any:
    """The result of any other operation as a formula, or None if that takes a pin."""
    if name in _ROUNDINGS and len(operands) == 1:
        x = operands[0]
        size = x._rounded(name) if isinstance(x, FormulaProxy) else x.as_int()
        if size is None or not is_symbolic(size):
            return None if size is None else type(example)(size)
        name, operands = "positive", [size]
    kinds = {np.asarray(_example_of(x)).dtype.kind for x in operands}
    is_defined = dtype.kind == "f" or name in (*_POLYNOMIAL, "divide")
    if name not in formulas.EMITTERS or not is_defined or ("c" in kinds and dtype.kind != "c"):
        return None
    # NumPy refuses a Python integer that the type cannot hold.
    if dtype.kind in "iu" and not all(fits(x.as_int(), dtype) for x in operands if is_symbolic(x)):
        return _too_large(operands, True)
    terms = tuple(_term_of(x, dtype) for x in operands)
    if any(term is None for term in terms):
        return None
    formula = Formula(name, dtype, np.shape(example), terms)
    if len(formulas.sizes_in(formula)) > _MOST_SIZES_IN_FORMULA:
        return None
    if type(example) in (float, complex) and not _cannot_raise(formula, operands):
        return None
    return FormulaProxy.of(formula, example)


def _term_of(value: Any, dtype: np.dtype[Any]) -> Any:
    if is_symbolic(value):
        return float_term(value.as_int())
    return value._formula if is_proxy(value) else Constant.of(value, dtype)


def _cannot_raise(formula: Formula, operands: Sequence[Any]) -> bool:
    """Guards that Python would not raise an error for this float, and says whether that worked.

    Python raises for `1.0 / 0` and `0.0 ** -1`, where NumPy and the program give infinity.
    """
    if formula.operation not in ("divide", "power"):
        return True
    is_inverse = formula.operation == "power" and not is_proxy(operands[1]) and operands[1] < 0
    divisor: Any = (
        operands[1] if formula.operation == "divide" else operands[0] if is_inverse else 1
    )
    if is_symbolic(divisor) and is_zero(divisor.as_int()):
        raise ZeroDivisionError("division by zero")
    if formula.operation == "divide" and not isinstance(divisor, FormulaProxy):
        return True
    checked = formula
    if formula.operation == "divide":  # The dividend may be anything.
        one = Constant.of(1, formula.dtype)
        checked = formula._replace(operands=(one, formula.operands[1]))
    sizes = formulas.sizes_in(checked)
    if depends_on_data(*sizes):
        if isinstance(divisor, FormulaProxy):
            is_fault = divisor.__jax_array__() == 0
            require_zero(is_fault.astype(int), "a division, whose divisor may not be zero")
        if formula.operation == "power" and formula.dtype.kind == "f":
            _require_real_power(*operands)
        return True
    return float_bounds(checked) is not None


def float_result(name: str, operands: Sequence[Any]) -> "FormulaProxy | None":
    """What a function of `math` gives for proxies, or None if that takes their values."""
    proxies = [*filter(is_proxy, operands)]
    if not proxies or not all(x._is_live() for x in proxies) or not all(map(_is_real, operands)):
        return None
    terms = tuple(_term_of(x, _FLOAT) for x in operands)
    if any(term is None for term in terms):
        return None
    formula = Formula(name, _FLOAT, (), terms)
    is_short = len(formulas.sizes_in(formula)) <= _MOST_SIZES_IN_FORMULA
    return FormulaProxy.of(formula, 1.0) if is_short and float_bounds(formula) else None


def _is_real(value: Any) -> bool:
    return isinstance(_example_of(value), (int, float, np.integer, np.floating))


def _require_real_power(base: Any, exponent: Any) -> None:
    """Python gives a complex number for `(-2) ** 0.5`, where the program would give NaN."""
    if is_symbolic(exponent) or (not is_proxy(exponent) and exponent % 1 == 0):
        return
    if isinstance(base, FormulaProxy) or not is_at_most(0, base):
        is_fault = (jax.numpy.asarray(base) < 0) & (jax.numpy.asarray(exponent) % 1 != 0)
        require_zero(is_fault.astype(int), "a fractional power, whose base may not be negative")


def _operator(function: Callable[..., Any], is_reflected: bool) -> Callable[..., Any]:
    def apply(self: Proxy, *others: Any) -> Any:
        if not all(map(is_number, others)):
            return NotImplemented  # Python then asks the other operand, such as a JAX array.
        return operate(function, *((*others, self) if is_reflected else (self, *others)))

    return apply


class Arithmetic(Proxy):
    """A proxy with all the special methods of `OPERATORS`, which the loop below adds."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and all(map(is_number, inputs)):
            return operate(ufunc, *inputs)
        values = map(concrete, inputs)
        if "out" in options:
            options["out"] = tuple(map(concrete, options["out"]))
        return getattr(ufunc, method)(*values, **options)


for _name, (_function, _ufunc) in OPERATORS.items():
    setattr(Arithmetic, f"__{_name}__", _operator(_function, False))
    if hasattr(int, f"__r{_name}__") or _name == "matmul":
        setattr(Arithmetic, f"__r{_name}__", _operator(_function, True))


class FormulaProxy(Arithmetic):
    """Stands for a float, a complex number or a NumPy array that is computed from sizes."""

    __slots__ = ("_example", "_formula")
    _formula: Formula

    @staticmethod
    def of(formula: Formula, like: Any) -> "FormulaProxy":
        number = ArrayProxy() if np.ndim(like) else FormulaProxy()
        number._formula = formula
        number._example = np.ones_like(like) if np.ndim(like) else type(like)(1)
        return number

    def _sizes(self) -> list[Dim]:
        return formulas.sizes_in(self._formula)

    def _value(self, reason: tuple[str, str] = AS_NUMBER) -> Any:
        with np.errstate(all="ignore"):
            value = formulas.compute(self._formula, lambda size: value_of(size, reason))
        return value if np.ndim(value) else type(self._example)(value)

    def _rounded(self, name: str) -> Dim | None:
        """Applies one of `_ROUNDINGS`. Gives None if that takes a pin."""
        size = ratios.rounded(self._formula, name)
        return rounded_logarithm(self._formula, _ROUNDINGS[name]) if size is None else size

    def _astype(self, dtype: Any) -> Any:
        example = self._example.astype(dtype)
        if example.dtype.char in "efd" and self._formula.dtype.kind != "c":
            return FormulaProxy.of(formulas.conversion(self._formula, example.dtype), example)
        operation, _, _, (size, *_) = self._formula
        if operation == "positive" and is_symbolic(size) and self._formula.dtype == np.float64:
            return size._as_numpy(dtype)
        return (self.__jax_array__() if self._is_on_data() else self._value()).astype(dtype)

    def _as_array(self, dtype: Any, weak_type: bool) -> jax.Array:
        formula = formulas.conversion(self._formula, dtype)
        return formulas.formula_p.bind(formula=formula, weak_type=weak_type)  # type: ignore[no-any-return]

    def __jax_array__(self) -> jax.Array:
        if not self._is_live():
            return jax.numpy.asarray(self._value())
        aval = jax.typeof(self._example)
        return self._as_array(aval.dtype, aval.weak_type)

    def __bool__(self) -> bool:
        return bool(self._value() if self._is_on_data() else operate(operator.ne, self, 0))

    def __int__(self) -> int:
        number = rounded_logarithm(self._formula, math.trunc) if self._is_live() else None
        return int(self._value()) if number is None else number

    def __float__(self) -> float:
        return float(self._value())

    def __hash__(self) -> int:
        return hash(self._value() if find_caller()[0] is Caller.USER else self._formula)


class ArrayProxy(FormulaProxy):
    """Stands for a NumPy array. A scalar with these methods would be taken for a sequence."""

    __slots__ = ()

    def __len__(self) -> int:
        return len(self._example)

    def __getitem__(self, index: Any) -> Any:
        return (self.__jax_array__() if self._is_on_data() else self._value())[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._value()[index] = value  # This pins, so the trace that loses the write is dropped.


def _in_place(method: str) -> Callable[..., Any]:
    """`a += b` needs a real array, because another name may refer to the same one."""
    return lambda self, other: getattr(operator, method)(self[...], other)


for _name in OPERATORS:
    if hasattr(operator, f"i{_name}"):
        setattr(ArrayProxy, f"__i{_name}__", _in_place(f"i{_name}"))

for _kind in (FormulaProxy, ArrayProxy):
    core.pytype_aval_mappings[_kind] = lambda number: jax.typeof(number._example)
    dtypes.register_canonicalize_value_handler(_kind, None)
