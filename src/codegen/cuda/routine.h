#pragma once

#include <string>

#include "kernel/cuda/routine.h"
#include "support/target/target.h"

namespace pliant::codegen::cuda {

/// Gives PTX with the parameters of `compile_launch`, for a launch in which a block takes each
/// item.
std::string compile_routine(const kernel::cuda::Routine& routine, const Target& target);

}  // namespace pliant::codegen::cuda
