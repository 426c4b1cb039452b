#include "passes/loops/trip_count.h"

#include <algorithm>

#include "ir/op_table.h"
#include "passes/common/known_values.h"
#include "passes/common/scalar_sizes.h"

namespace pliant::passes {
namespace {

class TripCounter {
 public:
  TripCounter(const Op& loop, const shape::Facts& facts) : loop_(loop), facts_(facts) {}

  /// For how many iterations a value of the condition is true before it is first false.
  std::optional<Size> trips_while(Value* predicate) {
    const Op* test = scalars_.source_of(predicate)->op;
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
    const auto found =
        std::ranges::find(carried, scalars_.source_of(counter), &std::unique_ptr<Value>::get);
    if (found == carried.end()) return std::nullopt;
    const size_t index = found - carried.begin();
    const std::optional<Size> first = scalars_.size_of(loop_.operands[index]),
                              limit = scalars_.size_of(bound);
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
    const Op* next = scalars_.source_of(body.results[index])->op;
    if (next == nullptr || (next->code != OpCode::Add && next->code != OpCode::Sub)) return 0;
    const auto is_counter = [&](size_t i) {
      return scalars_.source_of(next->operands[i]) == body.arguments[index].get();
    };
    const auto constant = [&](size_t i) {
      return scalars_.size_of(next->operands[i]).value_or(0).constant().value_or(0);
    };
    if (next->code == OpCode::Sub) return is_counter(0) ? -constant(1) : 0;
    return is_counter(0) ? constant(1) : is_counter(1) ? constant(0) : 0;
  }

  const Op& loop_;
  const shape::Facts& facts_;
  ScalarSizes scalars_{facts_};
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
