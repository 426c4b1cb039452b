#pragma once

#include "kernel/kernel.h"

namespace pliant::kernel {

/// Where a loop of the outline stores a row that is then reduced, has that loop reduce it too. That
/// saves a pass over the row, and a loop to compile.
void join_reductions(Body& outline, Graph& graph);

}  // namespace pliant::kernel
