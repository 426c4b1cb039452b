"""`Size`: what a symbolic entry of `x.shape` is while Pliant traces. It acts as an `int` would."""

import operator
from collections.abc import Callable
from types import FrameType
from typing import Any

import jax
import numpy as np
from jax._src import core, dtypes
from jax._src.export import shape_poly, shape_poly_decision
from jax._src.export.shape_poly import _DimExpr
from jax._src.numpy import einsum

from pliant._jax.tracing import comparisons, hooks
from pliant._jax.tracing.callers import Caller, find_caller, user_line
from pliant._jax.tracing.expressions import Dim, depends_on_data, is_data_symbol, text_of
from pliant._jax.tracing.reals import Real, is_real
from pliant._jax.tracing.session import Scope, Session, current

_ESCAPING = "sizes that are printed would outlive the trace"
_AS_NUMBER = (
    "use `x.shape[0]` for `len(x)`, `jax.numpy` for NumPy and `math`, and `lax.scan` or "
    "`lax.fori_loop` for a Python loop"
)


def _is_integer(value: object) -> bool:
    return isinstance(value, (_DimExpr, int, np.integer, np.bool_)) or (
        isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind in "iu"
    )


def _comparison(test: Callable[[Any, Any], Any]) -> Callable[["Size", Any], Any]:
    plain = getattr(_DimExpr, f"__{test.__name__}__")

    def compare(self: "Size", other: Any) -> Any:
        session = self.session
        if session is None or (isinstance(other, _DimExpr) and other.scope is not self.scope):
            return plain(self, other)
        if self is other:
            return test(0, 0)
        caller, frame = find_caller()
        if _is_integer(other):
            other = other if isinstance(other, _DimExpr) else int(other)
            return comparisons.compare(session, test, self, other, caller, frame)
        if caller is Caller.JAX_CORE and test in (operator.eq, operator.ne):
            return test is operator.ne
        if isinstance(other, (float, np.floating)):
            return comparisons.compare_with_float(session, test, self, float(other), caller, frame)
        if isinstance(other, (jax.Array, np.ndarray)):
            return test(_DimExpr.__jax_array__(self), other)
        return NotImplemented

    return compare


def _arithmetic(name: str, is_reflected: bool = False) -> Callable[["Size", Any], Any]:
    plain = getattr(_DimExpr, f"__{'r' * is_reflected}{name}__")

    def apply(self: "Size", other: Any) -> Any:
        operands = (other, self) if is_reflected else (self, other)
        gives_float = is_real(other) or (
            _is_integer(other) and (name == "truediv" or (name == "pow" and operands[1] < 0))
        )
        if gives_float and self.session is not None and find_caller()[0] is Caller.USER:
            return Real.of(name, *operands)
        if isinstance(other, (list, tuple, str)):
            return NotImplemented  # Python then asks for the number of repeats.
        if name == "pow" and gives_float:
            return getattr(operator, name)(*(jax.numpy.asarray(x, float) for x in operands))
        return plain(self, other)

    return apply


def _on_number(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def apply(self: "Size", other: Any) -> Any:
        is_array = isinstance(other, jax.Array) or depends_on_data(self)
        number = _DimExpr.__jax_array__(self) if is_array else self._number(find_caller()[0])
        return function(other, number) if is_reflected else function(number, other)

    return apply


class Size(_DimExpr):
    __slots__ = ()

    @property
    def session(self) -> Session | None:
        return self.scope.session  # type: ignore[no-any-return]

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __truediv__, __rtruediv__ = _arithmetic("truediv"), _arithmetic("truediv", True)
    __pow__ = _arithmetic("pow")  # type: ignore[assignment]

    __and__, __rand__ = _on_number(operator.and_), _on_number(operator.and_, True)
    __or__, __ror__ = _on_number(operator.or_), _on_number(operator.or_, True)
    __xor__, __rxor__ = _on_number(operator.xor), _on_number(operator.xor, True)
    __rlshift__, __rrshift__ = _on_number(operator.lshift, True), _on_number(operator.rshift, True)
    __rpow__ = _on_number(operator.pow, True)

    def __lshift__(self, bits: Any) -> Any:
        return self * 2**bits

    def __rshift__(self, bits: Any) -> Any:
        return self // 2**bits

    def __abs__(self) -> Dim:
        return self.max(-self)

    def __pos__(self) -> "Size":
        return self

    __floor__ = __ceil__ = __trunc__ = __round__ = __pos__

    def sqrt(self) -> Real:
        """NumPy's `sqrt` calls this."""
        return Real.of("sqrt", self)

    def astype(self, dtype: Any) -> jax.Array:
        """NumPy's functions give a size back where they would give a NumPy integer."""
        return jax.numpy.asarray(self, dtype)

    def __bool__(self) -> bool:
        if self.session is None:
            return True
        return comparisons.is_nonzero(self.session, self, find_caller()[0])

    def _number(self, caller: Caller, refusal: type[Exception] = TypeError) -> int:
        if self._is_constant:
            return int(_DimExpr.__int__(self))
        if self.session is not None:
            if caller is Caller.USER:
                return self.session.pin(self, "Python needs the size as a number", _AS_NUMBER)
            # JAX also asks this to learn whether a size is constant.
            if caller is Caller.JAX_LIBRARY or refusal is not TypeError:
                self.session.last_refusal = (self, user_line())
        raise refusal(f"the symbolic size '{text_of(self)}' is used where JAX needs a constant")

    def __index__(self) -> int:
        return self._number(find_caller()[0])

    def __int__(self) -> int:
        caller, frame = find_caller()
        if frame.f_code.co_qualname == "SearchSorted.__init__":
            return 0  # It only tries the conversion, to see whether it overflows.
        return self._number(caller, core.InconclusiveDimensionOperation)

    def __float__(self) -> float:
        return float(self._number(find_caller()[0]))

    def bit_length(self) -> int:
        return self._number(find_caller()[0]).bit_length()

    def _is_users_and_known(self, caller: tuple[Caller, FrameType]) -> bool:
        return caller[0] is Caller.USER and self.session is not None and not depends_on_data(self)

    def __hash__(self) -> int:
        if self._is_users_and_known(find_caller()):
            advice = "compare it with `==` or `<`, and pass it to a jitted function as it is"
            return hash(current().pin(self, "the size is a key or a static argument", advice))
        return int(_DimExpr.__hash__(self))

    def _text(self, caller: tuple[Caller, FrameType], spec: str = "") -> str:
        if self._is_users_and_known(caller):
            advice = "print the whole shape, or use `jax.debug.print`"
            return format(current().pin(self, "the size is turned into text", advice), spec)
        return text_of(self)

    def __format__(self, spec: str) -> str:
        return self._text(find_caller(), spec)

    def __str__(self) -> str:
        return self._text(find_caller())

    def __repr__(self) -> str:
        if self.session is not None and _ESCAPING in self.session.notes:
            advice = "return it as a leaf, or read it from the shape of a result"
            self.session.pin(self, "the size is in the structure of the results", advice)
        return text_of(self)

    def __deepcopy__(self, memo: object) -> "Size":
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance(size, int)`."""
        return int if self.session is not None and find_caller()[0] is Caller.USER else Size

    def _extremum(self, other: Dim, is_max: bool, symbolic: Dim) -> Dim:
        session = self.session
        if session is None or symbolic is self or symbolic is other or depends_on_data(symbolic):
            return symbolic
        if not session.lessons.guard_extrema:
            session.has_extrema = True
            return symbolic
        return self if (self >= other) == is_max else other

    def max(self, other: Dim) -> Dim:
        return self._extremum(other, True, _DimExpr.max(self, other))

    def min(self, other: Dim) -> Dim:
        return self._extremum(other, False, _DimExpr.min(self, other))

    # With one order of operands, more sizes that are equal are spelt alike.
    rmax, rmin = max, min


core.pytype_aval_mappings[Size] = _DimExpr._get_aval
dtypes.register_weak_scalar_type(Size)
dtypes.python_scalar_types.add(Size)
dtypes.python_scalar_types_to_dtypes[Size] = dtypes.python_scalar_types_to_dtypes[int]
dtypes.register_canonicalize_value_handler(Size, None)
einsum._poly_einsum_handlers[Size] = shape_poly._einsum_contract_path

_initialize = _DimExpr.__init__
_set_class = object.__dict__["__class__"].__set__


def _initialize_as_size(self: Any, sorted_terms: Any, scope: Any) -> None:
    _initialize(self, sorted_terms, scope)
    if type(scope) is Scope:
        _set_class(self, Size)


hooks.assign(_DimExpr, "__init__", _initialize_as_size)


@hooks.instead_of(shape_poly_decision._DecisionByElimination.add_implicit_constraints_term)
def _let_data_be_empty(original: Any, decision: Any, term: Any) -> None:
    """JAX takes every symbol to be at least 1."""
    if not is_data_symbol(term.to_var() or ""):
        original(decision, term)
    elif term not in decision._processed_for_internal_constraints:
        decision._processed_for_internal_constraints.add(term)
        size = _DimExpr._from_term(term, 1, decision.scope)
        decision.combine_and_add_constraint(shape_poly.Comparator.GEQ, size, 0)


def symbol(name: str) -> Size:
    return _DimExpr._from_var(name, current().scope)  # type: ignore[return-value]


def pin_sizes_in(structure: object) -> None:
    """Pins each size in the fixed data of a pytree. Its text is the one way to reach them all."""
    current().notes[_ESCAPING] = True
    repr(structure)
    del current().notes[_ESCAPING]


def has_size(*shapes: Any) -> bool:
    """Whether any of these shapes has a symbolic size of Pliant's."""
    return any(type(size) is Size for shape in shapes for size in shape)
