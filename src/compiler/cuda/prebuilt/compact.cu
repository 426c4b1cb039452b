// The two kernels of a compaction, which runtime/cuda/compact.h describes.

#include "compiler/cuda/prebuilt/builtins.cuh"
#include "runtime/cuda/ordering_abi.h"

using namespace pliant::runtime::cuda::ordering;

namespace {

constexpr int kWarps = kThreads / 32;
/// A warp reads a contiguous piece of each tile, 32 bytes at a step.
constexpr int kSteps = kMaskTile / kThreads;

struct Sums {
  int before;  ///< of the warps before the caller's
  int all;
};

/// Sums `value` over the threads of the block, all of which must call this.
__device__ Sums sum_over_block(int value) {
  __shared__ int of_warp[kWarps];
  const int warp = threadIdx.x / 32;
  const int sum = __nvvm_redux_sync_add(value, ~0U);
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warp[warp] = sum;
  __syncthreads();
  Sums sums = {0, 0};
  for (int i = 0; i < kWarps; ++i) {
    sums.before += i < warp ? of_warp[i] : 0;
    sums.all += of_warp[i];
  }
  return sums;
}

/// The index that the calling thread reads at a step of the tile that starts at `first`.
__device__ uint32_t index_at(int64_t first, int step) {
  return first + (threadIdx.x / 32 * kSteps + step) * 32 + threadIdx.x % 32;
}

/// Gives a bit for each step. An index past the end reads the last byte, so that no branch keeps
/// the loads from overlapping.
__device__ uint32_t read_tile(const Compaction& compaction, int64_t first) {
  const uint32_t last = compaction.length - 1;
  uint32_t bits = 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const uint32_t index = index_at(first, step);
    bits |= (compaction.mask[index < last ? index : last] & (index <= last)) << step;
  }
  return bits;
}

template <class Visit>
__device__ void for_each_tile_of_part(const Compaction& compaction, const Visit& visit) {
  const int64_t end = (blockIdx.x + 1) * compaction.part_length;
#pragma nounroll
  for (int64_t first = end - compaction.part_length; first < end && first < compaction.length;
       first += kMaskTile) {
    visit(first, read_tile(compaction, first));
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(kThreads) void count_parts(const Compaction compaction) {
  int count = 0;
  for_each_tile_of_part(compaction,
                        [&](int64_t, uint32_t bits) { count += __builtin_popcount(bits); });
  const int total = sum_over_block(count).all;
  if (threadIdx.x == 0) compaction.totals[blockIdx.x] = total;
}

extern "C" __global__ __launch_bounds__(kThreads) void write_indices(const Compaction compaction) {
  int earlier = 0, later = 0;
#pragma nounroll
  for (uint32_t part = threadIdx.x; part < gridDim.x; part += kThreads) {
    if (part != blockIdx.x) (part < blockIdx.x ? earlier : later) += compaction.totals[part];
  }
  int found = sum_over_block(earlier).all;

  const uint32_t lanes_before = (1U << threadIdx.x % 32) - 1;
  for_each_tile_of_part(compaction, [&](int64_t first, uint32_t bits) {
    const Sums sums = sum_over_block(__builtin_popcount(bits));
    int next = found + sums.before;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const bool is_set = (bits >> step & 1) != 0;
      const uint32_t lanes = __nvvm_vote_ballot_sync(~0U, is_set);
      const int position = next + __builtin_popcount(lanes & lanes_before);
      if (is_set && position < compaction.count)
        compaction.indices[position] = index_at(first, step);
      next += __builtin_popcount(lanes);
    }
    found += sums.all;
  });

  // All blocks share the zeros that follow the last index.
  const int64_t total = found + sum_over_block(later).all;
#pragma nounroll
  for (int64_t i = total + blockIdx.x * kThreads + threadIdx.x; i < compaction.count;
       i += gridDim.x * kThreads) {
    compaction.indices[i] = 0;
  }
}
