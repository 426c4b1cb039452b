#include "kernel/parameters.h"

#include <algorithm>

#include "kernel/generalize.h"

namespace pliant::kernel {
namespace {

/// Whether the caller can evaluate the atom: it uses no loop index and no data, and it cannot
/// divide by zero.
bool is_known_at_launch(const shape::Atom& atom) {
  using enum shape::Atom::Kind;
  if (atom.kind == Symbol) return !loop_of_symbol(atom.name) && !node_of_symbol(atom.name);
  const auto is_known = [](const Size& size) {
    return std::ranges::all_of(size.terms(), [](const shape::Term& term) {
      return std::ranges::all_of(term.factors, [](auto& x) { return is_known_at_launch(*x); });
    });
  };
  return is_known(atom.lhs) &&
         (atom.kind == Min || atom.kind == Max ? is_known(atom.rhs) : atom.rhs.is_constant());
}

}  // namespace

std::vector<Size> extract_parameters(Kernel& kernel, Generalizer* generalizer) {
  std::vector<Size*> sizes;
  for (Size& extent : kernel.graph.extents) sizes.push_back(&extent);
  for (Node& node : kernel.graph.nodes) sizes.push_back(&node.size);
  std::vector<Size> parameters;
  const auto as_parameter = [&](const shape::AtomRef& atom) -> std::optional<Size> {
    if (!is_known_at_launch(*atom)) return std::nullopt;
    const Size value(shape::Term{1, {atom}});
    const size_t position = std::ranges::find(parameters, value) - parameters.begin();
    if (position == parameters.size()) parameters.push_back(value);
    return Size::symbol(parameter_symbol(position));
  };
  for (Size* size : sizes) *size = size->replace(as_parameter);
  kernel.parameters = parameters.size();
  if (generalizer != nullptr) {
    for (const int64_t value : generalizer->generalize(kernel)) parameters.emplace_back(value);
  }
  return parameters;
}

}  // namespace pliant::kernel
