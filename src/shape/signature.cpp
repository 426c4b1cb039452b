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

}  // namespace pliant::shape
