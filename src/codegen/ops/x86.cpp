#include "codegen/ops/x86.h"

#include <fmt/format.h>
#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <bit>
#include <string_view>

namespace pliant::codegen::x86 {
namespace {

/// The rounding argument that defers to the control register.
constexpr int kCurrentRounding = 4;

uint64_t total_bits(const llvm::Value* vector) {
  return vector->getType()->getPrimitiveSizeInBits();
}

/// Gives `count` lanes of `vector` from `first` on, with poison for any beyond its end.
llvm::Value* window(llvm::IRBuilder<>& builder, llvm::Value* vector, int first, int count) {
  const int length =
      static_cast<int>(cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  if (first == 0 && count == length) return vector;
  const int present = std::min(count, length - first);
  return builder.CreateShuffleVector(vector,
                                     llvm::createSequentialMask(first, present, count - present));
}

/// Applies `emit`, which stands for one instruction, to each register's worth of the operands. Its
/// pieces are vectors of 128, 256 or 512 bits, and it gives one of the same type.
Lanes per_register(std::initializer_list<Lanes> operands,
                   llvm::function_ref<llvm::Value*(llvm::ArrayRef<llvm::Value*> pieces)> emit) {
  const Lanes model = *operands.begin();
  llvm::IRBuilder<>& builder = model.builder();
  const bool scalar = !model.type()->isVectorTy();
  const int all_bits = static_cast<int>(std::bit_ceil<unsigned>(model.count() * model.bits()));
  const int step = std::clamp(all_bits, 128, model.features().vector_bits) / model.bits();

  llvm::SmallVector<llvm::Value*> results;
  for (int first = 0; first < model.count(); first += step) {
    llvm::SmallVector<llvm::Value*> pieces;
    for (const Lanes& operand : operands) {
      pieces.push_back(
          scalar ? builder.CreateInsertElement(llvm::FixedVectorType::get(operand.type(), step),
                                               operand.value(), uint64_t{0})
                 : window(builder, operand.value(), first, step));
    }
    results.push_back(emit(pieces));
  }
  if (scalar) return model.with(builder.CreateExtractElement(results[0], uint64_t{0}));
  llvm::Value* joined =
      results.size() == 1 ? results[0] : llvm::concatenateVectors(builder, results);
  return model.with(window(builder, joined, 0, model.count()));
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

Lanes estimate_rsqrt(Lanes x) {
  if (x.isa() == Isa::Avx512) return avx512("rsqrt14", {x});
  return per_register({x}, [&](llvm::ArrayRef<llvm::Value*> pieces) {
    const bool wide = total_bits(pieces[0]) == 256;
    const char* name = wide ? "llvm.x86.avx.rsqrt.ps.256" : "llvm.x86.sse.rsqrt.ps";
    return x.builder().CreateIntrinsic(llvm::Intrinsic::lookupIntrinsicID(name), pieces);
  });
}

}  // namespace pliant::codegen::x86
