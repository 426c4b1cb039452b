#include "passes/loops/trip_count.h"

#include <algorithm>
#include <unordered_map>

#include "ir/op_table.h"
#include "passes/common/known_values.h"

namespace pliant::passes {
namespace {

class TripCounter {
 public:
  TripCounter(const Op& loop, const shape::Facts& facts) : loop_(loop), facts_(facts) {}

  /// For how many iterations a value of the condition is true before it is first false.
  std::optional<Size> trips_while(Value* predicate) {
    const Op* test = source_of(predicate)->op;
    if (test == nullptr) return std::nullopt;
    if (test->code == OpCode::And) {
      const std::optional<Size> a = trips_while(test->operands[0]);
      const std::optional<Size> b = trips_while(test->operands[1]);
      return a && b ? std::optional(min(*a, *b)) : std::nullopt;
    }
    if (test->code != OpCode::Lt && test->code != OpCode::Le) return std::nullopt;
    const int64_t slack = test->code == OpCode::Le ? 1 : 0;
    const std::optional<Size> rising =
        trips_towards(test->operands[0], test->operands[1], 1, slack);
    return rising ? rising : trips_towards(test->operands[1], test->operands[0], -1, slack);
  }

 private:
  /// `direction` is 1 for a counter below its bound, and -1 for one above. `slack` is 1 if the body
  /// also runs with the counter at the bound.
  std::optional<Size> trips_towards(Value* counter, Value* bound, int64_t direction,
                                    int64_t slack) {
    const auto& carried = loop_.regions[0].arguments;
    const auto found = std::ranges::find(carried, source_of(counter), &std::unique_ptr<Value>::get);
    if (found == carried.end()) return std::nullopt;
    const size_t index = found - carried.begin();
    const std::optional<Size> first = size_of(loop_.operands[index]), limit = size_of(bound);
    const int64_t stride = direction * step_of(index);
    if (!first || !limit || stride <= 0) return std::nullopt;
    // A counter that could jump past its bound and wrap around might go on for ever.
    const int64_t overshoot = stride - 1 + slack;
    if (overshoot > 0 && !fits(*limit + direction * overshoot, counter->dtype(), facts_))
      return std::nullopt;
    return ceildiv(max(direction * (*limit - *first) + slack, 0), stride);
  }

  /// The constant that the body adds to a carried value, or 0 if it does anything else.
  int64_t step_of(size_t index) {
    const Block& body = loop_.regions[1];
    const Op* next = source_of(body.results[index])->op;
    if (next == nullptr || (next->code != OpCode::Add && next->code != OpCode::Sub)) return 0;
    const auto is_counter = [&](size_t i) {
      return source_of(next->operands[i]) == body.arguments[index].get();
    };
    const auto constant = [&](size_t i) {
      return size_of(next->operands[i]).value_or(0).constant().value_or(0);
    };
    if (next->code == OpCode::Sub) return is_counter(0) ? -constant(1) : 0;
    return is_counter(0) ? constant(1) : is_counter(1) ? constant(0) : 0;
  }

  /// The size that an integer scalar is, exactly.
  std::optional<Size> size_of(Value* value) {
    value = source_of(value);
    const auto [entry, is_new] = sizes_.try_emplace(value);
    std::optional<Size>& size = entry->second;
    if (is_new && value->op != nullptr && value->rank() == 0 && is_integer(value->dtype())) {
      if (const std::optional<Size> exact = before_wrapping(*value->op))
        size = wrapped(*exact, value->dtype());
    }
    return size;
  }

  std::optional<Size> before_wrapping(const Op& op) {
    if (op.code == OpCode::Constant) return as_size(op.result(), facts_);
    if (op.code == OpCode::SizeValue) return op.size("value");
    if (op.code == OpCode::Convert) return size_of(op.operands[0]);
    if (!ir::is_elementwise(op.code) || op.operands.size() != 2) return std::nullopt;
    const std::optional<Size> a = size_of(op.operands[0]), b = size_of(op.operands[1]);
    if (!a || !b) return std::nullopt;
    if (op.code == OpCode::Max) return max(*a, *b);
    if (op.code == OpCode::Min) return min(*a, *b);
    // Larger numbers could overflow the 64 bits in which sizes are computed.
    if (!fits(*a, DType::I32, facts_) || !fits(*b, DType::I32, facts_)) return std::nullopt;
    if (op.code == OpCode::Add) return *a + *b;
    if (op.code == OpCode::Sub) return *a - *b;
    return op.code == OpCode::Mul ? std::optional(*a * *b) : std::nullopt;
  }

  /// What an integer of this type holds in place of the size.
  std::optional<Size> wrapped(const Size& size, DType dtype) const {
    if (dtype == DType::I64 || fits(size, dtype, facts_)) return size;
    if (dtype == DType::U64) return std::nullopt;
    const int64_t values = int64_t{1} << bit_width(dtype);
    const int64_t least = is_signed(dtype) ? -values / 2 : 0;
    return mod(size - least, values) + least;
  }

  /// Follows a value into and out of Fusions, to where it is computed.
  Value* source_of(Value* value) {
    if (const auto input = fusion_inputs_.find(value); input != fusion_inputs_.end())
      return source_of(input->second);
    if (const Op* stage = ir::made_by(value, OpCode::Stage)) return source_of(stage->operands[0]);
    const Op* fusion = ir::made_by(value, OpCode::Fusion);
    if (fusion == nullptr) return value;
    const Block& inside = fusion->regions[0];
    for (size_t i = 0; i < inside.arguments.size(); ++i)
      fusion_inputs_[inside.arguments[i].get()] = fusion->operands[i];
    return source_of(inside.results[ir::result_index(value)]);
  }

  const Op& loop_;
  const shape::Facts& facts_;
  ValueMap fusion_inputs_;
  std::unordered_map<const Value*, std::optional<Size>> sizes_;
};

}  // namespace

std::optional<Size> trip_count(const Op& loop, const shape::Facts& facts) {
  const Block& condition = loop.regions[0];
  if (std::ranges::any_of(condition.ops, [](const auto& op) { return ir::has_effects(*op); }))
    return std::nullopt;
  const std::optional<Size> trips = TripCounter(loop, facts).trips_while(condition.results[0]);
  return trips ? std::optional(facts.simplify(*trips)) : std::nullopt;
}

}  // namespace pliant::passes
