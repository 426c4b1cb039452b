#include "compiler/tuning/tunable_step.h"

#include <algorithm>

#include "kernel/structure.h"
#include "support/hash.h"

namespace pliant::compiler {
namespace {

using shape::Size;

const char* place(bool is_in_chain) { return is_in_chain ? " chained" : ""; }

/// With one condition for each size.
std::vector<Choice::Condition> merged(std::span<const Choice::Condition> conditions) {
  std::vector<Choice::Condition> distinct;
  for (const Choice::Condition& condition : conditions) {
    const auto same = std::ranges::find(distinct, condition.size, &Choice::Condition::size);
    if (same == distinct.end()) {
      distinct.push_back(condition);
    } else {
      *same = {same->size, std::max(same->low, condition.low),
               std::min(same->high, condition.high)};
    }
  }
  return distinct;
}

}  // namespace

TunableStep tunable_step(const MatmulLoops& loops, bool is_in_chain) {
  const bool a_follows_k = loops.k.empty() || loops.k.back().a == loops.word;
  TunableStep tunable{
      .kind = StepKind::Matmul,
      .structure = fmt::format("{} by {}{}{}{}{}", name(loops.a_dtype), name(loops.b_dtype),
                               a_follows_k ? "" : " a_transposed",
                               loops.columns.b == 1 ? "" : " b_transposed",
                               loops.k.size() > 1 ? " windows" : "", place(is_in_chain)),
      .sizes = {MatmulLoops::count(loops.batch), MatmulLoops::count(loops.rows),
                MatmulLoops::count(loops.k), loops.columns.extent}};
  tunable.sizes.push_back(shape::element_count(tunable.sizes));
  return tunable;
}

TunableStep tunable_step(const kernel::Call& call, bool is_in_chain) {
  auto [digest, sizes, steps] = kernel::structure_of(call);
  sizes.push_back(steps);
  return {StepKind::Loops, digest + place(is_in_chain), std::move(sizes)};
}

TunableStep tunable_chain(const Size& rows, std::span<const TunableStep> members) {
  TunableStep tunable{.kind = StepKind::Chain, .sizes = {rows}};
  Size work;
  for (const TunableStep& member : members) {
    tunable.structure += member.structure + '\n';
    work += member.sizes.back();
    if (member.kind == StepKind::Matmul)
      tunable.sizes.insert(tunable.sizes.end(), member.sizes.begin() + 1, member.sizes.end() - 1);
  }
  tunable.structure = digest(tunable.structure);
  tunable.sizes.push_back(work);
  return tunable;
}

std::vector<Choice> simplify(std::vector<Choice> choices, const shape::Facts& facts) {
  const auto always_holds = [&](const Choice::Condition& condition) {
    const auto [low, high] = facts.bounds(condition.size);
    return low.value_or(0) >= condition.low && high.value_or(INT64_MAX) <= condition.high;
  };
  const auto never_holds = [&](const Choice::Condition& condition) {
    const auto [low, high] = facts.bounds(condition.size);
    return low.value_or(0) > condition.high || high.value_or(INT64_MAX) < condition.low;
  };
  std::vector<Choice> taken;
  for (Choice& choice : choices) {
    if (std::ranges::any_of(choice.where, never_holds)) continue;
    std::erase_if(choice.where, always_holds);
    choice.where = merged(choice.where);
    if (taken.emplace_back(std::move(choice)).where.empty() || taken.size() == kMostVariants) break;
  }
  return taken;
}

}  // namespace pliant::compiler
