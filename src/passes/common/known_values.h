#pragma once

#include <optional>

#include "passes/common/names.h"

/// What is known about the elements of a value before the program runs. A splat is an array whose
/// elements are all one scalar.
///
/// An Iota of `i32[n]` has the range `[0, n - 1]`, and a splat of the size `n` has `[n, n]`. So
/// `decide` finds that `iota < n` is true everywhere, and the mask need not be computed.
namespace pliant::passes {

/// The value that a chain of Broadcasts repeats, or else `value` itself.
Value* broadcast_source(Value* value);

/// The scalar constant that every element is, or null.
const Tensor* splat_constant(Value* value);
/// That constant as a number. Large integers are rounded.
std::optional<double> splat_number(Value* value);

/// An element of a tensor of integers or bools. Gives nothing for one that 63 bits cannot hold.
std::optional<int64_t> integer_at(const Tensor& tensor, int64_t index);

/// Whether an integer of that type holds the size without wrapping around. As in JAX's own shape
/// arithmetic, 32 bits are taken to hold a few lengths of axes, but not their products.
bool fits(const Size& size, DType dtype, const shape::Facts& facts);

/// The size that every element is, exactly.
std::optional<Size> as_size(Value* value, const shape::Facts& facts);

using Range = shape::Interval<Size>;

/// Bounds on the elements of a value that is a size, an Iota or an i32 that is clipped at 0.
std::optional<Range> range_of(Value* value, const shape::Facts& facts);

/// The result of Eq, Ne, Lt or Le, if it is proved the same for all values in the ranges.
std::optional<bool> decide(OpCode comparison, const Range& a, const Range& b,
                           const shape::Facts& facts);

/// Whether the interpreter can run the op without the value of any symbol.
bool is_static(const Op& op);

}  // namespace pliant::passes
