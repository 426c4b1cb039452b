#pragma once

#include "runtime/cuda/queue.h"

namespace pliant::runtime::cuda {

void run(const Compact& compaction, Queue& queue);

}  // namespace pliant::runtime::cuda
