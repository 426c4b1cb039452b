#include "import/sizes/data_sizes.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace pliant::importer {
namespace {

using shape::Constraint;
using shape::Size;

[[noreturn]] void fail_out_of_scope() {
  fail(ErrorKind::Unsupported,
       "a size that depends on data is used outside the loop step or branch that computes it");
}

}  // namespace

void DataSizes::set_guards(std::vector<shape::Requirement> guards, bool can_run_again) {
  guards_ = std::move(guards);
  can_run_again_ = can_run_again;
}

Size DataSizes::define(ir::Builder& builder, ir::Value* count) {
  const Size symbol = shape::data_symbol(++last_);
  builder.emit(ir::OpCode::DefineSize, {count}, {symbol});
  return scope.symbols[to_string(symbol) + " itself"] = symbol;
}

void DataSizes::define(ir::Builder& builder, std::string_view name, ir::Value* count) {
  if (shape::epoch_of_symbol(name) == 0) fail("`{}` is not a name such as `$1`", name);
  const Size symbol = define(builder, count);
  const auto [entry, is_new] = scope.symbols.try_emplace(std::string(name), symbol);
  if (!is_new) {
    const Size earlier = entry->second;
    check(builder, Constraint::equal(symbol, earlier), "a trace that is used twice");
    return;
  }
  for (const auto& [guard, origin] : guards_) {
    const auto& [lhs, relation, rhs] = guard;
    if ((lhs.uses(name) || rhs.uses(name)) && knows_names_in(lhs) && knows_names_in(rhs)) {
      check(builder, {resolve(lhs), relation, resolve(rhs)}, origin, can_run_again_);
    }
  }
}

bool DataSizes::knows_names_in(const Size& size) const {
  return std::ranges::all_of(size.symbols(), [&](const std::string& name) {
    return shape::epoch_of_symbol(name) == 0 || scope.symbols.contains(name);
  });
}

Size DataSizes::resolve(const Size& size) const {
  if (shape::epoch_of(size) == 0) return size;
  if (!knows_names_in(size)) fail_out_of_scope();
  return size.substitute(scope.symbols);
}

void DataSizes::check(ir::Builder& builder, const Constraint& constraint, std::string origin,
                      bool is_guard) {
  if (std::ranges::count(scope.checked, constraint) > 0) return;
  for (const Size& side : {constraint.lhs, constraint.rhs}) {
    for (const std::string& symbol : side.symbols()) {
      const auto is_it = [&](const auto& entry) { return entry.second.uses(symbol); };
      if (shape::epoch_of_symbol(symbol) > 0 && std::ranges::none_of(scope.symbols, is_it)) {
        fail_out_of_scope();
      }
    }
  }
  scope.checked.push_back(constraint);
  builder.emit(ir::OpCode::CheckSize, {},
               {to_string(constraint), std::move(origin), int64_t{is_guard ? 1 : 0}});
}

int64_t DataSizes::cell(std::string_view name) const {
  const auto found = scope.cells.find(name);
  if (found == scope.cells.end()) fail("the cell `{}` has not been started", name);
  return found->second;
}

}  // namespace pliant::importer
