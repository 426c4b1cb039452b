#include "codegen/cpu/fused_loop.h"

#include <llvm/IR/IRBuilder.h>

#include "codegen/control_flow.h"
#include "codegen/cpu/entry.h"
#include "codegen/cpu/loops.h"

namespace pliant::codegen::cpu {
namespace {

using kernel::cpu::FusedLoop;
using llvm::BasicBlock;
using llvm::Value;

class FusedLoopEmitter {
 public:
  FusedLoopEmitter(const FusedLoop& fused, const Entry& entry)
      : fused_(fused),
        entry_(entry),
        builder_(entry.emission.builder),
        arguments_(entry.buffers(fused.buffers.size())),
        buffers_(arguments_) {}

  void emit() {
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const int64_t bytes = fused_.buffers[i].local_bytes;
      if (bytes == 0) continue;
      llvm::AllocaInst* local =
          builder_.CreateAlloca(llvm::ArrayType::get(builder_.getInt8Ty(), bytes));
      local->setAlignment(llvm::Align(16));
      buffers_[i] = local;
      copy(local, arguments_[i], bytes);
    }
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* top = new_block(builder_);
    BasicBlock* body = new_block(builder_);
    BasicBlock* after = new_block(builder_);
    builder_.CreateBr(top);

    builder_.SetInsertPoint(top);
    llvm::PHINode* iterations = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    iterations->addIncoming(builder_.getInt64(0), before);
    emit(fused_.condition);
    Value* holds = builder_.CreateIsNotNull(
        builder_.CreateLoad(builder_.getInt8Ty(), buffers_[fused_.predicate]));
    Value* has_time =
        builder_.CreateICmpSLT(iterations, builder_.getInt64(FusedLoop::kMostIterations));
    builder_.CreateCondBr(builder_.CreateAnd(holds, has_time), body, after);

    builder_.SetInsertPoint(body);
    emit(fused_.body);
    iterations->addIncoming(builder_.CreateAdd(iterations, builder_.getInt64(1)),
                            builder_.GetInsertBlock());
    builder_.CreateBr(top);

    builder_.SetInsertPoint(after);
    builder_.CreateStore(iterations, entry_.scratch());
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const auto [bytes, is_written_back] = fused_.buffers[i];
      if (is_written_back) copy(arguments_[i], buffers_[i], bytes);
    }
  }

 private:
  /// Kernels cannot call `memcpy`.
  void copy(Value* to, Value* from, int64_t bytes) {
    builder_.CreateMemCpyInline(to, llvm::Align(1), from, llvm::Align(1), builder_.getInt64(bytes));
  }

  void emit(const FusedLoop::Steps& steps) {
    for (const FusedLoop::Step& step : steps) {
      std::visit([&](const auto& action) { emit(action); }, step.action);
    }
  }

  void emit(const FusedLoop::Invoke& invoke) {
    std::vector<Value*> buffers;
    buffers.reserve(invoke.buffers.size());
    for (const size_t buffer : invoke.buffers) buffers.push_back(buffers_[buffer]);
    emit_all_items(*invoke.kernel, entry_, std::move(buffers), buffers_.size() + invoke.first_size);
  }

  void emit(const FusedLoop::Move& move) {
    copy(buffers_[move.to], buffers_[move.from], move.bytes);
  }

  void emit(const FusedLoop::Choice& choice) {
    emit_switch(builder_, builder_.CreateLoad(builder_.getInt32Ty(), buffers_[choice.index]),
                choice.branches.size(), [&](size_t branch) { emit(choice.branches[branch]); });
  }

  const FusedLoop& fused_;
  const Entry& entry_;
  llvm::IRBuilder<>& builder_;
  const std::vector<Value*> arguments_;
  std::vector<Value*> buffers_;  ///< each argument, or its local copy
};

}  // namespace

std::string compile_fused_loop(const FusedLoop& fused, const Target& target) {
  return compile_entry(target, Addresses::Any,
                       [&](const Entry& entry) { FusedLoopEmitter(fused, entry).emit(); });
}

}  // namespace pliant::codegen::cpu
