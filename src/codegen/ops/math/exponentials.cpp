#include "codegen/ops/math/math.h"

#include <cmath>
#include <numbers>

#include "codegen/ops/imports.h"
#include "codegen/ops/math/approximation.h"
#include "codegen/ops/math/coefficients.h"
#include "codegen/ops/x86.h"

namespace pliant::codegen::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// `x - n ln(2)`, with nearly no error.
Lanes minus_multiple_of_ln2(Lanes x, Lanes n) {
  return fma(n, -format_of(x).ln2_rest, fma(n, -format_of(x).ln2_head, x));
}

/// The rounding error of `x * x`.
Lanes rest_of_square(Lanes x) {
  if (x.features().has_fma) return fma(x, x, -(x * x));
  // The products of two halves are exact.
  const Lanes high =
      (x.as_integer() & -(int64_t{2} << (format_of(x).fraction_bits / 2))).as_float();
  const Lanes low = x - high;
  return high * high - x * x + (high + high) * low + low * low;
}

Lanes small_expm1(Lanes x) { return fma(x * x, expm1_tail(x), x); }

/// `exp(x) / 2^n`, for the nearest `n`.
Lanes exp_near_one(Lanes x, Lanes n) {
  const Lanes r = minus_multiple_of_ln2(x, n);
  return is_f64(x) ? small_expm1(r) + 1 : fma(polynomial(r, kExp), r, 1);
}

/// For `-1/4 <= x <= 1/2`.
Lanes small_log1p(Lanes x) {
  if (!is_f64(x)) return fma(x * x, long_polynomial(x, kLog1p), x);
  // log1p(x) = 2 atanh(s), and 2s = x - sx keeps the division's error out of the first term.
  const Lanes s = x / (x + 2);
  const Lanes square = s * s;
  return fma(s, fma(square + square, polynomial(square, kAtanhF64), -x), x);
}

}  // namespace

// exp(x) = 2^n exp(x - n ln(2)).
Lanes exp(Lanes x) {
  const Format& format = format_of(x);
  x = at_most(at_least(x, format.exp_is_zero), format.exp_is_infinite);
  const Rounded n = round_product(x, log2e, 2 * format.bias);
  const Lanes near_one = exp_near_one(x, n.value);
  if (x.isa() == Isa::Avx512) return x86::scale(near_one, n.value);
  // 2^n may be out of range where the result is not, so it is applied in two halves.
  const Lanes half = shift_right_logical(n.low_bits, 1);
  return near_one * power_of_two(half) * power_of_two(n.low_bits - half);
}

// expm1(x) = 2 (h expm1(r) + h - 1/2), where h = 2^(n-1) is in range even if 2^n is not.
Lanes expm1(Lanes x) {
  const Format& format = format_of(x);
  const Lanes clamped = at_most(at_least(x, -format.exp_is_huge), format.exp_is_infinite);
  const Rounded n = round_product(clamped, log2e, format.bias - 1);
  const Lanes h = power_of_two(n.low_bits);
  const Lanes r = minus_multiple_of_ln2(clamped, n.value);
  // The terms that can cancel meet first, before any of them is rounded.
  const Lanes half = fma(h * (r * r), expm1_tail(r), fma(h, r, h - 0.5));
  return select(abs(x) < 0x1p-60, x, half + half);
}

Lanes log(Lanes x) {
  const Factors factors = factorize(x);
  return fma(factors.exponent, ln2, small_log1p(factors.mantissa - 1));
}

// log1p(x) = log(u) + (what rounding u = 1 + x lost) / u.
Lanes log1p(Lanes x) {
  const Lanes u = x + 1;
  const Lanes correction = (x - (u - 1)) / u;
  return copy_sign(log(u) + select(is_number(correction), correction, 0), x);
}

Lanes logistic(Lanes x) { return reciprocal(exp(-x) + 1); }

// tanh(|x|) = t / (t + 2) with t = expm1(2|x|), which neither cancels near 0 nor passes 1.
Lanes tanh(Lanes x) {
  const Format& format = format_of(x);
  const Lanes twice = at_most(abs(x + x), format.exp_is_huge);
  const Rounded n = round_product(twice, log2e, format.bias);
  const Lanes scale = power_of_two(n.low_bits);
  // One part of ln(2) is enough: as n grows, the result depends ever less on t.
  const Lanes t = fma(scale, small_expm1(fma(n.value, -ln2, twice)), scale - 1);
  return copy_sign(t / (t + 2), x);
}

Lanes erf(Lanes x) {
  if (needs_library(x)) return call_import(Import::Erf, {x});
  if (is_f64(x)) {
    const Lanes near_zero = fma(x, long_polynomial(x * x, kErfF64), x);
    return select(abs(x) < 1, near_zero, copy_sign(-erfc(abs(x)) + 1, x));
  }
  // Beyond the range of the fit, both polynomials keep their last value. The result then grows
  // with `x`, and is clamped to 1.
  const Lanes square = at_most(x * x, 3.875 * 3.875);
  const Lanes numerator = x * polynomial(square, kErfNumerator);
  return at_most(at_least(numerator / polynomial(square, kErfDenominator), -1), 1);
}

Lanes erfc(Lanes x) {
  const double centre = is_f64(x) ? 3 : 2;
  // At this bound 2^n has an exponent field of zero, and the result has long been subnormal.
  const Lanes a = at_most(abs(x), is_f64(x) ? 26.63 : 9.38);
  const Lanes inverse = reciprocal(a + centre);
  const Lanes t = fma(a, inverse * 2, -1);
  const Lanes scaled =
      inverse * (is_f64(x) ? long_polynomial(t, kErfcF64) : long_polynomial(t, kErfc));
  // `exp` magnifies the rounding error of the square, so this corrects for that error.
  const Lanes corrected = fma(-rest_of_square(a), scaled, scaled);
  const Lanes power = -(a * a);
  const Rounded n = round_product(power, log2e, format_of(x).bias);
  const Lanes tail = exp_near_one(power, n.value) * power_of_two(n.low_bits) * corrected;
  return select(x < 0, -tail + 2, tail);
}

}  // namespace pliant::codegen::math
