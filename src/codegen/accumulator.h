#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/ops/elementwise.h"
#include "kernel/kernel.h"

namespace pliant::codegen {

/// The variables that hold a `kernel::Accumulator` while its loop runs, as scalars or as vectors.
///
/// The rounding error of a plain sum of floats grows with its length. A blocked sum starts afresh
/// every `kSumBlockLength` iterations, and adds up the blocks by Kahan's compensated summation. Its
/// error is then about that of one block at any length, and the hot loop gains only a test:
///
///     for i in range(n):
///         current += x[i]
///         if i % 32 == 31:
///             addend = current + lost
///             total, before = total + addend, total
///             lost = addend - (total - before)
///             current = start
///     result = total + current
class AccumulatorState {
 public:
  /// If it `is_blocked`, `start` must be a zero, since every block begins with it.
  AccumulatorState(const Emission& emission, llvm::Value* start, bool is_blocked);

  bool is_blocked() const { return total_ != nullptr; }
  llvm::Value* current() const { return get(current_); }
  void set_current(llvm::Value* value) const;
  /// Moves the current sum into the total.
  void end_block() const;
  /// Gives the value after all iterations so far. It may start a new basic block.
  llvm::Value* result() const;

 private:
  llvm::Value* get(llvm::AllocaInst* variable) const;

  const Emission* emission_;
  llvm::Value* start_;
  llvm::AllocaInst* current_;
  /// The next two hold nothing until a block has ended, so that a short sum never touches them.
  llvm::AllocaInst* has_total_ = nullptr;
  llvm::AllocaInst* total_ = nullptr;
  llvm::AllocaInst* lost_ = nullptr;  ///< what rounding has left out of the total
};

/// Emits the associative and commutative op with which a reduction combines its terms.
struct Monoid {
  const Emission& emission;
  ir::OpCode op;
  DType dtype;

  llvm::Value* combine(llvm::Value* a, llvm::Value* b) const;
  /// Combines the two halves of `vector` until no more than `lanes` lanes are left.
  llvm::Value* narrow(llvm::Value* vector, int lanes) const;
  /// Combines all lanes into a scalar, which is a horizontal reduction.
  llvm::Value* reduce(llvm::Value* vector) const;
};

/// The accumulator must have a monoid.
Monoid monoid_of(const Emission& emission, const kernel::Graph& graph,
                 const kernel::Accumulator& state);
bool sums_floats(const kernel::Graph& graph, const kernel::Accumulator& state);

}  // namespace pliant::codegen
