#pragma once

#include <array>
#include <numbers>

#include "codegen/ops/lanes.h"

/// The steps that the functions of math.h have in common.
namespace pliant::codegen::math {

/// What differs between f32 and f64.
struct Format {
  int fraction_bits;
  int bias;
  double ln2_head;  ///< so few bits of ln(2) that its product with an exponent is exact
  double ln2_rest;
  double exp_is_zero;  ///< and so at all lower arguments
  double exp_is_infinite;
  double exp_is_huge;  ///< so large that adding 2 to it changes nothing
};

inline constexpr Format kF32 = {23, 127, 0x1.62e4p-1, std::numbers::ln2 - 0x1.62e4p-1, -89, 89, 20};
inline constexpr Format kF64 = {52, 1023, 0x1.62e42feep-1, 1.9082149292705877e-10, -710, 710, 40};

inline bool is_f64(Lanes x) { return x.bits() == 64; }
inline const Format& format_of(Lanes x) { return is_f64(x) ? kF64 : kF32; }

/// Whether a function that needs more than the precision of f64 on its way is left to the maths
/// library. That precision comes from FMA, and a GPU's library is vectorised by nature.
bool needs_library(Lanes x);

/// Horner's rule on every `stride`th coefficient from `first` on, of which there are at least two.
template <class T, size_t N>
Lanes polynomial(Lanes x, const std::array<T, N>& coefficients, size_t first = 0,
                 size_t stride = 1) {
  size_t i = first + (N - 1 - first) / stride * stride;
  Lanes sum = constant_in_memory(coefficients[i], x);
  for (; i != first; i -= stride)
    sum = fma(sum, x, constant_in_memory(coefficients[i - stride], x));
  return sum;
}

/// As many steps as Horner's rule, in two chains of half the latency.
template <class T, size_t N>
Lanes long_polynomial(Lanes x, const std::array<T, N>& coefficients) {
  const Lanes square = x * x;
  const Lanes even = polynomial(square, coefficients, 0, 2);
  return fma(polynomial(square, coefficients, 1, 2), x, even);
}

/// An integer in two forms.
struct Rounded {
  Lanes value;
  /// An integer that holds `value + offset` in its lowest bits, as many as half of a fraction has.
  Lanes low_bits;
};

/// Rounds `x * factor` by adding a number so large that no bits are left for a fraction.
Rounded round_product(Lanes x, double factor, int offset = 0);

/// The power of two whose exponent field is the lowest bits of `biased`.
Lanes power_of_two(Lanes biased);

/// `x = mantissa * 2^exponent`. If `log(x)` is not finite, then `exponent` is equal to it.
struct Factors {
  Lanes mantissa;  ///< in [3/4, 3/2)
  Lanes exponent;
};

Factors factorize(Lanes x);

/// `(expm1(x) - x) / x^2`, for `|x| <= ln(2) / 2`.
Lanes expm1_tail(Lanes x);

/// `a * b + c` where the product must not be rounded. Without FMA, it works only for f32.
Lanes exact_fma(Lanes a, Operand b, Lanes c);

/// The unevaluated sum of a number and a much smaller one, which has twice the precision.
struct DoubleWord {
  Lanes high;
  Lanes low;
};

/// `a` must be 0, or a multiple of the last place of `b`, as it is if it is the larger.
DoubleWord exact_sum(Lanes a, Lanes b);
/// Needs FMA.
DoubleWord exact_product(Lanes a, Operand b);

}  // namespace pliant::codegen::math
