#include "passes/matmuls/narrow_operands.h"

#include "ir/op_table.h"
#include "passes/common/known_values.h"

namespace pliant::passes {
namespace {

using Bounds = shape::Interval<int64_t>;

/// This keeps the search short, and the bounds far from overflowing.
constexpr int kMostSums = 3;

bool is_view_or_zero_pad(const Value* value) {
  const Op* pad = ir::made_by(value, OpCode::Pad);
  return ir::is_view(value) || (pad != nullptr && splat_number(pad->operands[1]) == 0);
}

std::optional<Bounds> bounds_within(const Value* value, int sums) {
  if (!is_integer(value->dtype()) || bit_width(value->dtype()) > 32) return std::nullopt;
  if (bit_width(value->dtype()) < 32) return bounds_of(value->dtype());
  const Op* op = value->op;
  if (op == nullptr) return std::nullopt;
  if (op->code == OpCode::Constant && value->rank() == 0) {
    const int64_t number = *integer_at(op->tensor("value"), 0);
    return Bounds{number, number};
  }
  if (ir::is_view(value) || op->code == OpCode::Convert)
    return bounds_within(op->operands[0], sums);
  if (is_view_or_zero_pad(value)) {
    const std::optional<Bounds> inside = bounds_within(op->operands[0], sums);
    if (!inside) return std::nullopt;
    return Bounds{std::min<int64_t>(inside->low, 0), std::max<int64_t>(inside->high, 0)};
  }
  if (sums == 0 || (op->code != OpCode::Add && op->code != OpCode::Sub)) return std::nullopt;
  const std::optional<Bounds> a = bounds_within(op->operands[0], sums - 1);
  const std::optional<Bounds> b = bounds_within(op->operands[1], sums - 1);
  if (!a || !b) return std::nullopt;
  return op->code == OpCode::Add ? *a + *b : *a - *b;
}

}  // namespace

Operand untransposed(Value* value, Axes labels) {
  while (const Op* transpose = ir::made_by(value, OpCode::Transpose)) {
    value = transpose->operands[0];
    labels = pick(labels, inverse(transpose->axes("permutation")));
  }
  return {value, std::move(labels)};
}

std::optional<DType> widened_from(const Value* value) {
  while (is_view_or_zero_pad(value)) value = value->op->operands[0];
  const Op* convert = ir::made_by(value, OpCode::Convert);
  if (convert == nullptr || value->dtype() != DType::F32) return std::nullopt;
  const DType source = convert->operands[0]->dtype();
  return is_half(source) ? std::optional(source) : std::nullopt;
}

std::optional<Bounds> integer_bounds(const Value* value) { return bounds_within(value, kMostSums); }

Bounds bounds_of(DType dtype) {
  const int64_t count = int64_t{1} << bit_width(dtype);
  return is_signed(dtype) ? Bounds{-count / 2, count / 2 - 1} : Bounds{0, count - 1};
}

Value* narrowed(Builder& builder, Value* value, DType dtype) {
  if (!is_view_or_zero_pad(value)) {
    const Op* convert = ir::made_by(value, OpCode::Convert);
    const bool undoes = convert != nullptr && convert->operands[0]->dtype() == dtype;
    return undoes ? convert->operands[0] : builder.convert(value, dtype);
  }
  const Op& op = *value->op;
  Values operands = {narrowed(builder, op.operands[0], dtype)};
  if (op.code == OpCode::Pad) operands.push_back(builder.integer(dtype, 0));
  return builder.apply(op.code, std::move(operands), op.attributes);
}

}  // namespace pliant::passes
