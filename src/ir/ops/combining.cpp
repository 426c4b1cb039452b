// The ops that combine or order elements: matmuls, reductions and sorts.

#include <fmt/ranges.h>

#include <map>

#include "ir/indexing.h"
#include "ir/matmuls/precision.h"
#include "ir/ops/rows.h"
#include "support/target/dot_instructions.h"

namespace pliant::ir::ops {
namespace {

void check_precision(Checker& check) {
  const std::string& precision = check.op().text("precision");
  check.expect(precision.empty() || precision == kDefaultPrecision || precision == kTf32Precision,
               "there is no precision \"{}\"", precision);
}

Types infer_dot(Checker& check) {
  check_precision(check);
  const DType dtype = check.operand(0).dtype, other = check.operand(1).dtype;
  const bool widens = check.op().integer("widen") != 0;
  const bool are_narrow_integers = is_integer(dtype) && is_integer(other) &&
                                   bit_width(dtype) == bit_width(other) && bit_width(dtype) < 32;
  if (!widens || !are_narrow_integers) check.same_dtype(check.operand(0), check.operand(1));
  std::map<int64_t, Sizes> sizes_by_label;
  for (const int side : {0, 1}) {
    const Axes& labels = check.op().axes(side == 0 ? "lhs_labels" : "rhs_labels");
    const Shape& shape = check.operand(side).shape;
    check.expect(labels.size() == shape.size(), "{} cannot label {} axes", labels, shape.size());
    for (size_t i = 0; i < labels.size(); ++i) {
      check.expect(labels[i] >= 0 && std::ranges::count(labels, labels[i]) == 1,
                   "the labels {} must be distinct and not negative", labels);
      sizes_by_label[labels[i]].push_back(shape[i]);
    }
  }
  const int64_t rank = check.op().integer("rank");
  Shape shape;
  for (const auto& [label, sizes] : sizes_by_label) {
    check.equal(sizes.back(), sizes.front(), "a size that the right operand shares");
    check.expect(label < rank || sizes.size() == 2, "summed label {} is on one operand only",
                 label);
    if (label < rank) shape.push_back(sizes.front());
  }
  check.expect(std::ssize(shape) == rank, "the labels do not give the result {} axes", rank);
  if (check.op().integer("words") != 0) {
    const Type& lhs = check.operand(0);
    check.expect(widens && lhs.rank() > 0 && check.op().axes("lhs_labels").back() >= rank &&
                     lhs.shape.back() == word_length(dtype),
                 "the left operand's last axis must be summed and fill 32 bits");
  }
  if (!widens) return {{dtype, shape}};
  check.expect(is_half(dtype) || are_narrow_integers,
               "only a product of 16-bit floats or of narrow integers can be widened");
  return {{is_half(dtype) ? DType::F32 : DType::I32, shape}};
}

AxisMap map_dot(const Op& op, const Facts& /*facts*/) {
  return {{op.axes("lhs_labels"), op.axes("rhs_labels")}, axis_range(0, op.integer("rank"))};
}

/// How many windows fit along each axis of `shape`, after it is dilated and padded.
Shape padded_window_counts(Checker& check, std::span<const Size> shape,
                           std::span<const Size> window, std::string_view window_dilations) {
  const Sizes& strides = check.sizes_at_least("strides", shape.size(), 1);
  const Sizes& low = check.sizes("low", shape.size());
  const Sizes& high = check.sizes("high", shape.size());
  const Sizes& input_dilations = check.sizes_at_least("input_dilations", shape.size(), 1);
  const Sizes& dilations = check.sizes_at_least(window_dilations, shape.size(), 1);
  Shape counts;
  for (size_t i = 0; i < shape.size(); ++i) {
    check.at_least(window[i], 1, "the size of a window");
    const Size padded = padded_size(check, shape[i], low[i], high[i], input_dilations[i] - 1);
    counts.push_back(
        window_count(check.facts().simplify(padded), window[i], strides[i], dilations[i]));
  }
  return counts;
}

Types infer_convolution(Checker& check) {
  check_precision(check);
  const Type& x = check.operand(0);
  const Type& filter = check.operand(1);
  check.same_dtype(x, filter);
  check.expect(x.rank() >= 2 && filter.rank() == x.rank(),
               "the operands need one rank of at least 2, not {} and {}", x.rank(), filter.rank());
  const int spatial = x.rank() - 2;
  const int64_t feature_groups = check.op().integer("feature_groups");
  const int64_t batch_groups = check.op().integer("batch_groups");
  check.expect(std::min(feature_groups, batch_groups) == 1,
               "cannot have {} feature groups and {} batch groups", feature_groups, batch_groups);
  const Size& outputs = filter.shape.back();
  check.equal(x.shape.back(), filter.shape[spatial] * feature_groups, "the number of features");
  check.equal(mod(x.shape.front(), batch_groups), 0, "the batch size modulo the groups");
  check.equal(mod(outputs, feature_groups * batch_groups), 0, "the outputs modulo the groups");
  Shape shape = padded_window_counts(check, std::span(x.shape).subspan(1, spatial), filter.shape,
                                     "filter_dilations");
  shape.insert(shape.begin(), floordiv(x.shape.front(), batch_groups));
  shape.push_back(outputs);
  return {{x.dtype, shape}};
}

AxisMap map_convolution(const Op& op, const Facts& /*facts*/) {
  enum : int64_t { kBatch, kInput, kOutput };
  AxisMap map = keep_axes(op, [](int64_t) { return false; });
  Axes& x = map.operands[0];
  Axes& filter = map.operands[1];
  const bool has_feature_groups = op.integer("feature_groups") > 1;
  const bool has_batch_groups = op.integer("batch_groups") > 1;
  if (!has_batch_groups) x.front() = map.results.front() = kBatch;
  if (!has_feature_groups) x.back() = filter.end()[-2] = kInput;
  if (!has_feature_groups && !has_batch_groups) filter.back() = map.results.back() = kOutput;
  return map;
}

/// Checks `(inputs..., inits...)`, and gives the number of inputs.
size_t check_reduction(Checker& check, bool has_parts = false) {
  check.expect(check.op().operands.size() % 2 == 0, "each input needs an initial value");
  const size_t count = check.op().operands.size() / 2;
  for (size_t i = 0; i < count; ++i) {
    const Type& init = check.operand(count + i);
    check.same_shape(check.operand(0), check.operand(i));
    if (!has_parts) check.scalar(init, "an initial value");
    const bool is_widened =
        has_parts && count == 1 && is_float(check.operand(i).dtype) && init.dtype == DType::F64;
    if (!is_widened) check.same_dtype(check.operand(i), init);
  }
  return count;
}

int64_t check_lanes(const Checker& check) {
  const int64_t lanes = check.op().integer("lanes");
  check.expect(lanes >= 0 && lanes <= 32 && (lanes & (lanes - 1)) == 0,
               "`lanes` must be 0 or a power of two up to 32, not {}", lanes);
  return lanes;
}

Types infer_reduce(Checker& check) {
  const size_t count = check_reduction(check);
  const Type& x = check.operand(0);
  const Axes& axes = check.rising_axes("axes", x.rank());
  check.expect(check_lanes(check) == 0 || axes.size() == 1, "`lanes` needs one axis, not {}", axes);
  return with_shape(check, count, pick(x.shape, other_axes(axes, x.rank())));
}

AxisMap map_reduce(const Op& op, const Facts& /*facts*/) {
  AxisMap map{.results = other_axes(op.axes("axes"), op.operands[0]->rank())};
  for (const Value* operand : op.operands) map.operands.push_back(axis_range(0, operand->rank()));
  return map;
}

Types infer_reduce_window(Checker& check) {
  const size_t count = check_reduction(check);
  const Shape& shape = check.operand(0).shape;
  const Sizes& window = check.sizes("window", shape.size());
  return with_shape(check, count, padded_window_counts(check, shape, window, "window_dilations"));
}

AxisMap map_reduce_window(const Op& op, const Facts& facts) {
  return keep_axes(op, [&](int64_t axis) {
    return op.sizes("window")[axis] == 1 && op.sizes("strides")[axis] == 1 &&
           op.sizes("low")[axis] == 0 && op.sizes("input_dilations")[axis] == 1 &&
           spans(op, op.result(), axis, facts);
  });
}

Types infer_cumulative(Checker& check) {
  const Size& part = check.op().size("part");
  const size_t count = check_reduction(check, part != 0);
  const int64_t axis = check.axis("axis", check.operand(0).rank());
  check.expect(check_lanes(check) != 0 || part == 0, "`part` needs `lanes`");
  if (part != 0) {
    check.at_least(part, 1, "the length of a part");
    Type inits = check.operand(0);
    inits.shape[axis] = floordiv(inits.shape[axis], part) + 1;
    for (size_t i = 0; i < count; ++i) check.same_shape(inits, check.operand(count + i));
  }
  const int64_t reverse = check.op().integer("reverse");
  check.expect(reverse == 0 || reverse == 1, "`reverse` must be 0 or 1, not {}", reverse);
  return with_shape(check, count, check.operand(0).shape);
}

Types infer_sort(Checker& check) {
  check.same_shapes();
  check.axis("axis", check.operand(0).rank());
  return with_shape(check, check.op().operands.size(), check.operand(0).shape);
}

/// The operands' shape, with the attribute `count` as the size of the last axis.
Shape counted_shape(Checker& check) {
  Shape shape = check.operand(0).shape;
  check.expect(!shape.empty(), "a scalar has no axis to order");
  const Size& count = check.op().size("count");
  if (count != shape.back()) check.at_least(count, 0, "the count");
  check.at_most(count, shape.back(), "the count");
  shape.back() = count;
  return shape;
}

Types infer_top_k(Checker& check) {
  check.expect(!is_complex(check.operand(0).dtype), "complex numbers have no largest");
  const Shape shape = counted_shape(check);
  return {{check.operand(0).dtype, shape}, {DType::I32, shape}};
}

Types infer_arg_sort(Checker& check) {
  check.same_shapes();
  for (const Value* key : check.op().operands) {
    check.expect(!check.op().regions.empty() || is_signed(key->dtype()),
                 "keys of {} need a comparator", name(key->dtype()));
  }
  return {{DType::I32, counted_shape(check)}};
}

AxisMap map_along_last_axis(const Op& op, const Facts& /*facts*/) {
  return keep_axes(op, [&](int64_t axis) { return axis != op.result()->rank() - 1; });
}

}  // namespace

std::vector<OpInfo> combining_rows() {
  using enum OpCode;
  using enum Category;
  const AttributeInfo precision = {"precision", AttributeKind::Text, 0};
  return {
      row(Dot, "dot", Other, 2, infer_dot, map_dot,
          {axes("lhs_labels"), axes("rhs_labels"), integer("rank"), precision, integer("widen", 0),
           integer("words", 0)}),
      row(Convolution, "convolution", Other, 2, infer_convolution, map_convolution,
          {sizes("strides"), sizes("low", 0), sizes("high", 0), sizes("input_dilations", 1),
           sizes("filter_dilations", 1), integer("feature_groups", 1), integer("batch_groups", 1),
           precision}),
      row(Reduce, "reduce", Fusible, at_least(2), infer_reduce, map_reduce,
          {axes("axes"), integer("lanes", 0)}, Regions::Combiner),
      row(ReduceWindow, "reduce_window", Other, at_least(2), infer_reduce_window, map_reduce_window,
          {sizes("window"), sizes("strides", 1), sizes("low", 0), sizes("high", 0),
           sizes("input_dilations", 1), sizes("window_dilations", 1)},
          Regions::Combiner),
      row(Cumulative, "cumulative", Fusible, at_least(2), infer_cumulative, map_along_axis,
          {integer("axis"), integer("reverse", 0), integer("lanes", 0), optional(size("part"))},
          Regions::Combiner),

      row(Sort, "sort", Other, at_least(1), infer_sort, map_along_axis, {integer("axis")},
          Regions::Comparator),
      row(TopK, "top_k", Other, 1, infer_top_k, map_along_last_axis, {size("count")}),
      row(ArgSort, "arg_sort", Other, at_least(1), infer_arg_sort, map_along_last_axis,
          {size("count")}, Regions::OptionalComparator),
  };
}

}  // namespace pliant::ir::ops
