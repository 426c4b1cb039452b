#pragma once

#include <optional>
#include <string_view>

#include "support/target/target.h"

/// The kernels of f32 matmuls depend on no program, so the build generates them for the CPUs of
/// its own architecture. That spares a small model up to half of LLVM's time.
namespace pliant::prebuilt {

/// The code that generating the kernel with this key would give, if the build has it.
std::optional<std::string_view> find(std::string_view key, const Target& target);

}  // namespace pliant::prebuilt
