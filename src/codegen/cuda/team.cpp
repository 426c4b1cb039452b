#include "codegen/cuda/team.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "codegen/control_flow.h"
#include "codegen/cuda/module.h"
#include "kernel/cuda/schedule.h"

namespace pliant::codegen::cuda {
namespace {

using kernel::cuda::kWarpSize;
using llvm::Value;

/// These divide by a power of two.
Value* quotient(llvm::IRBuilder<>& builder, Value* a, Value* b) {
  return builder.CreateLShr(
      a, builder.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, b, builder.getTrue()));
}
Value* remainder(llvm::IRBuilder<>& builder, Value* a, Value* b) {
  return builder.CreateAnd(a, builder.CreateSub(b, builder.getInt32(1)));
}

}  // namespace

Team Team::along(llvm::IRBuilder<>& builder, Value* size) {
  Value* thread = thread_index(builder);
  return {.size = size,
          .member = remainder(builder, thread, size),
          .count = quotient(builder, thread_count(builder), size),
          .index = quotient(builder, thread, size),
          .stride = builder.getInt32(1)};
}

Team Team::across(llvm::IRBuilder<>& builder, Value* size) {
  Value* thread = thread_index(builder);
  Value* count = quotient(builder, thread_count(builder), size);
  return {.size = size,
          .member = quotient(builder, thread, count),
          .count = count,
          .index = remainder(builder, thread, count),
          .stride = count};
}

Value* Team::combine(const Monoid& monoid, Value* value) const {
  llvm::IRBuilder<>& builder = monoid.emission.builder;
  Value* span = builder.CreateMul(stride, size);
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    Value* lanes = builder.getInt32(distance);
    Value* is_member =
        builder.CreateAnd(builder.CreateICmpUGE(lanes, stride), builder.CreateICmpULT(lanes, span));
    if (is_member == builder.getFalse()) continue;
    Value* other = shuffle(builder, llvm::Intrinsic::nvvm_shfl_sync_bfly_i32, value, lanes);
    value = builder.CreateSelect(is_member, monoid.combine(value, other), value);
  }

  llvm::Type* type = value->getType();
  llvm::AllocaInst* total = new_variable(builder, value);
  Value* warp = builder.getInt32(kWarpSize);
  emit_if(builder, builder.CreateICmpUGT(span, warp), [&] {
    Value* partials = shared_array(builder, "partials", kMostThreads * sizeof(int64_t));
    const auto of_thread = [&](Value* thread) { return builder.CreateGEP(type, partials, thread); };
    Value* thread = thread_index(builder);
    emit_barrier(builder);  // Others may still be reading the last ones.
    builder.CreateStore(value, of_thread(thread));
    emit_barrier(builder);

    // Each thread reads one member of its team from each warp, and all in the same order.
    Value* step = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umax, stride, warp);
    Value* first = builder.CreateOr(builder.CreateAnd(thread, builder.CreateNeg(span)),
                                    remainder(builder, thread, stride));
    builder.CreateStore(builder.CreateLoad(type, of_thread(first)), total);
    emit_range(builder, step, span, step, [&](Value* distance) {
      Value* other = builder.CreateLoad(type, of_thread(builder.CreateAdd(first, distance)));
      builder.CreateStore(monoid.combine(load_variable(builder, total), other), total);
    });
  });
  return load_variable(builder, total);
}

Value* shuffle(llvm::IRBuilder<>& builder, llvm::Intrinsic::ID how, Value* value, Value* lane,
               Value* mask) {
  if (mask == nullptr) mask = builder.getInt32(~0U);
  llvm::Type* type = value->getType();
  llvm::IntegerType* integer = builder.getIntNTy(type->getPrimitiveSizeInBits());
  Value* bits = builder.CreateBitCast(value, integer);
  // The last operand is the lane at which the shuffle is clamped.
  Value* end = builder.getInt32(how == llvm::Intrinsic::nvvm_shfl_sync_up_i32 ? 0 : kWarpSize - 1);
  const auto word = [&](Value* from) {
    Value* moved = builder.CreateIntrinsic(
        how, {mask, builder.CreateZExtOrTrunc(from, builder.getInt32Ty()), lane, end});
    return builder.CreateZExtOrTrunc(moved, integer);
  };
  Value* result = word(bits);
  if (integer->getBitWidth() == 64)
    result = builder.CreateOr(result, builder.CreateShl(word(builder.CreateLShr(bits, 32)), 32));
  return builder.CreateBitCast(result, type);
}

Value* shuffle_among(llvm::IRBuilder<>& builder, Value* count, Value* value, Value* position) {
  count = builder.CreateTrunc(count, builder.getInt32Ty());
  Value* first = builder.CreateAnd(thread_index(builder),
                                   builder.CreateSub(builder.getInt32(kWarpSize), count));
  Value* mask = builder.CreateLShr(builder.getInt32(~0U),
                                   builder.CreateSub(builder.getInt32(kWarpSize), count));
  Value* lane = builder.CreateOr(
      first, remainder(builder, builder.CreateTrunc(position, builder.getInt32Ty()), count));
  return shuffle(builder, llvm::Intrinsic::nvvm_shfl_sync_idx_i32, value, lane,
                 builder.CreateShl(mask, first));
}

}  // namespace pliant::codegen::cuda
