#include "shape/late.h"

#include <algorithm>
#include <charconv>

namespace pliant::shape {

Size late_symbol(Stage stage) { return Size::symbol(fmt::format("${}", stage)); }

Stage stage_of_symbol(std::string_view symbol) {
  if (!symbol.starts_with('$')) return 0;
  Stage stage = 0;
  const char* end = symbol.data() + symbol.size();
  return std::from_chars(symbol.data() + 1, end, stage).ptr == end ? stage : 0;
}

Stage stage_of(const Size& size) {
  Stage latest = 0;
  for (const Term& term : size.terms()) {
    for (const AtomRef& atom : term.factors) {
      latest =
          std::max({latest, stage_of_symbol(atom->name), stage_of(atom->lhs), stage_of(atom->rhs)});
    }
  }
  return latest;
}

Stage stage_of(const Constraint& constraint) {
  return std::max(stage_of(constraint.lhs), stage_of(constraint.rhs));
}

}  // namespace pliant::shape
