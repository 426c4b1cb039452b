#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>
#include <vector>

#include "codegen/index_emitter.h"
#include "codegen/ops/elementwise.h"
#include "kernel/kernel.h"

namespace pliant::codegen {

/// Emits a kernel's nodes. A value that is uniform across the lanes stays a scalar, and any other
/// is a vector. The stride of an offset across the lanes decides how memory is accessed:
///
///     x[j]            stride 0        one scalar load
///     x[i]            stride 1        one vector load
///     x[n - i]        stride -1       one vector load, reversed
///     x[3 * i]        stride 2 to 4   that many vector loads, shuffled
///     x[i // 2]       none            in a patch, one shorter vector load, shuffled
///     x[m * i]        any other       a gather
class NodeEmitter {
 public:
  /// The body of a vectorized loop that is being emitted. The default stands for scalar code.
  struct VectorBody {
    unsigned count = 1;
    llvm::Value* live = nullptr;              ///< the mask of the lanes that count, or null for all
    std::span<const kernel::NodeId> assumed;  ///< guards that are known to hold
    bool is_aligned = false;  ///< whether each whole vector in memory is aligned to its length
  };

  /// The vector `position` of an array of them.
  struct Place {
    llvm::Value* vectors = nullptr;
    shape::Size position;
  };

  NodeEmitter(const Emission& emission, IndexEmitter& indices, const kernel::Graph& graph,
              std::vector<llvm::Value*> buffers, llvm::Value* scratch);

  void emit(kernel::NodeId id);
  /// Gives an accumulator's state after the iteration whose nodes have just been emitted.
  llvm::Value* next_state(const kernel::Accumulator& state, llvm::Value* before) const;
  /// Broadcasts a scalar to all lanes, and leaves a vector as it is.
  llvm::Value* splat(llvm::Value* value) const;
  /// Gives the mask of the first `count` lanes, for an i64 that fits in 32 bits.
  llvm::Value* lanes_below(llvm::Value* count) const;
  /// Gives the first lane's address of the element `offset` in the node's buffer.
  llvm::Value* address(const kernel::Node& node, const shape::Size& offset) const;

  VectorBody lanes;
  /// The accesses whose vectors are on the stack instead (cpu/squares.h).
  std::unordered_map<kernel::NodeId, Place> on_stack;
  bool only_reads = false;           ///< whether nothing writes the buffers while the kernel runs
  std::vector<llvm::Value*> values;  ///< by NodeId

 private:
  llvm::Value* compute(const kernel::Node& node);
  /// As `lanes_below`, for any i64.
  llvm::Value* first_lanes(llvm::Value* count) const;
  llvm::Value* in_range(const shape::Size& size);
  llvm::Value* clamp(const kernel::Node& node);
  llvm::Value* apply(const kernel::Node& node);
  /// Gives the conjunction of `mask` and the node's guards. Null stands for true.
  llvm::Value* guarded(const kernel::Node& node, llvm::Value* mask = nullptr) const;
  llvm::Value* load(const kernel::Node& node);
  /// Loads the few elements that the lanes have among them, and gives each lane its own.
  llvm::Value* load_shared(const kernel::Node& node, const IndexEmitter::Pattern& pattern,
                           llvm::Value* mask);
  void store(const kernel::Node& node);
  void access_stack(kernel::NodeId id, const Place& where);
  void update_atomically(const kernel::Node& node);
  llvm::Value* buffer(const kernel::Node& node) const;
  llvm::Value* addresses_of_lanes(const kernel::Node& node) const;
  llvm::Align alignment(const llvm::Type* type) const;
  llvm::Value* read(llvm::Type* type, llvm::Value* pointer, llvm::Value* mask);
  void write(llvm::Value* value, llvm::Value* pointer, llvm::Value* mask);

  const Emission& emission_;
  llvm::IRBuilder<>& builder_;
  IndexEmitter& indices_;
  const kernel::Graph& graph_;
  std::vector<llvm::Value*> buffers_;
  llvm::Value* scratch_;
};

}  // namespace pliant::codegen
