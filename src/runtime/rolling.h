#pragma once

#include <span>

#include "runtime/abi.h"
#include "runtime/frame.h"

namespace pliant::runtime {

/// Runs a Launch that rolls, whose kernel would otherwise take these `arguments`.
void run_rolling(const Launch& launch, std::span<const Buffer> buffers, const Frame& frame,
                 const int64_t* arguments, int threads);

}  // namespace pliant::runtime
