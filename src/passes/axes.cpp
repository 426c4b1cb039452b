#include "passes/axes.h"

#include <utility>

namespace pliant::passes {

using ir::Axes;
using ir::OpCode;
using ir::Shape;
using ir::Size;
using ir::Value;

namespace {

/// Finds each unit axis of the source a place between its long ones, as a Broadcast needs.
std::optional<Axes> place_all_axes(const Spread& spread, const Shape& shape) {
  Axes placed;
  size_t next_long = 0;
  for (const Size& size : spread.source->shape()) {
    if (!is_unit(size)) {
      placed.push_back(spread.axes[next_long++]);
      continue;
    }
    const int64_t free = placed.empty() ? 0 : placed.back() + 1;
    if (free >= (next_long < spread.axes.size() ? spread.axes[next_long] : std::ssize(shape))) {
      return std::nullopt;
    }
    placed.push_back(free);
  }
  return placed;
}

}  // namespace

std::optional<Spread> as_spread(const Value* value) {
  if (const ir::Op* broadcast = ir::made_by(value, OpCode::Broadcast)) {
    Value* source = broadcast->operands[0];
    return Spread{source, pick(broadcast->axes("axes"), long_axes(source->shape()))};
  }
  if (const ir::Op* reshape = ir::made_by(value, OpCode::Reshape)) {
    Value* source = reshape->operands[0];
    Axes axes = long_axes(value->shape());
    if (pick(value->shape(), axes) == pick(source->shape(), long_axes(source->shape()))) {
      return Spread{source, std::move(axes)};
    }
  }
  return std::nullopt;
}

Value* emit_spread(ir::Builder& builder, const Spread& spread, const Shape& shape) {
  Value* source = spread.source;
  if (std::ranges::is_sorted(spread.axes)) {
    if (std::optional<Axes> placed = place_all_axes(spread, shape)) {
      return builder.broadcast(source, shape, std::move(*placed));
    }
    if (spread.axes == long_axes(shape)) return builder.reshape(source, shape);
  }
  Value* squeezed = builder.reshape(source, pick(source->shape(), long_axes(source->shape())));
  return builder.broadcast(squeezed, shape, spread.axes);
}

std::optional<std::vector<AxisGroup>> reshape_groups(const Shape& from, const Shape& to) {
  if (is_empty(from) || is_empty(to)) return std::nullopt;
  const Axes from_axes = long_axes(from);
  const Axes to_axes = long_axes(to);
  std::vector<AxisGroup> groups;
  AxisGroup group;
  Size from_count = 1;
  Size to_count = 1;
  for (size_t i = 0, j = 0; i < from_axes.size() || j < to_axes.size();) {
    if (i < from_axes.size() && (j == to_axes.size() || divide_exactly(to_count, from_count))) {
      group.from.push_back(from_axes[i]);
      from_count *= from[from_axes[i++]];
    } else {
      group.to.push_back(to_axes[j]);
      to_count *= to[to_axes[j++]];
    }
    if (from_count == to_count) {
      groups.push_back(std::exchange(group, {}));
      from_count = to_count = 1;
    }
  }
  if (from_count != to_count) return std::nullopt;
  return groups;
}

std::optional<Axes> reshaped_axes(const Axes& axes, const Shape& from, const Shape& to) {
  if (axes.empty()) return Axes{};
  const auto groups = reshape_groups(from, to);
  if (!groups) return std::nullopt;
  Axes reshaped;
  for (const AxisGroup& group : *groups) {
    const auto chosen =
        std::ranges::count_if(group.from, [&](int64_t axis) { return contains(axes, axis); });
    if (chosen == 0) continue;
    if (chosen != std::ssize(group.from)) return std::nullopt;
    reshaped = join(std::move(reshaped), group.to);
  }
  return reshaped;
}

}  // namespace pliant::passes
