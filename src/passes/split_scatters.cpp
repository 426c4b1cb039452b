#include "passes/split_scatters.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "passes/common/blocks.h"
#include "passes/common/known_values.h"
#include "passes/common/names.h"
#include "passes/common/regions.h"

namespace pliant::passes {
namespace {

/// A larger target than this would not stay in a thread's cache.
constexpr int64_t kLargestOwnTarget = 1 << 15;
/// A part has this many updates, and at least `kUpdatesPerElement` for each element of its target.
constexpr int64_t kPartUpdates = 1 << 15;
constexpr int64_t kUpdatesPerElement = 8;

Axes shifted(Axes axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

Value* split(Builder& builder, const Op& scatter, OpCode monoid) {
  Value* target = scatter.operands[0];
  Value* indices = scatter.operands[1];
  const DType dtype = target->dtype();
  const int64_t elements = element_count(target->shape()).constant().value_or(INT64_MAX);
  const bool is_exact = !is_float(dtype) || monoid == OpCode::Min || monoid == OpCode::Max;
  if (!is_exact || elements > kLargestOwnTarget || splat_constant(target) == nullptr ||
      !scatter.axes("index_batch_axes").empty() || contains(scatter.axes("window_axes"), 0) ||
      indices->rank() != 2) {
    return nullptr;
  }
  const Size& updates = indices->shape()[0];
  const int64_t longest = std::max(kPartUpdates, kUpdatesPerElement * elements);
  if (builder.facts().prove_at_most(updates, 4 * longest)) return nullptr;

  // The few updates that the parts leave over come last. Padding would cost each update a test.
  const Size count = floordiv(updates, longest) + 1;
  const Size length = floordiv(updates, count);
  const auto cut = [&](Value* x, const Size& start, const Size& size) {
    return builder.slice(x, with_axis_as(Sizes(x->rank(), 0), 0, {start}),
                         with_axis_as(x->shape(), 0, {size}));
  };
  const auto parts_of = [&](Value* x) {
    return builder.reshape(cut(x, 0, count * length), with_axis_as(x->shape(), 0, {count, length}));
  };
  const auto rest_of = [&](Value* x) { return cut(x, count * length, updates - count * length); };
  const auto emit = [&](Values operands, std::vector<ir::Attribute> attributes) {
    std::vector<Block> regions;
    regions.push_back(builder.combiner(monoid, dtype));
    return builder
        .emit(OpCode::Scatter, std::move(operands), std::move(attributes), std::move(regions))
        .result();
  };
  Value* identity = builder.constant(ir::identity_of(monoid, dtype));
  Value* partial =
      emit({builder.splat(identity, join({count}, target->shape())), parts_of(indices),
            parts_of(scatter.operands[2])},
           {shifted(scatter.axes("window_axes")), shifted(scatter.axes("inserted_axes")), Axes{0},
            Axes{0}, shifted(scatter.axes("start_axes"))});
  Value* total = builder.reduce(monoid, partial, builder.constant(*splat_constant(target)), {0});
  return emit({total, rest_of(indices), rest_of(scatter.operands[2])}, scatter.attributes);
}

}  // namespace

void split_scatters(ir::Function& function) {
  ir::rewrite(function, [](Builder& builder, Op& op) -> std::optional<Values> {
    const auto monoid = op.code == OpCode::Scatter ? ir::as_monoid(op.regions[0]) : std::nullopt;
    return replacement(monoid ? split(builder, op, *monoid) : nullptr);
  });
}

}  // namespace pliant::passes
