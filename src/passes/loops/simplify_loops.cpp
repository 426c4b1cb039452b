#include "passes/loops/simplify_loops.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/data_sizes.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/common/axes.h"
#include "passes/common/blocks.h"
#include "passes/common/known_values.h"
#include "passes/common/regions.h"
#include "passes/loops/dead_results.h"

namespace pliant::passes {

namespace {

/// An elementwise op of at most this cost is cheaper than the load of its stored result.
constexpr int kCheapInstructions = 2;

void replace_uses(Block& block, const ValueMap& map) {
  if (map.empty()) return;
  ir::remap(block.results, map);
  for (const auto& op : block.ops) {
    ir::remap(op->operands, map);
    for (Block& region : op->regions) replace_uses(region, map);
  }
}

bool same_splat(Value* a, Value* b) {
  const Tensor* x = splat_constant(a);
  const Tensor* y = splat_constant(b);
  return x != nullptr && y != nullptr && *x == *y;
}

/// Simplifies one While. It only redirects uses, and `remove_dead_results` then drops the carried
/// values that have none left.
class Loop {
 public:
  Loop(Builder& builder, Op& op)
      : builder_(builder), op_(op), condition_(op.regions[0]), body_(op.regions[1]) {}

  /// Gives the values from before the loop that replace some of its results.
  ValueMap simplify() {
    ValueMap results = forward_unchanged();
    if (const std::optional<size_t> counter = find_counter()) {
      share_counter(*counter);
      fold_comparisons(*counter);
      drop_overwritten_inits(*counter);
    }
    hoist(condition_);
    hoist(body_);
    return results;
  }

 private:
  Value* carried(size_t index) const { return body_.arguments[index].get(); }

  /// Replaces each carried value that no step changes by its initial value.
  ValueMap forward_unchanged() {
    ValueMap inits;
    for (size_t i = 0; i < op_.operands.size(); ++i) {
      Value* init = op_.operands[i];
      Value* next = body_.results[i];
      if (next != carried(i) && next != init && !same_splat(next, init)) continue;
      inits[carried(i)] = inits[condition_.arguments[i].get()] = inits[op_.result(i)] = init;
    }
    replace_uses(condition_, inits);
    replace_uses(body_, inits);
    return inits;
  }

  bool steps_by_one(size_t index) const {
    const Op* add = ir::made_by(body_.results[index], OpCode::Add);
    const Value* i = carried(index);
    if (add == nullptr || i->rank() > 0 || !is_integer(i->dtype())) return false;
    return (add->operands[0] == i && splat_number(add->operands[1]) == 1) ||
           (add->operands[1] == i && splat_number(add->operands[0]) == 1);
  }

  /// The carried `i` of a loop that runs `while (i < limit) ++i`, and so never wraps around.
  std::optional<size_t> find_counter() const {
    const Op* test = ir::made_by(condition_.results[0], OpCode::Lt);
    for (size_t i = 0; test != nullptr && i < op_.operands.size(); ++i) {
      if (test->operands[0] == condition_.arguments[i].get() && steps_by_one(i)) return i;
    }
    return std::nullopt;
  }

  /// Induction variable elimination: in the body, each other value that steps by one is computed
  /// from the counter.
  void share_counter(size_t counter) {
    const shape::Facts& facts = builder_.facts();
    const DType dtype = carried(counter)->dtype();
    const std::optional<Size> first = as_size(op_.operands[counter], facts);
    ValueMap shared;
    for (size_t i = 0; first && i < op_.operands.size(); ++i) {
      if (i == counter || carried(i)->dtype() != dtype || !steps_by_one(i)) continue;
      const std::optional<Size> start = as_size(op_.operands[i], facts);
      if (!start) continue;
      Block sum;
      Builder inner = builder_.in(sum);
      Value* value = carried(counter);
      if (*start != *first)
        value = inner.apply(OpCode::Add, {value, inner.size_value(dtype, *start - *first)});
      shared[carried(i)] = value;
      std::ranges::move(sum.ops, std::inserter(body_.ops, body_.ops.begin()));
    }
    replace_uses(body_, shared);
  }

  /// Decides the comparisons of sums of the counter and sizes, such as the `i < 0` with which JAX
  /// wraps a negative index.
  void fold_comparisons(size_t counter) {
    const shape::Facts& facts = builder_.facts();
    const std::optional<Size> first = as_size(op_.operands[counter], facts);
    if (!first) return;
    const std::optional<Size> limit = as_size(condition_.results[0]->op->operands[1], facts);
    // Where the limit is data, a symbol that nothing is known about stands for it.
    const Size last = limit ? *limit - 1 : Size::symbol("loop.last");
    std::unordered_map<const Value*, Range> ranges = {{carried(counter), {*first, last}}};
    const auto range = [&](Value* value) {
      const auto found = ranges.find(value);
      return found != ranges.end() ? found->second : range_of(value, facts);
    };

    std::vector<std::pair<const Value*, bool>> decided;
    ir::walk(body_, [&](const Op& op) {
      if (op.operands.size() != 2 || !ir::is_elementwise(op.code) ||
          !(ranges.contains(op.operands[0]) || ranges.contains(op.operands[1]))) {
        return;
      }
      const std::optional<Range> a = range(op.operands[0]);
      const std::optional<Range> b = range(op.operands[1]);
      if (!a || !b) return;
      if (op.code == OpCode::Add || op.code == OpCode::Sub) {
        const Range sum = op.code == OpCode::Add ? *a + *b : *a - *b;
        const DType dtype = op.result()->dtype();
        if (limit && fits(sum.low, dtype, facts) && fits(sum.high, dtype, facts)) {
          ranges[op.result()] = sum;
        }
      } else if (const std::optional<bool> holds = decide(op.code, *a, *b, facts)) {
        decided.emplace_back(op.result(), *holds);
      }
    });
    ValueMap constants;
    for (const auto& [comparison, holds] : decided) {
      constants[comparison] = builder_.integer(DType::Bool, holds);
    }
    replace_uses(body_, constants);
  }

  /// What `value` is in the step in which the counter is `step`, if it is made of that and sizes.
  std::optional<Size> in_step(Value* value, size_t counter, const Size& step, int depth = 4) const {
    if (value == carried(counter)) return step;
    if (const std::optional<Size> size = as_size(value, builder_.facts())) return size;
    const Op* op = value->op;
    if (op == nullptr || depth == 0 || (op->code != OpCode::Add && op->code != OpCode::Sub))
      return std::nullopt;
    const std::optional<Size> a = in_step(op->operands[0], counter, step, depth - 1);
    const std::optional<Size> b = in_step(op->operands[1], counter, step, depth - 1);
    if (!a || !b) return std::nullopt;
    return op->code == OpCode::Add ? *a + *b : *a - *b;
  }

  /// A scan starts its stacked results as zeros, and then writes one row of them in each step,
  /// forwards or backwards. No zero is ever read, so none need be written.
  void drop_overwritten_inits(size_t counter) {
    const shape::Facts& facts = builder_.facts();
    const std::optional<Size> steps = as_size(condition_.results[0]->op->operands[1], facts);
    if (!steps || as_size(op_.operands[counter], facts) != Size(0)) return;
    const auto uses = ir::count_uses(body_);
    const auto tested = ir::count_uses(condition_);
    const Size step = Size::symbol("loop.step");
    for (size_t i = 0; i < op_.operands.size(); ++i) {
      const Op* update = ir::made_by(body_.results[i], OpCode::DynamicUpdateSlice);
      const Shape& shape = carried(i)->shape();
      if (update == nullptr || update->operands[0] != carried(i) || shape.empty() ||
          uses.at(carried(i)) > 1 || uses.at(update->result()) > 1 ||
          tested.contains(condition_.arguments[i].get()) ||
          splat_constant(op_.operands[i]) == nullptr || shape[0] != *steps ||
          update->operands[1]->shape() != with_axis_as(shape, 0, {1})) {
        continue;
      }
      const std::optional<Size> row = in_step(update->operands[2], counter, step);
      if (row == step || row == *steps - 1 - step)
        op_.operands[i] = builder_.apply(OpCode::Empty, {}, {ir::Types{carried(i)->type}});
    }
  }

  /// Loop-invariant code motion. Every op that is the same in each step is copied to before the
  /// loop, and the region uses the copy if its result is worth storing. Control flow and calls
  /// stay, as they may fail or never end. So does what relies on a size that the region defines or
  /// checks.
  void hoist(Block& region) {
    std::unordered_set<const Value*> varying;
    for (const auto& argument : region.arguments) varying.insert(argument.get());
    const auto is_varying = [&](const Value* value) { return varying.contains(value); };
    ValueMap copies;
    ValueMap hoisted;
    std::set<shape::Epoch> settled_here;
    const auto is_settled_here = [&](shape::Epoch epoch) { return settled_here.contains(epoch); };
    for (const auto& op : region.ops) {
      if (ir::settles_sizes(op->code)) settled_here.merge(ir::data_symbols_of(*op));
      if (ir::is_control_flow(op->code) || op->code == OpCode::CustomCall ||
          op->code == OpCode::Empty || ir::has_effects(*op) ||
          (!settled_here.empty() &&
           std::ranges::any_of(ir::data_symbols_of(*op), is_settled_here)) ||
          std::ranges::any_of(op->operands, is_varying)) {
        for (const auto& result : op->results) varying.insert(result.get());
        continue;
      }
      ir::clone_into(builder_.block(), *op, copies);
      if (is_generated(*op)) generated_.insert(op->result());
      if (ir::is_view(op->code) || generated_.contains(op->result()) || is_scalar_source(*op)) {
        continue;
      }
      for (const auto& result : op->results) hoisted[result.get()] = copies.at(result.get());
    }
    replace_uses(region, hoisted);
  }

  static bool is_scalar_source(const Op& op) {
    return op.operands.empty() && op.result()->rank() == 0;
  }

  /// Whether the op makes a large array from small ones in a few instructions, as a mask does.
  bool is_generated(const Op& op) const {
    if (op.code == OpCode::Iota) return true;
    if (op.code == OpCode::Broadcast) {
      return as_spread(op.result())->axes != long_axes(op.result()->shape());
    }
    return ir::is_elementwise(op.code) && ir::instruction_cost(op.code) <= kCheapInstructions &&
           std::ranges::all_of(op.operands, [&](const Value* x) { return generated_.contains(x); });
  }

  Builder& builder_;
  Op& op_;
  Block& condition_;
  Block& body_;
  std::unordered_set<const Value*> generated_;
};

/// The results of a Case that all its branches take from outside, from the same value.
ValueMap forward_common_results(const Op& op) {
  ValueMap common;
  for (size_t i = 0; op.regions.size() > 1 && i < op.results.size(); ++i) {
    Value* first = op.regions[0].results[i];
    const auto agrees = [&](const Block& branch) { return branch.results[i] == first; };
    if (std::ranges::all_of(op.regions, agrees)) common[op.result(i)] = first;
  }
  return common;
}

}  // namespace

void simplify_loops(ir::Function& function) {
  remove_dead_results(function.body);
  ir::rewrite(function, [](Builder& builder, Op& op) -> std::optional<Values> {
    if (!ir::is_control_flow(op.code)) return std::nullopt;
    const ValueMap known =
        op.code == OpCode::While ? Loop(builder, op).simplify() : forward_common_results(op);
    if (known.empty()) return std::nullopt;
    Values results =
        results_of(builder.emit(op.code, op.operands, op.attributes, std::move(op.regions)));
    for (size_t i = 0; i < results.size(); ++i) {
      if (const auto found = known.find(op.result(i)); found != known.end()) {
        results[i] = found->second;
      }
    }
    return results;
  });
  remove_dead_results(function.body);
}

}  // namespace pliant::passes
