#pragma once

// What CUDA's own headers would declare, for the kernels that the build compiles without them.

#include <__clang_cuda_builtin_vars.h>
#include <stdint.h>

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define INLINE __device__ inline __attribute__((always_inline))

template <class Int>
INLINE Int least(Int a, Int b) {
  return a < b ? a : b;
}
