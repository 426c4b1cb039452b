#pragma once

#include "compiler/product_loops.h"
#include "compiler/program_tables.h"
#include "compiler/tuning/knobs.h"
#include "runtime/program.h"
#include "support/target.h"

namespace pliant::compiler {

/// Where the first elements are.
struct ProductAddresses {
  runtime::Address lhs, rhs, result;
};

/// The step that computes a Dot that `select_products` has kept, but for its schedules.
runtime::Product lower_product(const ProductLoops& loops, const ProductAddresses& addresses,
                               const shape::Facts& facts, const Target& target,
                               ProgramTables& tables);

/// If `shapes_change`, the tiles are those that other shapes are likely to need too.
runtime::ProductSchedule schedule_product(const ProductLoops& loops, const ProductChoices& choices,
                                          const shape::Facts& facts, const Target& target,
                                          ProgramTables& tables, bool shapes_change);

}  // namespace pliant::compiler
