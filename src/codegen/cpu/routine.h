#pragma once

#include <string>

#include "kernel/routine.h"
#include "support/target.h"

namespace pliant::codegen::cpu {

/// Machine code for a `runtime::KernelFunction`. Any number of threads may call this at once.
std::string compile_routine(const kernel::Routine& routine, const Target& target);

}  // namespace pliant::codegen::cpu
