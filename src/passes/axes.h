#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/builder.h"
#include "ir/ir.h"

/// Lists of axes, and how broadcasts and reshapes move them.
namespace pliant::passes {

inline bool is_unit(const ir::Size& size) { return size.constant() == 1; }
inline bool is_zero(const ir::Size& size) { return size.constant() == 0; }
inline bool is_empty(const ir::Shape& shape) { return std::ranges::any_of(shape, is_zero); }

inline bool contains(const ir::Axes& axes, int64_t axis) {
  return std::ranges::find(axes, axis) != axes.end();
}
/// Where `axis` is in `axes`.
inline int64_t position(const ir::Axes& axes, int64_t axis) {
  return std::ranges::find(axes, axis) - axes.begin();
}

/// `items[axes[0]], items[axes[1]], ...`
template <class T>
std::vector<T> pick(const std::vector<T>& items, const ir::Axes& axes) {
  std::vector<T> picked;
  picked.reserve(axes.size());
  for (const int64_t axis : axes) picked.push_back(items[axis]);
  return picked;
}

template <class T>
std::vector<T> join(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The interior padding that these dilations amount to.
inline ir::Sizes gaps(ir::Sizes dilations) {
  for (ir::Size& dilation : dilations) dilation = dilation - 1;
  return dilations;
}

/// `begin, begin + 1, ..., end - 1`
ir::Axes axis_range(int64_t begin, int64_t end);
/// The axes below `rank` that are not in `axes`.
ir::Axes other_axes(const ir::Axes& axes, int64_t rank);
/// The axes that do not have the constant size 1.
ir::Axes long_axes(const ir::Shape& shape);
ir::Axes inverse(const ir::Axes& permutation);

/// An array that repeats `source`, whose i-th long axis is its axis `axes[i]`.
struct Spread {
  ir::Value* source = nullptr;
  ir::Axes axes;
};

/// Looks through a Broadcast, or a Reshape that only adds or drops unit axes.
std::optional<Spread> as_spread(const ir::Value* value);
/// Makes the array with as few ops as can do it. The axes may be in any order.
ir::Value* emit_spread(ir::Builder& builder, const Spread& spread, const ir::Shape& shape);

/// Long axes of two shapes that hold the same elements under a reshape.
struct AxisGroup {
  ir::Axes from, to;
};

/// Splits a reshape into independent groups. Gives nothing if the products are spelt differently.
std::optional<std::vector<AxisGroup>> reshape_groups(const ir::Shape& from, const ir::Shape& to);

/// The axes that `axes` of `from` become, unless the reshape merges one of them with another axis.
std::optional<ir::Axes> reshaped_axes(const ir::Axes& axes, const ir::Shape& from,
                                      const ir::Shape& to);

}  // namespace pliant::passes
