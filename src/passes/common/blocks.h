#pragma once

#include "ir/builder.h"
#include "ir/ir.h"

namespace pliant::passes {

/// A way to cut an axis into `count` blocks of `length` elements, which together cover it.
struct Blocks {
  ir::Size count, length;
};

/// Pads the end of `axis` with `fill`, and makes two axes of it: the blocks, and the place within
/// one. So 2 blocks of 3 turn `[a, b, c, d, e]` into `[[a, b, c], [d, e, fill]]`.
ir::Value* cut_into_blocks(ir::Builder& builder, ir::Value* x, int64_t axis, const Blocks& blocks,
                           ir::Value* fill);

/// Undoes `cut_into_blocks` for a first axis of that length.
ir::Value* join_blocks(ir::Builder& builder, ir::Value* x, const ir::Size& length, ir::Value* fill);

/// Pads one axis with `fill`. A negative amount removes elements.
ir::Value* pad_axis(ir::Builder& builder, ir::Value* x, int64_t axis, const ir::Size& low,
                    const ir::Size& high, ir::Value* fill);

/// The shape with its axis `axis` replaced by `sizes`.
ir::Shape with_axis_as(ir::Shape shape, int64_t axis, const ir::Sizes& sizes);

}  // namespace pliant::passes
