#include "passes/arg_extrema.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/element.h"
#include "ir/formula.h"
#include "ir/reference/scalars.h"
#include "passes/common/known_values.h"
#include "passes/common/names.h"

namespace pliant::passes {
namespace {

using ir::Element;
using ir::formula::Array;

/// The lanes go across shorter rows than this, and need no other form.
constexpr int64_t kLongRow = 48;

enum class Extremum : uint8_t { Least, Greatest };

/// Whether the combiner only compares values with values and indices with indices, and chooses by
/// that. Then a few examples show what it does for all numbers.
bool only_compares(const Block& combiner) {
  const auto are_both = [&](const Values& operands, size_t kind) {
    return std::ranges::all_of(operands, [&](const Value* x) {
      return x == combiner.arguments[kind].get() || x == combiner.arguments[kind + 2].get();
    });
  };
  return std::ranges::all_of(combiner.ops, [&](const auto& op) {
    using enum OpCode;
    if (op->code == Eq || op->code == Ne || op->code == Lt || op->code == Le) {
      return are_both(op->operands, 0) || are_both(op->operands, 1);
    }
    const bool is_logic =
        op->code == And || op->code == Or || op->code == Not || op->code == Constant;
    return op->code == Select || (is_logic && op->result()->dtype() == DType::Bool);
  });
}

/// Whether the reduction gives the index of the first NaN, or else of the first such extremum.
bool finds(const Op& reduce, Extremum extremum) {
  const DType dtype = reduce.result(0)->dtype(), index_type = reduce.result(1)->dtype();
  std::vector<Element> worst_first = {Element::lowest(dtype), Element::highest(dtype)};
  if (extremum == Extremum::Least) std::ranges::reverse(worst_first);
  if (is_float(dtype)) worst_first.push_back(Element::from_real(dtype, NAN));
  const Tensor* init = splat_constant(reduce.operands[2]);
  if (init == nullptr || *init != ir::scalar_tensor(worst_first[0]) ||
      splat_number(reduce.operands[3]) != 0) {
    return false;
  }

  const shape::Bindings no_sizes;
  ir::reference::ScalarFunction combine(reduce.regions[0], no_sizes);
  const Element early = Element::from_integer(index_type, 2),
                late = Element::from_integer(index_type, 3);
  for (size_t left = 0; left < worst_first.size(); ++left) {
    for (size_t right = 0; right < worst_first.size(); ++right) {
      // The init has the same index as the first element.
      for (const Element next : {early, late}) {
        const auto chosen = combine(std::array{worst_first[left], early, worst_first[right], next});
        if (chosen[0].bits != worst_first[std::max(left, right)].bits ||
            chosen[1].bits != (right > left ? next : early).bits) {
          return false;
        }
      }
    }
  }
  return true;
}

/// Whether each element is its own index along the axis.
bool counts_along(const Value* indices, int64_t axis, const shape::Facts& facts) {
  const DType dtype = indices->dtype();
  const Size& length = indices->shape()[axis];
  if (!is_integer(dtype) || !fits(length, dtype, facts)) return false;
  if (const Op* broadcast = ir::made_by(indices, OpCode::Broadcast)) {
    const Value* source = broadcast->operands[0];
    const int64_t inner = position(broadcast->axes("axes"), axis);
    return inner < source->rank() && source->shape()[inner] == length &&
           counts_along(source, inner, facts);
  }
  const Op* iota = ir::made_by(indices, OpCode::Iota);
  return iota != nullptr && iota->integer("axis") == axis;
}

/// Gives i32s that are equal where the values compare equal, and lower where they are better.
Array rank_of(Array x, Extremum extremum) {
  const auto oriented = [&](Array rising) {
    return extremum == Extremum::Greatest ? ~rising : rising;
  };
  if (x.dtype() == DType::U32) return oriented(x.bitcast(DType::I32) ^ INT32_MIN);
  if (!is_float(x.dtype())) return oriented(x.convert(DType::I32));
  const Array wide = x.convert(DType::F32);
  // Both zeros and all denormal numbers compare equal.
  const Array rising = equal(wide, 0).select(0, wide).apply(OpCode::OrderKey);
  return is_nan(wide).select(INT32_MIN, oriented(rising));
}

Value* packed_index(Builder& builder, const Op& reduce, Extremum extremum) {
  const Size& length = reduce.operands[0]->shape()[reduce.axes("axes")[0]];
  if (byte_width(reduce.result(0)->dtype()) > 4 ||
      (byte_width(reduce.result(1)->dtype()) > 4 &&
       !builder.facts().prove_at_most(length, UINT32_MAX))) {
    return nullptr;
  }
  const auto key_of = [&](Value* values, Value* indices) {
    const Array rank = rank_of({builder, values}, extremum).convert(DType::I64);
    return ((rank << 32) | Array(builder, indices).convert(DType::I64)).value();
  };
  Value* keys = key_of(reduce.operands[0], reduce.operands[1]);
  Value* init = key_of(reduce.operands[2], reduce.operands[3]);
  Value* least = builder.reduce(OpCode::Min, keys, init, reduce.axes("axes"));
  return builder.convert(builder.convert(least, DType::U32), reduce.result(1)->dtype());
}

Value* searched_index(Builder& builder, const Op& reduce, Extremum extremum) {
  const Array x(builder, reduce.operands[0]);
  const Shape& shape = x.value()->shape();
  const int64_t axis = reduce.axes("axes")[0];
  if (builder.facts().prove_at_most(shape[axis], kLongRow - 1) || axis != long_axes(shape).back())
    return nullptr;
  Value* best = builder.reduce(extremum == Extremum::Least ? OpCode::Min : OpCode::Max, x.value(),
                               reduce.operands[2], {axis});
  Array is_best = equal(
      x, Array(builder, builder.broadcast(best, shape, other_axes({axis}, std::ssize(shape)))));
  if (is_float(x.dtype())) is_best = is_best | is_nan(x);
  Value* length = builder.size_value(reduce.result(1)->dtype(), shape[axis]);
  const Array places =
      is_best.select({builder, reduce.operands[1]}, {builder, builder.splat(length, shape)});
  return builder.reduce(OpCode::Min, places.value(), length, {axis});
}

/// `index_of` gives the new form of the index, or null to keep the reduction.
void rewrite_arg_extrema(ir::Function& function,
                         Value* (*index_of)(Builder&, const Op&, Extremum)) {
  const auto uses = ir::count_uses(function.body);
  ir::rewrite(function, [&](Builder& builder, Op& op) -> std::optional<Values> {
    if (op.code != OpCode::Reduce || op.results.size() != 2 || op.axes("axes").size() != 1 ||
        uses.contains(op.result(0)) ||
        !counts_along(op.operands[1], op.axes("axes")[0], builder.facts()) ||
        !only_compares(op.regions[0])) {
      return std::nullopt;
    }
    for (const Extremum extremum : {Extremum::Least, Extremum::Greatest}) {
      if (Value* index = finds(op, extremum) ? index_of(builder, op, extremum) : nullptr) {
        Value* unused = builder.splat(op.operands[2], op.result()->shape());
        return Values{unused, index};
      }
    }
    return std::nullopt;
  });
}

}  // namespace

void pack_arg_extrema(ir::Function& function) { rewrite_arg_extrema(function, packed_index); }
void search_arg_extrema(ir::Function& function) { rewrite_arg_extrema(function, searched_index); }

}  // namespace pliant::passes
