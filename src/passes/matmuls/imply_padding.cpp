#include "passes/matmuls/imply_padding.h"

#include <algorithm>
#include <unordered_set>

#include "ir/matmuls/margins.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/common/axes.h"
#include "passes/common/known_values.h"

namespace pliant::passes {
namespace {

using Uses = std::unordered_map<const Value*, int>;

bool pads_with_zeros(const Op& pad) {
  const Tensor* value = splat_constant(pad.operands[1]);
  return value != nullptr && *value == Tensor::zeros(value->dtype, value->dims) &&
         std::ranges::all_of(pad.sizes("interior"), is_zero);
}

/// The Pad whose windows are the Dot's left operand and nothing else's.
Op* pad_of(const Op& dot, const std::unordered_set<const Op*>& local, const Uses& uses) {
  bool has_windows = false;
  for (const Value* x = dot.operands[0]; local.contains(x->op) && uses.at(x) == 1;
       x = x->op->operands[0]) {
    const OpCode code = x->op->code;
    if (code == OpCode::Pad) return has_windows && pads_with_zeros(*x->op) ? x->op : nullptr;
    if (code != OpCode::Windows && code != OpCode::Reshape && code != OpCode::Transpose) break;
    has_windows |= code == OpCode::Windows;
  }
  return nullptr;
}

/// Whether the sum only runs over a few taps along each border, so that most rows meet none. In
/// the gradient of a filter it runs over the whole image.
bool has_short_taps(const Op& dot, const ir::Border& border, const Op& pad) {
  constexpr int64_t kLongestFilter = 7;
  const Value& windows = *dot.operands[0];
  const bool has_channels = is_zero(pad.sizes("low").back()) && is_zero(pad.sizes("high").back());
  const Size term = dot.integer("words") != 0 ? windows.shape().back() : 1;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    const Size& length = windows.shape()[axis];
    const bool is_summed = dot.axes("lhs_labels")[axis] >= dot.result()->rank();
    const bool is_channel = has_channels && border.strides[axis] == term &&
                            length * term == pad.result()->shape().back();
    if (is_summed && !is_channel && border.strides[axis] != 0 &&
        length.constant().value_or(INT64_MAX) > kLongestFilter)
      return false;
  }
  return true;
}

void imply_in(Block& block, const Uses& uses, const shape::Facts& facts) {
  std::unordered_set<const Op*> local;
  for (const auto& op : block.ops) {
    local.insert(op.get());
    if (ir::is_control_flow(op->code)) {
      for (Block& region : op->regions) imply_in(region, uses, facts);
    }
    Op* const pad = op->code == OpCode::Dot ? pad_of(*op, local, uses) : nullptr;
    if (pad == nullptr) continue;
    pad->code = OpCode::Margin;
    const auto borders = ir::borders_of(*op, *pad, facts);
    const auto is_rare = [&](const ir::Border& border) {
      return has_short_taps(*op, border, *pad);
    };
    if (borders && std::ranges::all_of(*borders, is_rare)) {
      pad->operands.pop_back();
      pad->attributes.pop_back();
    } else {
      pad->code = OpCode::Pad;
    }
  }
}

}  // namespace

void imply_padding(ir::Function& function) {
  bool has_windows = false;
  ir::walk(function.body, [&](const Op& op) { has_windows |= op.code == OpCode::Windows; });
  if (!has_windows) return;
  imply_in(function.body, ir::count_uses(function.body), function.facts);
  ir::remove_dead_ops(function.body);
}

}  // namespace pliant::passes
