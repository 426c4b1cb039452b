"""Prints src/codegen/ops/math/coefficients.h, the polynomials of the vector maths.

    python tools/fit_coefficients.py | clang-format-22 > src/codegen/ops/math/coefficients.h

Each fit minimises the largest relative error of the whole function. It needs a `long double` that
is wider than a double.
"""

import math
from collections.abc import Callable

import numpy as np

Array = np.ndarray
Wide = np.longdouble


def nodes(low: float, high: float) -> Array:
    """Points that crowd towards the ends, where a polynomial's error turns fastest."""
    angles = (np.arange(600, dtype=Wide) + 0.5) * (np.pi / 600)
    return (low + high) / 2 - (high - low) / 2 * np.cos(angles)


def minimax(columns: Array, target: Array) -> Array:
    """The `c` with the least `max |columns @ c - target|`, by Lawson's reweighted least squares."""
    solution = np.zeros(columns.shape[1], Wide)
    weights = np.ones(len(target))
    scale = np.abs(columns).max(axis=0).astype(float)
    for _ in range(200):
        # LAPACK has no long double, so each step solves only for what is still missing.
        root = np.sqrt(weights)
        missing = (target - columns @ solution).astype(float)
        system = columns.astype(float) / scale * root[:, None]
        solution += np.linalg.lstsq(system, missing * root)[0] / scale
        weights *= np.abs(target - columns @ solution).astype(float) + 1e-30
        weights /= weights.max()
    return solution


def rounded_minimax(columns: Array, target: Array, dtype: type) -> tuple[list[float], float]:
    """Rounds one coefficient at a time, so that the later ones make up for it."""
    coefficients = []
    for i in range(columns.shape[1]):
        coefficients.append(dtype(minimax(columns[:, i:], target)[0]))
        target = target - columns[:, i] * coefficients[-1]
    return coefficients, float(np.abs(target).max())


def show(name: str, form: str, coefficients: list[float], error: float | None = None) -> None:
    bound = "" if error is None else f", to {error:.1e}"
    suffix = "F" if isinstance(coefficients[0], np.float32) else ""
    listed = ", ".join(str(c) + suffix for c in coefficients)
    print(f"/// {form}{bound}\ninline constexpr std::array {name} = {{{listed}}};")


def fit(
    name: str,
    form: str,
    exact: Callable[[Array], Array],
    interval: tuple[float, float],
    leading: int,
    powers: range,
    dtype: type = np.float32,
) -> None:
    """Fits `exact(x)` with `x**leading` plus a multiple of each of the `powers` of `x`."""
    x = nodes(*interval)
    columns = np.stack([x**power / exact(x) for power in powers], axis=1)
    show(name, form, *rounded_minimax(columns, 1 - x**leading / exact(x), dtype))


def fit_series(
    name: str,
    form: str,
    term: Callable[[int], Wide],
    end: float,
    terms: int,
    scale: Callable[[Array], Array],
) -> None:
    """Fits a power series in f64. An error counts `scale` times, which makes it that of the whole.

    Such a rest of a function cannot be had by subtracting its first terms, even in `long double`.
    """
    x = nodes(0, end)
    exact = sum(term(k) * x**k for k in range(40))
    columns = np.stack([x**power * scale(x) for power in range(terms)], axis=1)
    show(name, form, *rounded_minimax(columns, exact * scale(x), np.float64))


def fit_erf() -> None:
    """`x P - erf(x) Q` is linear in the coefficients; the last round's `Q` makes it relative."""
    x = nodes(0, 3.875)
    exact = np.array([math.erf(point) for point in x], Wide)
    above = np.stack([x ** (2 * i + 1) / exact for i in range(6)], axis=1)
    below = np.stack([x ** (2 * i) for i in range(1, 6)], axis=1)
    denominator = np.ones_like(x)
    for _ in range(8):
        columns = np.hstack([above, -below]) / denominator[:, None]
        solution, error = rounded_minimax(columns, 1 / denominator, np.float32)
        denominator = 1 + below @ np.array(solution[6:], Wide)
    show("kErfNumerator", "erf(x) = x P(x^2) / Q(x^2) for |x| <= 3.875", solution[:6], error)
    show("kErfDenominator", "Q(x^2)", [np.float32(1), *solution[6:]])


def scaled_erfc(x: Array) -> Array:
    """`exp(x^2) erfc(x)`, by erf's series below 1 and by a continued fraction above."""
    root_pi = np.sqrt(4 * np.arctan(Wide(1)))
    near = np.minimum(x, 1)
    terms = np.cumprod([2 * near**2 / (2 * n + 1) for n in range(1, 40)], axis=0)
    fraction = x
    for n in range(2000, 0, -1):
        fraction = x + n / 2 / fraction
    below = np.exp(near**2) - 2 * near * (1 + terms.sum(0)) / root_pi
    return np.where(x < 1, below, 1 / (root_pi * fraction))


def fit_erfc(name: str, centre: int, end: float, terms: int, dtype: type) -> None:
    t = nodes(-1, (end - centre) / (end + centre))
    x = centre * (1 + t) / (1 - t)
    exact = (x + centre) * scaled_erfc(x)
    columns = np.stack([t**power / exact for power in range(terms)], axis=1)
    form = f"exp(x^2) erfc(x) = P((x - {centre}) / (x + {centre})) / (x + {centre}) up to {end}"
    show(name, form, *rounded_minimax(columns, np.ones_like(t), dtype))


def main() -> None:
    print("// Written by tools/fit_coefficients.py.\n#pragma once\n\n#include <array>\n")
    print("/// The coefficients of each P, lowest first, and the relative error of its fit.")
    print("namespace pliant::codegen {\n")
    half_ln2 = (-0.3467, 0.3467)
    fit("kExp", "exp(x) = 1 + x P(x) for |x| <= ln(2) / 2", np.exp, half_ln2, 0, range(1, 6))
    form = "expm1(x) = x + x^2 P(x) for |x| <= ln(2) / 2"
    fit("kExpm1", form, np.expm1, half_ln2, 1, range(2, 7))
    fit("kExpm1F64", form, np.expm1, half_ln2, 1, range(2, 12), np.float64)
    form = "log1p(x) = x + x^2 P(x) for -1/4 <= x <= 1/2"
    fit("kLog1p", form, np.log1p, (-0.25, 0.5), 1, range(2, 10))
    form = "atanh(x) = x + x^3 P(x^2) for |x| <= 1/5"
    fit("kAtanhF64", form, np.arctanh, (0, 0.2), 1, range(3, 17, 2), np.float64)
    fit("kSin", "sin(x) = x + x^3 P(x^2) for |x| <= pi/4", np.sin, (0, 0.8), 1, range(3, 9, 2))
    fit("kCos", "cos(x) = 1 + x^2 P(x^2) for |x| <= pi/4", np.cos, (0, 0.8), 0, range(2, 10, 2))
    fit("kAtan", "atan(x) = x + x^3 P(x^2) for |x| <= 1", np.arctan, (0, 1), 1, range(3, 19, 2))
    form = "sin(x) = x + x^3 P(x^2) for |x| <= pi/4"
    fit("kSinF64", form, np.sin, (0, 0.786), 1, range(3, 15, 2), np.float64)
    form = "cos(x) = 1 - x^2 / 2 + x^4 P(x^2) for |x| <= pi/4"
    fit_series(
        "kCosF64", form, lambda k: Wide(-1) ** k / math.factorial(2 * k + 4), 0.618, 6, np.square
    )
    form = "atan(x) = x + x^3 P(x^2) for |x| <= 1/2"
    fit("kAtanF64", form, np.arctan, (0, 0.5), 1, range(3, 27, 2), np.float64)
    form = "2 atanh(x) = 2x + 2x^3 / 3 + x^5 P(x^2) for |x| <= 1/5"
    fit_series("kLogTailF64", form, lambda k: Wide(2) / (2 * k + 5), 0.04, 8, lambda x: x * x / 2)
    factor = 2 / np.sqrt(4 * np.arctan(Wide(1)))
    fit_series(
        "kErfF64",
        "erf(x) = x + x P(x^2) for |x| <= 1",
        lambda k: factor * (-1) ** k / (math.factorial(k) * (2 * k + 1)) - (k == 0),
        1,
        12,
        np.ones_like,
    )
    fit_erf()
    fit_erfc("kErfc", 2, 9.5, 10, np.float32)
    fit_erfc("kErfcF64", 3, 27, 23, np.float64)
    print("\n}  // namespace pliant::codegen")


if __name__ == "__main__":
    main()
