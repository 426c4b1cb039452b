#include "ir/axes.h"

namespace pliant::ir {

Axes axis_range(int64_t begin, int64_t end) {
  Axes axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Axes other_axes(const Axes& axes, int64_t rank) {
  Axes others = axis_range(0, rank);
  std::erase_if(others, [&](int64_t axis) { return contains(axes, axis); });
  return others;
}

Axes long_axes(const Shape& shape) {
  Axes axes = axis_range(0, std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

Axes inverse(const Axes& permutation) {
  Axes inverted(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverted[permutation[i]] = i;
  return inverted;
}

}  // namespace pliant::ir
