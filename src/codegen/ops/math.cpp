#include "codegen/ops/math.h"

#include <cmath>
#include <numbers>

#include "codegen/ops/coefficients.h"
#include "codegen/ops/convert.h"
#include "codegen/ops/imports.h"
#include "codegen/ops/x86.h"

namespace pliant::codegen::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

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

constexpr Format kF32 = {23, 127, 0x1.62e4p-1, ln2 - 0x1.62e4p-1, -89, 89, 20};
constexpr Format kF64 = {52, 1023, 0x1.62e42feep-1, 1.9082149292705877e-10, -710, 710, 40};

bool is_f64(Lanes x) { return x.bits() == 64; }
const Format& format_of(Lanes x) { return is_f64(x) ? kF64 : kF32; }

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
Rounded round_product(Lanes x, double factor, int offset = 0) {
  const double shifter = std::ldexp(1.5, format_of(x).fraction_bits) + offset;
  const Lanes shifted = fma(x, factor, shifter);
  return {shifted - shifter, shifted.as_integer()};
}

/// The power of two whose exponent field is the lowest bits of `biased`.
Lanes power_of_two(Lanes biased) { return (biased << format_of(biased).fraction_bits).as_float(); }

/// `x - n ln(2)`, with nearly no error.
Lanes minus_multiple_of_ln2(Lanes x, Lanes n) {
  return fma(n, -format_of(x).ln2_rest, fma(n, -format_of(x).ln2_head, x));
}

/// `a * b + c` where the product must not be rounded. Without FMA, it works only for f32.
Lanes exact_fma(Lanes a, Operand b, Lanes c) {
  if (a.features().has_fma) return fma(a, b, c);
  return fma(a.to_float(64), b.like(a).to_float(64), c.to_float(64)).to_float(32);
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

/// `(expm1(x) - x) / x^2`, for `|x| <= ln(2) / 2`.
Lanes expm1_tail(Lanes x) {
  return is_f64(x) ? long_polynomial(x, kExpm1F64) : polynomial(x, kExpm1);
}
Lanes small_expm1(Lanes x) { return fma(x * x, expm1_tail(x), x); }

/// `exp(x) / 2^n`, for the nearest `n`.
Lanes exp_near_one(Lanes x, Lanes n) {
  const Lanes r = minus_multiple_of_ln2(x, n);
  return is_f64(x) ? small_expm1(r) + 1 : fma(polynomial(r, kExp), r, 1);
}

/// `x = mantissa * 2^exponent`. If `log(x)` is not finite, then `exponent` is equal to it.
struct Factors {
  Lanes mantissa;  ///< in [3/4, 3/2)
  Lanes exponent;
};

Factors factorize(Lanes x) {
  if (x.isa() == Isa::Avx512) {
    const Lanes mantissa = x86::mantissa(x);
    return {mantissa, x86::exponent(x) - x86::exponent(mantissa)};
  }
  const int shift = format_of(x).fraction_bits;
  const Lanes bits = x.as_integer();
  const Lanes power = (bits - Operand(0.75).like(x).as_integer()) >> shift;
  // AVX2 converts only 32-bit integers.
  const Lanes exponent = power.cast(llvm::Instruction::Trunc, x.integers(32))
                             .cast(llvm::Instruction::SIToFP, x.type());
  const Lanes not_positive = select(x == 0, Operand(-kInfinity).like(x), kNaN);
  return {(bits - (power << shift)).as_float(),
          select(x > 0, select(x < kInfinity, exponent, x), not_positive)};
}

/// For `-1/4 <= x <= 1/2`.
Lanes small_log1p(Lanes x) {
  if (!is_f64(x)) return fma(x * x, long_polynomial(x, kLog1p), x);
  // log1p(x) = 2 atanh(s), and 2s = x - sx keeps the division's error out of the first term.
  const Lanes s = x / (x + 2);
  const Lanes square = s * s;
  return fma(s, fma(square + square, polynomial(square, kAtanhF64), -x), x);
}

/// `|x| = r + n pi/2` with `|r| <= pi/4`, for f32.
struct Quadrant {
  Lanes sin;  ///< of `r`
  Lanes cos;
  Lanes n;     ///< right in its lowest bits
  Lanes huge;  ///< where three parts of pi are too few, and all of the above is wrong
};

Quadrant quadrant_of(Lanes x) {
  const Lanes magnitude = abs(x);
  const Rounded n = round_product(magnitude, 2 / pi);
  Lanes r = magnitude;
  for (const double part : {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50})
    r = exact_fma(n.value, -part, r);
  const Lanes square = r * r;
  const Lanes sin = fma(r * square, polynomial(square, kSin), r);
  const Lanes cos = fma(square, polynomial(square, kCos), 1);
  return {sin, cos, n.low_bits, magnitude > 0x1p18};
}

/// Negates the lanes of `x` in which the integer `sign` is negative.
Lanes flip_sign(Lanes x, Lanes sign) {
  return (x.as_integer() ^ (sign & sign_bit(x.bits()))).as_float();
}

/// `sin(r + n pi/2)`.
Lanes turned_sin(const Quadrant& quadrant, Lanes n) {
  return flip_sign(select((n & 1) == 0, quadrant.sin, quadrant.cos), n << 30);
}

Lanes is_integer(Lanes x) { return round(llvm::Intrinsic::trunc, x) == x; }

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
  if (is_f64(x)) return call_import(Import::Erf, {x});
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

// With e = 1 - x y^2 for an estimate y, rsqrt(x) = y (1 + e/2 + 3e^2/8 + ...).
Lanes rsqrt(Lanes x) {
  if (is_f64(x) || (x.isa() != Isa::Avx2 && x.isa() != Isa::Avx512))
    return reciprocal(intrinsic(llvm::Intrinsic::sqrt, x));
  const Lanes y = x86::estimate_rsqrt(x);
  const Lanes e = fma(-(x * y), y, 1);
  const Lanes slope = x.isa() == Isa::Avx512 ? y * 0.5 : y * fma(e, 0.375, 0.5);
  // At 0 and infinity `e` is NaN, and the estimate is exact.
  return select(is_number(e), fma(slope, e, y), y);
}

Lanes cbrt(Lanes x) {
  if (is_f64(x)) return call_import(Import::Cbrt, {x});
  return copy_sign(exp(log(abs(x).to_float(64)) * (1.0 / 3)).to_float(32), x);
}

// Working in f64 makes every result exact that f32 can hold, such as pow(10, 2).
Lanes pow(Lanes x, Lanes y) {
  if (is_f64(x)) return call_import(Import::Pow, {x, y});
  const Lanes magnitude = exp(log(abs(x).to_float(64)) * y.to_float(64)).to_float(32);
  const Lanes odd = is_integer(y) & ~is_integer(y * 0.5);
  const Lanes power = select(odd, copy_sign(magnitude, x), magnitude);
  const Lanes is_real = is_integer(y) | (x >= 0) | (x == -kInfinity);
  const Lanes is_one = (y == 0) | (x == 1) | ((x == -1) & (abs(y) == kInfinity));
  return select(~is_one, select(is_real, power, kNaN), 1);
}

// While the quotient is small enough to be an exact integer, it is right or one too large, and the
// remainder is exact. The C library takes the other cases.
Lanes fmod(Lanes x, Lanes y) {
  if (is_f64(x) && !x.features().has_fma) return call_import(Import::Fmod, {x, y});
  const Format& format = format_of(x);
  const Lanes divisor = abs(y);
  const Lanes quotient = round(llvm::Intrinsic::trunc, abs(x) / divisor);
  const Lanes rest = exact_fma(-quotient, divisor, abs(x));
  const Lanes usual = copy_sign(select(rest < 0, rest + divisor, rest), x);
  const Lanes rest_may_be_flushed =
      (divisor > 0) & (divisor < std::ldexp(4, format.fraction_bits - format.bias));
  const Lanes rare = (quotient >= std::ldexp(1, format.fraction_bits)) | (divisor == kInfinity) |
                     rest_may_be_flushed;
  return call_import_where(rare, Import::Fmod, {x, y}, usual);
}

Lanes sin(Lanes x) {
  if (is_f64(x)) return call_import(Import::Sin, {x});
  const Quadrant quadrant = quadrant_of(x);
  const Lanes usual = flip_sign(turned_sin(quadrant, quadrant.n), x.as_integer());
  return call_import_where(quadrant.huge, Import::Sin, {x}, usual);
}

Lanes cos(Lanes x) {
  if (is_f64(x)) return call_import(Import::Cos, {x});
  const Quadrant quadrant = quadrant_of(x);
  return call_import_where(quadrant.huge, Import::Cos, {x}, turned_sin(quadrant, quadrant.n + 1));
}

Lanes tan(Lanes x) {
  if (is_f64(x)) return call_import(Import::Tan, {x});
  const Quadrant quadrant = quadrant_of(x);
  const Lanes even = (quadrant.n & 1) == 0;
  const Lanes numerator = select(even, quadrant.sin, -quadrant.cos);
  const Lanes ratio = numerator / select(even, quadrant.cos, quadrant.sin);
  return call_import_where(quadrant.huge, Import::Tan, {x}, flip_sign(ratio, x.as_integer()));
}

// Finds the angle in the first octant, and reflects it into place.
Lanes atan2(Lanes y, Lanes x) {
  if (is_f64(x)) return call_import(Import::Atan2, {y, x});
  const Lanes rise = abs(y);
  const Lanes run = abs(x);
  const Lanes steep = rise > run;
  const Lanes shorter = select(steep, run, rise);
  const Lanes quotient = shorter / select(steep, rise, run);
  // 0 / 0 counts as 0, and infinity / infinity as 1.
  const Lanes slope = select(rise != run, quotient, select(rise != 0, Operand(1).like(x), 0));
  const Lanes square = slope * slope;
  Lanes angle = fma(slope * square, polynomial(square, kAtan), slope);
  angle = select(steep, -angle + pi / 2, angle);
  angle = select(x.as_integer() < 0, -angle + pi, angle);
  return copy_sign(angle, y);
}

}  // namespace pliant::codegen::math
