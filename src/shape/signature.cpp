#include "shape/signature.h"

#include <algorithm>

namespace pliant::shape {

std::vector<std::string> Signature::symbols() const {
  std::vector<std::string> names;
  const auto add = [&](const Size& size) {
    for (std::string& name : size.symbols()) {
      if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
  };
  for (const Parameter& parameter : parameters) {
    std::ranges::for_each(parameter.type.shape, add);
    if (parameter.value) add(*parameter.value);
  }
  return names;
}

Facts Signature::facts() const {
  Facts facts;
  for (const Requirement& requirement : requirements) facts.assume(requirement.constraint);
  return facts;
}

bool Signature::is_divided_by(std::string_view symbol) const {
  const Size items = Size::symbol(std::string(symbol));
  const auto has_items = [&](const ArrayType& type) {
    return type.rank() > 0 && type.shape[0] == items;
  };
  const auto counts_items = [&](const ArrayType& type) {
    return std::any_of(type.shape.begin() + (has_items(type) ? 1 : 0), type.shape.end(),
                       [&](const Size& size) { return size.uses(symbol); });
  };
  const auto stands_in_the_way = [&](const Parameter& parameter) {
    return parameter.holds_result() || counts_items(parameter.type) ||
           parameter.value.value_or(0).uses(symbol);
  };
  return std::ranges::all_of(results, has_items) && std::ranges::none_of(results, counts_items) &&
         std::ranges::any_of(parameters, has_items, &Parameter::type) &&
         std::ranges::none_of(parameters, stands_in_the_way);
}

}  // namespace pliant::shape
