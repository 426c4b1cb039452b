#pragma once

#include <optional>

#include "passes/common/names.h"
#include "shape/interval.h"

/// Finds the narrow numbers behind an f32 or i32 operand of a Dot. Import widens the operands of a
/// product with a wide result, and `decompose` then pads those of a convolution and takes their
/// windows:
///
///     %wide = convert %x f32
///     %p = pad %wide, %zero ...      ->      %p = pad %x, %narrow_zero ...
///     %w = windows %p ...                    %w = windows %p ...
namespace pliant::passes {

/// An operand of a Dot, with the label of each of its axes.
struct Operand {
  Value* value = nullptr;
  Axes labels;
};

/// Folds any Transposes of the value into the labels, which leaves its axes in their stored order.
Operand untransposed(Value* value, Axes labels);

/// The 16-bit type, if the value is an array of that type after a Convert to f32 and any number of
/// views and Pads with zeros.
std::optional<DType> widened_from(const Value* value);

/// Bounds on the elements of an array of integers, if it is made from narrow ones by a few sums. So
/// `convert(x) - convert(zero_point)` of two `u8` arrays lies between -255 and 255.
std::optional<shape::Interval<int64_t>> integer_bounds(const Value* value);
/// The least and the greatest number of an integer type that has at most 32 bits.
shape::Interval<int64_t> bounds_of(DType dtype);

/// Converts the array behind the value's views and Pads with zeros, and emits those again.
Value* narrowed(Builder& builder, Value* value, DType dtype);

}  // namespace pliant::passes
