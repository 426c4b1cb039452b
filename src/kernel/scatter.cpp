#include "ir/indexing.h"
#include "ir/rewrite.h"
#include "kernel/builder.h"
#include "support/error.h"

// The kernels of a Scatter. docs/ir.md says what each `method` needs of the indices.
namespace pliant::kernel {
namespace {

using ir::OpCode;
using Unroll = LoopPlanner::Unroll;

const ir::Value* indices_of(const ir::Op& scatter) {
  return scatter.operands[scatter.results.size()];
}

std::span<ir::Value* const> updates_of(const ir::Op& scatter) {
  return std::span(scatter.operands).last(scatter.results.size());
}

/// Gives the offset in the target of the element `position` of a window.
Size target_offset(const ir::Op& scatter, const ir::Sizes& start, const ir::Sizes& batch,
                   const ir::Sizes& position) {
  const ir::Shape& shape = scatter.result()->shape();
  return ir::linearize(start, shape) +
         ir::linearize(window_index(scatter, scatter.axes("inserted_axes"), position, batch),
                       shape);
}

/// Gives the axes of the updates along which two of them may hit the same element.
ir::Axes colliding_axes(const ir::Op& scatter) {
  if (scatter.integer("unique") != 0 || scatter.text("method") == "atomic") return {};
  const ir::Axes batch =
      ir::other_axes(scatter.axes("window_axes"), scatter.operands.back()->rank());
  return ir::pick(batch, ir::other_axes(scatter.axes("index_batch_axes"), std::ssize(batch)));
}

}  // namespace

void KernelBuilder::scatter(const ir::Op& op) {
  const std::string& method = op.text("method");
  if (method.empty()) return scatter_in_order(op);
  return method == "runs" ? scatter_by_runs(op) : scatter_by_elements(op);
}

std::optional<KernelBuilder::Window> KernelBuilder::find_window(const ir::Op& scatter,
                                                                const ir::Sizes& batch) {
  const ir::Shape& shape = scatter.result()->shape();
  const ir::Axes& inserted = scatter.axes("inserted_axes");
  // The last position of the window along each axis of the target.
  ir::Sizes window_end = ir::pick(scatter.operands.back()->shape(), scatter.axes("window_axes"));
  for (Size& size : window_end) size += -1;
  const ir::Sizes last = window_index(scatter, inserted, window_end, ir::Sizes(batch.size(), 0));

  Window window{.start = ir::Sizes(shape.size(), 0)};
  ir::Sizes index_position = ir::join(batch, {0});
  for (const int64_t axis : scatter.axes("start_axes")) {
    const Size largest = shape[axis] - 1 - last[axis];
    if (!elements_.require(window.guards, largest, false)) return std::nullopt;
    // Clamping would delay the address of the store, for which the next updates' loads may wait.
    const NodeId index = elements_.at(indices_of(scatter), index_position);
    if (largest != 0) {
      window.start[axis] = data_index(kernel.graph.add({.kind = Node::Kind::Index,
                                                        .dtype = DType::I64,
                                                        .is_likely = true,
                                                        .size = largest,
                                                        .operands = {index}}));
    }
    const NodeId bits = elements_.convert(elements_.convert(index, DType::I64), DType::U64);
    window.guards.push_back(elements_.apply(OpCode::Le, DType::Bool,
                                            {bits, elements_.size_value(DType::U64, largest)}));
    index_position.back() += 1;
  }
  for (const int64_t axis : inserted) {
    if (!elements_.require(window.guards, shape[axis] - 1, false)) return std::nullopt;
  }
  return window;
}

void KernelBuilder::update_element(const ir::Op& scatter, const Window& window,
                                   const ir::Sizes& batch, const ir::Sizes& position, LoopId loop,
                                   Body& body) {
  const Size offset = target_offset(scatter, window.start, batch, position);
  const ir::Sizes index = interleave(position, batch, scatter.axes("window_axes"));
  if (scatter.text("method") == "atomic") {
    const std::optional<OpCode> monoid = ir::as_monoid(scatter.regions[0]);
    internal_check(monoid.has_value(), "an atomic scatter needs a monoid");
    const NodeId update = elements_.at(scatter.operands.back(), index);
    body.push_back({kernel.graph.add({.kind = Node::Kind::Store,
                                      .dtype = scatter.result()->dtype(),
                                      .op = *monoid,
                                      .buffer = *result_buffer(scatter.result()),
                                      .size = offset,
                                      .operands = ir::join({update}, window.guards)})});
    return;
  }
  Nodes arguments;
  for (const auto& target : scatter.results) {
    arguments.push_back(
        elements_.load(target->dtype(), *result_buffer(target.get()), offset, window.guards, loop));
  }
  for (const ir::Value* update : updates_of(scatter)) {
    arguments.push_back(elements_.at(update, index));
  }
  const Nodes combined = elements_.call(scatter.regions[0], arguments);
  // One result may need the old element of another, so all are computed before the first store.
  for (const NodeId result : combined) body.push_back({result});
  for (size_t i = 0; i < combined.size(); ++i) {
    body.push_back(
        {elements_.store(*result_buffer(scatter.result(i)), offset, combined[i], window.guards)});
  }
}

void KernelBuilder::scatter_in_order(const ir::Op& op) {
  const auto [window_shape, batch_shape] =
      partition(op.operands.back()->shape(), op.axes("window_axes"));
  ir::Axes apart = op.axes("index_batch_axes");
  std::ranges::sort(apart);
  const auto [items_shape, updates_shape] = partition(batch_shape, apart);
  const LoopNest& items = planner_.nest(&op.regions, items_shape, Unroll::Never, kernel.graph);
  const LoopNest& updates = planner_.nest(&op, updates_shape, Unroll::Never, kernel.graph);
  // The next update could not read what a masked store has written until that reaches the cache.
  const LoopNest& within = planner_.nest(fusion_, window_shape, Unroll::Always, kernel.graph);
  const LoopId innermost = (updates.loops.empty() ? items : updates).innermost();
  const auto update_window = [&](const ir::Sizes& batch, Body& body) {
    const std::optional<Window> window = find_window(op, batch);
    if (!window) return;
    append_loops(body, within, Loop::Kind::Unordered, [&](const ir::Sizes& position, Body& inner) {
      update_element(op, *window, batch, position, innermost, inner);
    });
  };
  // Two updates of one batch may hit the same element, so they run in order.
  append_loops(kernel.skeleton, items, Loop::Kind::Items, [&](const ir::Sizes& item, Body& body) {
    append_loops(body, updates, Loop::Kind::Serial, [&](const ir::Sizes& step, Body& inner) {
      update_window(interleave(item, step, apart), inner);
    });
  });
}

void KernelBuilder::scatter_by_elements(const ir::Op& op) {
  const ir::Axes colliding = colliding_axes(op);
  const auto [steps_shape, rows_shape] = partition(op.operands.back()->shape(), colliding);
  append_rows(rows_shape, Unroll::Never, [&](const ir::Sizes& row, Body& body) {
    const LoopNest& steps = planner_.nest(&op, steps_shape, Unroll::Never, kernel.graph);
    const LoopId innermost = steps.loops.empty() ? row_loop_ : steps.innermost();
    append_loops(body, steps, Loop::Kind::Serial, [&](const ir::Sizes& step, Body& inner) {
      const auto [position, batch] =
          partition(interleave(step, row, colliding), op.axes("window_axes"));
      if (const std::optional<Window> window = find_window(op, batch)) {
        update_element(op, *window, batch, position, innermost, inner);
      }
    });
  });
}

/// Each element of the updates has a thread. Those of a run's first update walk the run, with the
/// target's element in a register, and the others end at once:
///
///     for i, w in rows:
///         if i == 0 or index[i - 1] != index[i]:
///             state = target[index[i], w]
///             for j in range(i, n):
///                 state = combine(state, updates[j, w])
///                 if j + 1 == n or index[j + 1] != index[i]: break
///             target[index[i], w] = state
void KernelBuilder::scatter_by_runs(const ir::Op& op) {
  const ir::Value* indices = indices_of(op);
  const Size& count = indices->shape()[0];
  const auto negated = [&](NodeId x) { return elements_.apply(OpCode::Not, DType::Bool, {x}); };
  // Tests that the guards hold, that `room >= 0`, and that two updates have the same index.
  const auto is_in_run = [&](const Size& first, const Size& other, const Size& room, Nodes guards) {
    guards.push_back(kernel.graph.add({.kind = Node::Kind::InRange, .size = room}));
    Nodes tests = guards;
    for (int64_t i = 0; i < std::ssize(op.axes("start_axes")); ++i) {
      tests.push_back(elements_.apply(
          OpCode::Eq, DType::Bool,
          {elements_.at(indices, {first, i}), elements_.at(indices, {other, i}, guards)}));
    }
    NodeId all = tests[0];
    for (const NodeId test : std::span(tests).subspan(1)) {
      all = elements_.apply(OpCode::And, DType::Bool, {all, test});
    }
    return all;
  };

  append_rows(op.operands.back()->shape(), Unroll::Never, [&](const ir::Sizes& row, Body& body) {
    const Size& first = row[0];
    const ir::Sizes position(row.begin() + 1, row.end());
    std::optional<Window> window = find_window(op, {first});
    if (!window) return;
    Nodes& guards = window->guards;
    guards.push_back(negated(is_in_run(first, first - 1, first - 1, {})));
    const Size offset = target_offset(op, window->start, {first}, position);

    Loop loop{.id = kernel.graph.add_loop(count), .kind = Loop::Kind::Serial};
    Nodes arguments;
    for (const auto& target : op.results) {
      const NodeId old =
          elements_.load(target->dtype(), *result_buffer(target.get()), offset, guards, row_loop_);
      arguments.push_back(carry(loop, old, kernel.graph));
    }
    const Size current = first + loop_index(loop.id);
    for (const ir::Value* update : updates_of(op)) {
      arguments.push_back(elements_.at(update, ir::join({current}, position), guards));
    }
    const Nodes combined = elements_.call(op.regions[0], arguments);
    loop.continues = is_in_run(first, current + 1, count - current - 2, guards);
    guards.push_back(negated(*loop.continues));
    for (size_t i = 0; i < combined.size(); ++i) {
      loop.accumulators[i].next = combined[i];
      loop.body.push_back(
          {elements_.store(*result_buffer(op.result(i)), offset, combined[i], guards)});
    }
    body.push_back({std::move(loop)});
  });
}

}  // namespace pliant::kernel
