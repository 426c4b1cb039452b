#include "kernel/cpu/cost_model.h"

#include <algorithm>

#include "ir/op_table.h"

namespace pliant::kernel::cpu {
namespace {

/// A gather loads its lanes one at a time, and inserts each.
constexpr int kGatherCostPerLane = 2;
/// Most targets have no scatter, and extract an address and a value for each store.
constexpr int kScatterCostPerLane = 4;
/// No target divides vectors of integers, so an index with a division is computed lane by lane.
constexpr int kDivisionCostPerLane = 4;
/// A reversed or strided access needs a shuffle for each vector that it loads or stores.
constexpr int kShuffledVectorCost = 2;
/// A vector of a transposed square passes through four shuffles and the stack.
constexpr int kTransposedCost = 6;

VectorLoop within(const Loop& loop, VectorLoop outer) {
  return loop.vector ? VectorLoop{loop.id, loop.vector->lanes, &*loop.vector} : outer;
}

/// In one iteration of `loop`, if that is the vectorized one.
int64_t cost_of_blocks(const Loop& loop, VectorLoop vector) {
  int64_t total = 0;
  if (loop.id != vector.id || vector.layout == nullptr) return total;
  for (const Block& block : vector.layout->blocks) total += block_cost(block.length, vector.lanes);
  return total;
}

Size cycles(const Kernel& kernel, const Body& body, VectorLoop vector) {
  Size total = kIterationCost;
  for (const Statement& statement : body) {
    if (const auto* loop = std::get_if<Loop>(&statement.action)) {
      total += ceildiv(kernel.graph.extents[loop->id], within(*loop, {}).lanes) *
               (cycles(kernel, loop->body, within(*loop, vector)) +
                cost_of_blocks(*loop, within(*loop, {})));
    } else {
      total += cost(kernel, std::get<NodeId>(statement.action), vector);
    }
  }
  return total;
}

}  // namespace

double typical_extent(const Kernel& kernel, const Loop& loop) {
  const Size& extent = kernel.graph.extents[loop.id];
  return extent.is_constant() ? static_cast<double>(extent.offset()) : kTypicalExtent;
}

int cost(const Kernel& kernel, NodeId id, VectorLoop vector) {
  const Node& node = kernel.graph[id];
  if (node.kind == Node::Kind::Constant) return 0;
  if (node.kind == Node::Kind::Apply) return ir::instruction_cost(node.op);
  if (vector.id == kNoLoop || !kernel.dependence.varies(id, vector.id)) return 1;
  const bool divides = !node.size.coefficient(loop_symbol(vector.id));
  const int arithmetic = divides ? kDivisionCostPerLane * vector.lanes : 0;
  if (!node.is_access()) return arithmetic + 1;
  const std::optional<Size> stride = kernel.dependence.stride(node.size, vector.id);
  const std::optional<int64_t> step = stride ? stride->constant() : std::nullopt;
  if (step == 0 || step == 1) return 1;
  if (step == -1) return kShuffledVectorCost;
  if (is_shuffled(step)) return kShuffledVectorCost * static_cast<int>(*step);
  if (vector.layout != nullptr) {
    const auto has_it = [&](const Nodes& nodes) { return std::ranges::count(nodes, id) > 0; };
    if (has_it(vector.layout->transposed)) return kTransposedCost;
    if (std::ranges::any_of(vector.layout->blocks, has_it, &Block::accesses)) return 1;
  }
  const bool loads = node.kind == Node::Kind::Load;
  return arithmetic + vector.lanes * (loads ? kGatherCostPerLane : kScatterCostPerLane);
}

int64_t block_cost(int64_t length, int lanes) {
  return (length + lanes - 1) / lanes * lanes * kTransposedCost;
}

double iteration_cost(const Kernel& kernel, const Loop& loop, VectorLoop vector) {
  auto total = static_cast<double>(kIterationCost + cost_of_blocks(loop, vector));
  for (const Statement& statement : loop.body) {
    if (const auto* inner = std::get_if<Loop>(&statement.action)) {
      total += typical_extent(kernel, *inner) * iteration_cost(kernel, *inner, vector);
    } else {
      total += cost(kernel, std::get<NodeId>(statement.action), vector);
    }
  }
  return total;
}

Size item_cycles(const Kernel& kernel, const Loop* innermost) {
  if (innermost == nullptr) return cycles(kernel, kernel.body, {});
  const int vectors = innermost->vector ? std::max(innermost->vector->unroll, 1) : 1;
  const VectorLoop vector = within(*innermost, {});
  return (cycles(kernel, innermost->body, vector) + cost_of_blocks(*innermost, vector)) * vectors;
}

}  // namespace pliant::kernel::cpu
