#include "codegen/ops/lanes.h"

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <bit>

#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <string>
#include <vector>

namespace pliant::codegen {
namespace {

/// Gives `count` lanes of `vector` from `first` on, with poison for any beyond its end.
llvm::Value* window(llvm::IRBuilder<>& builder, llvm::Value* vector, int first, int count) {
  const int length =
      static_cast<int>(cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  if (first == 0 && count == length) return vector;
  const int present = std::min(count, length - first);
  return builder.CreateShuffleVector(vector,
                                     llvm::createSequentialMask(first, present, count - present));
}

using llvm::CmpInst;
using llvm::Instruction;

Lanes binary(Instruction::BinaryOps code, Lanes a, Operand b) {
  return a.with(a.builder().CreateBinOp(code, a.value(), b.like(a).value()));
}

Lanes compare(CmpInst::Predicate of_floats, CmpInst::Predicate of_integers, Lanes a, Operand b) {
  const CmpInst::Predicate predicate = a.is_float() ? of_floats : of_integers;
  return a.with(a.builder().CreateCmp(predicate, a.value(), b.like(a).value()));
}

}  // namespace

int Lanes::count() const {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Type* Lanes::floats(int bits) const {
  if (bits == 16) return type()->getWithNewType(builder().getHalfTy());
  return type()->getWithNewType(bits == 32 ? builder().getFloatTy() : builder().getDoubleTy());
}

Lanes Operand::like(Lanes other) const {
  if (value_ != nullptr) return other.with(value_);
  if (other.is_float()) return other.with(llvm::ConstantFP::get(other.type(), real_));
  return other.with(
      llvm::ConstantInt::get(other.type(), llvm::APInt(64, integer_).trunc(other.bits())));
}

Lanes constant_in_memory(double value, Lanes like) {
  const int lanes = std::min(like.count(), like.features().vector_bits / like.bits());
  if (like.isa() != Isa::Avx2 || lanes == 1) return Operand(value).like(like);
  llvm::IRBuilder<>& builder = like.builder();
  auto* type = llvm::FixedVectorType::get(like.type()->getScalarType(), lanes);
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  const std::string name = fmt::format("{} x f{} {:a}", lanes, like.bits(), value);
  llvm::Constant* table = module.getOrInsertGlobal(name, type, [&] {
    return new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::PrivateLinkage,
                                    llvm::ConstantFP::get(type, value), name);
  });
  llvm::Value* loaded = builder.CreateLoad(type, table, /*isVolatile=*/true);
  if (lanes == like.count()) return like.with(loaded);
  std::vector<int> repeated(like.count());
  for (int lane = 0; lane < like.count(); ++lane) repeated[lane] = lane % lanes;
  return like.with(builder.CreateShuffleVector(loaded, repeated));
}

Lanes operator-(Lanes a) {
  return a.with(a.is_float() ? a.builder().CreateFNeg(a.value())
                             : a.builder().CreateNeg(a.value()));
}
Lanes operator+(Lanes a, Operand b) {
  return binary(a.is_float() ? Instruction::FAdd : Instruction::Add, a, b);
}
Lanes operator-(Lanes a, Operand b) {
  return binary(a.is_float() ? Instruction::FSub : Instruction::Sub, a, b);
}
Lanes operator*(Lanes a, Operand b) {
  return binary(a.is_float() ? Instruction::FMul : Instruction::Mul, a, b);
}
Lanes operator==(Lanes a, Operand b) { return compare(CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, a, b); }
Lanes operator!=(Lanes a, Operand b) { return compare(CmpInst::FCMP_UNE, CmpInst::ICMP_NE, a, b); }
Lanes operator<(Lanes a, Operand b) { return compare(CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, a, b); }
Lanes operator<=(Lanes a, Operand b) { return compare(CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, a, b); }
Lanes operator>(Lanes a, Operand b) { return compare(CmpInst::FCMP_OGT, CmpInst::ICMP_SGT, a, b); }
Lanes operator>=(Lanes a, Operand b) { return compare(CmpInst::FCMP_OGE, CmpInst::ICMP_SGE, a, b); }

Lanes select(Lanes condition, Lanes if_true, Operand if_false) {
  return condition.with(condition.builder().CreateSelect(condition.value(), if_true.value(),
                                                         if_false.like(if_true).value()));
}

Lanes intrinsic(llvm::Intrinsic::ID id, Lanes a) {
  return a.with(a.builder().CreateUnaryIntrinsic(id, a.value()));
}
Lanes intrinsic(llvm::Intrinsic::ID id, Lanes a, Operand b) {
  return a.with(a.builder().CreateBinaryIntrinsic(id, a.value(), b.like(a).value()));
}

Lanes operator~(Lanes a) { return a ^ -1; }
Lanes operator&(Lanes a, Operand b) { return binary(Instruction::And, a, b); }
Lanes operator|(Lanes a, Operand b) { return binary(Instruction::Or, a, b); }
Lanes operator^(Lanes a, Operand b) { return binary(Instruction::Xor, a, b); }
Lanes operator<<(Lanes a, Operand b) { return binary(Instruction::Shl, a, b); }
Lanes operator>>(Lanes a, Operand b) { return binary(Instruction::AShr, a, b); }
Lanes shift_right_logical(Lanes a, Operand b) { return binary(Instruction::LShr, a, b); }
Lanes unsigned_less(Lanes a, Operand b) {
  return a.with(a.builder().CreateICmpULT(a.value(), b.like(a).value()));
}

llvm::Value* any(Lanes condition) {
  // A dead lane may hold poison, which would spread to the whole answer.
  llvm::Value* frozen = condition.builder().CreateFreeze(condition.value());
  return condition.type()->isVectorTy() ? condition.builder().CreateOrReduce(frozen) : frozen;
}

Lanes operator/(Lanes a, Operand b) { return binary(Instruction::FDiv, a, b); }
Lanes reciprocal(Lanes a) { return Operand(1).like(a) / a; }
Lanes fma(Lanes a, Operand b, Operand c) {
  if (!a.features().has_fma) return a * b + c;
  return a.with(a.builder().CreateFMA(a.value(), b.like(a).value(), c.like(a).value()));
}
Lanes abs(Lanes a) { return intrinsic(llvm::Intrinsic::fabs, a); }
Lanes copy_sign(Lanes magnitude, Lanes sign) {
  return intrinsic(llvm::Intrinsic::copysign, magnitude, sign);
}
Lanes is_number(Lanes a) { return a.with(a.builder().CreateFCmpORD(a.value(), a.value())); }

Lanes at_least(Lanes a, double bound) {
  if (a.features().has_ieee_min_max) return intrinsic(llvm::Intrinsic::maximum, a, bound);
  const Lanes limit = Operand(bound).like(a);
  return select(limit > a, limit, a);
}

Lanes at_most(Lanes a, double bound) {
  if (a.features().has_ieee_min_max) return intrinsic(llvm::Intrinsic::minimum, a, bound);
  const Lanes limit = Operand(bound).like(a);
  return select(limit < a, limit, a);
}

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

}  // namespace pliant::codegen
