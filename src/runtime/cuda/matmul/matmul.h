#pragma once

#include "runtime/cuda/queue.h"

namespace pliant::runtime::cuda {

/// Queues a matmul or a convolution: on cuBLASLt if it suits that, and otherwise with the kernel
/// that plan.h chooses for its sizes. If K is split, each part writes its sums to temporary
/// memory, and a second launch adds them in order.
void run(const Matmul& matmul, Queue& queue);

}  // namespace pliant::runtime::cuda
