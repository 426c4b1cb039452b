#include "passes/cuda/parallelize_scans.h"

#include <algorithm>
#include <bit>

#include "ir/indexing.h"
#include "passes/common/axes.h"
#include "passes/common/blocks.h"
#include "passes/common/emit_if_proved.h"
#include "passes/common/regions.h"
#include "passes/decompose/tree.h"

namespace pliant::passes::cuda {
namespace {

constexpr int64_t kWarp = 32;
/// With four loads each in flight, so many threads keep the memory of an H100 busy.
constexpr int64_t kEnoughThreads = 1 << 17;
/// A shorter part would not repay the launches for the totals. A warp takes the first in four
/// rounds of loads, and a thread takes the second in 16.
constexpr int64_t kWarpPart = 512;
constexpr int64_t kThreadPart = 64;
/// A thread applies a combiner that rounds to no more elements than this, in a scan and in a
/// reduction, unless the axis is longer than `kLongestTree`. docs/numerics.md promises as much.
constexpr int64_t kRoundingScanPart = 16;
constexpr int64_t kRoundingReducePart = 32;
constexpr int64_t kLongestTree = int64_t{1} << 28;
/// A reduction of at most so many elements stays on one thread, where it can fuse with its readers.
constexpr int64_t kShortReduction = 32;
/// An axis counts as contiguous if its elements are no farther apart than this.
constexpr int64_t kLargestStride = 4;

/// How one level of the tree over an axis is computed.
struct Level {
  int64_t lanes = 1;
  std::optional<Size> part;  ///< its length, unless this is the last level
  int64_t most_parts = 1;
};

/// Into which parts the first level cuts the axis.
enum class Parts : uint8_t { Growing, Shortest, None };

class Parallelizer {
 public:
  Parallelizer(Builder& builder, const Op& op, int64_t axis, Parts parts)
      : builder_(builder),
        op_(op),
        axis_(axis),
        parts_(parts),
        monoid_(ir::as_monoid(op.regions[0])) {}

  Values reduce(Values terms) const {
    Level level = first_level(terms[0]->shape());
    while (level.part) {
      const Size length = terms[0]->shape()[axis_];
      const Blocks parts = {simplified(ceildiv(length, *level.part)),
                            simplified(min(length, *level.part))};
      terms = reduce_blocks(builder_, op_, terms, axis_, parts, level.lanes);
      level = short_parts(level.most_parts);
    }
    return emit_reduction(builder_, OpCode::Reduce, op_, terms, {Axes{axis_}, level.lanes});
  }

  Values scan() const {
    const Values terms = reduced_inputs(op_);
    return scan(terms, reduction_inits(op_), op_.integer("reverse"),
                first_level(terms[0]->shape()));
  }

 private:
  Size simplified(const Size& size) const { return builder_.facts().simplify(size); }

  Level first_level(const Shape& shape) const {
    const shape::Facts& facts = builder_.facts();
    const int64_t most =
        std::min(facts.bounds(shape[axis_]).high.value_or(kLongestTree), kLongestTree);
    const bool is_contiguous =
        facts.prove_at_most(shape::dense_strides(shape)[axis_], kLargestStride);
    const int64_t lanes = is_contiguous && most > ir::kUnrolledLength
                              ? static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min(most, kWarp)))
                              : 1;
    if (parts_ == Parts::None) return {lanes};
    Level shortest = short_parts(most, lanes);
    if (!shortest.part || needs_tree(op_) || parts_ == Parts::Shortest) return shortest;

    // The parts grow with the array, so that there are no more of them than fill the device.
    const int64_t enough = kEnoughThreads / lanes;
    const Size lines = element_count(with_axis_as(shape, axis_, {}));
    const int64_t parts = enough / std::max<int64_t>(facts.bounds(lines).low.value_or(1), 1);
    if (parts <= 1) return {lanes};
    const Size growth = floordiv(element_count(shape), *shortest.part * enough) + 1;
    return {lanes, simplified(*shortest.part * growth), std::min(shortest.most_parts, parts)};
  }

  /// Plans for an axis of at most `most` elements. A longer one gives the last level more to do.
  Level short_parts(int64_t most, int64_t lanes = 1) const {
    const int64_t rounding = op_.code == OpCode::Reduce ? kRoundingReducePart : kRoundingScanPart;
    const int64_t part = lanes > 1 ? kWarpPart : needs_tree(op_) ? rounding : kThreadPart;
    if (most <= part) return {lanes};
    return {lanes, part, (most + part - 1) / part};
  }

  Values scan(const Values& terms, const Values& inits, int64_t reverse, const Level& level) const {
    if (!level.part) return cumulative(terms, inits, {axis_, reverse, level.lanes});
    // No part starts after one that is not whole.
    const Blocks whole = {simplified(floordiv(terms[0]->shape()[axis_], *level.part)), *level.part};
    Values oriented = terms;
    for (Value*& x : oriented) {
      if (reverse != 0) x = builder_.apply(OpCode::Reverse, {x}, {Axes{axis_}});
    }
    const Values totals = monoid_
                              ? Values{sum_parts(oriented[0], whole, level.lanes)}
                              : reduce_blocks(builder_, op_, oriented, axis_, whole, level.lanes);
    Values firsts;
    for (size_t i = 0; i < inits.size(); ++i) {
      firsts.push_back(builder_.convert(inits[i], totals[i]->dtype()));
    }
    Values starts = scan(totals, firsts, 0, short_parts(level.most_parts));
    for (size_t i = 0; i < starts.size(); ++i) {
      starts[i] = pad_axis(builder_, starts[i], axis_, 1, 0, firsts[i]);
    }
    return cumulative(terms, starts, {axis_, reverse, level.lanes, *level.part});
  }

  /// Gives the totals under a monoid. Those of floats are as precise as the state of the scan.
  Value* sum_parts(Value* x, const Blocks& parts, int64_t lanes) const {
    const bool rounds = is_float(x->dtype()) && (monoid_ == OpCode::Add || monoid_ == OpCode::Mul);
    const DType dtype = rounds ? DType::F64 : x->dtype();
    Value* identity = builder_.constant(ir::identity_of(*monoid_, dtype));
    Value* cut = cut_into_blocks(builder_, builder_.convert(x, dtype), axis_, parts, identity);
    // An ordinary reduction is faster, but only the kernel in lanes adds back each rounding error.
    const bool compensates = op_.result()->dtype() == DType::F64 && monoid_ == OpCode::Add;
    return builder_
        .emit(OpCode::Reduce, {cut, identity}, {Axes{axis_ + 1}, compensates ? lanes : 0},
              combiner_for(dtype))
        .result();
  }

  Values cumulative(const Values& terms, const Values& inits,
                    std::vector<ir::Attribute> attributes) const {
    return results_of(builder_.emit(OpCode::Cumulative, join(terms, inits), std::move(attributes),
                                    combiner_for(terms[0]->dtype())));
  }

  std::vector<Block> combiner_for(DType dtype) const {
    std::vector<Block> regions;
    regions.push_back(monoid_ ? builder_.combiner(*monoid_, dtype) : ir::clone(op_.regions[0]));
    return regions;
  }

  Builder& builder_;
  const Op& op_;
  int64_t axis_;
  Parts parts_;
  std::optional<OpCode> monoid_;
};

/// Gives what `emit` makes with the best parts whose shapes can be proved valid. All are valid, but
/// the prover may fail to show it where the sizes are intricate.
template <class Emit>
Values with_best_parts(Builder& builder, const Op& op, int64_t axis, const Emit& emit) {
  for (const Parts parts : {Parts::Growing, Parts::Shortest}) {
    Values results;
    const auto attempt = [&](Builder& tentative) {
      results = emit(Parallelizer(tentative, op, axis, parts));
      return results[0];
    };
    if (emit_if_proved(builder, attempt) != nullptr) return results;
  }
  return emit(Parallelizer(builder, op, axis, Parts::None));
}

std::optional<Values> parallelize_reduce(Builder& builder, const Op& op) {
  const Axes& axes = op.axes("axes");
  const Shape& shape = op.operands[0]->shape();
  const Size length = element_count(pick(shape, axes));
  Values terms = reduced_inputs(op);
  // A window is combined in order on any device, since that of `select_and_scatter` must be.
  const auto is_window = [](const Value* x) { return ir::made_by(x, OpCode::Windows) != nullptr; };
  if (ir::as_monoid(op.regions[0]) || builder.facts().prove_at_most(length, kShortReduction) ||
      std::ranges::any_of(terms, is_window)) {
    return std::nullopt;
  }
  // The reduced axes become one, in the place of the last.
  const int64_t axis = axes.back() + 1 - std::ssize(axes);
  Axes order = other_axes(axes, std::ssize(shape));
  order.insert(order.begin() + axis, axes.begin(), axes.end());
  Shape merged = op.result()->shape();
  merged.insert(merged.begin() + axis, length);
  for (Value*& x : terms) x = builder.reshape(builder.transpose(x, order), merged);
  return with_best_parts(builder, op, axis,
                         [&](const Parallelizer& plan) { return plan.reduce(terms); });
}

}  // namespace

void parallelize_scans(ir::Function& function) {
  ir::rewrite(function, [](Builder& builder, Op& op) -> std::optional<Values> {
    if (op.code != OpCode::Reduce && op.code != OpCode::Cumulative) return std::nullopt;
    if (op.integer("lanes") != 0) return std::nullopt;
    if (op.code == OpCode::Reduce) return parallelize_reduce(builder, op);
    return with_best_parts(builder, op, op.integer("axis"),
                           [](const Parallelizer& plan) { return plan.scan(); });
  });
}

}  // namespace pliant::passes::cuda
