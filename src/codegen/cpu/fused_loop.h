#pragma once

#include <string>

#include "kernel/cpu/fused_loop.h"
#include "support/target/target.h"

namespace pliant::codegen::cpu {

/// Gives the machine code of a While that has become one kernel. kernel/cpu/fused_loop.h shows what
/// that code does.
std::string compile_fused_loop(const kernel::cpu::FusedLoop& fused, const Target& target);

}  // namespace pliant::codegen::cpu
