#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/builder.h"
#include "shape/epochs.h"

namespace pliant::importer {

/// Tracks the data-dependent sizes that are in scope at the op being converted, and the cells,
/// which hold the arrays that grow in a loop (docs/ir.md).
///
/// The module has its own names for both. A function may be inlined many times, so each definition
/// gets a fresh symbol or cell, which the name stands for until the end of the block. If two
/// branches each call a function that defines `$1`, the IR has `$1` in one and `$2` in the other.
class DataSizes {
 public:
  /// What holds in one block.
  struct Scope {
    std::map<std::string, shape::Size, std::less<>> symbols;  ///< by their names in the module
    std::map<std::string, int64_t, std::less<>> cells;
    std::vector<shape::Constraint> checked;
  };

  /// `guards` are in the module's names. Each is checked once all of its sizes are defined.
  void set_guards(std::vector<shape::Requirement> guards, bool can_run_again);

  /// Emits the definition of a size, and the checks of the guards that it completes. If the name is
  /// in use already, the two values are checked to be equal.
  void define(ir::Builder& builder, std::string_view name, ir::Value* count);
  /// The same for a size that the module has no name for. Gives its symbol.
  shape::Size define(ir::Builder& builder, ir::Value* count);
  /// Replaces the module's names by their symbols.
  shape::Size resolve(const shape::Size& size) const;
  /// Emits a check of the constraint at this point, unless the scope has one already.
  void check(ir::Builder& builder, const shape::Constraint& constraint, std::string origin,
             bool is_guard = false);

  int64_t new_cell(std::string_view name) { return scope.cells[std::string(name)] = cell_count_++; }
  int64_t cell(std::string_view name) const;

  Scope scope;

 private:
  bool knows_names_in(const shape::Size& size) const;

  std::vector<shape::Requirement> guards_;
  bool can_run_again_ = false;
  shape::Epoch last_ = 0;
  int64_t cell_count_ = 0;
};

}  // namespace pliant::importer
