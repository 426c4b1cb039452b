"""Reads JAX's symbolic sizes as plain expressions, without recording any guard.

An expression is a sum of terms, each a coefficient times a product of factors. A factor is a
symbol, or one of `floordiv`, `mod`, `min` and `max` applied to expressions. So `2*n*m + mod(n, 3)`
has two terms, and the first has the factors `n` and `m`. Symbols whose names start with `$` depend
on data.
"""

import math
import operator
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from jax._src.export import shape_poly
from jax._src.export.shape_poly import _DimExpr

# An integer, or an expression in symbols.
Dim = Any

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": max,
    "min": min,
}


def is_symbolic(size: object) -> bool:
    return isinstance(size, _DimExpr)


def symbols_of(*sizes: Dim) -> set[str]:
    return {name for size in sizes if is_symbolic(size) for name in size._get_vars()}


def is_data_symbol(name: str) -> bool:
    return name.startswith("$")


def depends_on_data(*sizes: Dim) -> bool:
    return any(map(is_data_symbol, symbols_of(*sizes)))


def allows_zero(*sizes: Dim) -> bool:
    """Whether a symbol in these sizes may be 0. By default JAX takes each to be at least 1."""
    scopes = (size.scope for size in sizes if is_symbolic(size))
    return any(getattr(scope, "allows_zero", False) for scope in scopes) or depends_on_data(*sizes)


def text_of(size: Dim) -> str:
    return str(_DimExpr.__str__(size) if is_symbolic(size) else size)


def are_identical(a: Dim, b: Dim) -> bool:
    """Whether they are the same expression, and so equal in every call."""
    difference = a - b
    return not is_symbolic(difference) and difference == 0


def is_at_most(a: Dim, b: Dim) -> bool:
    """Whether the bounds of the symbols prove that `a <= b`."""
    difference = b - a
    if not is_symbolic(difference):
        return bool(difference >= 0)
    precision = shape_poly.BoundsPrecision.FOR_GEQ0_OR_LT0
    return bool(shape_poly._bounds_decision(difference, precision)[0] >= 0)


def is_linear(size: Dim) -> bool:
    return all(term.is_constant or term.to_var() for term, _ in size._sorted_terms)


def has_remainder(size: Dim) -> bool:
    """Whether a `mod` is a factor of one of the terms."""
    return any(
        factor.operation == "mod" for term, _ in size._sorted_terms for factor, _ in term._factors
    )


def terms_of(size: Dim) -> Iterator[tuple[int, list[Dim]]]:
    """Gives the coefficient and the factors of each term. A power repeats its factor."""
    for term, coefficient in size._sorted_terms:
        factors = [factor for factor, power in term._factors for _ in range(power)]
        terms = (shape_poly._DimTerm.from_factor(factor, 1) for factor in factors)
        yield coefficient, [_DimExpr._from_term(x, 1, size.scope) for x in terms]


def factors_of(size: Dim) -> Iterator[tuple[Any, int]]:
    """Gives each symbol and operation in the size, at any depth, with its power."""
    for term, _ in size._sorted_terms:
        for factor, power in term._factors:
            yield factor, power
            for operand in factor.operands:
                yield from factors_of(operand)


def divides_by_symbol(size: Dim) -> bool:
    """Whether it has a divisor that is no constant, so that evaluating it may fail."""
    return is_symbolic(size) and any(
        factor.operation in ("floordiv", "mod") and symbols_of(factor.operands[1])
        for factor, _ in factors_of(size)
    )


def nesting(size: Dim, operations: Container[str] = _OPERATIONS) -> int:
    """How deeply these operations nest in the size: 2 for `max(n // 2, 1)`."""
    return max(
        (
            (factor.operation in operations) + nesting(operand, operations)
            for term, _ in size._sorted_terms
            for factor, _ in term._factors
            for operand in factor.operands
        ),
        default=0,
    )


def length(size: Dim) -> int:
    """How many symbols and operations the size's text has."""
    return sum(1 for _ in factors_of(size)) if is_symbolic(size) else 0


def shortened(size: Dim) -> Dim:
    """An equal size that spells a dividend once instead of twice, if there is one.

    `n - n // 2` is `(n + 1) // 2`, and `n - n % 2` is `2 * (n // 2)`. Taking the upper half again
    and again would otherwise double the expression each time.
    """
    forms = [size]
    for term, coefficient in size._sorted_terms:
        factor = None if term.is_constant else term.to_factor()
        if factor is None or factor.operation not in ("floordiv", "mod"):
            continue
        dividend, divisor = factor.operands[0], _DimExpr._to_constant(factor.operands[1])
        if divisor is None or divisor <= 0:
            continue
        rest = size - _DimExpr._from_term(term, coefficient, size.scope)
        if factor.operation == "mod":
            quotient = _DimExpr._divmod(dividend, divisor)[0]
            forms.append(rest + coefficient * (dividend - divisor * quotient))
        elif abs(coefficient) == 1:
            total = divisor * rest + (dividend if coefficient == 1 else divisor - 1 - dividend)
            forms += _DimExpr._divmod(total, divisor)[:1] if is_symbolic(total) else ()
    return min(forms, key=length)


def evaluate(size: Dim, values: Mapping[str, int]) -> int:
    def value_of(factor: Any) -> int:
        if factor.var is not None:
            return values[factor.var]
        return _OPERATIONS[factor.operation](*(evaluate(x, values) for x in factor.operands))

    if not is_symbolic(size):
        return operator.index(size)
    return sum(
        coefficient * math.prod(value_of(factor) ** power for factor, power in term._factors)
        for term, coefficient in size._sorted_terms
    )
