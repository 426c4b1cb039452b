#include "ir/rewrite.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_set>
#include <utility>

#include "ir/element.h"
#include "ir/op_table.h"
#include "support/error.h"

namespace pliant::ir {
namespace {

using ValueSet = std::pmr::unordered_set<const Value*>;

/// Appends to `inputs` each value that the block uses and `known` lacks.
void collect_inputs(const Block& block, ValueSet& known, Values& inputs) {
  const auto use = [&](const Values& values) {
    for (Value* value : values) {
      if (known.insert(value).second) inputs.push_back(value);
    }
  };
  for (const auto& argument : block.arguments) known.insert(argument.get());
  for (const auto& op : block.ops) {
    use(op->operands);
    for (const Block& region : op->regions) collect_inputs(region, known, inputs);
    for (const auto& result : op->results) known.insert(result.get());
  }
  use(block.results);
}

Block clone_with(const Block& block, ValueMap& map) {
  Block copy;
  for (const auto& argument : block.arguments) {
    map[argument.get()] = copy.add_argument(argument->type, argument->name);
  }
  for (const auto& op : block.ops) clone_into(copy, *op, map);
  copy.results = block.results;
  remap(copy.results, map);
  return copy;
}

/// A replaced op stays in its block until dead ops are removed, so no key of `replaced` dangles.
/// One with effects would never count as dead, and goes to `retired` instead.
bool rewrite_block(Block& block, const shape::Facts& facts, const Rule& rule, ValueMap& replaced,
                   std::vector<std::unique_ptr<Op>>& retired) {
  bool changed = false;
  Builder builder(facts, block);
  for (std::unique_ptr<Op>& op : std::exchange(block.ops, {})) {
    remap(op->operands, replaced);
    if (!op->regions.empty() && !is_group(op->code)) {
      for (Block& region : op->regions) {
        changed |= rewrite_block(region, facts, rule, replaced, retired);
      }
      // The rule may free the regions, and new values may then take their values' addresses.
      for (const Block& region : op->regions) {
        for (const auto& inner : region.ops) {
          for (const auto& result : inner->results) replaced.erase(result.get());
        }
      }
    }
    builder.location = op->location;
    if (const std::optional<Values> values = rule(builder, *op)) {
      internal_check(values->size() == op->results.size(), "a rule must replace every result");
      for (size_t i = 0; i < values->size(); ++i) replaced[op->result(i)] = (*values)[i];
      changed = true;
      if (has_effects(*op)) {
        retired.push_back(std::move(op));
        continue;
      }
    }
    block.ops.push_back(std::move(op));
  }
  remap(block.results, replaced);
  return changed;
}

void keep_live_ops(Block& block, ValueSet& live) {
  live.insert(block.results.begin(), block.results.end());
  for (size_t i = block.ops.size(); i-- > 0;) {
    std::unique_ptr<Op>& op = block.ops[i];
    // No use comes before the definition, so a result can leave the set, which keeps it small.
    size_t used = 0;
    for (const auto& result : op->results) used += live.erase(result.get());
    if (used == 0 && !has_effects(*op)) {
      op.reset();
      continue;
    }
    live.insert(op->operands.begin(), op->operands.end());
    for (Block& region : op->regions) keep_live_ops(region, live);
  }
  std::erase(block.ops, nullptr);
}

}  // namespace

void walk(const Block& block, const std::function<void(Op&)>& visit) {
  for (const auto& op : block.ops) {
    visit(*op);
    for (const Block& region : op->regions) walk(region, visit);
  }
}

Values inputs_of(const Op& op) {
  Values inputs = op.operands;
  // The body of a Fusion or a Chain uses nothing from outside, so it need not be searched.
  if (op.regions.empty() || is_group(op.code)) return inputs;
  ValueSet known(inputs.begin(), inputs.end());
  for (const Block& region : op.regions) collect_inputs(region, known, inputs);
  return inputs;
}

std::unordered_map<const Value*, int> count_uses(const Block& block) {
  std::unordered_map<const Value*, int> uses;
  uses.reserve(block.ops.size());
  const auto count = [&](const Values& values) {
    for (const Value* value : values) ++uses[value];
  };
  count(block.results);
  walk(block, [&](const Op& op) {
    count(op.operands);
    for (const Block& region : op.regions) count(region.results);
  });
  return uses;
}

Op& clone_into(Block& block, const Op& op, ValueMap& map) {
  auto copy = std::make_unique<Op>(op.code, op.operands, op.attributes);
  copy->location = op.location;
  remap(copy->operands, map);
  for (const Block& region : op.regions) copy->regions.push_back(clone_with(region, map));
  for (const auto& result : op.results) {
    copy->results.push_back(std::make_unique<Value>(result->type, copy.get(), result->name));
    map[result.get()] = copy->results.back().get();
  }
  return *block.ops.emplace_back(std::move(copy));
}

void remap(Values& values, const ValueMap& map) {
  for (Value*& value : values) {
    if (const auto found = map.find(value); found != map.end()) value = found->second;
  }
}

void replace_ops(Block& block, OpReplacements replacements,
                 const std::function<bool(const Op&)>& sinks) {
  std::unordered_map<const Op*, std::unique_ptr<Op>> waiting;
  const std::function<void(const Values&)> provide = [&](const Values& values) {
    for (const Value* value : values) {
      auto entry = waiting.extract(value->op);
      if (!entry) continue;
      provide(entry.mapped()->operands);
      block.ops.push_back(std::move(entry.mapped()));
    }
  };
  std::vector<std::unique_ptr<Op>> old_ops = std::exchange(block.ops, {});
  for (std::unique_ptr<Op>& op : old_ops) {
    const Op* original = op.get();
    if (sinks(*original)) {
      waiting[original] = std::move(op);
      continue;
    }
    const auto found = replacements.find(original);
    std::unique_ptr<Op> next = std::move(found == replacements.end() ? op : found->second);
    if (next == nullptr) continue;
    provide(inputs_of(*next));
    block.ops.push_back(std::move(next));
  }
  provide(block.results);
}

Block clone(const Block& block) {
  ValueMap map;
  return clone_with(block, map);
}

Function clone(const Function& function) {
  return {function.name,          clone(function.body),  function.parameters,
          function.result_dtypes, function.requirements, function.facts};
}

Values apply_to_arrays(Builder& builder, const Block& region, const Values& arrays,
                       const Values& wanted) {
  ValueMap map;
  for (size_t i = 0; i < arrays.size(); ++i) map[region.arguments[i].get()] = arrays[i];
  const auto mapped = [&](Values values) {
    for (Value*& value : values) value = map.at(value);
    return values;
  };
  for (const auto& op : region.ops) {
    Value* result = builder.apply(op->code, mapped(op->operands), op->attributes);
    map[op->result()] = op->operands.empty() ? builder.splat(result, arrays[0]->shape()) : result;
  }
  return mapped(wanted);
}

bool rewrite(Function& function, const Rule& rule) {
  ValueMap replaced;
  std::vector<std::unique_ptr<Op>> retired;
  const bool changed = rewrite_block(function.body, function.facts, rule, replaced, retired);
  remove_dead_ops(function.body);
  return changed;
}

void remove_dead_ops(Block& block) {
  // Nearly every pass ends here, and a node for each value would be most of the time.
  std::pmr::monotonic_buffer_resource memory;
  ValueSet live(4 * block.ops.size(), &memory);
  keep_live_ops(block, live);
}

std::optional<OpCode> as_monoid(const Block& combiner) {
  if (combiner.arguments.size() != 2 || combiner.results.size() != 1) return std::nullopt;
  const Op* op = combiner.results.front()->op;
  const Values arguments = {combiner.arguments[0].get(), combiner.arguments[1].get()};
  if (op == nullptr || !std::ranges::is_permutation(op->operands, arguments)) return std::nullopt;
  using enum OpCode;
  for (const OpCode monoid : {Add, Mul, Min, Max, And, Or, Xor}) {
    if (op->code == monoid) return monoid;
  }
  return std::nullopt;
}

Tensor identity_of(OpCode monoid, DType dtype) {
  switch (monoid) {
    case OpCode::Add:
    case OpCode::Or:
    case OpCode::Xor:
      return scalar_tensor(Element::from_integer(dtype, 0));
    case OpCode::Mul:
      return scalar_tensor(Element::from_integer(dtype, 1));
    case OpCode::And:
      return scalar_tensor(Element::from_integer(dtype, -1));
    case OpCode::Min:
      return scalar_tensor(Element::highest(dtype));
    case OpCode::Max:
      return scalar_tensor(Element::lowest(dtype));
    default:
      internal_error("the op is not a monoid");
  }
}

}  // namespace pliant::ir
