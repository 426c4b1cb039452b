#include "passes/decompose/decompose.h"

#include <algorithm>

#include "ir/op_table.h"
#include "ir/reference/interpreter.h"
#include "ir/rewrite.h"
#include "passes/common/axes.h"
#include "passes/common/known_values.h"
#include "passes/common/regions.h"
#include "passes/decompose/convolution.h"
#include "passes/decompose/sort.h"
#include "passes/decompose/tree.h"

namespace pliant::passes {

namespace {

/// Whether combining the inits with themselves gives them again. Then it does not matter how many
/// of them a window's padding adds.
bool inits_are_idempotent(const Builder& builder, const Op& reduction) {
  const std::optional<OpCode> monoid = ir::as_monoid(reduction.regions[0]);
  if (monoid && monoid != OpCode::Add && monoid != OpCode::Mul && monoid != OpCode::Xor)
    return true;

  std::vector<Tensor> inits;
  for (Value* init : reduction_inits(reduction)) {
    const Tensor* scalar = splat_constant(init);
    if (scalar == nullptr) return false;
    inits.push_back(*scalar);
  }
  Block scratch;
  Builder probe = builder.in(scratch);
  emit_reduction(probe, OpCode::Reduce, reduction, reduction_inits(reduction), {Axes{}});
  const Op& combine = *scratch.ops.back();
  return is_static(combine) && ir::interpret(combine, join(inits, inits), {}) == inits;
}

/// JAX writes a running sum as a ReduceWindow whose windows are the prefixes or the suffixes of
/// `axis`. This matches that, and makes it a scan.
std::optional<Values> as_cumulative(Builder& builder, const Op& op, int64_t axis,
                                    bool makes_trees) {
  const shape::Facts& facts = builder.facts();
  const auto& low = op.sizes("low");
  const auto& high = op.sizes("high");
  const Size& window = op.sizes("window")[axis];
  const bool reverse = !facts.prove_equal(high[axis], 0);
  Sizes padding(low.size(), 0);
  padding[axis] = window - 1;
  const bool matches = facts.prove_equal(reverse ? high : low, padding) &&
                       facts.prove_equal(reverse ? low : high, Sizes(low.size(), 0)) &&
                       facts.prove_at_most(op.operands[0]->shape()[axis], window) &&
                       is_unit(op.sizes("strides")[axis]) &&
                       is_unit(op.sizes("window_dilations")[axis]) &&
                       std::ranges::all_of(op.sizes("input_dilations"), is_unit);
  if (!matches || !inits_are_idempotent(builder, op)) return std::nullopt;
  if (makes_trees) return scan_as_tree(builder, op, axis, reverse);
  return emit_reduction(builder, OpCode::Cumulative, op, reduced_inputs(op),
                        {axis, int64_t{reverse}});
}

Values decompose_reduce_window(Builder& builder, const Op& op, bool makes_trees) {
  const int64_t rank = op.result()->rank();
  const Sizes& window = op.sizes("window");
  const Sizes& strides = op.sizes("strides");
  Axes axes = axis_range(0, rank);
  std::erase_if(axes, [&](int64_t i) { return is_unit(window[i]) && is_unit(strides[i]); });
  if (axes.size() == 1) {
    if (std::optional<Values> running = as_cumulative(builder, op, axes[0], makes_trees))
      return *running;
  }

  Values inputs = reduced_inputs(op);
  const Values inits = reduction_inits(op);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value* padded = builder.pad(inputs[i], inits[i], op.sizes("low"), op.sizes("high"),
                                gaps(op.sizes("input_dilations")));
    inputs[i] = builder.apply(
        OpCode::Windows, {padded},
        {axes, pick(window, axes), pick(strides, axes), pick(op.sizes("window_dilations"), axes)});
  }
  return emit_reduction(builder, OpCode::Reduce, op, std::move(inputs),
                        {axis_range(rank, rank + std::ssize(axes))});
}

void decompose_ops(ir::Function& function, bool makes_trees) {
  ir::rewrite(function, [&](Builder& builder, Op& op) -> std::optional<Values> {
    switch (op.code) {
      case OpCode::Convolution:
        return Values{decompose_convolution(builder, op)};
      case OpCode::ReduceWindow:
        return decompose_reduce_window(builder, op, makes_trees);
      case OpCode::Reduce:
        return makes_trees ? reduce_as_tree(builder, op) : std::nullopt;
      case OpCode::Sort:
        return decompose_sort(builder, op);
      case OpCode::TopK:
        return decompose_top_k(builder, op);
      default:
        return std::nullopt;
    }
  });
}

}  // namespace

void decompose(ir::Function& function) { decompose_ops(function, true); }

void decompose_without_trees(ir::Function& function) { decompose_ops(function, false); }

}  // namespace pliant::passes
