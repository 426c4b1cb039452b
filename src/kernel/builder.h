#pragma once

#include <vector>

#include "ir/ir.h"
#include "kernel/elements.h"
#include "kernel/kernel.h"
#include "kernel/loop_planner.h"

namespace pliant::kernel {

/// Builds a kernel's graph, and its skeleton of loops and stores. Each public method defines one
/// kind of kernel, and a builder runs just one of them. `ElementBuilder` gives the stored values.
///
/// For the stages `e = exp(x)`, `s = sum(e, axis=1)` and `y = e / s` of `f32[n, m]`, of which only
/// `y` is a result, `stages` builds this skeleton. `s` needs no store, so it is only a Reduce node
/// in the graph.
///
///     for i in range(n):
///         for j in range(m): scratch[j] = exp(x[m * i + j])
///         for j in range(m): y[m * i + j] = scratch[j] / s
class KernelBuilder {
 public:
  /// `fusion` is null for a comparator. `item_axes` is as for `lower`.
  KernelBuilder(const ir::Op* fusion, LoopPlanner& planner, const shape::Facts& facts,
                size_t item_axes);
  KernelBuilder(const KernelBuilder&) = delete;
  KernelBuilder& operator=(const KernelBuilder&) = delete;

  /// Builds the usual kernel, which computes all stages of the Fusion for one row before it goes on
  /// to the next. A stage that is not a result lives in a register if it has one element in a row,
  /// and else in scratch memory. This is Halide's `compute_at` at the innermost loop over rows.
  void stages();
  /// Writes `value` into the Fusion's only result, from `offset` on and with these strides.
  void part(const ir::Value* value, const Size& offset, const ir::Sizes& strides);
  /// Each of these builds the kernel for a Fusion that ends in the op of that name.
  void dynamic_update_slice(const ir::Op& op);
  void store(const ir::Op& op);
  void scatter(const ir::Op& op);
  void cumulative(const ir::Op& op);
  /// Builds the kernel for a Cumulative or a Reduce that has `lanes`, which only a GPU can run.
  void scan_in_lanes(const ir::Op& op);
  /// Builds a kernel without loops that compares two elements for a sort.
  void comparator(const ir::Block& region);

  ElementBuilder& elements() { return elements_; }

  Kernel kernel;
  std::vector<const ir::Value*> buffers;
  Size scratch_bytes;

 private:
  using Build = std::function<void(const ir::Sizes& index, Body& body)>;

  /// Appends the nest's loops to `body`. `build` fills the innermost one, once for each index.
  void append_loops(Body& body, const LoopNest& nest, Loop::Kind kind, const Build& build);
  /// Appends the kernel's outermost loops.
  void append_rows(const ir::Shape& shape, LoopPlanner::Unroll unroll, const Build& build);
  /// Appends the stage's stores for one row, and makes later reads of the stage load them.
  void stage(const ir::Value* value, const ir::Sizes& row, Body& body);

  /// Where a Scatter's window starts in the target, and the guards under which it is not dropped.
  struct Window {
    ir::Sizes start;
    Nodes guards;
  };
  /// Gives nothing for a window that is always dropped.
  std::optional<Window> find_window(const ir::Op& scatter, const ir::Sizes& batch);
  /// Appends the update of one element of a window. Its old value is read within `loop`.
  void update_element(const ir::Op& scatter, const Window& window, const ir::Sizes& batch,
                      const ir::Sizes& position, LoopId loop, Body& body);
  /// These build a Scatter without a `method`, with "direct" or "atomic", and with "runs".
  void scatter_in_order(const ir::Op& op);
  void scatter_by_elements(const ir::Op& op);
  void scatter_by_runs(const ir::Op& op);

  /// Appends a store at `index` for each result of the op that the Fusion gives.
  void store_results(const ir::Op& op, const ir::Sizes& index, const Nodes& values,
                     const Nodes& guards, Body& body);
  /// Gives the position of `value` among the kernel's buffers, and adds it if it is new.
  int64_t buffer(const ir::Value* value);
  /// Gives the buffer of the Fusion's result that is the Stage of `value`, if there is one.
  std::optional<int64_t> result_buffer(const ir::Value* value);

  const ir::Op* fusion_;
  LoopPlanner& planner_;
  ElementBuilder elements_;
  size_t item_axes_;
  LoopId row_loop_ = kNoLoop;  ///< the innermost loop that `append_rows` made
};

/// Gives the loop one more accumulator, and gives the node that reads it within the loop.
NodeId carry(Loop& loop, NodeId init, Graph& graph);

}  // namespace pliant::kernel
