#include <algorithm>
#include <array>

#include "ir/axes.h"
#include "tests/compiler/random_ops.h"

namespace pliant::test::random_ops {
namespace {

DType index_dtype(ProgramDraft& d) {
  return d.random.percent(60) ? DType::I32 : d.random_dtype(TypeSet::Integer);
}

/// Appends a start for each axis of `x`, and gives the shape of a part of it.
Shape choose_part(ProgramDraft& d, const Item& x, Values& starts) {
  const DType dtype = index_dtype(d);
  Shape shape;
  for (const Size& size : x.shape()) {
    shape.push_back(part_of(d, size));
    starts.push_back(d.indices(dtype, {}, size));
  }
  return shape;
}

}  // namespace

void add_broadcast(ProgramDraft& d) {
  const Item x = d.any_value();
  Shape shape = x.shape();
  for (Size& size : shape) {
    if (size == 1) size = d.random_size();
  }
  const int64_t added = d.random.between(0, x.rank());
  shape.insert(shape.begin() + added, d.random_size());
  Axes axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) axes.push_back(axis < added ? axis : axis + 1);
  d.apply(Broadcast, {x.value}, {shape, axes}, x.traits);
}

void add_reshape(ProgramDraft& d) {
  const Item x = d.any_value(1);
  Shape shape = x.shape();
  for (int changes = d.random.between(1, 2); changes > 0; --changes) {
    const auto at = shape.begin() + d.random.below(std::ssize(shape));
    const Size factor = d.random.pick<Size>({2, 2, 3, 4, d.random_symbol()});
    if (const std::optional<Size> rest = divide_exactly(*at, factor);
        rest && d.random.percent(70)) {
      *at = *rest;
      shape.insert(at + d.random.below(2), factor);
    } else if (at != shape.begin() && d.random.percent(70)) {
      at[-1] *= *at;
      shape.erase(at);
    } else if (d.random.percent(50)) {
      shape.insert(at + d.random.below(2), 1);
    } else {
      shape = pick(shape, d.random.permutation(std::ssize(shape)));
    }
  }
  d.apply(Reshape, {x.value}, {shape}, x.traits);
}

void add_transpose(ProgramDraft& d) {
  const Item x = d.any_value(2);
  d.apply(Transpose, {x.value}, {d.random.permutation(x.rank())}, x.traits);
}

void add_slice(ProgramDraft& d) {
  const Item x = d.any_value(1);
  const Sizes strides = mostly(d, x.rank(), 1, {1, 2, 2, 3});
  Sizes start(x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size length = part_of(d, x.shape()[axis]);
    if (d.random.percent(50)) start[axis] = part_of(d, x.shape()[axis] - length);
    shape.push_back(ceildiv(length, strides[axis]));
  }
  d.apply(Slice, {x.value}, {start, shape, strides}, x.traits);
}

void add_reverse(ProgramDraft& d) {
  const Item x = d.any_value(1);
  d.apply(Reverse, {x.value}, {d.random.subset(x.rank(), 70)}, x.traits);
}

void add_windows(ProgramDraft& d) {
  const Item x = d.any_value(1);
  d.apply(Windows, {x.value},
          {Axes{d.random.below(x.rank())}, Sizes{d.random.between(1, 4)}, mostly(d, 1, 1, {2, 3}),
           mostly(d, 1, 1, {2})},
          x.traits);
}

void add_pad(ProgramDraft& d) {
  const Item x = d.any_value(1);
  const Item value = d.operand(x.dtype(), {});
  std::array edges = {mostly(d, x.rank(), 0, {1, 2, 3, 17}), mostly(d, x.rank(), 0, {1, 2, 5})};
  const int64_t axis = d.random.below(x.rank());
  edges[d.random.below(2)][axis] =
      d.random.pick<Size>({1, 2, -1, -part_of(d, x.shape()[axis]), d.random_symbol()});
  const Sizes interior = mostly(d, x.rank(), 0, {0, 1, 2});
  d.apply(Pad, {x.value, value.value}, {edges[0], edges[1], interior}, x.traits | value.traits);
}

void add_concatenate(ProgramDraft& d) {
  const Item x = d.any_value(1);
  const int64_t axis = d.random.below(x.rank());
  Values parts = {x.value};
  Traits traits = x.traits;
  for (int count = d.random.pick({1, 1, 1, 2, 3, 9}); count > 0; --count) {
    Shape shape = x.shape();
    if (d.random.percent(60)) shape[axis] = d.random_size();
    const Item part = d.operand(x.dtype(), shape);
    parts.insert(parts.begin() + d.random.between(0, std::ssize(parts)), part.value);
    traits = traits | part.traits;
  }
  d.apply(Concatenate, parts, {axis}, traits);
}

void add_dynamic_slice(ProgramDraft& d) {
  const Item x = d.any_value(1);
  Values operands = {x.value};
  const Shape shape = choose_part(d, x, operands);
  d.apply(DynamicSlice, operands, {shape}, x.traits);
}

void add_dynamic_update_slice(ProgramDraft& d) {
  const Item x = d.any_value(1);
  Values operands = {x.value};
  const Item update = d.operand(x.dtype(), choose_part(d, x, operands));
  operands.insert(operands.begin() + 1, update.value);
  d.apply(DynamicUpdateSlice, operands, {}, x.traits | update.traits);
}

void add_load_or_store(ProgramDraft& d) {
  const Item x = d.any_value(1);
  const Axes before = d.random.subset(x.rank());
  const Axes beyond = d.random.subset(x.rank());
  Values starts;
  Shape window;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool is_free = std::ranges::count(beyond, axis) > 0 && d.random.percent(50);
    window.push_back(is_free ? d.random_size() : part_of(d, x.shape()[axis]));
    starts.push_back(d.indices(DType::I32, {}, x.shape()[axis]));
  }
  const bool loads = d.random.percent(50);
  const Item other = d.operand(x.dtype(), loads ? Shape() : window);
  Values operands = {x.value, other.value};
  if (!loads) operands.push_back(d.operand(DType::Bool, window).value);
  operands.insert(operands.end(), starts.begin(), starts.end());
  if (loads) {
    d.apply(Load, operands, {window, before, beyond}, x.traits | other.traits);
  } else {
    d.apply(Store, operands, {before, beyond}, x.traits | other.traits);
  }
}

Indexing choose_indexing(ProgramDraft& d, const Shape& operand) {
  Axes dropped, operand_batch, index_batch, starts;
  Shape window, batch;
  Sizes slice;
  const int64_t indexed = d.random.below(std::ssize(operand));
  for (int64_t axis = 0; axis < std::ssize(operand); ++axis) {
    const bool has_start = axis == indexed || d.random.percent(25);
    if (has_start) starts.insert(starts.begin() + d.random.between(0, std::ssize(starts)), axis);
    if (!has_start && d.random.percent(25)) {
      operand_batch.push_back(axis);
      index_batch.push_back(std::ssize(batch));
      batch.push_back(operand[axis]);
      slice.emplace_back(1);
    } else if (d.random.percent(has_start ? 65 : 5)) {
      dropped.push_back(axis);
      slice.emplace_back(1);
    } else {
      window.push_back(has_start || d.random.percent(20) ? part_of(d, operand[axis])
                                                         : operand[axis]);
      slice.push_back(window.back());
    }
  }
  for (int count = d.random.pick({0, 1, 1, 1, 1, 2}); count > 0; --count) {
    const int64_t at = d.random.between(0, std::ssize(batch));
    batch.insert(batch.begin() + at, d.random_size());
    for (int64_t& axis : index_batch) axis += axis >= at ? 1 : 0;
  }
  Axes window_axes = d.random.permutation(std::ssize(batch) + std::ssize(window));
  if (d.random.percent(70)) std::ranges::sort(window_axes, std::greater());
  window_axes.resize(window.size());
  std::ranges::sort(window_axes);
  Shape gathered = batch;
  for (size_t i = 0; i < window.size(); ++i)
    gathered.insert(gathered.begin() + window_axes[i], window[i]);
  batch.emplace_back(std::ssize(starts));
  return {d.indices(index_dtype(d), batch, operand[indexed]),
          {window_axes, dropped, operand_batch, index_batch, starts},
          slice,
          gathered};
}

void add_gather(ProgramDraft& d) {
  const Item x = d.any_value(1);
  Indexing indexing = choose_indexing(d, x.shape());
  indexing.attributes.emplace_back(indexing.slice);
  d.apply(Gather, {x.value, indexing.indices}, indexing.attributes, x.traits);
}

void add_selection(ProgramDraft& d) {
  const Item x = d.any_value(1);
  const int64_t axis = d.random.below(x.rank());
  const Size length = x.shape()[axis];
  ir::Builder& builder = d.builder();
  Value* mask = d.operand(DType::Bool, {length}).value;
  Value* count =
      builder.reduce(Add, builder.convert(mask, DType::I32), builder.integer(DType::I32, 0), {0});
  const Size kept = d.define_size(count, length);
  Value* places = d.apply(Compact, {mask}, {kept}, {}).value;
  Axes others = ir::axis_range(0, x.rank());
  std::erase(others, axis);
  Sizes slice = x.shape();
  slice[axis] = 1;
  d.apply(Gather, {x.value, builder.reshape(places, {kept, 1})},
          {others, Axes{axis}, Axes(), Axes(), Axes{axis}, slice}, x.traits);
}

}  // namespace pliant::test::random_ops
