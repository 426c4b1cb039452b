#include "kernel/cpu/vectorize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernel/cpu/cost_model.h"
#include "kernel/cpu/transposes.h"
#include "support/target/isa_features.h"

namespace pliant::kernel::cpu {
namespace {

/// The cost of reducing a vector accumulator to a scalar: a shuffle and an op for each halving.
constexpr int kHorizontalReductionCost = 10;
/// An outer loop must be cheaper by this factor, since at run time it is likelier to be short.
constexpr double kOuterLoopHandicap = 1.1;
/// Narrower types get as many lanes as f32, in which 16-bit floats are computed anyway.
constexpr int kLeastLaneBytes = 4;

/// Unrolling makes a body no costlier than this, since the time to compile grows with its length.
/// A longer body has enough independent work without it.
constexpr int kMostUnrolledCost = 48;
/// Four vectors, each with its own accumulator, hide the 4 cycles that a float addition takes.
constexpr int kMostUnroll = 4;
/// Without accumulators, unrolling saves only the loop's overhead, which matters up to this cost.
constexpr int kShortBodyCost = 12;

/// Gives the largest unroll factor that the limits above allow for a body of this cost.
int affordable_unroll(int cost) {
  int unroll = kMostUnroll;
  while (unroll > 1 && unroll * cost > kMostUnrolledCost) unroll /= 2;
  return unroll;
}

class Vectorizer {
 public:
  Vectorizer(const Kernel& kernel, const Target& target, const Choices& choices)
      : kernel_(kernel),
        graph_(kernel.graph),
        dependence_(kernel.dependence),
        target_(target),
        choices_(choices) {}

  /// Vectorizes each nest of `body` in its cheapest way, and gives the cost.
  double vectorize(Body& body) const {
    double total = 0;
    for (Statement& statement : body) {
      auto* loop = std::get_if<Loop>(&statement.action);
      total +=
          loop != nullptr ? vectorize(*loop) : cost(kernel_, std::get<NodeId>(statement.action));
    }
    return total;
  }

 private:
  /// Vectorizes the inner loops first, and undoes that if this loop is the better choice.
  double vectorize(Loop& loop) const {
    const double extent = typical_extent(kernel_, loop);
    const double inside = extent * (vectorize(loop.body) + kIterationCost);
    if (loop.kind == Loop::Kind::Serial || loop.kind == Loop::Kind::Items || extent <= 1 ||
        rows_share_scratch(loop)) {
      return inside;
    }
    Vectorization layout{.lanes = lane_count(loop)};
    find_transposes(kernel_, loop, target_, layout);
    const VectorLoop vector{loop.id, layout.lanes, &layout};
    const double here = std::ceil(extent / vector.lanes) * iteration_cost(kernel_, loop, vector) +
                        kHorizontalReductionCost * static_cast<double>(loop.accumulators.size());
    if (!is_chosen(loop, here * kOuterLoopHandicap < inside)) return inside;
    walk_loops(loop.body, [](Loop& inner) { inner.vector.reset(); });
    loop.vector = vectorization(loop, vector);
    return here;
  }

  bool is_chosen(const Loop& loop, bool is_cheaper) const {
    using enum Choices::VectorAxis;
    if (choices_.vector_axis == ByCost) return is_cheaper;
    bool has_vector_loop = false;
    walk_loops(loop.body, [&](const Loop& inner) { has_vector_loop |= inner.vector.has_value(); });
    return choices_.vector_axis == Outer || (choices_.vector_axis == Inner && !has_vector_loop);
  }

  /// Rows that reuse the same scratch memory cannot run side by side.
  bool rows_share_scratch(const Loop& loop) const {
    bool writes = false;
    walk_nodes(loop.body, [&](NodeId id) { writes |= graph_[id].writes_scratch(); });
    return writes && loop.kind == Loop::Kind::Rows;
  }

  /// Gives as many lanes as fill a register with the widest type in use, or fewer for a short loop.
  /// Integers that are not loaded or stored are mostly indices, and do not count.
  int lane_count(const Loop& loop) const {
    int width = kLeastLaneBytes;
    walk_nodes(loop.body, [&](NodeId id) {
      const Node& node = graph_[id];
      if ((is_float(node.dtype) || node.is_access()) && dependence_.varies(id, loop.id)) {
        width = std::max(width, byte_width(node.dtype));
      }
    });
    const auto extent = static_cast<uint64_t>(typical_extent(kernel_, loop));
    const int most = std::max(2, target_.vector_bytes() / width / (choices_.half_vectors ? 2 : 1));
    return static_cast<int>(std::min<uint64_t>(most, std::bit_ceil(extent)));
  }

  Vectorization vectorization(const Loop& loop, VectorLoop lanes) const {
    int body_cost = 0;
    bool shuffles = false;
    walk_nodes(loop.body, [&](NodeId id) {
      const int node_cost = cost(kernel_, id, lanes);
      body_cost += node_cost;
      shuffles |= graph_[id].is_access() && node_cost > 1;
    });
    Vectorization vector = *lanes.layout;
    vector.unroll = vector.blocks.empty() ? wanted_unroll(loop, body_cost) : 1;
    find_interior(loop, vector);

    // Unroll less if that leaves no tail, or if the loop is too short for the fast body.
    const Size& extent = graph_.extents[loop.id];
    if (extent.is_constant() && extent.offset() < vector.lanes) vector.unroll = 0;
    vector.prefetches = !vector.transposed.empty();
    if (takes_whole_rows(loop, vector)) {
      vector.prefetches = vector.step() != extent.offset();
      vector.lanes = static_cast<int>(std::bit_ceil<uint64_t>(extent.offset()));
      vector.unroll = vector.lanes == extent.offset() ? 1 : 0;
    }
    const auto is_whole = [&] { return divide_exactly(extent, vector.step()).has_value(); };
    if (divide_exactly(extent, vector.lanes)) {
      while (!is_whole()) vector.unroll /= 2;
    }
    while (extent.is_constant() && vector.unroll > 1 && vector.step() > extent.offset()) {
      vector.unroll /= 2;
    }
    vector.masked = !is_whole() || !vector.assumed.empty();

    // One body takes half as long to compile as two, so drop a fast body that is hardly faster.
    const int level = target_.optimization_level;
    const bool needs_no_fast_body = vector.unroll == 1 && vector.assumed.empty() && !shuffles &&
                                    target_.features().has_cheap_masks;
    const bool has_one_body = choices_.tail == Choices::Tail::ByCost
                                  ? level < 2 || (level == 2 && needs_no_fast_body)
                                  : choices_.tail == Choices::Tail::Masked;
    if (vector.masked && has_one_body) vector.unroll = 0;
    return vector;
  }

  /// Whether one wide vector should take all of a short loop. Each further step would run its long
  /// inner loop again, and fetch the same rows of memory for another part of them.
  bool takes_whole_rows(const Loop& loop, const Vectorization& vector) const {
    const int64_t extent = graph_.extents[loop.id].constant().value_or(0);
    return extent > vector.lanes && extent <= vector.step() && vector.transposed.empty() &&
           vector.blocks.empty() && target_.features().has_cheap_masks &&
           costliest_long_loop(loop.body) > 0;
  }

  int wanted_unroll(const Loop& loop, int body_cost) const {
    if (choices_.unroll != 0) return choices_.unroll;
    if (target_.optimization_level < 2) return 1;
    bool accumulates = !loop.accumulators.empty();
    walk_loops(loop.body, [&](const Loop& inner) { accumulates |= !inner.accumulators.empty(); });
    int unroll = accumulates ? affordable_unroll(body_cost) : body_cost <= kShortBodyCost ? 2 : 1;
    // A long inner loop strides through memory, and a wider step uses more of each row and page.
    if (const int inner_cost = costliest_long_loop(loop.body); inner_cost > 0) {
      unroll = std::max(unroll, affordable_unroll(inner_cost));
    }
    // The highest level accepts twice the code.
    const bool doubles = target_.optimization_level > 2 && body_cost <= kMostUnrolledCost;
    return doubles ? std::min(2 * unroll, kMostUnroll) : unroll;
  }

  /// Of the loops in `body` that are not known to be short, gives the largest cost of one's nodes.
  int costliest_long_loop(const Body& body) const {
    int most = 0;
    for (const Statement& statement : body) {
      const auto* loop = std::get_if<Loop>(&statement.action);
      if (loop == nullptr || typical_extent(kernel_, *loop) < kTypicalExtent) continue;
      int total = 0;
      walk_nodes(loop->body, [&](NodeId id) { total += cost(kernel_, id); });
      most = std::max(most, total);
    }
    return most;
  }

  /// The least that `size` is in those of the loops that have fixed extents, as a window's taps do.
  Size least_over(std::span<const LoopId> loops, Size size) const {
    for (const LoopId loop : loops) {
      const std::optional<Size> stride = size.coefficient(loop_symbol(loop));
      const Size& extent = graph_.extents[loop];
      if (!stride || !stride->is_constant() || !extent.is_constant()) continue;
      size = size.substitute({{loop_symbol(loop), stride->offset() > 0 ? 0 : extent - 1}});
    }
    return size;
  }

  /// Partitions the loop. Each likely bounds check of the form `stride * i + rest >= 0` is solved
  /// for `i`, and the fast body runs only where all of them hold.
  void find_interior(const Loop& loop, Vectorization& vector) const {
    Nodes bounds;
    walk_nodes(loop.body, [&](NodeId id) {
      for (const NodeId guard : graph_[id].guards()) {
        if (graph_[guard].is_likely && std::ranges::count(bounds, guard) == 0)
          bounds.push_back(guard);
      }
    });
    std::vector<LoopId> inner_loops;
    walk_loops(loop.body, [&](const Loop& inner) { inner_loops.push_back(inner.id); });

    const Size& extent = graph_.extents[loop.id];
    vector.interior_end = extent;
    for (const NodeId bound : bounds) {
      Size size = graph_[bound].size;
      const std::optional<Size> stride = size.coefficient(loop_symbol(loop.id));
      if (stride != Size(0)) size = least_over(inner_loops, size);
      const auto is_used = [&](LoopId inner) { return size.uses(loop_symbol(inner)); };
      const auto follows_loops = [&](NodeId index) {
        const auto varies = [&](LoopId other) { return dependence_.varies(index, other); };
        return varies(loop.id) || std::ranges::any_of(inner_loops, varies);
      };
      if (!stride || !stride->is_constant() ||
          std::ranges::any_of(graph_.inputs(bound), follows_loops) ||
          std::ranges::any_of(inner_loops, is_used)) {
        continue;
      }
      const Size rest = size - *stride * loop_index(loop.id);
      if (stride->offset() > 0) {
        vector.interior_begin = max(vector.interior_begin, ceildiv(-rest, *stride));
      } else {
        const Size end = *stride == 0 ? min(rest + 1, 1) * extent : floordiv(rest, -*stride) + 1;
        vector.interior_end = min(vector.interior_end, end);
      }
      vector.assumed.push_back(bound);
    }
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const Dependence& dependence_;
  const Target& target_;
  const Choices& choices_;
};

}  // namespace

void vectorize(Kernel& kernel, const Target& target, const Choices& choices) {
  Vectorizer(kernel, target, choices).vectorize(kernel.body);
}

}  // namespace pliant::kernel::cpu
