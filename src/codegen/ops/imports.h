#pragma once

#include <initializer_list>

#include "codegen/ops/lanes.h"
#include "support/math_imports.h"

/// Calls from generated code to the C library, which go through the runtime's import table.
namespace pliant::codegen {

/// Calls the function on each lane of floats, in a loop.
Lanes call_import(Import function, std::initializer_list<Lanes> operands);

/// Gives the library's answer in the lanes where `rare` holds, and `usual` in the others. If it
/// holds in none, this costs one branch.
Lanes call_import_where(Lanes rare, Import function, std::initializer_list<Lanes> operands,
                        Lanes usual);

}  // namespace pliant::codegen
