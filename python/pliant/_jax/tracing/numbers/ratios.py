"""Rounds and compares floats that are ratios of sizes, by exact arithmetic on the sizes.

    round(n / 2)          the size `(n + 1) // 4 + (n + 2) // 4`, which sends a tie to the even side
    math.floor(0.8 * n)   the size `4 * n // 5`
    n / 100 == 1          the guard `n == 100`

Python's float is near the ratio, so the two can only disagree where the ratio is right on a
*boundary*, such as a whole number for `floor`. There `0.7 * 90` gives 62.99999999999999, because
the float 0.7 is too far from 7/10. A guard keeps out those sizes, which are pinned.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from pliant._jax.tracing.expressions import Dim, depends_on_data, is_symbolic
from pliant._jax.tracing.guards.bounds import is_within
from pliant._jax.tracing.guards.comparisons import is_zero
from pliant._jax.tracing.primitives.formulas import Constant, Formula

# With integers up to this, a few roundings cannot carry a ratio across a boundary.
_LARGEST = 2**48
_LARGEST_TERM = 2**30  # A sum may cancel, which leaves the error of its terms in a small result.
_LARGEST_DENOMINATOR = 10**6
# If a factor has at most this relative error, the product is rounded back onto a boundary.
_HARMLESS = Fraction(1, 2**54)


class Ratio(NamedTuple):
    numerator: Dim
    denominator: Dim
    error: Fraction = Fraction(0)  # relative, and before the float's last rounding


def _is_small(*sizes: Dim) -> bool:
    return all(is_within(size, -_LARGEST, _LARGEST) for size in sizes)


def _is_whole(ratio: Ratio) -> bool:
    return not is_symbolic(ratio.denominator) and ratio.denominator == 1 and ratio.error == 0


def ratio_of(term: Any) -> Ratio | None:
    """The ratio that a term of a formula stands for, or None if it is no such float."""
    if is_symbolic(term):
        ratio: Ratio | None = Ratio(term, 1)
    elif term.dtype != np.float64 or term.shape:
        return None
    else:
        ratio = _simplest(float(term.array())) if type(term) is Constant else _computed(term)
    return ratio if ratio and _is_small(ratio.numerator, ratio.denominator) else None


def _simplest(number: float) -> Ratio | None:
    near = Fraction(number).limit_denominator(_LARGEST_DENOMINATOR) if math.isfinite(number) else 0
    return Ratio(near.numerator, near.denominator) if float(near) == number else None


def _computed(formula: Formula) -> Ratio | None:
    operation, terms = formula.operation, formula.operands
    if operation not in ("positive", "divide", "multiply", "add", "subtract"):
        return None
    a, b = ratio_of(terms[0]), ratio_of(terms[-1])
    if operation == "positive" or a is None or b is None:
        return b and a
    if operation == "divide":
        is_quotient = _is_whole(a) and _is_whole(b) and not is_zero(b.numerator)
        return Ratio(a.numerator, b.numerator) if is_quotient else None
    if not (_is_whole(a) or _is_whole(b)):
        return None
    denominator = a.denominator * b.denominator
    if operation != "multiply":
        if not all(is_within(x.numerator, -_LARGEST_TERM, _LARGEST_TERM) for x in (a, b)):
            return None
        sign = 1 if operation == "add" else -1
        numerator = a.numerator * b.denominator + sign * b.numerator * a.denominator
        error = Fraction(0) if _is_whole(a) and _is_whole(b) else max(a.error, b.error, _HARMLESS)
        return Ratio(numerator, denominator, error)
    factor, term = (b, terms[1]) if _is_whole(a) else (a, terms[0])
    if _is_whole(factor):
        return Ratio(a.numerator * b.numerator, 1)
    if type(term) is not Constant:
        return None
    error = Fraction(float(term.array())) / Fraction(factor.numerator, denominator) - 1
    return Ratio(a.numerator * b.numerator, denominator, abs(error))


def nearest(a: Dim, b: Dim) -> Dim:
    """The integer that is nearest to `a / b`, and the even one in a tie."""
    return (2 * a + b) // (4 * b) - (b - 2 * a) // (4 * b)


def rounded(formula: Formula, name: str) -> Dim | None:
    """Applies the ufunc `floor`, `ceil`, `trunc` or `rint`. Gives None if that takes a pin."""
    if formula.operation == "positive" and is_symbolic(formula.operands[0]):
        return formula.operands[0] if formula.dtype == np.float64 else None
    if (ratio := ratio_of(formula)) is None:
        return None
    a, b, error = ratio
    if error > _HARMLESS:
        past_boundary = (2 * a + b) % (2 * b) if name == "rint" else a % b
        if depends_on_data(a, b) or is_zero(past_boundary):
            return None
    if name == "trunc" and not all(is_within(x, 0, _LARGEST) for x in (a, b)):
        return None
    return nearest(a, b) if name == "rint" else -(-a // b) if name == "ceil" else a // b


def difference(left: Any, right: Any) -> Dim | None:
    """A size with the sign of `left - right`, which are terms. None if that takes a pin."""
    a, b = ratio_of(left), ratio_of(right)
    if a is None or b is None:
        return None
    most = _LARGEST_DENOMINATOR if a.error or b.error else _LARGEST
    if not all(is_within(x.denominator, 1, most) for x in (a, b)):
        return None
    first, second = a.numerator * b.denominator, b.numerator * a.denominator
    if not _is_small(first, second) or ((a.error or b.error) and is_zero(first - second)):
        return None
    return first - second
