#pragma once

#include "compiler/plan.h"

namespace pliant::compiler::cuda {

/// Gives a Launch for each of a Fusion's loop nests. If only some sizes allow accesses of 16 bytes,
/// the launch has a variant for those, such as one for `mod(n, 4) == 0` in `exp` of `f32[n]`.
program::Steps lower_fusion(const Task& fusion, const Planning& planning);

}  // namespace pliant::compiler::cuda
