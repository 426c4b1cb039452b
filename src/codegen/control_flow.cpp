#include "codegen/control_flow.h"

#include <llvm/IR/MDBuilder.h>

namespace pliant::codegen {
namespace {

using llvm::BasicBlock;
using llvm::Value;

void fill(llvm::IRBuilder<>& builder, BasicBlock* block, EmitBody body, BasicBlock* after) {
  builder.SetInsertPoint(block);
  body();
  builder.CreateBr(after);
  builder.SetInsertPoint(after);
}

void emit_branch(llvm::IRBuilder<>& builder, Value* condition, EmitBody then,
                 llvm::MDNode* weights) {
  BasicBlock* yes = new_block(builder);
  BasicBlock* after = new_block(builder);
  builder.CreateCondBr(condition, yes, after, weights);
  fill(builder, yes, then, after);
}

void emit_nonempty_range(llvm::IRBuilder<>& builder, Value* begin, Value* end, Value* step,
                         llvm::function_ref<void(Value*)> body) {
  BasicBlock* before = builder.GetInsertBlock();
  emit_do_while(builder, [&] {
    llvm::PHINode* index = builder.CreatePHI(begin->getType(), 2);
    body(index);
    Value* next = builder.CreateNSWAdd(index, step);
    index->addIncoming(begin, before);
    index->addIncoming(next, builder.GetInsertBlock());
    return builder.CreateICmpSLT(next, end);
  });
}

}  // namespace

BasicBlock* new_block(llvm::IRBuilder<>& builder, const char* name) {
  return BasicBlock::Create(builder.getContext(), name, builder.GetInsertBlock()->getParent());
}

BasicBlock* close_preheader(llvm::IRBuilder<>& builder) {
  BasicBlock* preheader = builder.GetInsertBlock();
  BasicBlock* next = new_block(builder);
  builder.CreateBr(next);
  builder.SetInsertPoint(next);
  return preheader;
}

llvm::AllocaInst* new_variable(llvm::IRBuilder<>& builder, llvm::Type* type) {
  BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::AllocaInst* new_variable(llvm::IRBuilder<>& builder, Value* initial) {
  llvm::AllocaInst* variable = new_variable(builder, initial->getType());
  builder.CreateStore(initial, variable);
  return variable;
}

Value* load_variable(llvm::IRBuilder<>& builder, llvm::AllocaInst* variable) {
  return builder.CreateLoad(variable->getAllocatedType(), variable);
}

void mark_invariant(llvm::Instruction* load) {
  load->setMetadata(llvm::LLVMContext::MD_invariant_load,
                    llvm::MDNode::get(load->getContext(), {}));
}

void emit_if(llvm::IRBuilder<>& builder, Value* condition, EmitBody then) {
  emit_branch(builder, condition, then, nullptr);
}

void emit_if_unlikely(llvm::IRBuilder<>& builder, Value* condition, EmitBody then) {
  emit_branch(builder, condition, then,
              llvm::MDBuilder(builder.getContext()).createUnlikelyBranchWeights());
}

void emit_if_else(llvm::IRBuilder<>& builder, Value* condition, EmitBody then, EmitBody otherwise) {
  BasicBlock* yes = new_block(builder);
  BasicBlock* no = new_block(builder);
  BasicBlock* after = new_block(builder);
  builder.CreateCondBr(condition, yes, no);
  fill(builder, yes, then, after);
  fill(builder, no, otherwise, after);
}

void emit_switch(llvm::IRBuilder<>& builder, Value* index, size_t count,
                 llvm::function_ref<void(size_t)> body) {
  BasicBlock* after = new_block(builder);
  llvm::SwitchInst* jump = builder.CreateSwitch(index, after);
  for (size_t i = 0; i < count; ++i) {
    BasicBlock* branch = new_block(builder);
    if (i + 1 == count) {
      jump->setDefaultDest(branch);
    } else {
      jump->addCase(builder.getInt32(i), branch);
    }
    fill(builder, branch, [&] { body(i); }, after);
  }
}

void emit_for(llvm::IRBuilder<>& builder, Value* end, Value* step,
              llvm::function_ref<void(Value*)> body) {
  emit_nonempty_range(builder, builder.getInt64(0), end, step, body);
}

void emit_range(llvm::IRBuilder<>& builder, Value* begin, Value* end, Value* step,
                llvm::function_ref<void(Value*)> body) {
  emit_if(builder, builder.CreateICmpSLT(begin, end),
          [&] { emit_nonempty_range(builder, begin, end, step, body); });
}

void emit_do_while(llvm::IRBuilder<>& builder, llvm::function_ref<Value*()> body) {
  BasicBlock* top = new_block(builder);
  builder.CreateBr(top);
  builder.SetInsertPoint(top);
  Value* again = body();
  BasicBlock* after = new_block(builder);
  builder.CreateCondBr(again, top, after);
  builder.SetInsertPoint(after);
}

}  // namespace pliant::codegen
