#include "passes/split_reductions.h"

#include <algorithm>
#include <unordered_set>

#include "ir/indexing.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/common/axes.h"
#include "passes/common/blocks.h"
#include "passes/common/regions.h"
#include "passes/fusion/roots.h"

namespace pliant::passes {
namespace {

/// A reduction of a known size is split only into so many parts or more, which repay the compile
/// of a second kernel.
constexpr int64_t kLeastParts = 8;
/// Stands for a kept axis of unknown size. Its real size must not change the order of the sum, as
/// the axis may be a batch that runs in slices.
constexpr int64_t kUnknownSize = 16;
/// One more step in each part of this length costs next to nothing.
constexpr int64_t kLongPart = 64;

/// Whether a kernel that computes `value` must divide an index to undo a Reshape. It avoids the
/// division by nested loops, but only if it loops over the whole axis. So that axis is not split.
bool divides_index(const Value* value) {
  const auto is_inlined = [](const Value* x) {
    return x->op != nullptr && fusion::is_fusible(*x->op) && !fusion::is_long_reduction(*x->op);
  };
  std::unordered_set<const Value*> seen;
  for (std::vector<const Value*> pending = {value}; !pending.empty();) {
    const Value* x = pending.back();
    pending.pop_back();
    if (!is_inlined(x) || !seen.insert(x).second) continue;
    const Op& op = *x->op;
    if (op.code == OpCode::Reshape && op.operands[0]->rank() > x->rank() &&
        !ir::changes_only_unit_axes(op) && is_inlined(op.operands[0])) {
      return true;
    }
    pending.insert(pending.end(), op.operands.begin(), op.operands.end());
  }
  return false;
}

/// The first reduced axis that is long enough to cut, unless a kept axis comes before it. Threads
/// can share that one already, but for a few rows that may be long, or any that certainly are.
std::optional<int64_t> axis_to_split(const Op& reduce, const shape::Facts& facts,
                                     const DeviceTraits& device) {
  const Shape& shape = reduce.operands[0]->shape();
  const bool rows_are_too_few =
      device.few_rows > 0 &&
      (facts.prove_at_most(element_count(reduce.result()->shape()), device.few_rows) ||
       facts.prove_at_most(2 * kLeastParts * device.part_elements,
                           element_count(pick(shape, reduce.axes("axes")))));
  for (const int64_t axis : long_axes(shape)) {
    if (!contains(reduce.axes("axes"), axis)) {
      if (rows_are_too_few) continue;
      break;
    }
    if (!facts.prove_at_most(shape[axis], device.part_lanes - 1)) return axis;
  }
  return std::nullopt;
}

/// Cuts the axis into parts of nearly equal length, so that little of the last one is padding.
Blocks parts_of(const Op& reduce, int64_t axis, int64_t results, const DeviceTraits& device) {
  const Shape& shape = reduce.operands[0]->shape();
  Size slab = results;  // The elements at one index of the axis.
  for (const int64_t other : reduce.axes("axes")) slab *= other == axis ? 1 : shape[other];
  const Size longest = max(floordiv(device.part_elements, max(slab, 1)), 1);
  // Long parts always end in some padding. Otherwise a length that they divide would lose its Pad,
  // and so need another kernel.
  const Size covered = shape[axis] + (longest.constant() >= kLongPart ? 1 : 0);
  Size count = ceildiv(covered, longest);
  if (device.most_parts > 0)
    count =
        min(count, std::clamp<int64_t>(device.enough_work_items / results, 1, device.most_parts));
  const int64_t unit = axis == long_axes(shape).back() ? device.part_lanes : 1;
  return {count, ceildiv(covered, max(count, 1) * unit) * unit};
}

Value* split(Builder& builder, const Op& reduce, const DeviceTraits& device) {
  const shape::Facts& facts = builder.facts();
  const std::optional<OpCode> monoid = ir::as_monoid(reduce.regions[0]);
  const std::optional<int64_t> axis = axis_to_split(reduce, facts, device);
  if (!monoid || !axis) return nullptr;
  Value* x = reduce.operands[0];
  int64_t fixed = 1, results = 1;
  for (const Size& size : reduce.result()->shape()) {
    fixed *= size.constant().value_or(1);
    if (fixed == 0 || fixed > device.enough_work_items) return nullptr;
    results = std::min(results * size.constant().value_or(kUnknownSize), device.part_elements);
  }
  if (facts.prove_at_most(element_count(x->shape()), kLeastParts * device.part_elements - 1) ||
      divides_index(x)) {
    return nullptr;
  }

  const DType dtype = is_half(x->dtype()) ? DType::F32 : x->dtype();
  Value* identity = builder.constant(ir::identity_of(*monoid, dtype));
  Value* parts = cut_into_blocks(builder, builder.convert(x, dtype), *axis,
                                 parts_of(reduce, *axis, results, device), identity);
  Axes within = reduce.axes("axes");
  for (int64_t& other : within) other += other >= *axis ? 1 : 0;
  Value* partial = builder.reduce(*monoid, parts, identity, within);
  int64_t across = position(other_axes(within, parts->rank()), *axis);
  if (!long_axes(pick(partial->shape(), axis_range(0, across))).empty()) {
    // If the rows came first, `fuse` would give both reductions of a row to one team again.
    partial = builder.transpose(partial, join({across}, other_axes({across}, partial->rank())));
    across = 0;
  }
  Value* init = builder.convert(reduce.operands[1], dtype);
  return builder.convert(builder.reduce(*monoid, partial, init, {across}), x->dtype());
}

}  // namespace

void split_reductions(ir::Function& function, const DeviceTraits& device) {
  ir::rewrite(function, [&](Builder& builder, Op& op) -> std::optional<Values> {
    return replacement(op.code == OpCode::Reduce ? split(builder, op, device) : nullptr);
  });
}

}  // namespace pliant::passes
