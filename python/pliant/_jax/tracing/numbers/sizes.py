"""The proxies for integers and bools, which PyTorch calls `SymInt` and `SymBool`.

    x.shape[0]           a `Size`, which stands for an `int`
    np.prod(x.shape)     a `TypedSize`, which stands for an `np.int64`
    x[x > 0].size > 3    a `Condition`, which stands for a `bool` that depends on data

Each is also one of JAX's symbolic expressions, and acts as one for JAX's own code. For the user's
code it follows the rules of Python and NumPy, which are in `arithmetic`.
"""

import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import jax
import numpy as np
from jax._src import core, dtypes
from jax._src.export import shape_poly
from jax._src.export.shape_poly import _DimExpr
from jax._src.numpy import einsum

from pliant._jax.tracing import hooks
from pliant._jax.tracing.callers import Caller, find_caller, module_of
from pliant._jax.tracing.expressions import (
    Dim,
    depends_on_data,
    is_symbolic,
    length,
    nesting,
    shortened,
    symbols_of,
    text_of,
)
from pliant._jax.tracing.guards import caught_errors, comparisons, identity_tests
from pliant._jax.tracing.guards.bounds import TOO_LARGE, fits
from pliant._jax.tracing.guards.comparisons import Question
from pliant._jax.tracing.guards.session import Scope, Session, current
from pliant._jax.tracing.lines import user_line
from pliant._jax.tracing.numbers.arithmetic import (
    OPERATORS,
    Arithmetic,
    FormulaProxy,
    float_term,
    is_number,
    on_values,
    operate,
)
from pliant._jax.tracing.numbers.proxy import AS_NUMBER, value_of
from pliant._jax.tracing.primitives import formulas

# The size of a slice or a window names its operand's size twice, within `min` and `max`, so each
# level doubles the expression. Beyond this depth a guard picks one side instead. For a
# data-dependent size that is a guess, which can make a call run twice, so more levels are allowed.
_DEEPEST_EXTREMA, _DEEPEST_ON_DATA = 2, 4
_LONGEST = 400  # A size with more symbols and operations in its text is pinned.
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NAMES_OF_UFUNCS = {ufunc: name for name, (_, ufunc) in OPERATORS.items()}


def _is_integer(value: object) -> bool:
    return issubclass(type(value), (_DimExpr, int, np.integer, np.bool_)) or (
        type(value) is np.ndarray and value.shape == () and value.dtype.kind in "iu"
    )


def _is_numpys(value: Any) -> bool:
    return isinstance(value._example if is_symbolic(value) else value, (np.generic, np.ndarray))


def _comparison(test: Callable[[Any, Any], Any]) -> Callable[["Size", Any], Any]:
    """Makes the special method for a comparison, which also serves after the trace has ended."""
    plain = getattr(_DimExpr, f"__{test.__name__}__")
    mirrored = OPERATORS[_MIRRORED[test.__name__]][0]

    def compare(self: "Size", other: Any) -> Any:
        if self is other:
            return test(self._example, self._example)
        caller, frame = find_caller()
        if caller is Caller.USER:
            other = other._value() if isinstance(other, Size) and not other._is_live() else other
            if self.session is None and not isinstance(other, Size):
                return test(self._value(), other)
            if self.session is None:
                return other._compare(mirrored, self._value(), caller, frame)
        if self.session is None or (is_symbolic(other) and other.scope is not self.scope):
            return plain(self, other)
        return self._compare(test, other, caller, frame)

    return compare


def _arithmetic(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    """Makes an operator's special method. JAX's code gets JAX's own, which adds no guards."""
    method = f"__{'r' * is_reflected}{name}__"
    plain, general = getattr(_DimExpr, method), getattr(Arithmetic, method)

    def apply(self: "Size", *others: Any) -> Any:
        if find_caller()[0] is Caller.USER or (name == "pow" and not _is_natural(others[0])):
            return general(self, *others)
        if others and isinstance(others[0], (list, tuple, str)):
            return NotImplemented  # Python then asks for the number of repeats.
        return plain(self, *others)

    return apply


def _is_natural(value: Any) -> bool:
    return _is_integer(value) and not is_symbolic(value) and value >= 0


def _kept_short(size: Dim) -> Dim:
    """Shortens a deeply nested size, and pins one that stays too long."""
    if not is_symbolic(size) or size.session is None or nesting(size) <= _DEEPEST_EXTREMA:
        return size
    size = shortened(size)
    if length(size) <= _LONGEST or depends_on_data(size):
        return size
    return value_of(size, ("the size has too long an expression", "use `lax.fori_loop`"))


class Size(Arithmetic, _DimExpr):
    __slots__ = ()

    _example: Any = 1

    @property
    def session(self) -> Session | None:
        return self.scope.session  # type: ignore[no-any-return]

    def as_int(self) -> "Size":
        """The same size, standing for a Python `int`."""
        return self

    def like(self, example: Any) -> "TypedSize":
        """The same size, standing for a number of the example's type."""
        return TypedSize(self, type(example)(1))

    def _sizes(self) -> list[Dim]:
        return [self.as_int()]

    def _spelling(self) -> str:
        return text_of(self)

    def _value(self, reason: tuple[str, str] = AS_NUMBER) -> Any:
        return type(self._example)(value_of(self, reason))

    def _astype(self, dtype: Any) -> Any:
        """JAX calls this on what `np.prod` and its like return, expecting a NumPy integer."""
        return jax.numpy.asarray(self, dtype)

    def _as_numpy(self, dtype: Any) -> Any:
        """What NumPy's `astype` gives."""
        example = np.dtype(dtype).type(1)
        if example.dtype.kind in "iu" and fits(self.as_int(), example.dtype):
            return self.like(example)
        if example.dtype.char in "efd" and (term := float_term(self.as_int())) is not None:
            return FormulaProxy.of(formulas.conversion(term, example.dtype), example)
        wide = self.__jax_array__() if depends_on_data(self) else np.int64(self._value())
        return wide.astype(dtype)

    def too_large_for(self, dtype: Any) -> Any:
        """Pins the size, so that JAX treats the plain number as it would under `jax.jit`."""
        if depends_on_data(self):
            raise OverflowError(
                f"the integer {text_of(self)} at {user_line()} depends on data, and is too large "
                f"to convert to {np.dtype(dtype)}"
            )
        return self._value(TOO_LARGE)

    def __jax_array__(self) -> jax.Array:
        if not self._is_live():
            return jax.numpy.asarray(self._value())
        if not fits(self.as_int(), dtype := core.dim_value_dtype()):
            return jax.numpy.asarray(self.too_large_for(dtype))
        return _DimExpr.__jax_array__(self.as_int())  # type: ignore[no-any-return]

    def dimension_as_value(self) -> jax.Array:
        return self.__jax_array__()

    def _compare(self, test: Any, other: Any, caller: Caller, frame: FrameType) -> Any:
        session, size = self.scope.session, self.as_int()
        if _is_integer(other):
            bound = other.as_int() if is_symbolic(other) else int(other)
            answer = comparisons.compare(session, test, size, bound, caller, frame)
        elif caller is Caller.JAX_CORE and test in (operator.eq, operator.ne):
            return test is operator.ne
        elif isinstance(other, float):
            answer = comparisons.compare_with_float(session, test, size, other, caller, frame)
        elif isinstance(other, np.ndarray) and np.array_equal(other, other.astype(np.int32)):
            return test(size.__jax_array__(), other.astype(np.int32))
        elif is_number(other):
            return (operate if type(other) is FormulaProxy else on_values)(test, self, other)
        elif isinstance(other, jax.Array):
            return test(self.__jax_array__(), other)
        else:
            return NotImplemented
        is_numpys = caller is Caller.USER and (_is_numpys(self) or _is_numpys(other))
        if type(answer) is Question:
            return Condition(answer, np.True_ if is_numpys else True)._or_guess(frame)
        return np.bool_(answer) if is_numpys else answer

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __truediv__, __rtruediv__ = _arithmetic("truediv"), _arithmetic("truediv", True)
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv"), _arithmetic("floordiv", True)
    __mod__, __rmod__ = _arithmetic("mod"), _arithmetic("mod", True)
    __divmod__, __rdivmod__ = _arithmetic("divmod"), _arithmetic("divmod", True)
    __neg__, __pow__ = _arithmetic("neg"), _arithmetic("pow")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's operators come here too, so `np.int32(2) * n` and `np.int32(2) < n` do."""
        caller, frame = find_caller()
        name = _NAMES_OF_UFUNCS.get(ufunc, "") if method == "__call__" and len(inputs) == 2 else ""
        is_left = inputs[0] is self
        other = inputs[-1] if is_left else inputs[0]
        if name in _MIRRORED and not options and self._is_live() and is_number(other):
            test = OPERATORS[name if is_left else _MIRRORED[name]][0]
            if not is_symbolic(other) or other.scope is self.scope:
                answer = self._compare(test, other, caller, frame)
                return np.bool_(answer) if type(answer) is bool else answer
        if caller is not Caller.USER and name and not is_left and hasattr(_DimExpr, f"__r{name}__"):
            return getattr(self, f"__r{name}__")(other)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __bool__(self) -> bool:
        caller = find_caller()[0]
        if self.session is None:
            return caller is not Caller.USER or bool(self._value())
        return comparisons.is_nonzero(self.session, self.as_int(), caller)

    def _number(self, asker: tuple[Caller, FrameType], refusal: type[Exception] = TypeError) -> int:
        """Converts to `int`. The user's code gets the value and a pin, and JAX gets an error.

        JAX tries the conversion just to learn whether a size is constant, so a pin would pin
        everything.
        """
        caller, frame = asker
        if self._is_constant:
            return int(_DimExpr.__int__(self))
        is_left_over = self.scope.is_pinned and module_of(frame) != shape_poly.__name__
        if caller is Caller.USER or is_left_over:
            return value_of(self)
        if self.session is not None:
            caught_errors.note_symbol(self.session, frame, self)
            # `operator.index` in JAX's core is such a probe, so it is not blamed for an error.
            if caller is Caller.JAX_LIBRARY or refusal is not TypeError:
                self.session.last_refusal = (self, user_line())
        error = refusal(f"the symbolic size '{text_of(self)}' is used where JAX needs a constant")
        vars(error)["pliant_symbols"] = symbols_of(self)
        raise error

    def __index__(self) -> int:
        return self._number(find_caller())

    def __int__(self) -> int:
        asker = find_caller()
        if asker[1].f_code.co_qualname == "SearchSorted.__init__":
            return 0  # It only tries the conversion, to see whether it overflows.
        return self._number(asker, core.InconclusiveDimensionOperation)

    def __float__(self) -> float:
        return float(self._number(find_caller()))

    def __hash__(self) -> int:
        key = self._key(sys._getframe(1))
        return int(_DimExpr.__hash__(self)) if key is None else hash(key)

    def _divmod(self, divisor: Dim) -> tuple[Dim, Dim]:
        dividend = _kept_short(self)
        return (
            _DimExpr._divmod(dividend, divisor)
            if is_symbolic(dividend)
            else divmod(dividend, divisor)
        )

    def _extremum(self, other: Dim, is_max: bool, symbolic: Dim) -> Dim:
        """Gives `symbolic`, the `min` or `max` as an expression, or guards which side wins."""
        session = self.session
        if session is None or symbolic is self or symbolic is other:
            return symbolic
        is_data = depends_on_data(symbolic)
        if nesting(symbolic, ("min", "max")) > (_DEEPEST_ON_DATA if is_data else _DEEPEST_EXTREMA):
            return self if session.answer(self, ">=", other) == is_max else other
        if is_data:
            return symbolic
        if not session.hints.guard_extrema:
            session.has_extrema = True
            return symbolic
        return self if (self >= other) == is_max else other

    def max(self, other: Dim) -> Dim:
        return _kept_short(self._extremum(other, True, _DimExpr.max(self, other)))

    def min(self, other: Dim) -> Dim:
        return _kept_short(self._extremum(other, False, _DimExpr.min(self, other)))

    # Keeping to one order of operands makes more equal sizes the same expression.
    rmax, rmin = max, min


class TypedSize(Size):
    """A size that stands for a NumPy integer, as `np.prod(x.shape)` does."""

    __slots__ = ("_example", "_size_as_int")

    def __init__(self, size: Size, example: Any) -> None:
        _initialize(self, size._sorted_terms, size.scope)
        self._example, self._size_as_int = example, size.as_int()

    def as_int(self) -> Size:
        return self._size_as_int

    def _astype(self, dtype: Any) -> Any:
        return self._as_numpy(dtype) if self._is_live() else self._value().astype(dtype)

    def __jax_array__(self) -> jax.Array:
        dtype = jax.typeof(self._example).dtype
        if self._is_live() and not fits(self.as_int(), core.dim_value_dtype()):
            return jax.numpy.asarray(self.too_large_for(dtype))
        return self.as_int().__jax_array__().astype(dtype)


def _logical(name: str, test: Callable[[Dim], Question]) -> Callable[..., Any]:
    """Makes `&`, `|` or `^` for conditions. `test` takes the number of operands that are true."""

    def apply(self: "Condition", other: Any) -> Any:
        if not isinstance(other, (Condition, bool, np.bool_)):
            return getattr(Arithmetic, f"__{name}__")(self, other)
        count = self.as_int() + (other.as_int() if isinstance(other, Condition) else int(other))
        if not is_symbolic(count):
            return self._holds(test(count))
        return Condition(test(count), self._example)._or_guess(find_caller()[1])

    return apply


class Condition(TypedSize):
    """The `bool` from comparing a data-dependent size. As a size it is 0 or 1."""

    __slots__ = ("__weakref__", "_question")

    def __init__(self, question: Question, example: Any) -> None:
        difference, scope = question.lhs - question.rhs, current().scope

        def extremum(operation: str, a: Dim, b: Dim) -> Any:
            return _DimExpr._from_operation(operation, a, b, scope=scope)

        if question.relation == "==":
            holds = 1 - extremum("min", extremum("max", difference, -difference), 1)
        else:
            holds = extremum("min", extremum("max", difference + 1, 0), 1)
        super().__init__(1 - holds if question.is_negated else holds, example)
        self._question = question

    def _or_guess(self, frame: FrameType) -> "Condition | bool":
        """Gives a real `bool` if the frame's operation may lead to `is True` or `is False`."""
        is_guessed = self._example is True and identity_tests.must_be_guessed(
            current(), self, frame
        )
        return bool(self) if is_guessed else self

    def _holds(self, question: Question) -> Any:
        test = operator.eq if question.relation == "==" else operator.ge
        return type(self._example)(test(question.lhs, question.rhs))

    def __bool__(self) -> bool:
        """Guesses the answer. The program checks the guess as it runs."""
        lhs, relation, rhs, is_negated = self._question
        return current().answer(lhs, relation, rhs, is_users=True) != is_negated

    def __invert__(self) -> "Condition":
        """Negates the condition, as `~` does for an array of bools."""
        return Condition(
            self._question._replace(is_negated=not self._question.is_negated), self._example
        )

    __and__ = __rand__ = _logical("and", lambda count: Question(count, ">=", 2))
    __or__ = __ror__ = _logical("or", lambda count: Question(count, ">=", 1))
    __xor__ = __rxor__ = _logical("xor", lambda count: Question(count, "==", 1))


# JAX looks these up by the exact type, so each subclass of its expressions needs entries too.
core.pytype_aval_mappings[Size] = _DimExpr._get_aval
dtypes.register_weak_scalar_type(Size)
dtypes.python_scalar_types.add(Size)
dtypes.python_scalar_types_to_dtypes[Size] = dtypes.python_scalar_types_to_dtypes[int]
dtypes.register_canonicalize_value_handler(Size, None)
einsum._poly_einsum_handlers[Size] = shape_poly._einsum_contract_path
for _kind in (TypedSize, Condition):
    core.pytype_aval_mappings[_kind] = lambda size: jax.typeof(size._example)
    dtypes.register_canonicalize_value_handler(_kind, None)

_initialize = _DimExpr.__init__
_set_class = object.__dict__["__class__"].__set__


def _initialize_as_size(self: Any, sorted_terms: Any, scope: Any) -> None:
    """Turns each expression that JAX builds in one of Pliant's scopes into a `Size`."""
    _initialize(self, sorted_terms, scope)
    if type(scope) is Scope:
        _set_class(self, Size)


hooks.assign(_DimExpr, "__init__", _initialize_as_size)


def symbol(name: str) -> Size:
    """The symbol with this name in the current session."""
    return _DimExpr._from_var(name, current().scope)  # type: ignore[return-value]


def has_size(*shapes: Any) -> bool:
    """Whether any of these shapes has a symbolic size of Pliant's."""
    return any(issubclass(type(size), Size) for shape in shapes for size in shape)
