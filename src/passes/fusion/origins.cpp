#include "passes/fusion/origins.h"

#include <algorithm>
#include <set>

#include "ir/indexing.h"
#include "ir/op_table.h"

namespace pliant::passes::fusion {
namespace {

using ir::Op;
using ir::OpCode;
using ir::Value;

/// For each axis of a value, the long axis of the reading stage whose index it has, or kOther.
using Origins = ir::Axes;
constexpr int64_t kOther = -1;

Origins operand_origins(const Op& op, size_t operand, const Origins& origins,
                        const shape::Facts& facts) {
  const ir::Shape& from = op.operands[operand]->shape();
  const ir::Shape& to = op.result()->shape();
  if (ir::is_elementwise(op.code) || op.code == OpCode::Stage) return origins;
  Origins result(from.size(), kOther);
  const auto keep_where = [&](const auto& is_unchanged) {
    for (int64_t axis = 0; axis < from.size(); ++axis) {
      if (is_unchanged(axis) && facts.prove_equal(from[axis], to[axis]))
        result[axis] = origins[axis];
    }
  };
  const auto listed = [&](int64_t axis) { return std::ranges::count(op.axes("axes"), axis) > 0; };
  switch (op.code) {
    case OpCode::Broadcast:
      for (const int64_t axis : ir::long_axes(from)) result[axis] = origins[op.axes("axes")[axis]];
      break;
    case OpCode::Transpose:
      for (size_t axis = 0; axis < to.size(); ++axis) {
        result[op.axes("permutation")[axis]] = origins[axis];
      }
      break;
    case OpCode::Reshape: {
      const ir::Axes from_axes = ir::long_axes(from);
      const ir::Axes to_axes = ir::long_axes(to);
      for (size_t i = 0; i < std::min(from_axes.size(), to_axes.size()); ++i) {
        if (!facts.prove_equal(from[from_axes[i]], to[to_axes[i]])) break;
        result[from_axes[i]] = origins[to_axes[i]];
      }
      break;
    }
    case OpCode::Reduce:
      for (int64_t axis = 0, kept = 0; axis < from.size(); ++axis) {
        if (!listed(axis)) result[axis] = origins[kept++];
      }
      break;
    case OpCode::Slice:
      keep_where(
          [&](int64_t i) { return op.sizes("start")[i] == 0 && op.sizes("strides")[i] == 1; });
      break;
    case OpCode::Pad:
      keep_where(
          [&](int64_t i) { return op.sizes("low")[i] == 0 && op.sizes("interior")[i] == 0; });
      break;
    case OpCode::Concatenate:
      keep_where([&](int64_t axis) { return axis != op.integer("axis"); });
      break;
    case OpCode::Reverse:
    case OpCode::Windows:
      keep_where([&](int64_t axis) { return !listed(axis); });
      break;
    default:
      break;
  }
  return result;
}

}  // namespace

std::vector<std::pair<const Value*, size_t>> rows_read_by(
    const Op& op, const std::function<bool(const Value*)>& is_inlined, const shape::Facts& facts) {
  std::vector<std::pair<const Value*, size_t>> reads;
  std::set<std::pair<const Value*, Origins>> seen;
  const std::function<void(const Op&, const Origins&)> follow = [&](const Op& reader,
                                                                    const Origins& origins) {
    for (size_t i = 0; i < reader.operands.size(); ++i) {
      const Value* operand = reader.operands[i];
      if (operand->rank() == 0 && is_inlined(operand) && operand->op->operands.empty()) continue;
      const Origins below = operand_origins(reader, i, origins, facts);
      if (!seen.emplace(operand, below).second) continue;
      if (is_inlined(operand)) {
        follow(*operand->op, below);
        continue;
      }
      const ir::Axes axes = ir::long_axes(operand->shape());
      size_t shared = 0;
      while (shared < axes.size() && below[axes[shared]] == shared) ++shared;
      reads.emplace_back(operand, shared);
    }
  };
  Origins origins(op.result()->rank(), kOther);
  int64_t next = 0;
  for (const int64_t axis : ir::long_axes(op.result()->shape())) origins[axis] = next++;
  follow(op, origins);
  return reads;
}

}  // namespace pliant::passes::fusion
