#include "compiler/tuning/site.h"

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

Site site_of(const ProductLoops& loops, bool is_in_chain) {
  const bool a_follows_depth = loops.depth.empty() || loops.depth.back().a == 1;
  Site site{.kind = SiteKind::Product,
            .structure = fmt::format("{} by {}{}{}{}{}", name(loops.dtype), name(loops.b_dtype),
                                     a_follows_depth ? "" : " a_transposed",
                                     loops.columns.b == 1 ? "" : " b_transposed",
                                     loops.depth.size() > 1 ? " windows" : "", place(is_in_chain)),
            .sizes = {ProductLoops::count(loops.batch), ProductLoops::count(loops.rows),
                      ProductLoops::count(loops.depth), loops.columns.extent}};
  site.sizes.push_back(shape::element_count(site.sizes));
  return site;
}

Site site_of(const kernel::Call& call, bool is_in_chain) {
  auto [digest, sizes, steps] = kernel::structure_of(call);
  sizes.push_back(steps);
  return {SiteKind::Loops, digest + place(is_in_chain), std::move(sizes)};
}

Site site_of_chain(const Size& rows, std::span<const Site> members) {
  Site site{.kind = SiteKind::Chain, .sizes = {rows}};
  Size work;
  for (const Site& member : members) {
    site.structure += member.structure + '\n';
    work += member.sizes.back();
    if (member.kind == SiteKind::Product)
      site.sizes.insert(site.sizes.end(), member.sizes.begin() + 1, member.sizes.end() - 1);
  }
  site.structure = digest(site.structure);
  site.sizes.push_back(work);
  return site;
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
