// Merges each two neighbouring runs of each row in global memory. A block finds the parts of the
// two runs that make its tile of the result, and merges those in shared memory.
// runtime/cuda/arg_sort.h describes the whole sort.

#include "compiler/cuda/prebuilt/merge.cuh"

/// More probes would shorten the search, but each reads two sectors of memory for two words.
constexpr int kProbes = 15;

SORT_KERNEL void kernel(const MergeRuns pass, const Less less) {
  __shared__ Tile tile;
  __shared__ Runs<int64_t> bounds[2];
  const int64_t row = blockIdx.x / pass.tiles_per_row;
  const int64_t position = int64_t{blockIdx.x % pass.tiles_per_row} * kTile;
  const Word* const words = static_cast<const Word*>(pass.in.words) + row * pass.in_length;
  const int32_t* const indices = pass.in.indices + row * pass.in_length;

  // One warp finds where the block's share starts, and another where the next one does.
  if (const int warp = threadIdx.x / 32; warp < 2) {
    const auto [runs, rank] = source_of(position, pass.length, pass.span, pass.keep);
    const auto share = share_at<kTile, kProbes>(words, runs, rank + warp * kTile, less);
    if (threadIdx.x % 32 == 0) bounds[warp] = share;
  }
  __syncthreads();
  const Runs<int64_t> share = bounds[0].before(bounds[1]);
  const int from_a = share.a_end - share.a;
  const int size = share.size();

  Items items;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int slot = least(striped(i), size - 1);
    const uint32_t source = slot < from_a ? share.a + slot : share.b + (slot - from_a);
    items.words[i] = words[source];
    items.indices[i] = indices[source];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    tile.words[striped(i)] = items.words[i];
    tile.indices[striped(i)] = items.indices[i];
  }
  __syncthreads();

  const int rank = threadIdx.x * kItems;
  merge(tile, {{0, from_a, from_a, size}, rank}, less, items);
  exchange(items, rank, tile);
  write_out(tile, least<int64_t>(size, pass.out_length - position), pass.out,
            row * pass.out_length + position);
}
