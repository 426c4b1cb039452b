#pragma once

#include "runtime/cuda/queue.h"

namespace pliant::runtime::cuda {

void run(const Launch& launch, Queue& queue);

}  // namespace pliant::runtime::cuda
