#include "kernel/builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/indexing.h"

namespace pliant::kernel {
namespace {

using ir::OpCode;
using Unroll = LoopPlanner::Unroll;

/// Each stage's row in scratch memory starts on a cache line.
constexpr int64_t kScratchAlignment = 64;

ir::Axes row_axes(const ir::Value* stage, size_t rows) {
  ir::Axes axes = ir::long_axes(stage->shape());
  axes.resize(rows);
  return axes;
}

}  // namespace

NodeId carry(Loop& loop, NodeId init, Graph& graph) {
  const NodeId carried = graph.add({.kind = Node::Kind::Carried,
                                    .dtype = graph[init].dtype,
                                    .state = static_cast<int32_t>(loop.accumulators.size()),
                                    .loop = loop.id});
  loop.accumulators.push_back({.init = init, .carried = carried});
  return carried;
}

KernelBuilder::KernelBuilder(const ir::Op* fusion, LoopPlanner& planner, const shape::Facts& facts,
                             size_t item_axes)
    : fusion_(fusion),
      planner_(planner),
      elements_(kernel.graph, planner, facts),
      item_axes_(item_axes) {
  if (fusion == nullptr) return;
  for (size_t i = 0; i < fusion->operands.size(); ++i) {
    const ir::Value* argument = fusion->regions[0].arguments[i].get();
    elements_.set_reader(argument,
                         [this, argument, i](const ir::Sizes& index, const Nodes& guards) {
                           return elements_.load(argument->dtype(), buffer(fusion_->operands[i]),
                                                 ir::linearize(index, argument->shape()), guards);
                         });
  }
}

int64_t KernelBuilder::buffer(const ir::Value* value) {
  const int64_t position = std::ranges::find(buffers, value) - buffers.begin();
  if (position == buffers.size()) buffers.push_back(value);
  kernel.buffers = buffers.size();
  return position;
}

std::optional<int64_t> KernelBuilder::result_buffer(const ir::Value* value) {
  const ir::Values& results = fusion_->regions[0].results;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i]->op->operands[0] == value) return buffer(fusion_->result(i));
  }
  return std::nullopt;
}

void KernelBuilder::append_loops(Body& body, const LoopNest& nest, Loop::Kind kind,
                                 const Build& build) {
  Body inner;
  elements_.within(nest, [&](const ir::Sizes& index) { build(index, inner); });
  if (inner.empty()) return;
  for (const LoopId loop : std::views::reverse(nest.loops)) {
    Loop around{.id = loop, .kind = kind, .body = std::exchange(inner, {})};
    inner.push_back({std::move(around)});
  }
  std::ranges::move(inner, std::back_inserter(body));
}

void KernelBuilder::append_rows(const ir::Shape& shape, Unroll unroll, const Build& build) {
  ir::Axes axes = ir::long_axes(shape);
  axes.resize(item_axes_);
  const auto [items_shape, rest] = partition(shape, axes);
  const LoopNest& items =
      planner_.nest(&fusion_->regions, items_shape, Unroll::Never, kernel.graph);
  const LoopNest& rows = planner_.nest(fusion_, rest, unroll, kernel.graph);
  row_loop_ = (rows.loops.empty() ? items : rows).innermost();
  if (axes.empty()) return append_loops(kernel.skeleton, rows, Loop::Kind::Rows, build);
  append_loops(kernel.skeleton, items, Loop::Kind::Items, [&](const ir::Sizes& item, Body& body) {
    append_loops(body, rows, Loop::Kind::Rows, [&](const ir::Sizes& position, Body& inner) {
      build(interleave(item, position, axes), inner);
    });
  });
}

void KernelBuilder::stages() {
  const auto row_count = static_cast<size_t>(fusion_->integer("rows"));
  std::vector<const ir::Value*> stages;
  bool has_long_rows = false;
  for (const auto& op : fusion_->regions[0].ops) {
    if (op->code != OpCode::Stage) continue;
    stages.push_back(op->result());
    has_long_rows |= ir::long_axes(op->result()->shape()).size() > row_count;
  }
  const ir::Shape shape = partition(stages[0]->shape(), row_axes(stages[0], row_count)).first;
  const Unroll unroll = has_long_rows ? Unroll::Never : Unroll::WithinOtherLoops;
  append_rows(shape, unroll, [&](const ir::Sizes& row, Body& body) {
    for (const ir::Value* value : stages) stage(value, row, body);
  });
}

void KernelBuilder::stage(const ir::Value* value, const ir::Sizes& row, Body& body) {
  const ir::Value* computed = value->op->operands[0];
  const std::optional<int64_t> result = result_buffer(computed);
  const ir::Axes axes = row_axes(value, row.size());
  const ir::Shape rest = partition(value->shape(), axes).second;

  if (ir::long_axes(rest).empty()) {
    const ir::Sizes index = interleave(row, ir::Sizes(rest.size(), 0), axes);
    const NodeId element = elements_.at(computed, index);
    elements_.set_reader(value, [element](const ir::Sizes&, const Nodes&) { return element; });
    if (result) {
      body.push_back({elements_.store(*result, ir::linearize(index, value->shape()), element)});
    }
    return;
  }

  const Size scratch_start = floordiv(scratch_bytes, byte_width(value->dtype()));
  if (!result) {
    const Size bytes = shape::element_count(rest) * byte_width(value->dtype());
    scratch_bytes += ceildiv(bytes, kScratchAlignment) * kScratchAlignment;
  }
  const int64_t memory = result.value_or(kScratch);
  const auto offset = [=](const ir::Sizes& index) {
    return result ? ir::linearize(index, value->shape())
                  : scratch_start + ir::linearize(partition(index, axes).second, rest);
  };
  const LoopNest& nest = planner_.nest(value, rest, Unroll::Always, kernel.graph);
  append_loops(body, nest, Loop::Kind::Unordered, [&](const ir::Sizes& position, Body& inner) {
    const ir::Sizes index = interleave(row, position, axes);
    inner.push_back({elements_.store(memory, offset(index), elements_.at(computed, index))});
  });
  elements_.set_reader(
      value, [this, value, memory, offset](const ir::Sizes& index, const Nodes& guards) {
        return elements_.load(value->dtype(), memory, offset(index), guards, row_loop_);
      });
}

void KernelBuilder::part(const ir::Value* value, const Size& offset, const ir::Sizes& strides) {
  append_rows(value->shape(), Unroll::WithinOtherLoops, [&](const ir::Sizes& index, Body& body) {
    Size position = offset;
    for (size_t axis = 0; axis < index.size(); ++axis) position += index[axis] * strides[axis];
    const NodeId element = elements_.at(value, index);
    body.push_back({elements_.store(buffer(fusion_->result()), position, element)});
  });
}

void KernelBuilder::dynamic_update_slice(const ir::Op& op) {
  const ir::Value* update = op.operands[1];
  const ir::Shape& shape = op.result()->shape();
  ir::Sizes start;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    start.push_back(elements_.clamped(elements_.at(op.operands[2 + axis], {}),
                                      shape[axis] - update->shape()[axis]));
  }
  part(update, ir::linearize(start, shape), shape::dense_strides(shape));
}

void KernelBuilder::store(const ir::Op& op) {
  const ir::Value* update = op.operands[1];
  append_rows(update->shape(), Unroll::WithinOtherLoops, [&](const ir::Sizes& index, Body& body) {
    Nodes guards;
    const std::optional<ir::Sizes> place =
        elements_.place_in_array(op, update->shape(), index, guards);
    if (!place) return;
    const NodeId mask = elements_.at(op.operands[2], index);
    if (kernel.graph[mask].kind != Node::Kind::Constant || kernel.graph[mask].size == 0)
      guards.push_back(mask);
    const NodeId element = elements_.at(update, index);
    body.push_back({elements_.store(buffer(fusion_->result()),
                                    ir::linearize(*place, op.result()->shape()), element, guards)});
  });
}

void KernelBuilder::comparator(const ir::Block& region) {
  Nodes keys;
  for (const auto& key : region.arguments) {
    keys.push_back(elements_.load(key->dtype(), static_cast<int64_t>(kernel.buffers++), 0, {}));
  }
  const NodeId goes_first = elements_.call(region, keys)[0];
  kernel.skeleton.push_back(
      {elements_.store(static_cast<int64_t>(kernel.buffers++), 0, goes_first)});
}

}  // namespace pliant::kernel
