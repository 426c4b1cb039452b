"""Guards the range of sizes in which a float of Python's raises no error, or compares alike.

    math.log(n - 3)     the guard `n - 3 >= 1`
    math.log(n) > 4     at n = 100, True with the guard `n >= 55`
    int(math.log2(n))   at n = 100, the number 6 with the guards `n >= 64` and `n <= 127`

Interval arithmetic bounds a formula over a range. Each size starts at its value in this call, and
its range is widened by bisection for as long as those bounds suffice.
"""

import bisect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pliant._jax.tracing.expressions import depends_on_data, is_at_most, text_of
from pliant._jax.tracing.guards.bounds import LARGEST, is_within
from pliant._jax.tracing.primitives import formulas
from pliant._jax.tracing.primitives.formulas import Formula

# Floats that are further apart than this fraction compare alike with any library's functions.
_CLEARLY_APART = 1e-12

Bounds = tuple[float, float]
Ranges = dict[str, tuple[int, int]]  # the least and the most of each size, by its text


def _value_of(size: Any) -> int:
    return int(size.scope.session.value_of(size))


def float_bounds(
    formula: Formula, suffice: Callable[[float, float], bool] = lambda low, high: True
) -> Bounds | None:
    """Guards ranges in which Python computes this float without an error, and gives its bounds.

    Gives None if this call's own sizes have an error, or bounds that do not suffice.
    """
    sizes = {text_of(size): size for size in formulas.sizes_in(formula)}
    names = {id(size): text_of(size) for size in formulas.sizes_in(formula)}

    def bounds_in(ranges: Ranges) -> Bounds | None:
        try:
            bounds = formulas.python_bounds(formula, lambda size: ranges[names[id(size)]])
        except ArithmeticError:
            return None
        return bounds if suffice(*bounds) else None

    is_on_data = depends_on_data(*sizes.values())
    ranges = {
        name: (0 if is_on_data or is_at_most(0, size) else -LARGEST, LARGEST)
        for name, size in sizes.items()
    }
    # A narrower range would be a guess for a size that depends on data.
    if not (is_on_data or bounds_in(ranges)):
        limits, ranges = ranges, {name: (_value_of(x), _value_of(x)) for name, x in sizes.items()}
        if not bounds_in(ranges):
            return None
        for name in sizes:
            ranges[name] = _widened(ranges, name, limits[name], bounds_in)
    bounds = bounds_in(ranges)
    return bounds if bounds and all(is_within(sizes[x], *ranges[x]) for x in sizes) else None


def _widened(
    ranges: Ranges, name: str, limits: tuple[int, int], works: Callable[[Ranges], object]
) -> tuple[int, int]:
    def reach(most: int, extended: Callable[[int], tuple[int, int]]) -> int:
        """The furthest that one end can move, if at most this far."""

        def fails(distance: int) -> bool:
            return not works(ranges | {name: extended(distance)})

        most = min(most, LARGEST)
        return bisect.bisect(range(1, most), False, key=fails) if fails(most) else most

    value = ranges[name][0]
    low = value - reach(value - limits[0], lambda distance: (value - distance, value))
    return low, value + reach(limits[1] - value, lambda distance: (low, value + distance))


def sign_of_gap(left: Any, right: Any) -> int | None:
    """Guards ranges in which `left - right` has one sign. None if they are too close for that."""
    with np.errstate(all="ignore"):
        values = [float(formulas.compute(term, _value_of)) for term in (left, right)]
    margin = _CLEARLY_APART * sum(abs(value) for value in values if np.isfinite(value))
    gap = Formula("subtract", np.dtype(np.float64), (), (left, right))
    if bounds := float_bounds(gap, lambda low, high: low > margin or high < -margin):
        return 1 if bounds[0] > 0 else -1
    # The caller will pin the sizes, and this guard spares all others that pin.
    float_bounds(gap, lambda low, high: low >= -margin and high <= margin)
    return None


def rounded_logarithm(formula: Formula, rounding: Callable[[float], int]) -> int | None:
    """A rounded logarithm seldom changes, so it is worth a guard. Other floats give None."""
    if formula.operation not in ("log", "log2", "log10") or formula.dtype != np.float64:
        return None
    if formula.shape or depends_on_data(*formulas.sizes_in(formula)):
        return None
    # Every library has the exact `log2` of a power of two.
    scale = 0 if formula.operation == "log2" else _CLEARLY_APART

    def is_one_number(low: float, high: float) -> bool:
        low, high = low - scale * abs(low), high + scale * abs(high)
        return math.isfinite(high - low) and rounding(low) == rounding(high)

    if bounds := float_bounds(formula, is_one_number):
        return rounding(bounds[0])
    float_bounds(formula, operator.eq)  # As above, this keeps the pin to these sizes.
    return None
