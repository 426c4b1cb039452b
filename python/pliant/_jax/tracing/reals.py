"""`Real`: a float that Python would compute from sizes, such as `n ** -0.5`.

Python works in 64 bits and JAX rounds only the result, so the program does the same.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src import core, dtypes
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo
from jax.interpreters import mlir

from pliant._jax.tracing.emitting import emit_size
from pliant._jax.tracing.expressions import Dim, depends_on_data, is_symbolic
from pliant._jax.tracing.session import current

# A float, a size, or the name of an operation with its operands.
Formula = Any

_OPERATIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "add": (operator.add, hlo.add),
    "sub": (operator.sub, hlo.subtract),
    "mul": (operator.mul, hlo.multiply),
    "truediv": (operator.truediv, hlo.divide),
    "pow": (operator.pow, hlo.power),
    "neg": (operator.neg, hlo.negate),
    "abs": (abs, hlo.abs),
    "sqrt": (math.sqrt, hlo.sqrt),
}
_ADVICE = "keep to `+ - * / // **`, `math.floor(a / b)` and `math.ceil(a / b)`, or use `jax.numpy`"


def is_real(value: object) -> bool:
    return type(value) in (float, Real)


def _sizes_in(formula: Formula) -> list[Dim]:
    if isinstance(formula, tuple):
        return [size for operand in formula[1:] for size in _sizes_in(operand)]
    return [formula] if is_symbolic(formula) else []


def _arithmetic(name: str, is_reflected: bool = False) -> Callable[["Real", Any], Any]:
    def apply(self: "Real", other: Any) -> Any:
        if is_real(other) or is_symbolic(other) or isinstance(other, int):
            return Real.of(name, other, self) if is_reflected else Real.of(name, self, other)
        return _on_value(_OPERATIONS[name][0], is_reflected)(self, other)

    return apply


def _on_value(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def apply(self: "Real", *others: Any) -> Any:
        is_array = any(isinstance(other, (jax.Array, np.ndarray)) for other in others)
        stays_traced = is_array or (others and depends_on_data(*_sizes_in(self.formula)))
        value = self.__jax_array__() if stays_traced else self._pinned()
        return function(*others, value) if is_reflected else function(value, *others)

    return apply


class Real:
    __array_priority__ = 1000
    __slots__ = ("formula",)

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    @staticmethod
    def of(name: str, *operands: Any) -> "Real":
        formulas = [
            x.formula if type(x) is Real else x if is_symbolic(x) else float(x) for x in operands
        ]
        divides_by_size = name == "truediv" and is_symbolic(formulas[1])
        if divides_by_size and not depends_on_data(formulas[1]) and not formulas[1]:
            raise ZeroDivisionError("division by zero")
        return Real((name, *formulas))

    def __jax_array__(self) -> jax.Array:
        return _real_p.bind(formula=self.formula)  # type: ignore[no-any-return]

    def _pinned(self) -> float:
        def value_of(formula: Formula) -> Any:
            if isinstance(formula, tuple):
                return _OPERATIONS[formula[0]][0](*map(value_of, formula[1:]))
            if is_symbolic(formula):
                return current().pin(formula, "Python needs a float of the size", _ADVICE)
            return formula

        return value_of(self.formula)  # type: ignore[no-any-return]

    def _as_quotient(self) -> tuple[Dim, Dim] | None:
        """Below 2**53, floats round no quotient of integers across an integer."""
        name, *operands = self.formula
        if name != "truediv" or any(isinstance(x, tuple) for x in operands):
            return None
        if not all(is_symbolic(x) or x.is_integer() for x in operands):
            return None
        a, b = (x if is_symbolic(x) else int(x) for x in operands)
        return a, b

    def __floor__(self) -> Dim:
        quotient = self._as_quotient()
        return math.floor(self._pinned()) if quotient is None else quotient[0] // quotient[1]

    def __ceil__(self) -> Dim:
        quotient = self._as_quotient()
        return math.ceil(self._pinned()) if quotient is None else -(-quotient[0] // quotient[1])

    def __neg__(self) -> "Real":
        return Real.of("neg", self)

    def __abs__(self) -> "Real":
        return Real.of("abs", self)

    def sqrt(self) -> "Real":
        """NumPy's `sqrt` calls this."""
        return Real.of("sqrt", self)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __truediv__, __rtruediv__ = _arithmetic("truediv"), _arithmetic("truediv", True)
    __pow__, __rpow__ = _arithmetic("pow"), _arithmetic("pow", True)

    __eq__, __ne__ = _on_value(operator.eq), _on_value(operator.ne)
    __lt__, __le__ = _on_value(operator.lt), _on_value(operator.le)
    __gt__, __ge__ = _on_value(operator.gt), _on_value(operator.ge)
    __float__, __int__, __bool__ = _on_value(float), _on_value(int), _on_value(bool)
    __hash__, __str__ = _on_value(hash), _on_value(str)
    __format__, __round__ = _on_value(format), _on_value(round)


def _aval(*_: object, **__: object) -> core.ShapedArray:
    return core.ShapedArray((), dtypes.canonicalize_dtype(float), weak_type=True)


def _lower(context: Any, *, formula: Formula) -> list[Any]:
    wide = ir.RankedTensorType.get((), ir.F64Type.get())

    def emit(formula: Formula) -> Any:
        if isinstance(formula, tuple):
            return _OPERATIONS[formula[0]][1](*map(emit, formula[1:]))
        if is_symbolic(formula):
            return hlo.convert(wide, emit_size(formula, np.int64))
        return hlo.constant(
            ir.DenseElementsAttr.get_splat(wide, ir.FloatAttr.get(wide.element_type, formula))
        )

    narrow = ir.RankedTensorType.get((), mlir.dtype_to_ir_type(context.avals_out[0].dtype))
    return [hlo.convert(narrow, emit(formula))]


_real_p = core.Primitive("real_of_sizes")
_real_p.def_abstract_eval(_aval)
mlir.register_lowering(_real_p, _lower, cacheable=False)

core.pytype_aval_mappings[Real] = _aval
dtypes.register_weak_scalar_type(Real)
dtypes.python_scalar_types.add(Real)
dtypes.python_scalar_types_to_dtypes[Real] = dtypes.python_scalar_types_to_dtypes[float]
dtypes.register_canonicalize_value_handler(Real, Real.__jax_array__)
