#include <algorithm>

#include "ir/indexing.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "kernel/builder.h"

// The kernels that carry a state along an axis: those of a Cumulative, and of a Reduce in lanes.
namespace pliant::kernel {
namespace {

using ir::OpCode;
using Unroll = LoopPlanner::Unroll;

/// A GPU's thread loads this many terms before it needs the first, so that it waits once for all.
constexpr int64_t kTermsAhead = 4;
/// A combiner of more instructions hides the wait anyway, and its copies would be slow to compile.
constexpr int kCheapCombiner = 24;

int64_t terms_ahead(const ir::Block& combiner, const Size& terms) {
  int instructions = 0;
  for (const auto& op : combiner.ops) instructions += ir::instruction_cost(op->code);
  if (instructions > kCheapCombiner) return 1;
  return std::clamp<int64_t>(terms.constant().value_or(kTermsAhead), 1, kTermsAhead);
}

/// Applies the combiner of a Cumulative or a Reduce to the state that a loop carries.
class Combiner {
 public:
  Combiner(const ir::Op& op, const Size& length, ElementBuilder& elements, Graph& graph)
      : region_(op.regions[0]),
        monoid_(ir::as_monoid(region_)),
        elements_(elements),
        graph_(graph) {
    if (!monoid_) return;
    // A long sequential sum has far more rounding error than a tree, so floats are summed in f64.
    const DType dtype = op.result()->dtype();
    const bool sums_floats = monoid_ == OpCode::Add && is_float(dtype);
    dtype_ = sums_floats ? DType::F64 : elements.accumulator_type(*monoid_, dtype, length);
    compensates_ = sums_floats && dtype == DType::F64 && elements.is_long(length);
  }

  /// Converts an init or a term to the type of the state.
  NodeId widened(NodeId x) const { return monoid_ ? elements_.convert(x, dtype_) : x; }

  Nodes combine(const Nodes& left, const Nodes& right) const {
    const Nodes both = ir::join(left, right);
    return monoid_ ? Nodes{elements_.apply(*monoid_, dtype_, both)} : elements_.call(region_, both);
  }

  /// Combines `terms` into `state`, which starts as the loop's accumulators, and gives the results
  /// so far. No type is wider than f64, so a long sum of those gains a second state for its
  /// rounding errors, and has them added back.
  Nodes advance(Loop& loop, Nodes& state, const Nodes& terms) const {
    if (!compensates_) return state = combine(state, terms);
    const auto add = [&](NodeId a, NodeId b) {
      return elements_.apply(OpCode::Add, DType::F64, {a, b});
    };
    const auto sub = [&](NodeId a, NodeId b) {
      return elements_.apply(OpCode::Sub, DType::F64, {a, b});
    };
    // Knuth's two-sum gives the rounding error of `sum` exactly.
    const NodeId sum = add(state[0], terms[0]);
    const NodeId taken = sub(sum, state[0]);
    const NodeId error = add(sub(state[0], sub(sum, taken)), sub(terms[0], taken));
    if (state.size() == 1) {
      const NodeId zero = graph_.add({.kind = Node::Kind::Constant, .dtype = DType::F64});
      state.push_back(carry(loop, zero, graph_));
    }
    const NodeId errors = add(state[1], error);
    state = {sum, errors};
    // The error of an infinite sum is NaN.
    const NodeId is_known = elements_.apply(OpCode::IsFinite, DType::Bool, {errors});
    return {elements_.apply(OpCode::Select, DType::F64, {is_known, add(sum, errors), sum})};
  }

 private:
  const ir::Block& region_;
  std::optional<OpCode> monoid_;
  ElementBuilder& elements_;
  Graph& graph_;
  DType dtype_ = DType::Bool;  ///< of a monoid's state
  bool compensates_ = false;
};

/// The neighbouring threads of a warp that share a line, as a Rows loop. One thread needs no loop.
class Lanes {
 public:
  Lanes(int64_t count, Graph& graph)
      : count_(count), loop_(count > 1 ? graph.add_loop(count) : kNoLoop), graph_(graph) {}

  Size index() const { return count_ > 1 ? loop_index(loop_) : Size(0); }

  LoopNest inside(LoopNest rows) const {
    if (count_ > 1) rows.loops.push_back(loop_);
    return rows;
  }

  /// Gives the values as that lane has them.
  Nodes from(const Size& lane, Nodes values) const {
    if (count_ == 1) return values;
    for (NodeId& value : values) {
      value = graph_.add({.kind = Node::Kind::Shuffle,
                          .dtype = graph_[value].dtype,
                          .size = lane,
                          .loop = loop_,
                          .operands = {value}});
    }
    return values;
  }

  /// Gives each lane the terms up to its own, combined in order, by Hillis and Steele's scan.
  Nodes scan(Nodes terms, const Combiner& combiner) const {
    for (int64_t distance = 1; distance < count_; distance *= 2) {
      const Size partner = index() - distance;
      const NodeId has_partner = graph_.add({.kind = Node::Kind::InRange, .size = partner});
      const Nodes both = combiner.combine(from(partner, terms), terms);
      for (size_t i = 0; i < terms.size(); ++i) {
        terms[i] = graph_.add({.kind = Node::Kind::Choose,
                               .dtype = graph_[terms[i]].dtype,
                               .operands = {both[i], terms[i], has_partner}});
      }
    }
    return terms;
  }

 private:
  int64_t count_;
  LoopId loop_;
  Graph& graph_;
};

void set_next(Loop& loop, const Nodes& state) {
  for (size_t i = 0; i < state.size(); ++i) loop.accumulators[i].next = state[i];
}

}  // namespace

void KernelBuilder::store_results(const ir::Op& op, const ir::Sizes& index, const Nodes& values,
                                  const Nodes& guards, Body& body) {
  for (size_t i = 0; i < op.results.size(); ++i) {
    if (const std::optional<int64_t> result = result_buffer(op.result(i))) {
      body.push_back(
          {elements_.store(*result, ir::linearize(index, op.result()->shape()),
                           elements_.convert(values[i], op.result(i)->dtype()), guards)});
    }
  }
}

void KernelBuilder::cumulative(const ir::Op& op) {
  const size_t count = op.results.size();
  const ir::Shape& shape = op.result()->shape();
  const ir::Axes axes = {op.integer("axis")};
  const Size& length = shape[axes[0]];
  if (length == 0) return;
  const Combiner combiner(op, length, elements_, kernel.graph);

  const LoopNest& rows =
      planner_.nest(&op, partition(shape, axes).second, Unroll::WithinOtherLoops, kernel.graph);
  const LoopId along = kernel.graph.add_loop(length);
  const Size position =
      op.integer("reverse") != 0 ? length - 1 - loop_index(along) : loop_index(along);
  append_loops(kernel.skeleton, rows, Loop::Kind::Rows, [&](const ir::Sizes& row, Body& body) {
    Loop loop{.id = along, .kind = Loop::Kind::Serial};
    Nodes state;
    for (const ir::Value* init : std::span(op.operands).last(count)) {
      state.push_back(carry(loop, combiner.widened(elements_.at(init, {})), kernel.graph));
    }
    const LoopNest steps{.loops = {along}, .indices = {interleave({position}, row, axes)}};
    elements_.within(steps, [&](const ir::Sizes& index) {
      Nodes terms;
      for (const ir::Value* input : std::span(op.operands).first(count)) {
        terms.push_back(combiner.widened(elements_.at(input, index)));
      }
      store_results(op, index, combiner.advance(loop, state, terms), {}, loop.body);
    });
    set_next(loop, state);
    body.push_back({std::move(loop)});
  });
}

/// The lanes take neighbouring elements, so their accesses are coalesced, and they keep the order
/// of the terms, so the combiner need not commute. A Reduce stores only the last result.
///
///     for row, part, lane in rows:
///         state = init[row, part]
///         for i in range(lane, part_length, lanes):
///             y[row, part, i] = combine(state, scan_across_lanes(x[row, part, i]))
///             state = from_last_lane(y[row, part, i])
void KernelBuilder::scan_in_lanes(const ir::Op& op) {
  const size_t count = op.results.size();
  const bool reduces = op.code == OpCode::Reduce;
  const bool is_reversed = !reduces && op.integer("reverse") != 0;
  const ir::Axes axes = reduces ? op.axes("axes") : ir::Axes{op.integer("axis")};
  const Size& length = op.operands[0]->shape()[axes[0]];
  const bool has_parts = !reduces && op.size("part") != 0;
  const Size part_length = has_parts ? min(op.size("part"), length) : length;
  const Combiner combiner(op, length, elements_, kernel.graph);

  // In the rows, the axis counts the parts. An empty scan has none, and so is not launched.
  ir::Shape rows_shape = op.operands[0]->shape();
  rows_shape[axes[0]] = reduces ? 1 : has_parts ? ceildiv(length, op.size("part")) : min(length, 1);
  const LoopNest& rows = planner_.nest(&op, rows_shape, Unroll::Never, kernel.graph);
  const int64_t lane_count = op.integer("lanes");
  const Lanes lanes(lane_count, kernel.graph);
  const int64_t ahead = terms_ahead(op.regions[0], ceildiv(part_length, lane_count));
  const LoopId along = kernel.graph.add_loop(ceildiv(part_length, lane_count * ahead));

  const auto scan_line = [&](const ir::Sizes& row, Body& body) {
    const ir::Sizes line = partition(row, axes).second;
    const Size start = has_parts ? row[axes[0]] * op.size("part") : 0;
    const Size left = has_parts ? min(part_length, length - start) : length;
    Loop loop{.id = along, .kind = Loop::Kind::Serial};
    Nodes inits, state;
    for (const ir::Value* init : std::span(op.operands).last(count)) {
      inits.push_back(combiner.widened(elements_.at(init, has_parts ? row : ir::Sizes())));
      state.push_back(carry(loop, inits.back(), kernel.graph));
    }
    // An empty line has no last result.
    if (Nodes guards; reduces && elements_.require(guards, -length - lanes.index(), false)) {
      store_results(op, line, inits, guards, body);
    }

    struct Slot {
      Size step;
      ir::Sizes index;
      Nodes guards, terms;
    };
    std::vector<Slot> slots;
    for (int64_t i = 0; i < ahead; ++i) {
      Slot slot{.step = (loop_index(along) * ahead + i) * lane_count + lanes.index()};
      const Size position = start + slot.step;
      slot.index = interleave({is_reversed ? length - 1 - position : position}, line, axes);
      slot.guards = {kernel.graph.add({.kind = Node::Kind::InRange, .size = left - 1 - slot.step})};
      for (const ir::Value* input : std::span(op.operands).first(count)) {
        slot.terms.push_back(elements_.at(input, slot.index, slot.guards));
        loop.body.push_back({slot.terms.back()});
      }
      slots.push_back(std::move(slot));
    }
    for (Slot& slot : slots) {
      for (NodeId& term : slot.terms) term = combiner.widened(term);
      const Nodes results = combiner.advance(loop, state, lanes.scan(slot.terms, combiner));
      state = lanes.from(lane_count - 1, state);
      if (reduces && !elements_.require(slot.guards, slot.step - (length - 1), false)) continue;
      store_results(op, reduces ? line : slot.index, results, slot.guards, loop.body);
    }
    set_next(loop, state);
    body.push_back({std::move(loop)});
  };
  append_loops(kernel.skeleton, lanes.inside(rows), Loop::Kind::Rows, scan_line);
}

}  // namespace pliant::kernel
