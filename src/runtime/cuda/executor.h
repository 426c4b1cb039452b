#pragma once

#include "runtime/call.h"
#include "runtime/cuda/driver/module.h"

namespace pliant::runtime::cuda {

/// Gets the memory of a call whose arrays are all on the GPU, and queues its steps. It waits only
/// where a step needs a value on the host. Custom calls take their memory from `host`.
void run_steps(const Gpu& gpu, const Modules& modules, Call& call, MemorySource& host);

}  // namespace pliant::runtime::cuda
