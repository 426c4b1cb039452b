// The ops that move elements, other than views.

#include <fmt/ranges.h>

#include "ir/ops/rows.h"

namespace pliant::ir::ops {
namespace {

Types infer_pad(Checker& check) {
  Type type = check.operand(0);
  check.scalar(check.operand(1), "the padding value");
  check.same_dtype(type, check.operand(1));
  const Sizes& low = check.sizes("low", type.rank());
  const Sizes& high = check.sizes("high", type.rank());
  const Sizes& interior = check.sizes_at_least("interior", type.rank(), 0);
  for (int i = 0; i < type.rank(); ++i) {
    type.shape[i] = padded_size(check, type.shape[i], low[i], high[i], interior[i]);
  }
  return {type};
}

AxisMap map_pad(const Op& op, const Facts& facts) {
  return keep_axes(op, [&](int64_t axis) {
    return op.sizes("low")[axis] == 0 && op.sizes("interior")[axis] == 0 &&
           spans(op, op.result(), axis, facts);
  });
}

Types infer_concatenate(Checker& check) {
  Type type = check.operand(0);
  const int64_t axis = check.axis("axis", type.rank());
  for (size_t i = 1; i < check.op().operands.size(); ++i) {
    const Type& part = check.operand(i);
    check.same_dtype(type, part);
    check.expect(part.rank() == type.rank(), "the parts have ranks {} and {}", type.rank(),
                 part.rank());
    for (int other = 0; other < type.rank(); ++other) {
      if (other != axis) check.equal(part.shape[other], type.shape[other], "the size of a part");
    }
    type.shape[axis] += part.shape[axis];
  }
  return {type};
}

Types infer_dynamic_slice(Checker& check) {
  const Type& x = check.operand(0);
  check.starts(1);
  const Sizes& shape = check.sizes_at_least("shape", x.rank(), 0);
  for (int i = 0; i < x.rank(); ++i) check.at_most(shape[i], x.shape[i], "the size of the slice");
  return {{x.dtype, shape}};
}

/// A start is clamped, so it is 0 along an axis that the slice spans.
AxisMap map_dynamic_slice(const Op& op, const Facts& facts) {
  return keep_axes(op, [&](int64_t axis) { return spans(op, op.result(), axis, facts); });
}

Types infer_dynamic_update_slice(Checker& check) {
  const Type& x = check.operand(0);
  const Type& update = check.operand(1);
  check.starts(2);
  check.same_dtype(x, update);
  check.expect(update.rank() == x.rank(), "an update of rank {} does not fit rank {}",
               update.rank(), x.rank());
  for (int i = 0; i < x.rank(); ++i) {
    check.at_most(update.shape[i], x.shape[i], "the size of the update");
  }
  return {x};
}

AxisMap map_dynamic_update_slice(const Op& op, const Facts& facts) {
  return keep_axes(op, [&](int64_t axis) { return spans(op, op.operands[1], axis, facts); });
}

/// Checks what Load and Store share.
void check_window(Checker& check, const Shape& window, size_t first_start) {
  const Type& x = check.operand(0);
  check.starts(first_start);
  check.expect(window.size() == x.rank(), "a window of rank {} does not fit rank {}", window.size(),
               x.rank());
  check.rising_axes("before", x.rank());
  const Axes& beyond = check.rising_axes("beyond", x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    check.expect(check.operand(first_start + axis).dtype == DType::I32, "a start must be an i32");
    if (!contains(beyond, axis))
      check.at_most(window[axis], x.shape[axis], "the size of the window");
  }
}

Types infer_load(Checker& check) {
  const Type& x = check.operand(0);
  check.scalar(check.operand(1), "the fill");
  check.same_dtype(x, check.operand(1));
  const Sizes& shape = check.sizes_at_least("shape", x.rank(), 0);
  check_window(check, shape, 2);
  return {{x.dtype, shape}};
}

Types infer_store(Checker& check) {
  const Type& update = check.operand(1);
  check.same_dtype(check.operand(0), update);
  check.same_type(check.operand(2), {DType::Bool, update.shape});
  check_window(check, update.shape, 3);
  return {check.operand(0)};
}

/// Checks what Gather and Scatter share, and gives the axes of `x` that a window keeps.
Axes check_indices(Checker& check, const Type& x, const Type& indices,
                   std::string_view dropped_name) {
  check.expect(is_integer(indices.dtype) && indices.rank() > 0,
               "the indices must be integers with a last axis for the index vector");
  const Axes& dropped = check.rising_axes(dropped_name, x.rank());
  const Axes& batch = check.rising_axes("operand_batch_axes", x.rank());
  const Axes& index_batch = check.distinct_axes("index_batch_axes", indices.rank() - 1);
  const Axes& starts = check.distinct_axes("start_axes", x.rank());
  check.equal(indices.shape.back(), std::ssize(starts), "the length of the index vector");
  check.expect(batch.size() == index_batch.size(), "the batch axes {} and {} do not pair up", batch,
               index_batch);
  for (size_t i = 0; i < batch.size(); ++i) {
    check.expect(!contains(dropped, batch[i]) && !contains(starts, batch[i]),
                 "batch axis {} is also in `{}` or `start_axes`", batch[i], dropped_name);
    check.equal(indices.shape[index_batch[i]], x.shape[batch[i]], "a batch size of the indices");
  }
  return other_axes(join(dropped, batch), x.rank());
}

/// The shape that has `window` at the named axes, and the batch sizes of `indices` at the others.
Shape interleave(const Checker& check, std::string_view name, const Shape& window,
                 const Type& indices) {
  const Axes& axes = check.rising_axes(name, std::ssize(window) + indices.rank() - 1);
  check.expect(axes.size() == window.size(), "`{}` needs {} entries, but has {}", name,
               window.size(), axes.size());
  Shape shape(indices.shape.begin(), indices.shape.end() - 1);
  for (size_t i = 0; i < axes.size(); ++i) shape.insert(shape.begin() + axes[i], window[i]);
  return shape;
}

Types infer_gather(Checker& check) {
  const Type& x = check.operand(0);
  const Type& indices = check.operand(1);
  const Sizes& slice = check.sizes_at_least("slice", x.rank(), 0);
  Shape window;
  for (const int64_t axis : check_indices(check, x, indices, "collapsed_axes")) {
    check.at_most(slice[axis], x.shape[axis], "the size of the slice");
    window.push_back(slice[axis]);
  }
  const Shape shape = interleave(check, "offset_axes", window, indices);
  for (const int64_t axis : check.op().axes("operand_batch_axes")) {
    check.at_most(slice[axis], 1, "the slice of a batch axis");
  }
  for (const int64_t axis : check.op().axes("collapsed_axes")) {
    check.at_most(slice[axis], 1, "the slice of a collapsed axis");
    if (std::ranges::count(shape, 0) > 0) continue;
    check.at_least(slice[axis], 1, "the slice of a collapsed axis");
    // An empty axis is harmless where it makes the result empty too, as when it is permuted.
    const auto vanishes_with_axis = [&](const Size& size) {
      return check.facts().prove_at_most(size, x.shape[axis]);
    };
    if (!x.shape[axis].is_constant() && std::ranges::any_of(shape, vanishes_with_axis)) continue;
    if (check.facts().prove_at_most(1, x.shape[axis])) continue;
    // Nothing may well be selected from nothing.
    check.at_least(x.shape[axis], min(element_count(shape), 1), "the size of a collapsed axis");
  }
  return {{x.dtype, shape}};
}

/// The map of a Gather whose result is `windows`. It has `window_axes`, and the axes `dropped` of
/// the first operand are not in a window.
AxisMap map_indexed_windows(const Op& op, const Value* windows, const Axes& window_axes,
                            const Axes& dropped, const Facts& facts) {
  const Value* x = op.operands[0];
  Axes of_x(x->rank(), kWhole);
  const Axes of_indices = join(other_axes(window_axes, windows->rank()), {kWhole});
  Axes of_windows = axis_range(0, windows->rank());
  const Axes& batch = op.axes("operand_batch_axes");
  for (size_t i = 0; i < batch.size(); ++i)
    of_x[batch[i]] = of_indices[op.axes("index_batch_axes")[i]];
  const Axes kept = other_axes(join(dropped, batch), x->rank());
  for (size_t i = 0; i < kept.size(); ++i) {
    const bool is_all = !contains(op.axes("start_axes"), kept[i]) &&
                        facts.prove_equal(windows->shape()[window_axes[i]], x->shape()[kept[i]]);
    of_x[kept[i]] = of_windows[window_axes[i]] = is_all ? window_axes[i] : kWhole;
  }
  return {{of_x, of_indices}, of_windows};
}

AxisMap map_gather(const Op& op, const Facts& facts) {
  return map_indexed_windows(op, op.result(), op.axes("offset_axes"), op.axes("collapsed_axes"),
                             facts);
}

Types infer_scatter(Checker& check) {
  check.expect(check.op().operands.size() % 2 == 1, "each target needs its updates");
  const size_t count = check.op().operands.size() / 2;
  const Type& target = check.operand(0);
  const Type& indices = check.operand(count);
  const Type& updates = check.operand(count + 1);
  const Axes kept = check_indices(check, target, indices, "inserted_axes");
  const Shape window = pick(updates.shape, check.rising_axes("window_axes", updates.rank()));
  check.expect(window.size() == kept.size(), "`window_axes` needs {} entries, but has {}",
               kept.size(), window.size());
  for (size_t i = 0; i < kept.size(); ++i) {
    check.at_most(window[i], target.shape[kept[i]], "the size of the window");
  }
  const Shape update_shape = interleave(check, "window_axes", window, indices);
  for (size_t i = 0; i < count; ++i) {
    check.same_shape(target, check.operand(i));
    check.same_type(check.operand(count + 1 + i), {check.operand(i).dtype, update_shape});
  }
  const Axes& reach = check.op().axes("reach");
  check.expect(
      reach.empty() || (std::ssize(reach) == indices.rank() - 1 && std::ranges::min(reach) >= 1),
      "`reach` needs a positive number for each axis of the list of indices, but is {}", reach);
  const std::string& method = check.op().text("method");
  check.expect(method.empty() || method == "direct" || method == "atomic" || method == "runs",
               "`method` must be direct, atomic or runs, not {}", method);
  return with_shape(check, count, target.shape);
}

/// A Scatter is the transpose of a Gather: its updates have the axes of that one's result.
AxisMap map_scatter(const Op& op, const Facts& facts) {
  const AxisMap gather = map_indexed_windows(op, op.operands.back(), op.axes("window_axes"),
                                             op.axes("inserted_axes"), facts);
  AxisMap map{std::vector(op.results.size(), gather.operands[0]), gather.operands[0]};
  map.operands.push_back(gather.operands[1]);
  map.operands.resize(op.operands.size(), gather.results);
  return map;
}

}  // namespace

std::vector<OpInfo> movement_rows() {
  using enum OpCode;
  using enum Category;
  return {
      row(Pad, "pad", Fusible, 2, infer_pad, map_pad,
          {sizes("low"), sizes("high"), sizes("interior", 0)}),
      row(Concatenate, "concatenate", Fusible, at_least(1), infer_concatenate, map_along_axis,
          {integer("axis")}),
      row(DynamicSlice, "dynamic_slice", Lookup, at_least(1), infer_dynamic_slice,
          map_dynamic_slice, {unnamed(sizes("shape"))}),
      row(DynamicUpdateSlice, "dynamic_update_slice", Update, at_least(2),
          infer_dynamic_update_slice, map_dynamic_update_slice),
      row(Load, "load", Lookup, at_least(2), infer_load, nullptr,
          {unnamed(sizes("shape")), optional(axes("before")), optional(axes("beyond"))}),
      row(Store, "store", Update, at_least(3), infer_store, nullptr,
          {optional(axes("before")), optional(axes("beyond"))}),
      row(Gather, "gather", Lookup, 2, infer_gather, map_gather,
          {optional(axes("offset_axes")), optional(axes("collapsed_axes")),
           optional(axes("operand_batch_axes")), optional(axes("index_batch_axes")),
           optional(axes("start_axes")), sizes("slice")}),
      row(Scatter, "scatter", Update, at_least(3), infer_scatter, map_scatter,
          {optional(axes("window_axes")), optional(axes("inserted_axes")),
           optional(axes("operand_batch_axes")), optional(axes("index_batch_axes")),
           optional(axes("start_axes")), optional(axes("reach")), integer("unique", 0),
           optional(text("method"))},
          Regions::Combiner),
  };
}

}  // namespace pliant::ir::ops
