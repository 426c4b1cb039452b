#pragma once

#include <vector>

#include "kernel/kernel.h"

namespace pliant::kernel {

class Generalizer;

/// Replaces the function's symbols with parameters, and gives their values. A size such as
/// `floordiv(n, 32)` becomes one parameter, so that all levels of a tree reduction share a kernel.
/// So do the numbers that the `generalizer` picks, unless it is null.
std::vector<Size> extract_parameters(Kernel& kernel, Generalizer* generalizer);

}  // namespace pliant::kernel
