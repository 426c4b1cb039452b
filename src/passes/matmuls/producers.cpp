#include "passes/matmuls/producers.h"

#include <algorithm>
#include <array>

#include "ir/indexing.h"
#include "ir/op_table.h"
#include "passes/common/known_values.h"

namespace pliant::passes {
namespace {

constexpr double kUnknownSize = 1024;
/// Bounds a kernel's size, and the time that each matmul's search takes.
constexpr size_t kMostValues = 160;
/// A Concatenate may have to load from all parts for each element.
constexpr size_t kMostParts = 8;
constexpr double kLeastCompression = 0.8;

bool only_decodes(const Op& op) {
  if (ir::is_view(op.code) || op.code == OpCode::Pad || op.code == OpCode::Bitcast) return true;
  if (op.operands.empty()) return op.code == OpCode::Iota || op.result()->rank() == 0;
  if (op.code == OpCode::Convert)
    return byte_width(op.result()->dtype()) >= byte_width(op.operands[0]->dtype());
  return ir::is_elementwise(op.code) && is_integer(op.result()->dtype()) &&
         op.operands.size() == 2 && splat_constant(op.operands[1]) != nullptr;
}

bool is_within(const Op& op, Producer::Reach reach) {
  if (!can_be_in_matmul(op)) return false;
  if (reach == Producer::Reach::Views) return ir::is_view(op.code);
  if (reach == Producer::Reach::Slices)
    return ir::is_view(op.code) || op.code == OpCode::DynamicSlice;
  if (only_decodes(op)) return true;
  return reach == Producer::Reach::Whole &&
         (ir::is_elementwise(op.code) || op.code == OpCode::Gather ||
          op.code == OpCode::DynamicSlice ||
          (op.code == OpCode::Concatenate && op.operands.size() <= kMostParts));
}

/// Whether the operand has fewer elements than the op makes of it, or only says where to look.
bool is_small_operand(const Op& op, size_t operand) {
  switch (op.code) {
    case OpCode::Broadcast:
      return !ir::keeps_order(op);
    case OpCode::Gather:
      return operand == 0;
    case OpCode::Pad:
    case OpCode::DynamicSlice:
      return operand > 0;
    default:
      return false;
  }
}

}  // namespace

double volume_of(const Shape& shape) {
  double volume = 1;
  for (const Size& size : shape) volume *= size.is_constant() ? size.offset() : kUnknownSize;
  return volume;
}

bool can_be_in_matmul(const Op& op) {
  using enum OpCode;
  constexpr std::array kInLibrary = {Sin, Cos, Tan, Atan2, Cbrt, Pow, Erf, Rem};
  return ir::can_be_in_kernel(op.code) &&
         (std::ranges::count(kInLibrary, op.code) == 0 || !is_float(op.result()->dtype()));
}

void Producer::visit(Value* value, Reach reach, double volume) {
  if (!seen_.insert(value).second) return;
  volume = std::min(volume, volume_of(value->shape()));
  const Op* op = value->op;
  is_too_long_ |= seen_.size() > kMostValues;
  if (op == nullptr || seen_.size() > kMostValues || !is_within(*op, reach)) {
    sources.push_back(value);
    bytes_read_ += volume * byte_width(value->dtype());
    return;
  }
  for (size_t i = 0; i < op->operands.size(); ++i)
    visit(op->operands[i], is_small_operand(*op, i) ? std::min(reach, Reach::Decoding) : reach,
          volume);
  if (ir::is_elementwise(op->code)) instructions_ += ir::instruction_cost(op->code);
  ops.push_back(op);
}

bool Producer::is_compressed(const Value* value, DType dtype) const {
  const auto is_narrow_array = [&](const Value* source) {
    return source->rank() > 0 && byte_width(source->dtype()) < byte_width(dtype);
  };
  const auto unpacks = [&](const Op* op) {
    return op->code == OpCode::ShiftRightLogical || op->code == OpCode::ShiftRightArithmetic;
  };
  return bytes_read_ < kLeastCompression * volume_of(value->shape()) * byte_width(dtype) &&
         (std::ranges::any_of(sources, is_narrow_array) || std::ranges::any_of(ops, unpacks));
}

bool is_decompressed(Value* value, DType dtype, Producer::Reach reach) {
  const Producer producer(value, reach);
  return producer.is_cheap(kMostDecodingInstructions) && producer.is_compressed(value, dtype);
}

}  // namespace pliant::passes
