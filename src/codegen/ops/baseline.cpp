#include "codegen/ops/baseline.h"

namespace pliant::codegen::baseline {
namespace {

using llvm::Instruction;

constexpr int kFractionBits = 23;
/// The bits of an f32's fraction that an f16 lacks, and the difference between their biases.
constexpr int kDroppedBits = 13;
constexpr int kRebias = (127 - 15) << kFractionBits;
constexpr int kHalfInfinity = 0x7c00;
constexpr int kHalfQuiet = 0x200;
constexpr double kLeastNormalHalf = 0x1p-14;
constexpr double kHalfUnit = 0x1p-24;

Lanes round_to_even(Lanes x) {
  const double whole = x.bits() == 64 ? 0x1p52 : 0x1p23;  // No bits are left for a fraction.
  return copy_sign(select(abs(x) < whole, abs(x) + whole - whole, x), x);
}

Lanes floor(Lanes x) {
  const Lanes nearest = round_to_even(x);
  return select(nearest > x, nearest - 1, nearest);
}

}  // namespace

Lanes round(llvm::Intrinsic::ID how, Lanes x) {
  if (how == llvm::Intrinsic::roundeven) return round_to_even(x);
  if (how == llvm::Intrinsic::floor) return floor(x);
  if (how == llvm::Intrinsic::ceil) return -floor(-x);
  const Lanes down = floor(abs(x));
  if (how == llvm::Intrinsic::trunc) return copy_sign(down, x);
  return copy_sign(select(abs(x) - down >= 0.5, down + 1, down), x);
}

Lanes from_half(Lanes bits) {
  const Lanes wide = bits.cast(Instruction::ZExt, bits.integers(32));
  const Lanes magnitude = wide & 0x7fff;
  const Lanes normal = (magnitude << kDroppedBits) + kRebias;
  const Lanes denormal = magnitude.cast(Instruction::SIToFP, wide.floats(32)) * kHalfUnit;
  const Lanes large = select(magnitude >= kHalfInfinity, normal + kRebias, normal);
  const Lanes positive = select(magnitude < 0x400, denormal.as_integer(), large);
  return (positive | (wide & 0x8000) << 16).as_float();
}

Lanes to_half(Lanes x) {
  const Lanes magnitude = abs(x).as_integer();
  const Lanes kept = magnitude >> kDroppedBits;
  const Lanes normal = (magnitude - kRebias + 0xfff + (kept & 1)) >> kDroppedBits;
  // The last place of 1/2 is that of a denormal f16, so the addition rounds.
  const Lanes denormal = (abs(x) + 0.5).as_integer() & 0x7ff;
  const Lanes finite = select(abs(x) < kLeastNormalHalf, denormal, normal);
  const Lanes number = select(abs(x) < 0x1p16, finite, kHalfInfinity);
  const Lanes positive = select(is_number(x), number, (kept & 0x3ff) | kHalfInfinity | kHalfQuiet);
  const Lanes sign = shift_right_logical(x.as_integer(), 16) & 0x8000;
  return (positive | sign).cast(Instruction::Trunc, x.integers(16));
}

}  // namespace pliant::codegen::baseline
