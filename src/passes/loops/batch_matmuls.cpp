#include "passes/loops/batch_matmuls.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/common/axes.h"
#include "passes/common/regions.h"

namespace pliant::passes {
namespace {

/// With this many terms, reading and writing the sum is a tenth of a matmul's time.
constexpr int64_t kEnoughTerms = 96;
/// The last batch is filled with zeros, which cost as much as steps do.
constexpr int64_t kMostSteps = 16;
/// A smaller sum is updated for next to nothing.
constexpr int64_t kLeastElements = 1024;

/// A carried value that each step only adds a matmul to.
struct Sum {
  size_t index = 0;
  const Op* dot = nullptr;
  const Op* transpose = nullptr;  ///< of the matmul, if there is one
};

/// The number of terms in each element of the Dot's result.
Size k_of(const Op& dot) {
  Axes summed = axis_range(0, dot.operands[0]->rank());
  std::erase_if(summed,
                [&](int64_t axis) { return dot.axes("lhs_labels")[axis] < dot.integer("rank"); });
  return element_count(pick(dot.operands[0]->shape(), summed));
}

std::vector<Sum> find_sums(const Op& loop, const shape::Facts& facts) {
  const Block& body = loop.regions[1];
  const auto is_dot = [](const auto& op) { return op->code == OpCode::Dot; };
  if (std::ranges::none_of(body.ops, is_dot) || ir::has_effects(loop)) return {};
  const auto uses = ir::count_uses(body);
  const auto tested = ir::count_uses(loop.regions[0]);
  const auto sole = [&](const Value* value, OpCode code) {
    const Op* op = ir::made_by(value, code);
    const bool is_inside = std::ranges::count(body.ops, op, &std::unique_ptr<Op>::get) != 0;
    return is_inside && uses.at(value) == 1 ? op : nullptr;
  };

  std::vector<Sum> sums;
  for (size_t i = 0; i < body.results.size(); ++i) {
    const Value* carried = body.arguments[i].get();
    const Op* add = sole(body.results[i], OpCode::Add);
    if (add == nullptr || std::ranges::count(add->operands, carried) != 1 ||
        uses.at(carried) != 1 || tested.contains(loop.regions[0].arguments[i].get())) {
      continue;
    }
    const Value* term = add->operands[add->operands[0] == carried ? 1 : 0];
    const Op* transpose = sole(term, OpCode::Transpose);
    const Op* dot = sole(transpose != nullptr ? transpose->operands[0] : term, OpCode::Dot);
    if (dot != nullptr && is_float(term->dtype()) &&
        !facts.prove_at_most(shape::element_count(term->shape()), kLeastElements - 1) &&
        !facts.prove_at_most(kEnoughTerms / 2 + 1, k_of(*dot))) {
      sums.push_back({i, dot, transpose});
    }
  }
  return sums;
}

/// Makes the body of an outer loop: an inner one that runs a batch of steps and stacks the operands
/// of their matmuls, and then one matmul for each sum.
class Batcher {
 public:
  Batcher(const Op& loop, std::vector<Sum> sums)
      : condition_(loop.regions[0]), body_(loop.regions[1]), sums_(std::move(sums)) {
    Size longest_k = 1;
    for (const Sum& sum : sums_) longest_k = max(longest_k, k_of(*sum.dot));
    steps_ = max(min(floordiv(kEnoughTerms, longest_k), kMostSteps), 1);
    for (int64_t i = 0; i < std::ssize(body_.results); ++i) {
      if (std::ranges::count(sums_, i, &Sum::index) == 0) others_.push_back(i);
    }
  }

  Block outer_body(const Builder& around) {
    Block block;
    for (const auto& argument : body_.arguments) {
      carried_.push_back(block.add_argument(argument->type));
    }
    Builder builder = around.in(block);
    Values inits = join(pick(carried_, others_), {builder.integer(DType::I32, 0)});
    for (const Sum& sum : sums_) {
      for (const Value* operand : sum.dot->operands) {
        inits.push_back(
            builder.splat(builder.integer(operand->dtype(), 0), join({steps_}, operand->shape())));
      }
    }
    std::vector<Block> regions;
    regions.push_back(inner_condition(builder, inits));
    regions.push_back(inner_body(builder, inits));
    const Values finals = results_of(builder.emit(OpCode::While, inits, {}, std::move(regions)));

    block.results = carried_;
    for (size_t i = 0; i < others_.size(); ++i) block.results[others_[i]] = finals[i];
    auto stack = finals.begin() + std::ssize(others_) + 1;
    for (const Sum& sum : sums_) {
      Value* term = multiply_stacks(builder, sum, {stack, stack + 2});
      block.results[sum.index] = builder.apply(OpCode::Add, {carried_[sum.index], term});
      stack += 2;
    }
    return block;
  }

 private:
  /// A copy of the ops of a region, in a block that takes the inner loop's values.
  Block copy_of(const Block& region, const Values& inits, ValueMap& copies) const {
    Block block;
    for (const Value* init : inits) block.add_argument(init->type);
    for (size_t i = 0; i < carried_.size(); ++i) copies[region.arguments[i].get()] = carried_[i];
    for (size_t i = 0; i < others_.size(); ++i) {
      copies[region.arguments[others_[i]].get()] = block.arguments[i].get();
    }
    for (const auto& op : region.ops) ir::clone_into(block, *op, copies);
    return block;
  }

  static Value* copied(Value* value, const ValueMap& copies) {
    return copies.contains(value) ? copies.at(value) : value;
  }

  Block inner_condition(const Builder& around, const Values& inits) const {
    ValueMap copies;
    Block block = copy_of(condition_, inits, copies);
    Builder builder = around.in(block);
    Value* step = block.arguments[others_.size()].get();
    Value* has_room = builder.apply(OpCode::Lt, {step, builder.size_value(DType::I32, steps_)});
    block.results = {builder.apply(OpCode::And, {copied(condition_.results[0], copies), has_room})};
    return block;
  }

  Block inner_body(const Builder& around, const Values& inits) const {
    ValueMap copies;
    Block block = copy_of(body_, inits, copies);
    Builder builder = around.in(block);
    for (const int64_t i : others_) block.results.push_back(copied(body_.results[i], copies));
    Value* step = block.arguments[others_.size()].get();
    block.results.push_back(builder.apply(OpCode::Add, {step, builder.integer(DType::I32, 1)}));
    Value* zero = builder.integer(DType::I32, 0);
    for (const Sum& sum : sums_) {
      for (Value* operand : sum.dot->operands) {
        Value* stack = block.arguments[block.results.size()].get();
        Value* row = builder.reshape(copied(operand, copies), join({1}, operand->shape()));
        block.results.push_back(builder.apply(
            OpCode::DynamicUpdateSlice, join({stack, row, step}, Values(operand->rank(), zero))));
      }
    }
    return block;
  }

  static Value* multiply_stacks(Builder& builder, const Sum& sum, const Values& stacks) {
    const int64_t rank = sum.dot->integer("rank");
    const auto with_steps = [&](Axes labels) {
      for (int64_t& label : labels) label += label >= rank ? 1 : 0;
      return join({rank}, labels);
    };
    Value* matmul =
        builder.apply(OpCode::Dot, stacks,
                      {with_steps(sum.dot->axes("lhs_labels")),
                       with_steps(sum.dot->axes("rhs_labels")), rank, sum.dot->text("precision")});
    if (sum.transpose == nullptr) return matmul;
    return builder.transpose(matmul, sum.transpose->axes("permutation"));
  }

  const Block& condition_;
  const Block& body_;
  std::vector<Sum> sums_;
  Size steps_;
  Axes others_;     ///< the places of the carried values that are no such sums
  Values carried_;  ///< by the outer loop
};

}  // namespace

void batch_matmuls(ir::Function& function) {
  bool has_changed = false;
  const std::function<void(Block&)> visit = [&](Block& block) {
    for (const auto& op : block.ops) {
      if (ir::is_control_flow(op->code)) std::ranges::for_each(op->regions, visit);
      if (op->code != OpCode::While) continue;
      std::vector<Sum> sums = find_sums(*op, function.facts);
      if (sums.empty()) continue;
      Builder builder(function.facts, block);
      builder.location = sums[0].dot->location;
      op->regions[1] = Batcher(*op, std::move(sums)).outer_body(builder);
      has_changed = true;
    }
  };
  visit(function.body);
  if (has_changed) ir::remove_dead_ops(function.body);
}

}  // namespace pliant::passes
