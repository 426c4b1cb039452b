#pragma once

#include <optional>
#include <vector>

#include "ir/indexing.h"

/// Implicit padding for a convolution that has become a Dot. A Margin stands for zeros around an
/// array without storing them, so the matmul kernels must tell from an element's index whether it
/// is such a zero. A Border is that test for one padded axis.
///
/// With `%p = margin %x low=[1, 0] high=[1, 0]` of `f32[n, 8]`, position `t` of window `i` is row
/// `i + t - 1` of `%x`. Its channel `c` is a zero unless `0 <= -8 + 8*i + 8*t + c < 8*n`. That is a
/// Border with the offset -8, the limit `8*n`, and the strides 8, 8 and 1 for `i`, `t` and `c`.
namespace pliant::ir {

inline constexpr size_t kMostBorders = 3;

/// For one padded axis: the element at the index `i` is a zero unless
/// `0 <= offset + sum(i * strides) < limit`. The strides are those of the array in memory, so two
/// axes that the matmul can treat as one can mostly be one in this test too.
struct Border {
  Size offset, limit;
  Sizes strides;
};

/// The Margin that `value` is a view of, or null.
const Op* margin_below(const Value* value);

/// The borders of the left operand of a Dot or a DotFusion, which is a view of `margin`. Gives
/// nothing if the matmul kernels cannot read it: the margin must be around a dense array that is
/// contiguous along a summed axis, and be the same for all columns and all matrices of a batch.
std::optional<std::vector<Border>> borders_of(const Op& matmul, const Op& margin,
                                              const shape::Facts& facts);

}  // namespace pliant::ir
