#pragma once

#include "compiler/product_loops.h"
#include "compiler/program_tables.h"
#include "runtime/program.h"
#include "support/target.h"

namespace pliant::compiler {

/// Where the first elements are.
struct ProductAddresses {
  runtime::Address lhs, rhs, result;
};

/// The step that computes a Dot that `select_products` has kept. If `shapes_change`, its tiles are
/// those that other shapes are likely to need too.
runtime::Product lower_product(const ProductLoops& loops, const ProductAddresses& addresses,
                               const shape::Facts& facts, const Target& target,
                               ProgramTables& tables, bool shapes_change);

}  // namespace pliant::compiler
