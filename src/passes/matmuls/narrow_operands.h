#pragma once

#include <optional>

#include "passes/common/names.h"

/// Finds the 16-bit floats behind an f32 operand of a Dot. Import widens the operands of a product
/// with an f32 result, and `decompose` then pads those of a convolution and takes their windows:
///
///     %wide = convert %x f32
///     %p = pad %wide, %zero ...      ->      %p = pad %x, %narrow_zero ...
///     %w = windows %p ...                    %w = windows %p ...
namespace pliant::passes {

/// The 16-bit type, if the value is an array of that type after a Convert to f32 and any number of
/// views and Pads with zeros.
std::optional<DType> widened_from(const Value* value);

/// Emits the same views and Pads on that array itself.
Value* without_widening(Builder& builder, Value* value);

}  // namespace pliant::passes
