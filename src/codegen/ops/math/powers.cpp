#include <cmath>
#include <numbers>

#include "codegen/ops/convert.h"
#include "codegen/ops/imports.h"
#include "codegen/ops/math/approximation.h"
#include "codegen/ops/math/coefficients.h"
#include "codegen/ops/math/math.h"
#include "codegen/ops/x86.h"

namespace pliant::codegen::math {
namespace {

Lanes is_integer(Lanes x) { return round(llvm::Intrinsic::trunc, x) == x; }

/// `pow(x, y)`, from `exp(y log|x|)`.
Lanes signed_power(Lanes x, Lanes y, Lanes magnitude) {
  const Lanes odd = is_integer(y) & ~is_integer(y * 0.5);
  const Lanes power = select(odd, copy_sign(magnitude, x), magnitude);
  const Lanes is_real = is_integer(y) | (x >= 0) | (x == -kInfinity);
  const Lanes is_one = (y == 0) | (x == 1) | ((x == -1) & (abs(y) == kInfinity));
  return select(~is_one, select(is_real, power, kNaN), 1);
}

/// The logarithm of an f64 to 63 bits. If that is not finite, only its high word is right.
///
/// With s = (m - 1) / (m + 1) for the mantissa m, log(m) = 2s + s^3 (2/3 + s^2 P(s^2)).
DoubleWord precise_log(Lanes x) {
  constexpr double kTwoThirds = 2.0 / 3;
  constexpr double kRestOfTwoThirds = 0x1p-53 / 3;
  const auto [mantissa, exponent] = factorize(x);
  const Lanes above = mantissa - 1;
  const DoubleWord below = exact_sum(Operand(2).like(x), above);
  const Lanes inverse = reciprocal(below.high);
  const Lanes s = above * inverse;
  const Lanes rest_of_s = fma(-s, below.low, fma(-s, below.high, above)) * inverse;

  const DoubleWord square = exact_product(s, s);
  const DoubleWord cube = exact_product(square.high, s);
  const Lanes series = long_polynomial(square.high, kLogTailF64);
  const Lanes factor = fma(square.high, series, kTwoThirds);
  const Lanes rest_of_factor = fma(square.high, series, -factor + kTwoThirds) + kRestOfTwoThirds;
  const DoubleWord tail = exact_product(cube.high, factor);

  const DoubleWord head = exact_sum(exponent * kF64.ln2_head, s + s);
  const DoubleWord sum = exact_sum(head.high, tail.high);
  const Lanes slope = fma(fma(square.high, 2, 2), square.high, 2);
  Lanes low = fma(fma(square.low, s, cube.low), factor, fma(cube.high, rest_of_factor, tail.low));
  low = fma(rest_of_s, slope, low) + (head.low + sum.low);
  return {sum.high, fma(exponent, kF64.ln2_rest, low)};
}

/// For an f64 whose exponential is far from the ends of the range.
Lanes precise_exp(DoubleWord x) {
  const Rounded n = round_product(x.high, std::numbers::log2e, kF64.bias);
  const DoubleWord r =
      exact_sum(fma(n.value, -kF64.ln2_head, x.high), fma(n.value, -kF64.ln2_rest, x.low));
  const DoubleWord head = exact_sum(Operand(1).like(r.high), r.high);
  const Lanes tail = fma(r.high * r.high, expm1_tail(r.high), fma(r.low, head.high, head.low));
  return (head.high + tail) * power_of_two(n.low_bits);
}

}  // namespace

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
  if (needs_library(x)) return call_import(Import::Cbrt, {x});
  const Lanes a = abs(x);
  const Lanes root = exp(log(a.to_float(64)) * (1.0 / 3));
  if (!is_f64(x)) return copy_sign(root.to_float(32), x);
  // One step of Newton's method. The C library takes the numbers whose residual is out of range.
  const DoubleWord square = exact_product(root, root);
  const Lanes residual = fma(-square.low, root, fma(-square.high, root, a));
  const Lanes usual = copy_sign(select(a != 0, root + residual / (square.high * 3), 0), x);
  return call_import_where(((a > 0) & (a < 0x1p-900)) | (a > 0x1p1000), Import::Cbrt, {x}, usual);
}

Lanes pow(Lanes x, Lanes y) {
  if (needs_library(x)) return call_import(Import::Pow, {x, y});
  // Working in f64 makes every result exact that f32 can hold, such as pow(10, 2).
  if (!is_f64(x))
    return signed_power(x, y, exp(log(abs(x).to_float(64)) * y.to_float(64)).to_float(32));
  const DoubleWord logarithm = precise_log(abs(x));
  DoubleWord z = exact_product(y, logarithm.high);
  z.low = fma(y, logarithm.low, z.low);
  // The logarithm's error grows with `z`, so the C library takes the results beyond 1e111.
  const Lanes is_moderate = abs(z.high) <= 256;
  const Lanes limit = at_least(z.high * kInfinity, 0);
  const Lanes usual = signed_power(x, y, select(is_moderate, precise_exp(z), limit));
  return call_import_where(~is_moderate & (abs(z.high) < 750), Import::Pow, {x, y}, usual);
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

}  // namespace pliant::codegen::math
