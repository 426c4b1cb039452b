#include "passes/cuda/parallelize_scatters.h"

#include <algorithm>

#include "ir/formula.h"
#include "ir/indexing.h"
#include "ir/op_table.h"
#include "passes/common/axes.h"
#include "passes/common/blocks.h"
#include "passes/common/known_values.h"
#include "passes/common/regions.h"
#include "passes/cuda/update_list.h"

namespace pliant::passes::cuda {
namespace {

using ir::formula::Array;

/// A thread applies so many updates in about the time that the launches of a sort would take.
constexpr int64_t kFewUpdates = 16;
/// Under a monoid, a thread applies no more updates than this. Only the last of the levels may have
/// more, beyond 2^24 updates. A level that the list is too short for is not launched.
constexpr int64_t kLongestRun = 64;
constexpr int kRunLevels = 4;
/// Each phase is a kernel. A window of 3 by 3 with a stride of 1 needs so many.
constexpr int64_t kMostPhases = 9;

const Value* indices_of(const Op& scatter) { return scatter.operands[scatter.results.size()]; }

/// Whether the elements are known to differ: they count up, or are a permutation.
bool are_distinct(const Value* indices, const shape::Facts& facts) {
  while (indices->op != nullptr && ir::keeps_order(*indices->op))
    indices = indices->op->operands[0];
  const Axes axes = long_axes(indices->shape());
  if (axes.size() != 1) return false;
  if (const Op* iota = ir::made_by(indices, OpCode::Iota)) {
    return iota->integer("axis") == axes[0] &&
           fits(indices->shape()[axes[0]], indices->dtype(), facts);
  }
  return ir::made_by(indices, OpCode::ArgSort) != nullptr && axes[0] == indices->rank() - 1;
}

/// Whether the index vectors are known to differ, as they do if one of their components does.
bool has_distinct_indices(const Op& scatter, const shape::Facts& facts) {
  const auto is_distinct_column = [&](const Value* x) {
    return is_unit(x->shape().back()) && are_distinct(x, facts);
  };
  const Value* indices = indices_of(scatter);
  const Op* columns = ir::made_by(indices, OpCode::Concatenate);
  if (columns == nullptr || columns->integer("axis") != indices->rank() - 1)
    return is_distinct_column(indices);
  return std::ranges::any_of(columns->operands, is_distinct_column);
}

/// Whether the scatter's promise of unique indices can be relied on. JAX repeats the user's promise
/// after it has clipped the indices, although that may make some of them equal.
bool promises_unique_indices(const Op& scatter) {
  const Op* source = indices_of(scatter)->op;
  while (source != nullptr && (ir::is_view(source->code) || source->code == OpCode::Convert)) {
    source = source->operands[0]->op;
  }
  const bool is_clipped =
      source != nullptr && (source->code == OpCode::Min || source->code == OpCode::Max);
  return scatter.integer("unique") != 0 && !is_clipped;
}

/// Gives how many updates share a batch, and so may meet.
Size updates_in_batch(const Op& scatter) {
  const Value* indices = indices_of(scatter);
  return element_count(
      pick(indices->shape(), other_axes(scatter.axes("index_batch_axes"), indices->rank() - 1)));
}

/// Sets the last two attributes.
void set_method(Op& scatter, std::string method, bool is_unique) {
  scatter.attributes.back() = std::move(method);
  scatter.attributes.end()[-2] = int64_t{is_unique};
}

bool has_atomic(OpCode monoid, DType dtype) {
  return monoid != OpCode::Mul && is_integer(dtype) && byte_width(dtype) >= 4;
}

bool keeps_update(const Block& combiner) {
  const size_t count = combiner.results.size();
  return std::ranges::equal(combiner.results, std::span(combiner.arguments).last(count), {}, {},
                            &std::unique_ptr<Value>::get);
}

/// Turns `target - update` into `target + -update`, which has the same bits and is a monoid.
void subtract_by_adding(Builder& builder, Op& scatter) {
  const Block& combiner = scatter.regions[0];
  const Op* sub = ir::made_by(combiner.results[0], OpCode::Sub);
  if (scatter.results.size() != 1 || sub == nullptr ||
      sub->operands != Values{combiner.arguments[0].get(), combiner.arguments[1].get()}) {
    return;
  }
  scatter.operands.back() = builder.apply(OpCode::Neg, {scatter.operands.back()});
  scatter.regions[0] = builder.combiner(OpCode::Add, scatter.result()->dtype());
}

/// Gives the number of phases into which the scatter's `reach` divides it, if that is of use.
std::optional<int64_t> count_phases(const Op& scatter) {
  const Axes& reach = scatter.axes("reach");
  if (reach.empty() || !scatter.axes("window_axes").empty() ||
      !scatter.axes("index_batch_axes").empty() || scatter.axes("start_axes").empty() ||
      !is_signed(indices_of(scatter)->dtype())) {
    return std::nullopt;
  }
  int64_t phases = 1;
  for (const int64_t distance : reach) {
    if (distance > kMostPhases / phases) return std::nullopt;
    phases *= distance;
  }
  return phases;
}

/// Applies the updates in phases, within which none meet. With a reach of 2, the first phase has
/// the even positions of the list, and the second the odd ones.
Value* apply_in_phases(Builder& builder, const Op& scatter, int64_t phases) {
  const Axes& reach = scatter.axes("reach");
  const auto in_phase = [&](Value* x, int64_t phase, int64_t fill) {
    for (int64_t axis = 0; axis < std::ssize(reach); phase /= reach[axis++]) {
      if (reach[axis] == 1) continue;
      const Size count = ceildiv(x->shape()[axis], reach[axis]);
      const Shape shape = with_axis_as(x->shape(), axis, {count});
      Value* blocks = cut_into_blocks(builder, x, axis, {count, reach[axis]},
                                      builder.integer(x->dtype(), fill));
      const Sizes start = with_axis_as(Sizes(shape.size(), 0), axis, {0, phase % reach[axis]});
      x = builder.reshape(builder.slice(blocks, start, with_axis_as(shape, axis, {count, 1})),
                          shape);
    }
    return x;
  };
  Value* target = scatter.operands[0];
  for (int64_t phase = 0; phase < phases; ++phase) {
    std::vector<Block> regions;
    regions.push_back(ir::clone(scatter.regions[0]));
    Op& part = builder.emit(OpCode::Scatter,
                            {target, in_phase(scatter.operands[1], phase, UpdateList::kDropped),
                             in_phase(scatter.operands[2], phase, 0)},
                            scatter.attributes, std::move(regions));
    set_method(part, "direct", true);
    target = part.result();
  }
  return target;
}

/// Gives `x[positions]`, with the positions clamped.
Value* take(Builder& builder, Value* x, Value* positions) {
  return builder.apply(OpCode::Gather,
                       {x, builder.reshape(positions, join(positions->shape(), {1}))},
                       {axis_range(1, x->rank()), Axes{0}, Axes(), Axes(), Axes{0},
                        with_axis_as(x->shape(), 0, {1})});
}

/// Drops each update that a later one with the same key would replace.
UpdateList keep_last(Builder& builder, UpdateList list, const Size& key_count) {
  const DType dtype = fits(list.length(), DType::I32, builder.facts()) ? DType::I32 : DType::I64;
  const Array numbers(builder, builder.iota(dtype, {list.length()}, 0));
  Value* indices = builder.reshape(list.keys, {list.length(), 1});
  const auto combine = [&](OpCode monoid, Value* table, Array updates) {
    std::vector<Block> regions;
    regions.push_back(builder.combiner(monoid, dtype));
    return builder
        .emit(OpCode::Scatter, {table, indices, updates.value()},
              {Axes(), Axes{0}, Axes(), Axes(), Axes{0}, Axes(), int64_t{0}, std::string("atomic")},
              std::move(regions))
        .result();
  };
  // Only the entries that are used are cleared, since the updates may be few and the target large.
  Value* table = builder.apply(OpCode::Empty, {}, {ir::Types{{dtype, {max(key_count, 1)}}}});
  table = combine(OpCode::Max, combine(OpCode::And, table, numbers.filled(0)), numbers);
  const Array keys(builder, list.keys);
  const Array is_last = equal(numbers, Array(builder, take(builder, table, list.keys)));
  list.keys = is_last.select(keys, keys.filled(UpdateList::kDropped)).value();
  return list;
}

Value* sorted_order(Builder& builder, const UpdateList& list) {
  return builder.apply(OpCode::ArgSort, {list.keys}, {list.length()});
}

UpdateList reordered(Builder& builder, UpdateList list, Value* order) {
  list.keys = take(builder, list.keys, order);
  for (Value*& updates : list.updates) updates = take(builder, updates, order);
  return list;
}

/// Applies a list under a monoid, in levels of short runs. With blocks of 3, the first level here
/// applies `a b c` and `h`, and the second has the keys `4 4` and the updates `d + e + f` and `g`.
///
///     keys      4 4 4 | 4 4 4 | 4 9
///     updates   a b c | d e f | g h
Value* apply_in_levels(Builder& builder, const Op& scatter, const ScatterKeys& keys,
                       OpCode monoid) {
  const DType dtype = scatter.result()->dtype();
  // A sum starts from -0, since +0 would change the sign of a target that is -0.
  Value* identity = monoid == OpCode::Add && is_float(dtype)
                        ? builder.real(dtype, -0.0)
                        : builder.constant(ir::identity_of(monoid, dtype));
  UpdateList list = keys.list();
  Value* dropped = builder.integer(list.keys->dtype(), UpdateList::kDropped);
  Value* order = sorted_order(builder, list);
  Values targets = {scatter.operands[0]};
  for (int level = 1;; ++level) {
    UpdateList sorted = reordered(builder, list, order);
    const Size length = list.length();
    if (level == kRunLevels || builder.facts().prove_at_most(length, kLongestRun)) {
      return keys.apply(targets, sorted, scatter.regions[0], "runs")[0];
    }
    // Each block but the first may continue the run that the block before it ends in.
    const Size later = builder.facts().simplify(floordiv(length, kLongestRun));
    Value* blocks = cut_into_blocks(builder, sorted.keys, 0, {later, kLongestRun}, dropped);
    Value* last_keys =
        builder.reshape(builder.slice(blocks, {0, kLongestRun - 1}, {later, 1}), {later});
    Value* repeated = builder.broadcast(pad_axis(builder, last_keys, 0, 1, 0, dropped),
                                        {later + 1, kLongestRun}, {0});
    const Array key(builder, sorted.keys);
    const Array continues =
        equal(key, Array(builder, join_blocks(builder, repeated, length, dropped)));
    sorted.keys = continues.select(UpdateList::kDropped, key).value();
    targets = keys.apply(targets, sorted, scatter.regions[0], "runs");

    // The updates that were applied just now all read the first one instead, which is in the cache.
    const Array position(builder, order);
    Value* read =
        take(builder, list.updates[0], continues.select(position, position.filled(0)).value());
    const Shape& shape = read->shape();
    Value* terms = builder.apply(OpCode::Select, {builder.broadcast(continues.value(), shape, {0}),
                                                  read, builder.splat(identity, shape)});
    terms = pad_axis(builder, terms, 0, -kLongestRun, (later + 1) * kLongestRun - length, identity);
    terms = builder.reshape(terms, with_axis_as(shape, 0, {later, kLongestRun}));
    list = {last_keys, {builder.reduce(monoid, terms, identity, {1})}};
    order = builder.iota(DType::I32, {later}, 0);
  }
}

std::optional<Values> parallelize(Builder& builder, Op& scatter) {
  const shape::Facts& facts = builder.facts();
  const ScatterKeys keys(builder, scatter);
  const auto choose = [&](const char* method, bool is_unique) {
    set_method(scatter, method, is_unique);
    return std::nullopt;
  };
  const Size updates = updates_in_batch(scatter);
  if (facts.prove_at_most(updates, 1) ||
      (!keys.windows_overlap() && has_distinct_indices(scatter, facts))) {
    return choose("direct", true);
  }
  const bool has_few = !keys.windows_overlap() && facts.prove_at_most(updates, kFewUpdates);
  if (has_few || !keys.has_keys()) return choose("direct", false);
  if (promises_unique_indices(scatter)) return choose("direct", true);

  subtract_by_adding(builder, scatter);
  const Block& combiner = scatter.regions[0];
  if (const std::optional<OpCode> monoid = ir::as_monoid(combiner)) {
    if (has_atomic(*monoid, scatter.result()->dtype())) return choose("atomic", false);
    if (const std::optional<int64_t> phases = count_phases(scatter)) {
      return Values{apply_in_phases(builder, scatter, *phases)};
    }
    return Values{apply_in_levels(builder, scatter, keys, *monoid)};
  }
  const Values targets = reduced_inputs(scatter);
  const UpdateList list = keys.list();
  if (keeps_update(combiner)) {
    return keys.apply(targets, keep_last(builder, list, keys.key_count()), combiner, "direct",
                      true);
  }
  return keys.apply(targets, reordered(builder, list, sorted_order(builder, list)), combiner,
                    "runs");
}

}  // namespace

void parallelize_scatters(ir::Function& function) {
  ir::rewrite(function, [](Builder& builder, Op& op) -> std::optional<Values> {
    if (op.code != OpCode::Scatter || !op.text("method").empty()) return std::nullopt;
    return parallelize(builder, op);
  });
}

}  // namespace pliant::passes::cuda
