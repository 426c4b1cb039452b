#include "passes/common/blocks.h"
#include "passes/common/names.h"

namespace pliant::passes {

Value* cut_into_blocks(Builder& builder, Value* x, int64_t axis, const Blocks& blocks,
                       Value* fill) {
  const Size missing = blocks.count * blocks.length - x->shape()[axis];
  return builder.reshape(pad_axis(builder, x, axis, 0, missing, fill),
                         with_axis_as(x->shape(), axis, {blocks.count, blocks.length}));
}

Value* join_blocks(Builder& builder, Value* x, const Size& length, Value* fill) {
  Shape shape = with_axis_as(x->shape(), 1, {});
  shape[0] *= x->shape()[1];
  return pad_axis(builder, builder.reshape(x, shape), 0, 0, length - shape[0], fill);
}

Value* pad_axis(Builder& builder, Value* x, int64_t axis, const Size& low, const Size& high,
                Value* fill) {
  const Sizes none(x->rank(), 0);
  return builder.pad(x, fill, with_axis_as(none, axis, {low}), with_axis_as(none, axis, {high}),
                     none);
}

Shape with_axis_as(Shape shape, int64_t axis, const Sizes& sizes) {
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return shape;
}

}  // namespace pliant::passes
