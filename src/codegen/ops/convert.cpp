#include "codegen/ops/convert.h"

#include <cmath>

#include "codegen/ops/baseline.h"

namespace pliant::codegen {
namespace {

using llvm::Instruction;

Lanes float_to_integer(Lanes x, DType to) {
  const int bits = bit_width(to);
  llvm::Type* type = x.integers(bits);
  if (x.features().has_saturating_conversion && bits == x.bits()) {
    const auto id = is_signed(to) ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat;
    return x.with(x.builder().CreateIntrinsic(type, id, {x.value()}));
  }
  // Elsewhere LLVM would saturate one lane at a time.
  const double end = std::ldexp(1, is_signed(to) ? bits - 1 : bits);
  const Lanes truncated =
      at_least(x, is_signed(to) ? -end : 0)
          .cast(is_signed(to) ? Instruction::FPToSI : Instruction::FPToUI, type);
  const int64_t largest = is_signed(to) ? ~sign_bit(bits) : -1;
  return select(is_number(x), select(x < end, truncated, largest), 0);
}

}  // namespace

Lanes round(llvm::Intrinsic::ID how, Lanes x) {
  return x.features().has_rounding ? intrinsic(how, x) : baseline::round(how, x);
}

Lanes from_half(Lanes bits) {
  return bits.features().has_f16_conversion ? bits.as_float().to_float(32)
                                            : baseline::from_half(bits);
}

Lanes to_half(Lanes x) {
  return x.features().has_f16_conversion ? x.to_float(16).as_integer() : baseline::to_half(x);
}

Lanes round_to(DType dtype, Lanes x) {
  if (dtype == DType::F16) return from_half(to_half(x));
  if (dtype != DType::BF16) return x;
  constexpr int kQuiet = 1 << 22;
  const Lanes bits = x.as_integer();
  const Lanes ties_to_even = bits + 0x7fff + (shift_right_logical(bits, 16) & 1);
  return (select(is_number(x), ties_to_even, bits | kQuiet) & ~0xffff).as_float();
}

Lanes convert(Lanes x, DType from, DType to) {
  if (from == to) return x;
  if (to == DType::Bool) return x != 0;
  if (from == DType::Bool) {
    llvm::Type* type = x.type()->getWithNewType(register_type(x.type()->getContext(), to));
    if (!is_float(to)) return x.cast(Instruction::ZExt, type);
    return select(x, x.with(llvm::ConstantFP::get(type, 1.0)), 0);
  }
  if (is_float(to)) {
    const int bits = to == DType::F64 ? 64 : 32;
    const auto from_integer = is_signed(from) ? Instruction::SIToFP : Instruction::UIToFP;
    return round_to(to, is_float(from) ? x.to_float(bits) : x.cast(from_integer, x.floats(bits)));
  }
  if (is_float(from)) return float_to_integer(x, to);
  if (x.isa() == Isa::Neon && x.count() == 3 && x.bits() == 64 && bit_width(to) == 8) {
    // LLVM 22 stores the wrong bytes of three such lanes, but the right ones of four.
    const Lanes four = x.with(x.builder().CreateShuffleVector(x.value(), {0, 1, 2, 2}));
    return x.with(x.builder().CreateShuffleVector(convert(four, from, to).value(), {0, 1, 2}));
  }
  return x.with(x.builder().CreateIntCast(x.value(), x.integers(bit_width(to)), is_signed(from)));
}

}  // namespace pliant::codegen
