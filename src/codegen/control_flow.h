#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

/// Variables and structured control flow on top of LLVM's builder. A variable is an alloca, which
/// LLVM promotes to a register. Each `emit_` function leaves the builder after what it has emitted.
namespace pliant::codegen {

using EmitBody = llvm::function_ref<void()>;

/// Appends an empty block to the function that the builder is in.
llvm::BasicBlock* new_block(llvm::IRBuilder<>& builder, const char* name = "");

/// Ends the current block and gives it. Code that is hoisted out of the next loop goes there.
llvm::BasicBlock* close_preheader(llvm::IRBuilder<>& builder);

/// Declares a variable in the entry block, as LLVM promotes only those.
llvm::AllocaInst* new_variable(llvm::IRBuilder<>& builder, llvm::Type* type);
/// Declares a variable that holds `initial` from here on.
llvm::AllocaInst* new_variable(llvm::IRBuilder<>& builder, llvm::Value* initial);
llvm::Value* load_variable(llvm::IRBuilder<>& builder, llvm::AllocaInst* variable);

/// Tells LLVM that nothing writes the memory while the kernel runs, so that it may hoist the load.
void mark_invariant(llvm::Instruction* load);

void emit_if(llvm::IRBuilder<>& builder, llvm::Value* condition, EmitBody then);
/// As `emit_if`, but LLVM moves `then` out of the hot path.
void emit_if_unlikely(llvm::IRBuilder<>& builder, llvm::Value* condition, EmitBody then);
void emit_if_else(llvm::IRBuilder<>& builder, llvm::Value* condition, EmitBody then,
                  EmitBody otherwise);

/// Runs the branch that the i32 `index` picks, or the last of the `count` if it is out of range.
void emit_switch(llvm::IRBuilder<>& builder, llvm::Value* index, size_t count,
                 llvm::function_ref<void(size_t branch)> body);

/// Runs `body` for 0, `step`, `2 * step` and so on below `end`, which must be positive.
void emit_for(llvm::IRBuilder<>& builder, llvm::Value* end, llvm::Value* step,
              llvm::function_ref<void(llvm::Value* index)> body);
/// Runs `body` for `begin`, `begin + step` and so on below `end`, which may be never.
void emit_range(llvm::IRBuilder<>& builder, llvm::Value* begin, llvm::Value* end, llvm::Value* step,
                llvm::function_ref<void(llvm::Value* index)> body);
/// Runs `body` until the `i1` that it gives is false.
void emit_do_while(llvm::IRBuilder<>& builder, llvm::function_ref<llvm::Value*()> body);

}  // namespace pliant::codegen
