#pragma once

#include "runtime/cuda/queue.h"

namespace pliant::runtime::cuda {

void run(const Matmul& matmul, Queue& queue);

}  // namespace pliant::runtime::cuda
