#pragma once

#include <llvm/IR/IRBuilder.h>

#include <array>
#include <unordered_map>
#include <vector>

#include "codegen/node_emitter.h"
#include "codegen/ops/lanes.h"
#include "kernel/cpu/patch.h"

namespace pliant::codegen::cpu {

/// The value of each `kernel::cpu::PatchLoop` but the last, as an i64.
using PatchIndices = std::array<llvm::Value*, kernel::cpu::kLaneLoop>;

/// Emits one patch at one place, into the block that the builder stands in. Each node is emitted
/// when it is first needed, which keeps few values in registers. LLVM then hoists what a loop
/// around the patch does not change.
class PatchEmitter {
 public:
  /// `arguments` points to the addresses of the patch's buffers. Its sizes start at `first_size`.
  PatchEmitter(const Emission& emission, const kernel::cpu::Patch& patch, llvm::Value* arguments,
               size_t first_size, const PatchIndices& indices);
  PatchEmitter(const PatchEmitter&) = delete;
  PatchEmitter& operator=(const PatchEmitter&) = delete;

  /// For a patch of B whose lanes run along the columns: the terms of one of its rows, as vectors
  /// of that type. Each lane of them is a word if B's elements are narrower.
  std::vector<llvm::Value*> row(int64_t term, llvm::FixedVectorType* type);
  /// An order of those rows in which the ones that are made from the same bytes follow each other.
  std::vector<int64_t> row_order() const;
  /// For a patch of B whose lanes run along K: the vector of one column's terms from `first` on.
  llvm::Value* column(int64_t column, int64_t first, llvm::FixedVectorType* type);
  /// For a fold: adds to `total` what the patch's vector at `position` makes of a group's `sums`.
  llvm::Value* fold(size_t position, llvm::Value* sums, llvm::Value* total);

  using Fetch = llvm::function_ref<void(llvm::Value* address)>;
  /// Calls `fetch` for each cache line that the patch reads and the one before it along K does not.
  /// The place may lie outside the matrix.
  void prefetch(Fetch fetch);
  /// Prefetches the share of the patch at `position` in a row of `count`, which starts with this
  /// one. The shares together are the same lines as those patches read, but follow the order of
  /// memory.
  void prefetch_in_order(llvm::Value* position, llvm::Value* count, Fetch fetch);

 private:
  void emit(kernel::NodeId id);
  void look_up(kernel::NodeId id, const kernel::cpu::NibbleTable& table);
  llvm::Value* fill(const kernel::cpu::NibbleTable& table, Lanes source);
  /// For each buffer, the loads that move along K and whose addresses can be known ahead.
  std::vector<kernel::Nodes> moving_loads();
  void fetch_lines(const kernel::Nodes& loads, const shape::Size& column, Fetch fetch);
  /// One of the patch's vectors, as it would be in memory.
  llvm::Value* stored(size_t position);

  const Emission& emission_;
  llvm::IRBuilder<>& builder_;
  const kernel::cpu::Patch& patch_;
  const kernel::Graph& graph_;
  const bool can_look_up_;  ///< whether one instruction looks up each lane in a table of 16
  IndexEmitter indices_;
  std::vector<llvm::Value*> buffers_;
  NodeEmitter nodes_;
  std::unordered_map<int, llvm::Value*> tables_;  ///< by their contents
};

}  // namespace pliant::codegen::cpu
