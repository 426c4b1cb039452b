#pragma once

#include "runtime/cuda/queue.h"

namespace pliant::runtime::cuda {

void run(const ArgSort& sort, Queue& queue);

}  // namespace pliant::runtime::cuda
