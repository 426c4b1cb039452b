#include "passes/decompose/tree.h"

#include <algorithm>
#include <array>

#include "ir/rewrite.h"
#include "passes/common/axes.h"
#include "passes/common/blocks.h"
#include "passes/common/regions.h"

// The reduced axis is moved to the front. The kernels then vectorise along the other axes if there
// are any, and not along the blocks, of which there may be only one.
namespace pliant::passes {
namespace {

/// The blocks are as long as XLA's, which gives errors like XLA's. Each level is a kernel or two,
/// and an axis of unknown length gets all of them. The last level takes whatever is left, which is
/// more than a block only beyond 2^30 elements in a reduction and 2^28 in a scan.
constexpr int64_t kReductionBlock = 32;
constexpr int kReductionLevels = 6;
constexpr int64_t kScanBlock = 16;
constexpr int kScanLevels = 7;

/// Blocks of at most `longest` elements for a length of 1 or more. No block is empty, and a short
/// axis is one block without padding.
Blocks blocks_of(const Size& length, int64_t longest, const shape::Facts& facts) {
  return {facts.simplify(floordiv(length - 1, longest) + 1), facts.simplify(min(length, longest))};
}

/// A general combiner has no known identity to start a block from or to pad it with. So this wraps
/// it in one whose two sides each end in a flag, and which ignores a side whose flag is false.
Block with_presence_flags(const Builder& around, const Block& combiner) {
  Block flagged;
  std::array<Values, 2> sides;
  std::array<Value*, 2> is_present{};
  for (const int side : {0, 1}) {
    for (const Value* result : combiner.results) {
      sides[side].push_back(flagged.add_argument(result->type));
    }
    is_present[side] = flagged.add_argument({DType::Bool, {}});
  }
  Builder builder = around.in(flagged);
  const Values both =
      apply_to_arrays(builder, combiner, join(sides[0], sides[1]), combiner.results);
  for (size_t i = 0; i < both.size(); ++i) {
    Value* with_right = builder.apply(OpCode::Select, {is_present[0], both[i], sides[1][i]});
    flagged.results.push_back(
        builder.apply(OpCode::Select, {is_present[1], with_right, sides[0][i]}));
  }
  flagged.results.push_back(builder.apply(OpCode::Or, {is_present[0], is_present[1]}));
  return flagged;
}

/// A blocked scan of the first axis. It scans each block, scans the blocks' totals recursively, and
/// combines each element with the total of all earlier blocks.
Values scan(Builder& builder, const Op& op, Values inputs, int levels) {
  const auto in_order = [&](int64_t axis) {
    return emit_reduction(builder, OpCode::Cumulative, op, inputs, {axis, int64_t{0}});
  };
  const Shape shape = inputs[0]->shape();
  const Size& length = shape[0];
  if (levels == 1 || builder.facts().prove_at_most(length, kScanBlock)) return in_order(0);

  // The total of the last block is never needed. With one more element the last block is never
  // full, so an axis that is shorter than a block leaves no totals to scan.
  const Blocks blocks = blocks_of(length + 1, kScanBlock, builder.facts());
  const Values inits = reduction_inits(op);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = cut_into_blocks(builder, inputs[i], 0, blocks, inits[i]);
  }
  Values within = in_order(1);

  Values totals;
  for (Value* x : within) {
    const Sizes start = with_axis_as(Sizes(shape.size(), 0), 0, {0, blocks.length - 1});
    Value* last = builder.slice(x, start, with_axis_as(shape, 0, {blocks.count - 1, 1}));
    totals.push_back(builder.reshape(last, with_axis_as(shape, 0, {blocks.count - 1})));
  }
  Values before = scan(builder, op, totals, levels - 1);
  for (size_t i = 0; i < before.size(); ++i) {
    // A block is shorter than kScanBlock only if it is the only one. So the constant serves here,
    // and the kernel finds an element's block without dividing by a variable.
    Value* repeated = builder.broadcast(pad_axis(builder, before[i], 0, 1, 0, inits[i]),
                                        with_axis_as(shape, 0, {blocks.count, kScanBlock}),
                                        other_axes({1}, std::ssize(shape) + 1));
    before[i] = join_blocks(builder, repeated, length, inits[i]);
    within[i] = join_blocks(builder, within[i], length, inits[i]);
  }
  return apply_to_arrays(builder, op.regions[0], join(before, within), op.regions[0].results);
}

}  // namespace

bool needs_tree(const Op& op) {
  using enum OpCode;
  constexpr std::array kExact = {Constant, Select, Min, Max, Abs, Neg, Convert, Bitcast};
  const auto rounds = [&](const auto& inner) {
    return is_float(inner->result()->dtype()) && std::ranges::count(kExact, inner->code) == 0;
  };
  return !ir::as_monoid(op.regions[0]) && std::ranges::any_of(op.regions[0].ops, rounds);
}

Values reduce_blocks(Builder& builder, const Op& op, Values inputs, int64_t axis,
                     const Blocks& blocks, int64_t lanes) {
  const Values fills = join(reduction_inits(op), {builder.integer(DType::Bool, 0)});
  inputs.push_back(builder.splat(builder.integer(DType::Bool, 1), inputs[0]->shape()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = cut_into_blocks(builder, inputs[i], axis, blocks, fills[i]);
  }
  std::vector<Block> regions;
  regions.push_back(with_presence_flags(builder, op.regions[0]));
  Values results = results_of(builder.emit(OpCode::Reduce, join(inputs, fills),
                                           {Axes{axis + 1}, lanes}, std::move(regions)));
  results.pop_back();
  return results;
}

std::optional<Values> reduce_as_tree(Builder& builder, const Op& reduce) {
  const shape::Facts& facts = builder.facts();
  const Axes& axes = reduce.axes("axes");
  const Size length = element_count(pick(reduce.operands[0]->shape(), axes));
  if (!needs_tree(reduce) || facts.prove_at_most(length, kReductionBlock)) return std::nullopt;

  // The reduced axes become one, and the init is its first element.
  const Shape& shape = reduce.result()->shape();
  const Axes order = join(axes, other_axes(axes, reduce.operands[0]->rank()));
  Values terms = reduced_inputs(reduce);
  for (size_t i = 0; i < terms.size(); ++i) {
    Value* merged = builder.reshape(builder.transpose(terms[i], order), join({length}, shape));
    terms[i] = pad_axis(builder, merged, 0, 1, 0, reduction_inits(reduce)[i]);
  }
  for (int level = 1; terms[0]->shape()[0] != 1; ++level) {
    const Size& left = terms[0]->shape()[0];
    const Blocks blocks =
        level < kReductionLevels ? blocks_of(left, kReductionBlock, facts) : Blocks{1, left};
    terms = reduce_blocks(builder, reduce, terms, 0, blocks);
  }
  for (Value*& result : terms) result = builder.reshape(result, shape);
  return terms;
}

Values scan_as_tree(Builder& builder, const Op& op, int64_t axis, bool reverse) {
  Values arrays = reduced_inputs(op);
  if (!needs_tree(op) || builder.facts().prove_at_most(arrays[0]->shape()[axis], kScanBlock)) {
    return emit_reduction(builder, OpCode::Cumulative, op, arrays, {axis, int64_t{reverse}});
  }
  const auto oriented = [&](Value* x) {
    return reverse ? builder.apply(OpCode::Reverse, {x}, {Axes{0}}) : x;
  };
  const Axes order = join({axis}, other_axes({axis}, arrays[0]->rank()));
  for (Value*& x : arrays) x = oriented(builder.transpose(x, order));
  arrays = scan(builder, op, arrays, kScanLevels);
  for (Value*& x : arrays) x = builder.transpose(oriented(x), inverse(order));
  return arrays;
}

}  // namespace pliant::passes
