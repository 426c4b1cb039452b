#pragma once

#include <functional>
#include <optional>
#include <span>

#include "ir/axes.h"
#include "ir/ir.h"

/// The index arithmetic of views. A view is never copied: its reader computes where each element
/// lies in the array below, and a series of views collapses to an offset and a stride for each
/// axis.
///
///     %k = slice %x start=[0, 8] shape=[t, 8]   # %x is f32[t, 24]
///     %heads = reshape %k [t, 2, 4]
///     %r = transpose %heads [1, 0, 2]           # offset 8 and strides [4, 24, 1] in %x
namespace pliant::ir {

/// The row-major position of `index` in an array of that shape.
Size linearize(std::span<const Size> index, const Shape& shape);

/// The index into the operand of `view` that its result has at `index`.
Sizes operand_index(const Op& view, std::span<const Size> index, const shape::Facts& facts);

/// Element `i` is the element `offset + sum(i * strides)` of the dense array `base`.
struct StridedView {
  const Value* base = nullptr;
  Size offset;
  Sizes strides;  ///< 0 for an axis of the constant size 1
};

/// Follows `value` back through views, to the first value that is not one or that `stop` accepts.
/// Gives nothing if no strides describe it, as for a Reshape that merges transposed axes.
std::optional<StridedView> strided_view(const Value* value, const shape::Facts& facts,
                                        const std::function<bool(const Value*)>& stop = {});

/// Like `strided_view`, but follows the views down to `base`, and takes that to have these strides.
std::optional<StridedView> view_with_strides(const Value* value, const Value* base,
                                             const Sizes& strides, const shape::Facts& facts);

/// Whether the op is a view that has each element of its operand at the same row-major position.
bool keeps_order(const Op& op);
/// Whether the op is a Reshape or Broadcast that only adds or drops axes of the constant size 1.
bool changes_only_unit_axes(const Op& op);

/// How many elements a Reduce combines into each result, if that is a constant.
std::optional<int64_t> fixed_reduction_length(const Op& reduce);
/// A last axis or a reduction of at most this fixed length is written out instead of looped over.
constexpr int64_t kUnrolledLength = 4;

}  // namespace pliant::ir
