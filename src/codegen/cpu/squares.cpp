#include "codegen/cpu/squares.h"

#include <llvm/Analysis/VectorUtils.h>

#include <bit>
#include <vector>

#include "codegen/control_flow.h"
#include "codegen/index_emitter.h"

namespace pliant::codegen::cpu {

using llvm::Value;

// Interleaving the first half of the rows with the second, once for each bit of a lane's number,
// transposes them. LLVM compiles a loop of these passes far sooner than an unrolled one.
void transpose(llvm::IRBuilder<>& builder, std::span<Value*> square) {
  const size_t side = square.size();
  const auto mask = llvm::createInterleaveMask(side, 2);
  const llvm::ArrayRef<int> low = llvm::ArrayRef(mask).take_front(side);
  const llvm::ArrayRef<int> high = llvm::ArrayRef(mask).take_back(side);
  std::vector<llvm::AllocaInst*> rows(side);
  for (size_t i = 0; i < side; ++i) rows[i] = new_variable(builder, square[i]);
  emit_for(builder, builder.getInt64(std::countr_zero(side)), builder.getInt64(1), [&](Value*) {
    for (size_t i = 0; i < side / 2; ++i) {
      Value* first = load_variable(builder, rows[i]);
      Value* second = load_variable(builder, rows[side / 2 + i]);
      square[2 * i] = builder.CreateShuffleVector(first, second, low);
      square[2 * i + 1] = builder.CreateShuffleVector(first, second, high);
    }
    for (size_t i = 0; i < side; ++i) builder.CreateStore(square[i], rows[i]);
  });
}

Squares::Squares(llvm::IRBuilder<>& builder, const Rows& rows, unsigned side, unsigned depth)
    : builder_(&builder),
      rows_(rows),
      side_(side),
      depth_(depth),
      vector_(llvm::FixedVectorType::get(rows.element, side)),
      stack_(new_variable(builder, llvm::ArrayType::get(vector_, rows.count * depth / side))) {}

Value* Squares::place_of(Value* step) const {
  Value* offset =
      builder_->CreateMul(builder_->CreateAnd(step, depth_ - 1), builder_->getInt64(rows_.count));
  return builder_->CreateGEP(rows_.element, stack_, offset);
}

Value* Squares::address(Value* row, Value* block) const {
  return builder_->CreateGEP(rows_.element, rows_.first,
                             builder_->CreateAdd(builder_->CreateMul(row, rows_.stride), block));
}

Value* Squares::mask_for(Value* block, Value* end) const {
  llvm::IRBuilder<>& builder = *builder_;
  Value* steps = builder.CreateBinaryIntrinsic(llvm::Intrinsic::smin, builder.CreateSub(end, block),
                                               builder.getInt64(side_));
  return builder.CreateICmpSLT(
      lane_numbers(builder.getInt32Ty(), side_),
      builder.CreateVectorSplat(side_, builder.CreateTrunc(steps, builder.getInt32Ty())));
}

Value* Squares::if_live(Value* row, unsigned offset, Value* own, Value* otherwise) const {
  if (rows_.live == nullptr) return own;
  Value* is_live =
      builder_->CreateICmpSGT(builder_->CreateSub(rows_.live, row), builder_->getInt64(offset));
  return builder_->CreateSelect(is_live, own, otherwise);
}

void Squares::for_each(Value* block,
                       llvm::function_ref<void(Value*, std::span<Value*>)> body) const {
  llvm::IRBuilder<>& builder = *builder_;
  emit_for(builder, builder.getInt64(rows_.count), builder.getInt64(side_), [&](Value* row) {
    Value* corner = builder.CreateGEP(rows_.element, place_of(block), row);
    std::vector<Value*> places(side_);
    for (unsigned i = 0; i < side_; ++i)
      places[i] = builder.CreateConstGEP1_32(rows_.element, corner, i * rows_.count);
    body(row, places);
  });
}

void Squares::read(Value* block, Value* end) const {
  llvm::IRBuilder<>& builder = *builder_;
  Value* mask = mask_for(block, end);
  for_each(block, [&](Value* row, std::span<Value*> places) {
    std::vector<Value*> square(side_);
    Value* from = address(row, block);
    for (unsigned i = 0; i < side_; ++i) {
      square[i] = builder.CreateMaskedLoad(
          vector_, if_live(row, i, from, address(builder.getInt64(0), block)), llvm::Align(1), mask,
          llvm::Constant::getNullValue(vector_));
      from = builder.CreateGEP(rows_.element, from, rows_.stride);
    }
    transpose(builder, square);
    for (unsigned i = 0; i < side_; ++i) builder.CreateStore(square[i], places[i]);
  });
}

void Squares::write(Value* block, Value* end) const {
  llvm::IRBuilder<>& builder = *builder_;
  Value* mask = mask_for(block, end);
  for_each(block, [&](Value* row, std::span<Value*> places) {
    std::vector<Value*> square(side_);
    for (unsigned i = 0; i < side_; ++i) square[i] = builder.CreateLoad(vector_, places[i]);
    transpose(builder, square);
    Value* to = address(row, block);
    for (unsigned i = 0; i < side_; ++i) {
      builder.CreateMaskedStore(square[i], if_live(row, i, to, places[i]), llvm::Align(1), mask);
      to = builder.CreateGEP(rows_.element, to, rows_.stride);
    }
  });
}

}  // namespace pliant::codegen::cpu
