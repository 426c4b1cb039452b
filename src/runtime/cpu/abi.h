#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "support/math_imports.h"

/// How the runtime and generated code call each other.
namespace pliant::runtime::cpu {

/// One function pointer for each Import.
const void* const* import_table();

/// Runs the work items `begin <= i < end` of a loop kernel. `arguments` holds the addresses of its
/// buffers and then its sizes. `scratch` belongs to this thread.
using KernelFunction = void (*)(const int64_t* arguments, int64_t begin, int64_t end,
                                std::byte* scratch, const void* const* imports);

}  // namespace pliant::runtime::cpu
