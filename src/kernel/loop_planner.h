#pragma once

#include <map>
#include <vector>

#include "ir/ir.h"
#include "kernel/graph.h"

namespace pliant::kernel {

/// The loops that run over some axes of an array. An axis of the constant size 1 has no loop.
struct LoopNest {
  std::vector<LoopId> loops;  ///< outermost first
  /// The index into the array for each copy of the body. There is one copy as a rule, several if
  /// the last loop is unrolled, and none if an axis has the constant size 0.
  std::vector<ir::Sizes> indices;

  LoopId innermost() const { return loops.empty() ? kNoLoop : loops.back(); }
};

/// Decides which loops run over the axes of each part of a kernel.
///
/// A kernel is first built with one loop for each axis. Its index arithmetic then shows which other
/// loops would serve better. The planner remembers those, and the kernel is built again with them,
/// so that the size algebra simplifies every index for the new loops.
class LoopPlanner {
 public:
  /// When a short last loop may be unrolled.
  enum class Unroll : uint8_t { Never, WithinOtherLoops, Always };

  /// Gives the loops for one part of the kernel. `owner` is any address that identifies that part
  /// from one build to the next.
  const LoopNest& nest(const void* owner, const ir::Shape& shape, Unroll unroll, Graph& graph);
  /// Forgets the loops of the last build, but keeps the decisions that were made from it.
  void restart();

  /// Splits each loop whose index is divided by a factor of its extent, as after a reshape. That
  /// removes the division. Returns whether the kernel must be built again.
  ///
  ///     for i in range(128):                    for a in range(4):
  ///         y[i] = x[i // 32, i % 32]               for b in range(32):
  ///                                                     y[32 * a + b] = x[a, b]
  bool split_loops(const Graph& graph);

  /// Merges neighbouring loops that are only ever used as one longer index, so that a short inner
  /// axis does not leave SIMD lanes empty. The outer loop is left with the extent 1.
  ///
  ///     for i in range(n):                      for j in range(3 * n):
  ///         for j in range(3):                      y[j] = -x[j]
  ///             y[3 * i + j] = -x[3 * i + j]
  void merge_loops(Graph& graph) const;

  /// Fully unrolls the short last loops that remain, so that a longer loop can be vectorized and
  /// the copies share their common work. Returns whether the kernel must be built again.
  bool unroll_loops(const Graph& graph);

 private:
  struct Plan {
    std::vector<ir::Shape> factors;  ///< for each axis, the extents of its loops
    Unroll unroll = Unroll::Never;
    bool unrolled = false;
    std::optional<LoopNest> nest;
  };

  std::map<const void*, Plan> plans_;
};

}  // namespace pliant::kernel
