#include "passes/decompose/convolution.h"

#include <algorithm>
#include <optional>

#include "ir/indexing.h"
#include "passes/common/axes.h"
#include "passes/common/blocks.h"
#include "passes/common/emit_if_proved.h"

namespace pliant::passes {
namespace {

/// Each phase is a matmul of its own.
constexpr int64_t kMostPhases = 16;

struct Convolution {
  Value* x = nullptr;
  Value* filter = nullptr;
  Sizes strides, low, high, input_dilations, filter_dilations;
  int64_t feature_groups = 1, batch_groups = 1;
  std::string precision;
  Shape shape;  ///< of the result
};

/// Splits one axis into `groups` equal runs, with a new axis before it that counts them.
Value* split_axis(Builder& builder, Value* x, int64_t axis, int64_t groups) {
  return builder.reshape(
      x, with_axis_as(x->shape(), axis, {groups, floordiv(x->shape()[axis], groups)}));
}

/// Pads the spatial axes. The gradient of a filter is a convolution of a transposed input, whose
/// batch is the channels. Its sum runs over the pixels, which is fastest on the input as that lies
/// in memory. So such an input is padded first, and transposed afterwards.
Value* pad_input(Builder& builder, Value* x, const Sizes& low, const Sizes& high,
                 const Sizes& interior) {
  const auto pad = [&](Value* array, const Axes& order) {
    const auto on_all_axes = [&](const Sizes& spatial) {
      return pick(join(join({0}, spatial), {0}), order);
    };
    return builder.pad(array, builder.integer(x->dtype(), 0), on_all_axes(low), on_all_axes(high),
                       on_all_axes(interior));
  };
  const Op* transpose = ir::made_by(x, OpCode::Transpose);
  if (transpose == nullptr || transpose->axes("permutation")[0] == 0)
    return pad(x, axis_range(0, x->rank()));
  const Axes& order = transpose->axes("permutation");
  return builder.transpose(pad(transpose->operands[0], inverse(order)), order);
}

Value* emit_matmul(Builder& builder, const Convolution& convolution) {
  Value* x = pad_input(builder, convolution.x, convolution.low, convolution.high,
                       gaps(convolution.input_dilations));
  Value* filter = convolution.filter;

  // The labels are those of the result, [batch, spatial..., (group,) output], then the summed ones.
  const int64_t spatial = x->rank() - 2;
  const int64_t feature_groups = convolution.feature_groups;
  const int64_t groups = feature_groups * convolution.batch_groups;
  const int64_t group = spatial + 1;
  const int64_t rank = spatial + (groups > 1 ? 3 : 2);
  const Axes taps = axis_range(rank, rank + spatial);
  const int64_t input = rank + spatial;
  Axes x_labels = join(axis_range(0, spatial + 1), {input});
  Axes filter_labels = join(taps, {input, rank - 1});
  if (groups > 1) {
    const int64_t grouped = feature_groups > 1 ? spatial + 1 : 0;
    x = split_axis(builder, x, grouped, groups);
    x_labels.insert(x_labels.begin() + grouped, group);
    filter = split_axis(builder, filter, spatial + 1, groups);
    filter_labels.insert(filter_labels.begin() + spatial + 1, group);
  }

  const int64_t first_spatial = position(x_labels, 0) + 1;
  x = builder.apply(OpCode::Windows, {x},
                    {axis_range(first_spatial, first_spatial + spatial),
                     pick(filter->shape(), axis_range(0, spatial)), convolution.strides,
                     convolution.filter_dilations});
  Value* matmul = builder.apply(OpCode::Dot, {x, filter},
                                {join(x_labels, taps), filter_labels, rank, convolution.precision});
  return builder.reshape(matmul, convolution.shape);
}

Value* slice_along(Builder& builder, Value* x, int64_t axis, const Size& start, const Size& length,
                   int64_t step = 1) {
  return builder.apply(
      OpCode::Slice, {x},
      {with_axis_as(Sizes(x->rank(), 0), axis, {start}), with_axis_as(x->shape(), axis, {length}),
       with_axis_as(Sizes(x->rank(), 1), axis, {step})});
}

/// A spatial axis along which the input is dilated, as for the gradient of a strided convolution.
std::optional<size_t> axis_with_phases(const Convolution& convolution) {
  int64_t phases = 1;
  std::optional<size_t> found;
  for (size_t i = 0; i < convolution.strides.size(); ++i) {
    const int64_t dilation = convolution.input_dilations[i].constant().value_or(1);
    if (dilation == 1 || !is_unit(convolution.strides[i]) ||
        !is_unit(convolution.filter_dilations[i]) ||
        convolution.filter->shape()[i].constant().value_or(0) < 1) {
      continue;
    }
    if (dilation > kMostPhases / phases) return std::nullopt;
    phases *= dilation;
    if (!found) found = i;
  }
  return found;
}

/// The polyphase decomposition. With an input dilated by `d`, outputs that are `d` apart meet
/// elements at the same taps of the filter, and zeros at the others. So each of the `d` phases is a
/// dense convolution with its own taps. A period is `d` outputs in a row, one of each phase.
Value* emit(Builder& builder, const Convolution& whole) {
  const std::optional<size_t> found = axis_with_phases(whole);
  if (!found) return emit_matmul(builder, whole);
  const size_t i = *found;
  const auto axis = static_cast<int64_t>(i) + 1;
  const int64_t phases = whole.input_dilations[i].offset();
  const int64_t taps = whole.filter->shape()[i].offset();
  // The first period starts at an element, `skipped` outputs before the first one.
  const Size first = floordiv(-whole.low[i], phases);
  const Size skipped = mod(-whole.low[i], phases);
  const Size periods = floordiv(whole.shape[axis], phases) + (skipped == 0 || phases == 2 ? 1 : 2);

  Sizes low(whole.low.size(), 0);
  Sizes high = low;
  low[i] = -first;
  high[i] = first + periods + (taps + phases - 2) / phases - whole.x->shape()[axis];
  Value* padded = pad_input(builder, whole.x, low, high, Sizes(low.size(), 0));
  Convolution part = whole;
  part.low[i] = part.high[i] = 0;
  part.input_dilations[i] = 1;
  part.shape[axis] = periods;
  const Shape with_phase = with_axis_as(part.shape, axis, {periods, 1});
  Values parts;
  for (int64_t phase = 0; phase < phases; ++phase) {
    const int64_t first_tap = (phases - phase) % phases;
    if (first_tap >= taps) {
      parts.push_back(builder.splat(builder.integer(padded->dtype(), 0), with_phase));
      continue;
    }
    const int64_t own_taps = (taps - first_tap + phases - 1) / phases;
    part.x = slice_along(builder, padded, axis, phase == 0 ? 0 : 1, periods + own_taps - 1);
    part.filter = slice_along(builder, whole.filter, axis - 1, first_tap, own_taps, phases);
    parts.push_back(builder.reshape(emit(builder, part), with_phase));
  }
  const Shape joined = with_axis_as(part.shape, axis, {periods * phases});
  Value* all = builder.reshape(builder.apply(OpCode::Concatenate, parts, {axis + 1}), joined);
  return slice_along(builder, all, axis, skipped, whole.shape[axis]);
}

}  // namespace

Value* decompose_convolution(Builder& builder, const Op& op) {
  // 16-bit floats are widened here, since widening the windows would copy each element once for
  // each tap.
  const DType dtype = is_half(op.result()->dtype()) ? DType::F32 : op.result()->dtype();
  const Convolution convolution{.x = builder.convert(op.operands[0], dtype),
                                .filter = builder.convert(op.operands[1], dtype),
                                .strides = op.sizes("strides"),
                                .low = op.sizes("low"),
                                .high = op.sizes("high"),
                                .input_dilations = op.sizes("input_dilations"),
                                .filter_dilations = op.sizes("filter_dilations"),
                                .feature_groups = op.integer("feature_groups"),
                                .batch_groups = op.integer("batch_groups"),
                                .precision = op.text("precision"),
                                .shape = op.result()->shape()};
  // The slices of the phases have obligations that may not be provable. One matmul then does it
  // all.
  Value* result = emit_if_proved(builder, [&](Builder& tentative) {
    return axis_with_phases(convolution) ? emit(tentative, convolution) : nullptr;
  });
  if (result == nullptr) result = emit_matmul(builder, convolution);
  return builder.convert(result, op.result()->dtype());
}

}  // namespace pliant::passes
