#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <string>
#include <vector>

#include "codegen/control_flow.h"
#include "codegen/cpu/matmul/micro_kernels.h"
#include "codegen/index_emitter.h"
#include "codegen/ops/elementwise.h"

namespace pliant::codegen::cpu {

/// What the micro-kernels have in common. Each has one argument, which points to a struct, and its
/// addresses and strides are in bytes.
class Emitter {
 public:
  Emitter(llvm::IRBuilder<>& builder, llvm::Function& function, const Arithmetic& arithmetic,
          const Target& target);

 protected:
  using Value = llvm::Value;
  using LoopBody = llvm::function_ref<void(Value*)>;

  Value* number(int64_t value) { return ir_.getInt64(value); }
  Value* min(Value* a, Value* b) { return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b); }
  Value* at(Value* pointer, Value* bytes) { return ir_.CreatePtrAdd(pointer, bytes); }
  Value* at(Value* pointer, int64_t bytes) { return at(pointer, number(bytes)); }
  Value* at(Value* pointer, Value* index, Value* stride) {
    return at(pointer, ir_.CreateMul(index, stride));
  }

  Value* field(size_t offset) { return at(function_.getArg(0), static_cast<int64_t>(offset)); }
  Value* integer_field(size_t offset) { return ir_.CreateLoad(ir_.getInt64Ty(), field(offset)); }
  Value* pointer_field(size_t offset) { return ir_.CreateLoad(ir_.getPtrTy(), field(offset)); }

  llvm::Align alignment() const { return llvm::Align(element_bytes_); }
  Value* load_element(Value* address) { return ir_.CreateLoad(element_, address); }
  Value* load_vector(Value* address) {
    return ir_.CreateAlignedLoad(vector_, address, alignment());
  }
  Value* load_vector(Value* address, Value* mask) {
    return ir_.CreateMaskedLoad(vector_, address, alignment(), mask, zeros());
  }
  void store(Value* value, Value* address) { ir_.CreateAlignedStore(value, address, alignment()); }

  /// The values are LLVM's levels of locality.
  enum class Cache : uint8_t { L1 = 3, L2 = 2 };

  void prefetch(Value* address, Cache cache = Cache::L2) {
    Value* read = ir_.getInt32(0);
    Value* data = ir_.getInt32(1);
    ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                        {address, read, ir_.getInt32(static_cast<uint32_t>(cache)), data});
  }

  /// Adds the product of a term of A and one of B to each lane.
  void add_product(llvm::AllocaInst* sum, Value* a, Value* b);
  /// Adds up the lanes of each vector, and stores the totals one after another.
  void store_totals(std::vector<Value*> sums, Value* address);

  Value* zeros() const { return llvm::Constant::getNullValue(vector_); }
  /// Gives the mask of the first `count` lanes.
  Value* first_lanes(Value* count) {
    Value* limit = ir_.CreateVectorSplat(lanes_, ir_.CreateTrunc(count, ir_.getInt32Ty()));
    return ir_.CreateICmpSLT(lane_numbers(ir_.getInt32Ty(), lanes_), limit);
  }

  llvm::AllocaInst* variable(Value* initial) { return new_variable(ir_, initial); }
  Value* get(llvm::AllocaInst* slot) { return load_variable(ir_, slot); }
  void set(llvm::AllocaInst* slot, Value* value) { ir_.CreateStore(value, slot); }
  /// Adds to a number or an address, and gives the sum.
  Value* advance(llvm::AllocaInst* slot, Value* step) {
    Value* old = get(slot);
    Value* sum = old->getType()->isPointerTy() ? at(old, step) : ir_.CreateAdd(old, step);
    set(slot, sum);
    return sum;
  }

  void branch(Value* condition, EmitBody then, EmitBody otherwise = [] {}) {
    emit_if_else(ir_, condition, then, otherwise);
  }
  void loop(Value* end, Value* step, LoopBody body) { emit_for(ir_, end, step, body); }
  void loop(Value* end, LoopBody body) { loop(end, number(1), body); }
  /// Runs `body` until it gives 0.
  void repeat(llvm::function_ref<Value*()> body) {
    emit_do_while(ir_, [&] { return ir_.CreateIsNotNull(body()); });
  }

  llvm::IRBuilder<>& ir_;
  llvm::Function& function_;
  const Emission emission_;
  const Arithmetic arithmetic_;
  const int64_t element_bytes_, vector_bytes_;
  const int lanes_;
  llvm::Type* const element_;
  llvm::FixedVectorType* const vector_;
};

/// A kernel whose body `emit` writes. Its key is its name and then the `details`.
MicroKernel micro_kernel(std::string name, const std::string& details, const Arithmetic& arithmetic,
                         const Target& target, const std::function<void(const Emitter&)>& emit);

}  // namespace pliant::codegen::cpu
