#include <array>
#include <list>
#include <numeric>

#include "ir/reference/ops.h"

namespace pliant::ir::reference {
namespace {

/// Takes the keys of two elements, as `(a0, b0, a1, b1, ...)`.
using Comparator = std::function<bool(const Elements&)>;

Comparator region_comparator(const Call& call) {
  return [compare = call.region()](const Elements& keys) mutable {
    return compare(keys).front().bits != 0;
  };
}

bool is_lexically_less(const Elements& keys) {
  for (size_t k = 0; k < keys.size(); k += 2) {
    if (keys[k] != keys[k + 1]) return keys[k].as_signed() < keys[k + 1].as_signed();
  }
  return false;
}

bool is_greater_in_total_order(const Elements& keys) {
  std::array pair = {keys[1], keys[0]};
  for (Element& key : pair) {
    if (is_float(key.dtype)) key = evaluate(OpCode::OrderKey, {&key, 1}, key.dtype);
  }
  return evaluate(OpCode::Lt, pair, DType::Bool).bits != 0;
}

/// The i32 positions along `axis` that put the operands in stable order, as many as fit the result.
Tensor sorted_order(const Call& call, int64_t axis, const Comparator& comes_before) {
  Tensor result = Tensor::zeros(DType::I32, call.result_dims());
  Elements keys(2 * call.in.size());
  for_each_line(result.dims, axis, [&](Index i) {
    std::list<int64_t> order(call.in[0].dims[axis]);
    std::iota(order.begin(), order.end(), 0);
    order.sort([&](int64_t a, int64_t b) {
      for (size_t k = 0; k < keys.size(); ++k) {
        i[axis] = k % 2 == 0 ? a : b;
        keys[k] = get(call.in[k / 2], i);
      }
      return comes_before(keys);
    });
    for (i[axis] = 0; i[axis] < result.dims[axis]; ++i[axis]) {
      set(result, i, Element::from_integer(DType::I32, order.front()));
      order.pop_front();
    }
  });
  return result;
}

Tensor permuted(const Tensor& x, const Tensor& order, int64_t axis) {
  return select_from(x, order.dims, [&](const Index& i, Index& from) {
    from = i;
    from[axis] = get(order, i).as_signed();
  });
}

}  // namespace

Tensors sort(const Call& call) {
  const int64_t axis = call.op.integer("axis");
  const Tensor order = sorted_order(call, axis, region_comparator(call));
  Tensors results;
  for (const Tensor& input : call.in) results.push_back(permuted(input, order, axis));
  return results;
}

Tensors top_k(const Call& call) {
  const int64_t axis = call.op.result()->rank() - 1;
  const Tensor order = sorted_order(call, axis, is_greater_in_total_order);
  return {permuted(call.in[0], order, axis), order};
}

Tensor arg_sort(const Call& call) {
  return sorted_order(call, call.op.result()->rank() - 1,
                      call.op.regions.empty() ? is_lexically_less : region_comparator(call));
}

Tensor compact(const Call& call) {
  const Tensor& mask = call.in[0];
  Tensor indices = Tensor::zeros(DType::I32, {evaluate(call.op.size("count"), call.sizes)});
  int64_t found = 0;
  for (int32_t i = 0; i < mask.dims[0] && found < indices.dims[0]; ++i) {
    if (load(mask, i).bits != 0) indices.elements<int32_t>()[found++] = i;
  }
  return indices;
}

}  // namespace pliant::ir::reference
