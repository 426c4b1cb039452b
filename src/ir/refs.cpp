#include <algorithm>

#include "ir/inference.h"

namespace pliant::ir {
namespace {

void check_window(Checker& check, const Shape& window, size_t first_start) {
  const Type& x = check.operand(0);
  check.starts(first_start);
  check.expect(window.size() == x.rank(), "a window of rank {} does not fit rank {}", window.size(),
               x.rank());
  check.rising_axes("before", x.rank());
  const Axes& beyond = check.rising_axes("beyond", x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    check.expect(check.operand(first_start + axis).dtype == DType::I32, "a start must be an i32");
    if (std::ranges::count(beyond, axis) == 0)
      check.at_most(window[axis], x.shape[axis], "the size of the window");
  }
}

}  // namespace

Types infer_empty(Checker& check) {
  const Types& types = check.op().types("type");
  check.expect(types.size() == 1 && is_native(types[0].dtype),
               "it gives one array of a native type");
  for (const Size& size : types[0].shape) check.at_least(size, 0, "a size");
  return types;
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

Types infer_assert(Checker& check) {
  check.same_type(check.operand(0), {DType::Bool, {}});
  for (size_t i = 1; i < check.op().operands.size(); ++i)
    check.same_type(check.operand(i), {DType::I32, {}});
  return {};
}

}  // namespace pliant::ir
