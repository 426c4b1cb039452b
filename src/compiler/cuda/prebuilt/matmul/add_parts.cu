// Adds the parts of a matmul whose K was split between blocks. Their order is fixed, so each run
// gives the same bits.

#include "compiler/cuda/prebuilt/matmul/elements.cuh"

namespace pliant::runtime::cuda::matmul {
namespace {

/// Knuth's two-sum keeps each rounding error, so the error does not grow with the number of parts.
template <class Sum>
struct CompensatedSum {
  Sum sum = 0, error = 0;

  INLINE void add(Sum term) {
    const Sum next = sum + term, taken = next - sum;
    error += (sum - (next - taken)) + (term - taken);
    sum = next;
  }
  /// The error of an infinite sum is a NaN.
  INLINE Sum value() const { return error == error ? sum + error : sum; }
};

/// The threads along y share the parts of one result. The first of them returns the whole sum.
template <class Sum>
INLINE Sum add(const PartsCall& call, int64_t element) {
  __shared__ Sum shares[PartsCall::kMostThreads][PartsCall::kResults];
  CompensatedSum<Sum> total;
  if (element < call.elements) {
    const Sum* parts = in_global<const Sum>(call.parts) + element;
#pragma unroll 4
    for (int64_t part = threadIdx.y; part < call.count; part += blockDim.y)
      total.add(parts[part * call.elements]);
  }
  shares[threadIdx.y][threadIdx.x] = total.value();
  __syncthreads();
  if (threadIdx.y != 0) return 0;
#pragma unroll 1
  for (uint32_t i = 1; i < blockDim.y; ++i) total.add(shares[i][threadIdx.x]);
  return total.value();
}

}  // namespace

extern "C" __global__ __launch_bounds__(
    PartsCall::kResults* PartsCall::kMostThreads) void add_parts(const PartsCall call) {
  using enum PartsCall::Type;
  const int64_t element = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const bool stores = threadIdx.y == 0 && element < call.elements;
  if (call.type == F64) {
    const f64 sum = add<f64>(call, element);
    if (stores) in_global<f64>(call.result)[element] = sum;
    return;
  }
  const f32 sum = add<f32>(call, element);
  if (!stores) return;
  if (call.type == F32) in_global<f32>(call.result)[element] = sum;
  if (call.type == F16) in_global<f16>(call.result)[element] = rounded<f16>(sum);
  if (call.type == BF16) in_global<bf16>(call.result)[element] = rounded<bf16>(sum);
}

}  // namespace pliant::runtime::cuda::matmul
