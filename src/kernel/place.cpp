#include "kernel/place.h"

#include <iterator>

namespace pliant::kernel {
namespace {

class Placer {
 public:
  Placer(const Graph& graph, const Dependence& dependence)
      : graph_(graph),
        dependence_(dependence),
        live_(graph.nodes.size()),
        available_(graph.nodes.size()) {
    for (auto id = static_cast<NodeId>(live_.size()) - 1; id >= 0; --id) {
      if (!live_[id] && graph[id].kind != Node::Kind::Store) continue;
      for (const NodeId input : graph.inputs(id)) live_[input] = true;
    }
  }

  Body place(const Body& skeleton) {
    levels_.emplace_back();
    fill(skeleton);
    return std::move(levels_[0].body);
  }

 private:
  /// A loop that is being filled. An inner loop is appended only once it is complete, so it comes
  /// after the nodes that were hoisted out of it.
  struct Level {
    LoopId loop = kNoLoop;
    Body body;
    Nodes defined;
  };

  void fill(const Body& skeleton) {
    for (const Statement& statement : skeleton) {
      if (const auto* loop = std::get_if<Loop>(&statement.action)) {
        append_loop(*loop);
        continue;
      }
      const NodeId id = std::get<NodeId>(statement.action);
      if (graph_[id].kind != Node::Kind::Store) {
        need(id);
        continue;
      }
      for (const NodeId input : graph_.inputs(id)) need(input);
      levels_.back().body.push_back(statement);
    }
  }

  void append_loop(Loop loop) {
    for (const Accumulator& state : loop.accumulators) need(state.init);
    levels_.push_back({.loop = loop.id});
    for (const Accumulator& state : loop.accumulators) {
      if (state.carried) define(*state.carried, levels_.back());
    }
    // The nodes that lead the skeleton's body come first, so that a loop can load ahead.
    for (const Statement& statement : loop.body) {
      const NodeId* id = std::get_if<NodeId>(&statement.action);
      if (id == nullptr || graph_[*id].kind == Node::Kind::Store) break;
      need(*id);
    }
    for (const Accumulator& state : loop.accumulators) need(state.next);
    fill(loop.body);
    for (const NodeId id : levels_.back().defined) available_[id] = false;
    loop.body = std::move(levels_.back().body);
    levels_.pop_back();
    for (const Accumulator& state : loop.accumulators) {
      if (state.result) define(*state.result, levels_.back());
    }
    levels_.back().body.push_back({std::move(loop)});
  }

  /// Places the node and its inputs, unless they are already in scope.
  void need(NodeId id) {
    if (available_[id]) return;
    size_t depth = levels_.size() - 1;
    while (depth > 0 && !dependence_.varies(id, levels_[depth].loop)) --depth;
    const Node::Kind kind = graph_[id].kind;
    if (kind != Node::Kind::Reduce && kind != Node::Kind::Fold) {
      for (const NodeId input : graph_.inputs(id)) need(input);
      levels_[depth].body.push_back({id});
      define(id, levels_[depth]);
      return;
    }
    // The reduction's loop goes in at `depth`, so the deeper loops are out of scope for it.
    const auto deeper = levels_.begin() + static_cast<ptrdiff_t>(depth) + 1;
    std::vector<Level> set_aside(std::make_move_iterator(deeper),
                                 std::make_move_iterator(levels_.end()));
    levels_.resize(depth + 1);
    append_loop(kind == Node::Kind::Reduce ? reduction_loop(id) : fold_loop(id));
    std::ranges::move(set_aside, std::back_inserter(levels_));
  }

  /// The unrolled copies of a reduction share one loop, and with it their common work.
  Loop reduction_loop(NodeId id) const {
    Loop loop{.id = graph_[id].loop, .kind = Loop::Kind::Unordered};
    for (NodeId other = 0; other < live_.size(); ++other) {
      const Node& node = graph_[other];
      if (live_[other] && node.kind == Node::Kind::Reduce && node.loop == loop.id &&
          dependence_.loops(other) == dependence_.loops(id)) {
        loop.accumulators.push_back({.init = node.operands[0],
                                     .next = node.operands[1],
                                     .monoid = node.op,
                                     .result = other});
      }
    }
    return loop;
  }

  Loop fold_loop(NodeId id) const {
    const Node& node = graph_[id];
    const size_t count = node.operands.size() / 3;
    Loop loop{.id = node.loop, .kind = Loop::Kind::Serial};
    for (size_t i = 0; i < count; ++i) {
      // The states of a Fold are added to the graph one after another.
      loop.accumulators.push_back({.init = node.operands[i],
                                   .next = node.operands[2 * count + i],
                                   .carried = node.operands[count + i],
                                   .result = static_cast<NodeId>(id - node.state + i)});
    }
    return loop;
  }

  void define(NodeId id, Level& level) {
    available_[id] = true;
    level.defined.push_back(id);
  }

  const Graph& graph_;
  const Dependence& dependence_;
  std::vector<bool> live_, available_;
  std::vector<Level> levels_;
};

}  // namespace

Body place_nodes(const Body& skeleton, const Graph& graph, const Dependence& dependence) {
  return Placer(graph, dependence).place(skeleton);
}

}  // namespace pliant::kernel
