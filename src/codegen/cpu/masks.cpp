#include "codegen/cpu/masks.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include <optional>
#include <vector>

#include "codegen/control_flow.h"

namespace pliant::codegen::cpu {
namespace {

/// A call of one of the four masked intrinsics.
struct Access {
  llvm::IntrinsicInst* call;
  bool reads;
  llvm::Value* address;  ///< one pointer, or one for each lane
  llvm::Value* mask;
  llvm::Value* data;  ///< what is written, or what the dead (masked-off) lanes read

  llvm::FixedVectorType* type() const { return llvm::cast<llvm::FixedVectorType>(data->getType()); }
  bool scattered() const { return address->getType()->isVectorTy(); }
  llvm::Align alignment() const { return call->getParamAlign(reads ? 0 : 1).valueOrOne(); }
};

std::optional<Access> as_access(llvm::IntrinsicInst* call) {
  switch (call->getIntrinsicID()) {
    case llvm::Intrinsic::masked_load:
    case llvm::Intrinsic::masked_gather:
      return Access{call, true, call->getOperand(0), call->getOperand(1), call->getOperand(2)};
    case llvm::Intrinsic::masked_store:
    case llvm::Intrinsic::masked_scatter:
      return Access{call, false, call->getOperand(1), call->getOperand(2), call->getOperand(0)};
    default:
      return std::nullopt;
  }
}

bool has_instruction(const Access& access, const IsaFeatures& features) {
  const int scattered_bits =
      access.reads ? features.least_gather_bits : features.least_scatter_bits;
  const int least = access.scattered() ? scattered_bits : features.least_masked_bits;
  return least != 0 && access.type()->getScalarSizeInBits() >= least;
}

llvm::Value* aligned_variable(llvm::IRBuilder<>& builder, llvm::Type* type) {
  llvm::AllocaInst* variable = new_variable(builder, type);
  variable->setAlignment(llvm::Align(16));
  return variable;
}

/// Points the dead lanes at a dummy, so that all lanes can go ahead.
void redirect_dead_lanes(const Access& access) {
  llvm::IRBuilder<> builder(access.call);
  llvm::Value* dummy = aligned_variable(builder, access.type()->getElementType());
  llvm::Value* dummies = builder.CreateVectorSplat(access.type()->getNumElements(), dummy);
  llvm::Value* addresses = builder.CreateSelect(access.mask, access.address, dummies);
  if (access.reads) {
    llvm::Value* all = builder.CreateMaskedGather(access.type(), addresses, access.alignment());
    access.call->replaceAllUsesWith(builder.CreateSelect(access.mask, all, access.data));
  } else {
    builder.CreateMaskedScatter(access.data, addresses, access.alignment());
  }
}

/// Emits, before the access, a loop that copies the elements whose bits are set in `lanes`.
void copy_lanes(const Access& access, llvm::Value* lanes, llvm::Value* from, llvm::Value* to) {
  llvm::BasicBlock* before = access.call->getParent();
  llvm::BasicBlock* after = before->splitBasicBlock(access.call, "copied");
  auto* loop = llvm::BasicBlock::Create(before->getContext(), "copy", before->getParent(), after);
  before->getTerminator()->eraseFromParent();
  llvm::IRBuilder<> builder(before);
  builder.CreateCondBr(builder.CreateIsNull(lanes), after, loop);

  builder.SetInsertPoint(loop);
  llvm::PHINode* left = builder.CreatePHI(lanes->getType(), 2);
  llvm::Value* lane = builder.CreateZExtOrTrunc(
      builder.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left, builder.getTrue()),
      builder.getInt64Ty());
  llvm::Type* element = access.type()->getElementType();
  llvm::Value* value =
      builder.CreateAlignedLoad(element, builder.CreateGEP(element, from, lane), llvm::Align(1));
  builder.CreateAlignedStore(value, builder.CreateGEP(element, to, lane), llvm::Align(1));
  llvm::Value* rest =
      builder.CreateAnd(left, builder.CreateSub(left, llvm::ConstantInt::get(left->getType(), 1)));
  left->addIncoming(lanes, before);
  left->addIncoming(rest, loop);
  builder.CreateCondBr(builder.CreateIsNull(rest), after, loop);
}

/// Moves the whole vector from or to a buffer, and only its live lanes between there and memory.
/// When all lanes are live, memory itself stands in for the buffer.
void go_through_buffer(const Access& access) {
  llvm::IRBuilder<> builder(access.call);
  llvm::Value* buffer = aligned_variable(builder, access.type());
  llvm::Type* word = builder.getIntNTy(access.type()->getNumElements());
  llvm::Value* live = builder.CreateBitCast(access.mask, word);
  llvm::Value* whole = builder.CreateICmpEQ(live, llvm::Constant::getAllOnesValue(word));
  llvm::Value* place = builder.CreateSelect(whole, access.address, buffer);
  llvm::Value* to_copy = builder.CreateSelect(whole, llvm::Constant::getNullValue(word), live);
  builder.CreateAlignedStore(access.data, access.reads ? buffer : place, llvm::Align(1));
  if (access.reads) {
    copy_lanes(access, to_copy, access.address, buffer);
    builder.SetInsertPoint(access.call);
    access.call->replaceAllUsesWith(
        builder.CreateAlignedLoad(access.type(), place, llvm::Align(1)));
  } else {
    copy_lanes(access, to_copy, buffer, access.address);
  }
}

}  // namespace

void lower_masked_accesses(llvm::Function& function, const IsaFeatures& features) {
  std::vector<llvm::IntrinsicInst*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction)) calls.push_back(call);
  }
  for (llvm::IntrinsicInst* call : calls) {
    const std::optional<Access> access = as_access(call);
    if (!access || has_instruction(*access, features)) continue;
    // A constant mask needs no branches, and two lanes need no more than the loop does.
    if (llvm::isa<llvm::Constant>(access->mask) || access->type()->getNumElements() <= 2) continue;
    if (access->scattered()) {
      redirect_dead_lanes(*access);
    } else {
      go_through_buffer(*access);
    }
    call->eraseFromParent();
  }
}

}  // namespace pliant::codegen::cpu
