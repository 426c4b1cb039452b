#pragma once

#include "runtime/cuda/matmul/gemm.h"
#include "runtime/cuda/queue.h"

namespace pliant::runtime::cuda::matmul {

/// Queues a large product of plain matrices on cuBLASLt, whose kernels use the tensor cores of each
/// new GPU better than `mma.sync` can. Gives false if the product does not suit the library, or if
/// that is not installed or refuses it. Pliant's own kernel must then run.
///
/// The library takes tens of microseconds to choose a kernel for a shape, so its answers are kept.
bool try_cublas(const Gemm& gemm, bool uses_tf32, Queue& queue);

}  // namespace pliant::runtime::cuda::matmul
