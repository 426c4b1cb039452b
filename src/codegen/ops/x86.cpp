#include "codegen/ops/x86.h"

#include <fmt/format.h>

#include <string_view>

namespace pliant::codegen::x86 {
namespace {

/// The rounding argument that defers to the control register.
constexpr int kCurrentRounding = 4;

uint64_t total_bits(const llvm::Value* vector) {
  return vector->getType()->getPrimitiveSizeInBits();
}

/// Calls `llvm.x86.avx512.<name>.<ps or pd>.<bits>`, all of which take their operands, an
/// immediate if any, a vector for masked lanes, a mask, and perhaps a rounding mode.
Lanes avx512(std::string_view name, std::initializer_list<Lanes> operands,
             llvm::Value* immediate = nullptr) {
  llvm::IRBuilder<>& builder = operands.begin()->builder();
  return per_register(operands, [&](llvm::ArrayRef<llvm::Value*> pieces) {
    llvm::Type* type = pieces[0]->getType();
    const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(
        fmt::format("llvm.x86.avx512.{}.{}.{}", name,
                    type->getScalarSizeInBits() == 32 ? "ps" : "pd", total_bits(pieces[0])));
    const llvm::FunctionType* signature = llvm::Intrinsic::getType(builder.getContext(), id);
    llvm::SmallVector<llvm::Value*> arguments(pieces);
    if (immediate != nullptr) arguments.push_back(immediate);
    arguments.push_back(llvm::Constant::getNullValue(type));
    arguments.push_back(llvm::Constant::getAllOnesValue(signature->getParamType(arguments.size())));
    if (arguments.size() < signature->getNumParams()) {
      arguments.push_back(builder.getInt32(kCurrentRounding));
    }
    return builder.CreateIntrinsic(id, arguments);
  });
}

}  // namespace

Lanes scale(Lanes x, Lanes n) { return avx512("mask.scalef", {x, n}); }

Lanes exponent(Lanes x) { return avx512("mask.getexp", {x}); }

Lanes mantissa(Lanes x) {
  constexpr int kAroundOne = 0b0011;
  constexpr int kPositiveOrNaN = 0b1100;
  return avx512("mask.getmant", {x}, x.builder().getInt32(kAroundOne | kPositiveOrNaN));
}

Lanes ternary_logic(Lanes a, Lanes b, Lanes c, uint8_t table) {
  const auto emit = [&](llvm::ArrayRef<llvm::Value*> pieces) {
    const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(fmt::format(
        "llvm.x86.avx512.pternlog.{}.{}", a.bits() == 32 ? 'd' : 'q', total_bits(pieces[0])));
    return a.builder().CreateIntrinsic(
        id, {pieces[0], pieces[1], pieces[2], a.builder().getInt32(table)});
  };
  return per_register({a.as_integer(), b.as_integer(), c.as_integer()}, emit).as_float();
}

Lanes look_up(Lanes table, Lanes indices) {
  const char* name =
      table.is_float() ? "llvm.x86.avx512.permvar.sf.512" : "llvm.x86.avx512.permvar.si.512";
  return table.with(table.builder().CreateIntrinsic(llvm::Intrinsic::lookupIntrinsicID(name),
                                                    {table.value(), indices.value()}));
}

Lanes estimate_rsqrt(Lanes x) {
  if (x.isa() == Isa::Avx512) return avx512("rsqrt14", {x});
  return per_register({x}, [&](llvm::ArrayRef<llvm::Value*> pieces) {
    const bool wide = total_bits(pieces[0]) == 256;
    const char* name = wide ? "llvm.x86.avx.rsqrt.ps.256" : "llvm.x86.sse.rsqrt.ps";
    return x.builder().CreateIntrinsic(llvm::Intrinsic::lookupIntrinsicID(name), pieces);
  });
}

}  // namespace pliant::codegen::x86
