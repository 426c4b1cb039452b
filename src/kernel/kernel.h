#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernel/graph.h"

namespace pliant::kernel {

struct Statement;
using Body = std::vector<Statement>;

/// A loop-carried value, like a phi node in LLVM.
struct Accumulator {
  NodeId init = 0;
  /// With a monoid, this is the term to combine into the state. Without, it is the next state.
  NodeId next = 0;
  std::optional<ir::OpCode> monoid;
  std::optional<NodeId> carried;  ///< the node that reads the state within the loop
  std::optional<NodeId> result;   ///< the node that reads it after the loop
};

/// Loads, or stores, that stay within a few neighbouring elements in each iteration of a loop, as
/// those of a small matrix in a batch do. A vector of iterations transposes its blocks as a whole.
struct Block {
  Nodes accesses;
  Size start;  ///< the offset of its first element
  int64_t length = 0;
};

/// How a loop runs several iterations at once, in SIMD lanes. It has one or both of two bodies. The
/// fast body takes whole vectors in the interior, like the steady state of a partitioned loop in
/// Halide. The masked body takes one vector, and serves the borders and the tail.
struct Vectorization {
  int lanes = 1;       ///< a power of two
  int unroll = 1;      ///< the vectors in the fast body: a power of two, or 0 for no such body
  bool masked = true;  ///< whether there is a masked body
  /// The fast body skips these InRange nodes, which hold for `interior_begin <= i < interior_end`.
  Nodes assumed;
  Size interior_begin, interior_end;
  /// These accesses have a long stride across the lanes, but are contiguous along the loop that
  /// holds them. So they go through squares that are transposed in registers.
  Nodes transposed;
  std::vector<Block> blocks;
  /// Whether inner loops step from row to row in a way that the hardware does not foresee.
  bool prefetches = false;

  /// The iterations that the widest body takes at once.
  int step() const { return lanes * std::max(unroll, 1); }
};

/// A loop from 0 up to its extent, which the graph holds.
struct Loop {
  enum class Kind : uint8_t {
    Rows,       ///< has independent iterations, and is in the nest around all the kernel's stores
    Items,      ///< a Rows loop that threads share: its iterations count as work items
    Unordered,  ///< has iterations that are independent, but for accumulators with a monoid
    Serial,     ///< must run in order
  };

  LoopId id = kNoLoop;
  Kind kind = Kind::Serial;
  std::vector<Accumulator> accumulators;
  Body body;
  std::optional<Vectorization> vector;  ///< A vectorized loop holds no other vectorized loop.
  /// If this is set, a Serial loop on a GPU is a do-while loop: it ends after the first iteration
  /// in which this node is false, and that must be within its extent.
  std::optional<NodeId> continues;
};

struct Statement {
  std::variant<NodeId, Loop> action;
};

/// A loop nest. Its arguments are `buffers` addresses and then `parameters` sizes.
struct Kernel {
  Graph graph;
  Dependence dependence;
  /// Only the stores and the loops around them. A back end may reorder these loops, and then calls
  /// `place_nodes` for a new body.
  Body skeleton;
  Body body;  ///< all that the kernel runs, in order
  size_t buffers = 0;
  size_t parameters = 0;
  bool is_scheduled = false;  ///< whether a back end has changed `body`
};

/// Gives a text that holds all of the kernel and none of the program's names. Equal texts mean
/// equal code, so it serves as the key in the kernel cache.
std::string print(const Kernel& kernel);

/// Calls `on_node` or `on_loop` for each statement, in preorder.
template <class BodyType, class OnNode, class OnLoop>
void walk(BodyType& body, const OnNode& on_node, const OnLoop& on_loop) {
  for (auto& statement : body) {
    if (auto* loop = std::get_if<Loop>(&statement.action)) {
      on_loop(*loop);
      walk(loop->body, on_node, on_loop);
    } else {
      on_node(std::get<NodeId>(statement.action));
    }
  }
}

template <class OnNode>
void walk_nodes(const Body& body, const OnNode& on_node) {
  walk(body, on_node, [](const Loop&) {});
}

template <class BodyType, class OnLoop>
void walk_loops(BodyType& body, const OnLoop& on_loop) {
  walk(body, [](NodeId) {}, on_loop);
}

/// An access with a constant stride up to this uses whole vectors and shuffles, not a gather or a
/// scatter.
constexpr int64_t kLargestShuffledStride = 4;

inline bool is_shuffled(std::optional<int64_t> stride) {
  return stride && *stride > 1 && *stride <= kLargestShuffledStride;
}

}  // namespace pliant::kernel
