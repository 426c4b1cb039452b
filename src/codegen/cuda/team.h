#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/accumulator.h"

namespace pliant::codegen::cuda {

/// The threads of a block that share one work item. Their number is a power of two, which need not
/// be known before the launch. A block of 8 threads with teams of 4 has one of these forms:
///
///     thread               0  1  2  3  4  5  6  7
///     along:    team       0  0  0  0  1  1  1  1
///               member     0  1  2  3  0  1  2  3
///     across:   team       0  1  0  1  0  1  0  1
///               member     0  0  1  1  2  2  3  3
///
/// All values here are i32s.
struct Team {
  /// These emit the few instructions that find a thread's place. Each block is whole warps.
  static Team along(llvm::IRBuilder<>& builder, llvm::Value* size);
  static Team across(llvm::IRBuilder<>& builder, llvm::Value* size);

  /// Combines a value from each member, and gives all of them the same bits. It shuffles within a
  /// warp, and goes through shared memory between warps. Every thread of the block must run it.
  llvm::Value* combine(const Monoid& monoid, llvm::Value* value) const;

  llvm::Value* size;
  llvm::Value* member;  ///< this thread's position in its team
  llvm::Value* count;   ///< the teams in the block
  llvm::Value* index;   ///< this team's position in the block
  llvm::Value* stride;  ///< the threads from one member to the next
};

/// Gives `value` as another lane of the warp has it. `how` is one of LLVM's `nvvm_shfl_sync_*_i32`,
/// and `lane` is what that takes. The value may have any scalar type. All lanes of `mask` must run
/// this, which by default is the whole warp.
llvm::Value* shuffle(llvm::IRBuilder<>& builder, llvm::Intrinsic::ID how, llvm::Value* value,
                     llvm::Value* lane, llvm::Value* mask = nullptr);

/// Gives `value` as the thread at `position` has it, among the aligned group of `count` threads
/// that this one is in. Both are i64s, and `count` is a power of two. Only that group must run
/// this.
llvm::Value* shuffle_among(llvm::IRBuilder<>& builder, llvm::Value* count, llvm::Value* value,
                           llvm::Value* position);

}  // namespace pliant::codegen::cuda
