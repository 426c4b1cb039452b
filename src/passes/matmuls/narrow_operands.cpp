#include "passes/matmuls/narrow_operands.h"

#include "ir/op_table.h"
#include "passes/common/known_values.h"

namespace pliant::passes {
namespace {

bool is_view_or_zero_pad(const Value* value) {
  const Op* pad = ir::made_by(value, OpCode::Pad);
  return ir::is_view(value) || (pad != nullptr && splat_number(pad->operands[1]) == 0);
}

}  // namespace

std::optional<DType> widened_from(const Value* value) {
  while (is_view_or_zero_pad(value)) value = value->op->operands[0];
  const Op* convert = ir::made_by(value, OpCode::Convert);
  if (convert == nullptr || value->dtype() != DType::F32) return std::nullopt;
  const DType source = convert->operands[0]->dtype();
  return is_half(source) ? std::optional(source) : std::nullopt;
}

Value* without_widening(Builder& builder, Value* value) {
  const Op& op = *value->op;
  if (op.code == OpCode::Convert) return op.operands[0];
  Values operands = {without_widening(builder, op.operands[0])};
  if (op.code == OpCode::Pad) operands.push_back(builder.integer(operands[0]->dtype(), 0));
  return builder.apply(op.code, std::move(operands), op.attributes);
}

}  // namespace pliant::passes
