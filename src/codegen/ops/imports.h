#pragma once

#include <initializer_list>

#include "codegen/ops/lanes.h"
#include "support/math_imports.h"

/// Calls from generated code to a maths library. A CPU calls the C library through the runtime's
/// import table, and a GPU calls libdevice by name.
namespace pliant::codegen {

/// Calls the function on each lane of floats, in a loop.
Lanes call_import(Import function, std::initializer_list<Lanes> operands);

/// Gives the library's answer in the lanes where `rare` holds, and `usual` in the others. If it
/// holds in none, this costs one branch.
Lanes call_import_where(Lanes rare, Import function, std::initializer_list<Lanes> operands,
                        Lanes usual);

}  // namespace pliant::codegen
