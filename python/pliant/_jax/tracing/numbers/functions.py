"""`len` and the functions of `math`, in versions that keep sizes symbolic.

Python's own are written in C, and turn a size into a real number, which pins it. These give a proxy
of the same type instead, and `leaks.shadowing` puts them in the others' places during a trace:

    len(x)            the `Size` in `x.shape[0]`
    math.log(n - 1)   a `FormulaProxy` for a `float`, with the guard `n - 1 >= 1`
    math.comb(n, 2)   the `Size` `n * (n - 1) // 2`

All other calls go to Python's function, and so do those with sizes at which that would raise.
"""

import functools
import math
import operator
import pkgutil
from collections.abc import Callable
from types import FunctionType
from typing import Any

from pliant._jax.compatibility import forward
from pliant._jax.tracing.guards.bounds import LARGEST, is_within
from pliant._jax.tracing.guards.session import is_tracing
from pliant._jax.tracing.numbers.arithmetic import FormulaProxy, float_result, operate
from pliant._jax.tracing.numbers.proxy import concrete, is_proxy
from pliant._jax.tracing.numbers.ranges import float_bounds
from pliant._jax.tracing.numbers.sizes import Size
from pliant._jax.tracing.primitives import formulas

_MOST_FACTORS = 8  # in `math.comb` and `math.perm`, whose result soon outgrows 64 bits


class Shadow:
    """Stands in for a built-in function. It is no Python function, which a class would bind."""

    def __init__(self, original: Callable[..., Any], symbolic: Callable[..., Any]) -> None:
        self.original, self._symbolic = original, symbolic
        functools.update_wrapper(self, original, updated=())

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if is_tracing() and not options and (result := self._symbolic(*args)) is not None:
            return result
        return forward(self.original, *args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.original

    def __hash__(self) -> int:
        return hash(self.original)

    def __repr__(self) -> str:
        return repr(self.original)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{self.__module__}:{self.original.__name__}",)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` and `inspect` read this if the real type does not fit."""
        return type(self.original)


class _Sized:
    """Has `len` check what a `__len__` has given, without running that method again."""

    def __init__(self, length: Any) -> None:
        self._length = length

    def __len__(self) -> Any:
        return self._length


def _is_natural(size: object) -> bool:
    return isinstance(size, Size) and size._is_live() and is_within(size.as_int(), 0, LARGEST)


def _length(*args: Any) -> Any:
    """A `__len__` that is written in Python may give a size, as that of a tracer does."""
    method = getattr(type(args[0]), "__len__", None) if len(args) == 1 else None
    if type(method) is not FunctionType:
        return None
    length = method(args[0])
    return length.as_int() if _is_natural(length) else forward(len, _Sized(concrete(length)))


def _float(operation: str, count: int, *args: Any) -> Any:
    return float_result(operation, args) if len(args) == count else None


def _logarithm(*args: Any) -> Any:
    """With a base, Python divides two logarithms."""
    if len(args) != 2 or not any(map(is_proxy, args)):
        return _float("log", 1, *args)
    return operate(operator.truediv, *map(SHADOWS[id(math.log)], args))


def _scaled(factor: float, *args: Any) -> Any:
    number = _float("positive", 1, *args)
    return None if number is None else operate(operator.mul, number, factor)


def _test_of_finite(answer: bool, *args: Any) -> bool | None:
    number = _float("positive", 1, *args)
    if not isinstance(number, FormulaProxy):
        return None
    bounds = float_bounds(number._formula, lambda low, high: math.isfinite(high - low))
    return None if bounds is None else answer


def _choices(is_ordered: bool, *args: Any) -> Any:
    if len(args) != 2 or type(args[1]) is not int or not 0 < args[1] <= _MOST_FACTORS:
        return None
    if not _is_natural(args[0]):
        return None
    factors = (args[0].as_int() - i for i in range(args[1]))
    count = functools.reduce(functools.partial(operate, operator.mul), factors)
    return count if is_ordered else operate(operator.floordiv, count, math.factorial(args[1]))


_SYMBOLIC: dict[Callable[..., Any], Callable[..., Any]] = {
    len: _length,
    **{f: functools.partial(_float, name, 1) for name, f in formulas.FUNCTIONS.items()},
    math.fabs: functools.partial(_float, "absolute", 1),
    math.pow: functools.partial(_float, "power", 2),
    math.hypot: functools.partial(_float, "hypot", 2),
    math.atan2: functools.partial(_float, "arctan2", 2),
    math.degrees: functools.partial(_scaled, 180 / math.pi),
    math.radians: functools.partial(_scaled, math.pi / 180),
    math.log: _logarithm,
    math.isfinite: functools.partial(_test_of_finite, True),
    math.isinf: functools.partial(_test_of_finite, False),
    math.isnan: functools.partial(_test_of_finite, False),
    math.comb: functools.partial(_choices, False),
    math.perm: functools.partial(_choices, True),
}
# These go by the id of Python's function, since other objects that are looked up may have no hash.
SHADOWS = {id(original): Shadow(original, symbolic) for original, symbolic in _SYMBOLIC.items()}
