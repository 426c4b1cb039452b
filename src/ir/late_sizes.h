#pragma once

#include <set>

#include "ir/ir.h"
#include "shape/late.h"

/// What ops have to do with the sizes that depend on data.
namespace pliant::ir {

/// Of a CheckSize.
shape::Constraint constraint_of(const Op& check);

/// The late symbols in the op's attributes and in the types of its operands and results.
std::set<shape::Stage> late_symbols_of(const Op& op);

}  // namespace pliant::ir
