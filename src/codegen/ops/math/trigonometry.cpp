#include <numbers>

#include "codegen/control_flow.h"
#include "codegen/ops/imports.h"
#include "codegen/ops/math/approximation.h"
#include "codegen/ops/math/coefficients.h"
#include "codegen/ops/math/math.h"

namespace pliant::codegen::math {
namespace {

using std::numbers::pi;

/// What the f64 `pi` lacks, and what these two together still lack.
constexpr double kRestOfPi = 0x1.1a62633145c07p-53;
constexpr double kLastOfPi = -0x1.f1976b7ed8fbcp-109;

/// `|x| = r + n pi/2` with `|r| <= pi/4`.
struct Quadrant {
  DoubleWord r;  ///< Only f64 has low words, without which its results would lose their last bit.
  Lanes n;       ///< right in its lowest bits
  Lanes huge;    ///< where three parts of pi are too few, and the above are wrong
};

DoubleWord single_word(Lanes x) { return {x, Operand(0).like(x)}; }

Quadrant quadrant_of(Lanes x) {
  Lanes r = abs(x);
  const Lanes huge = r > (is_f64(x) ? 0x1p39 : 0x1p18);
  const Rounded n = round_product(r, 2 / pi);
  if (is_f64(x)) {
    const DoubleWord middle = exact_product(n.value, -kRestOfPi / 2);
    const auto [high, lost] = exact_sum(fma(n.value, -pi / 2, r), middle.high);
    return {{high, lost + fma(n.value, -kLastOfPi / 2, middle.low)}, n.low_bits, huge};
  }
  for (const double part : {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50})
    r = exact_fma(n.value, -part, r);
  return {single_word(r), n.low_bits, huge};
}

DoubleWord small_sin(DoubleWord angle) {
  const auto [r, rest] = angle;
  const Lanes square = r * r;
  if (!is_f64(r)) return single_word(fma(r * square, polynomial(square, kSin), r));
  const Lanes slope = fma(r * -0.5, r, 1);
  return exact_sum(r, fma(r * square, long_polynomial(square, kSinF64), rest * slope));
}

DoubleWord small_cos(DoubleWord angle) {
  const auto [r, rest] = angle;
  const Lanes square = r * r;
  if (!is_f64(r)) return single_word(fma(square, polynomial(square, kCos), 1));
  const Lanes half = r * -0.5;
  const Lanes head = fma(half, r, 1);
  const Lanes lost = fma(-r, rest, fma(half, r, -head + 1));
  return exact_sum(head, fma(square * square, long_polynomial(square, kCosF64), lost));
}

/// Negates the lanes of `x` in which the integer `sign` is negative.
Lanes flip_sign(Lanes x, Lanes sign) {
  return (x.as_integer() ^ (sign & sign_bit(x.bits()))).as_float();
}

/// `sin(r + n pi/2)`.
Lanes turned_sin(DoubleWord r, Lanes n) {
  const Lanes sin = small_sin(r).high;
  return flip_sign(select((n & 1) == 0, sin, small_cos(r).high), n << (n.bits() - 2));
}

/// A scalar is mostly a link in a chain, such as a step of a scan, so its latency counts. An angle
/// that needs no reduction therefore branches to `small`, which must give the bits of `any`.
Lanes by_size_of_angle(Lanes x, llvm::function_ref<Lanes(DoubleWord magnitude)> small,
                       llvm::function_ref<Lanes()> any) {
  if (x.count() > 1 || x.emission().target.device() != DeviceKind::Cpu) return any();
  llvm::IRBuilder<>& builder = x.builder();
  llvm::AllocaInst* result = new_variable(builder, x.type());
  emit_if_else(
      builder, (abs(x) < 0.785).value(),
      [&] { builder.CreateStore(small(single_word(abs(x))).value(), result); },
      [&] { builder.CreateStore(any().value(), result); });
  return x.with(load_variable(builder, result));
}

DoubleWord select(Lanes condition, DoubleWord a, DoubleWord b) {
  return {select(condition, a.high, b.high), select(condition, a.low, b.low)};
}

Lanes divide(DoubleWord a, DoubleWord b) {
  if (!is_f64(a.high)) return a.high / b.high;
  const Lanes inverse = reciprocal(b.high);
  const Lanes quotient = a.high * inverse;
  const Lanes residual = fma(-quotient, b.low, fma(-quotient, b.high, a.high) + a.low);
  return fma(residual, inverse, quotient);
}

/// The angle is a multiple of pi/4 and the arctangent of a slope of at most 1/2, which takes far
/// fewer terms than one of up to 1.
Lanes f64_atan2(Lanes y, Lanes x, Lanes steep, Lanes shorter, Lanes longer) {
  const Lanes is_diagonal = shorter + shorter > longer;
  const Lanes slope = select(is_diagonal, shorter - longer, shorter) /
                      select(is_diagonal, shorter + longer, select(longer != 0, longer, 1));
  const Lanes square = slope * slope;
  const Lanes turn = fma(slope * square, long_polynomial(square, kAtanF64), slope);
  const Lanes is_left = x.as_integer() < 0;
  Lanes eighths = select(is_diagonal, Operand(1).like(x), 0);
  eighths = select(steep, -eighths + 2, eighths);
  eighths = select(is_left, -eighths + 4, eighths);
  const Lanes angle =
      fma(eighths, pi / 4, fma(eighths, kRestOfPi / 4, select(steep ^ is_left, -turn, turn)));
  const Lanes is_extreme = ((longer > 0) & (longer < 0x1p-960)) | (longer > 0x1p1022);
  return call_import_where(is_extreme, Import::Atan2, {y, x}, copy_sign(angle, y));
}

}  // namespace

Lanes sin(Lanes x) {
  if (needs_library(x)) return call_import(Import::Sin, {x});
  const auto small = [&](DoubleWord r) { return copy_sign(small_sin(r).high, x); };
  return by_size_of_angle(x, small, [&] {
    const auto [r, n, huge] = quadrant_of(x);
    return call_import_where(huge, Import::Sin, {x}, flip_sign(turned_sin(r, n), x.as_integer()));
  });
}

Lanes cos(Lanes x) {
  if (needs_library(x)) return call_import(Import::Cos, {x});
  const auto small = [&](DoubleWord r) { return small_cos(r).high; };
  return by_size_of_angle(x, small, [&] {
    const auto [r, n, huge] = quadrant_of(x);
    return call_import_where(huge, Import::Cos, {x}, turned_sin(r, n + 1));
  });
}

Lanes tan(Lanes x) {
  if (needs_library(x)) return call_import(Import::Tan, {x});
  const auto [r, n, huge] = quadrant_of(x);
  const DoubleWord sin = small_sin(r);
  const DoubleWord cos = small_cos(r);
  const Lanes even = (n & 1) == 0;
  const Lanes ratio = divide(select(even, sin, cos), select(even, cos, sin));
  const Lanes usual = flip_sign(ratio, x.as_integer() ^ (n << (x.bits() - 1)));
  return call_import_where(huge, Import::Tan, {x}, usual);
}

// Finds the angle in the first octant, and reflects it into place.
Lanes atan2(Lanes y, Lanes x) {
  if (needs_library(x)) return call_import(Import::Atan2, {y, x});
  const Lanes rise = abs(y);
  const Lanes run = abs(x);
  const Lanes steep = rise > run;
  const Lanes shorter = select(steep, run, rise);
  const Lanes longer = select(steep, rise, run);
  if (is_f64(x)) return f64_atan2(y, x, steep, shorter, longer);
  const Lanes quotient = shorter / longer;
  // 0 / 0 counts as 0, and infinity / infinity as 1.
  const Lanes slope = select(rise != run, quotient, select(rise != 0, Operand(1).like(x), 0));
  const Lanes square = slope * slope;
  Lanes angle = fma(slope * square, polynomial(square, kAtan), slope);
  angle = select(steep, -angle + pi / 2, angle);
  angle = select(x.as_integer() < 0, -angle + pi, angle);
  return copy_sign(angle, y);
}

}  // namespace pliant::codegen::math
