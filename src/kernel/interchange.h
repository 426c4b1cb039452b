#pragma once

#include "kernel/kernel.h"

namespace pliant::kernel {

/// Where the last loop of the rows reads an array across its rows, as a transpose does, moves the
/// loop that reads along them inside it. A vector's lanes then stay on their cache lines and pages.
void follow_transposed_reads(Body& outline, const Graph& graph, const Dependence& dependence);

}  // namespace pliant::kernel
