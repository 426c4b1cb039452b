#include "codegen/ops/dot.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>

namespace pliant::codegen {
namespace {

using Name = DotInstruction::Name;

std::string intrinsic_name(const DotInstruction& instruction, uint64_t bits) {
  switch (instruction.name) {
    case Name::Pmaddwd:
      if (bits == 512) return "llvm.x86.avx512.pmaddw.d.512";
      return bits == 256 ? "llvm.x86.avx2.pmadd.wd" : "llvm.x86.sse2.pmadd.wd";
    case Name::Vpdpbusd:
    case Name::Vpdpwssd:
      return fmt::format("llvm.x86.avx512.{}.{}", instruction.mnemonic, bits);  // AVX-VNNI's too
    case Name::Vdpbf16ps:
      return fmt::format("llvm.x86.avx512bf16.dpbf16ps.{}", bits);
    default:
      return fmt::format("llvm.aarch64.neon.{}", instruction.mnemonic);
  }
}

llvm::Function* declare(const DotInstruction& instruction, llvm::Type* sums,
                        llvm::IRBuilder<>& builder) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(
      intrinsic_name(instruction, sums->getPrimitiveSizeInBits()));
  llvm::SmallVector<llvm::Type*> types;
  if (llvm::Intrinsic::isOverloaded(id)) {
    types = {sums, instruction.first == DType::BF16
                       ? llvm::FixedVectorType::get(builder.getBFloatTy(), 8)
                       : llvm::FixedVectorType::get(builder.getInt8Ty(), 16)};
  }
  return llvm::Intrinsic::getOrInsertDeclaration(builder.GetInsertBlock()->getModule(), id, types);
}

}  // namespace

Lanes add_dot_products(const DotInstruction& instruction, Lanes sums, Lanes first, Lanes second) {
  llvm::IRBuilder<>& builder = sums.builder();
  return per_register({sums, first, second}, [&](llvm::ArrayRef<llvm::Value*> pieces) {
    llvm::Function* function = declare(instruction, pieces[0]->getType(), builder);
    // An instruction with two operands leaves the addition to another.
    llvm::SmallVector<llvm::Value*> operands(pieces.take_back(function->arg_size()));
    for (unsigned i = 0; i < operands.size(); ++i)
      operands[i] = builder.CreateBitCast(operands[i], function->getArg(i)->getType());
    llvm::Value* result = builder.CreateCall(function, operands);
    return operands.size() == pieces.size() ? result : builder.CreateAdd(pieces[0], result);
  });
}

}  // namespace pliant::codegen
