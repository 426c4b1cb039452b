// Sorts tiles in shared memory. Each thread sorts its items in registers, and then the threads of a
// tile merge their runs in rounds. runtime/cuda/arg_sort.h describes the whole sort.

#include "compiler/cuda/prebuilt/merge.cuh"

namespace {

/// The elements of one block, which are contiguous: one tile of a long row, or several short rows.
struct Work {
  int64_t row;  ///< the first one
  int tile;     ///< which tile of its row it is
  int tiles;    ///< how many the block has
  int length;   ///< of each of them
};

INLINE Work work_of_block(const SortTiles& sort) {
  const int rows_per_block = kThreads / sort.threads_per_tile;
  const int64_t row = int64_t{blockIdx.x / sort.tiles_per_row} * rows_per_block;
  const int tile = blockIdx.x % sort.tiles_per_row;
  return {row, tile, static_cast<int>(least<int64_t>(rows_per_block, sort.rows - row)),
          least(kTile, sort.length - tile * kTile)};
}

template <class Key>
INLINE void pack(const Packing::Key& key, const int64_t (&positions)[kItems],
                 Word (&words)[kItems]) {
#pragma unroll
  for (int i = 0; i < kItems; ++i)
    words[i] |= static_cast<Word>(static_cast<const Key*>(key.address)[positions[i]]) << key.shift;
}

/// Fills the tile with words, and with indices if the sort has an `order`. A slot past the end
/// repeats the last element, so that no branch keeps a thread's loads from overlapping.
INLINE void read_in(const SortTiles& sort, const Work& work, Tile& tile) {
  const int64_t first = work.row * sort.length + work.tile * kTile;
  const int last = work.tiles * work.length - 1;
  int64_t positions[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) positions[i] = first + least(striped(i), last);
  if (sort.order != nullptr) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int32_t index = sort.order[positions[i]];
      const int64_t row = work.row + least(striped(i), last) / static_cast<uint32_t>(work.length);
      tile.indices[striped(i)] = index;
      positions[i] = row * sort.key_row_length + index;
    }
  }

  const Packing& packing = sort.packing;
  Word words[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) words[i] = packing.key_count == 0 ? positions[i] : 0;
#pragma nounroll
  for (int k = 0; k < packing.key_count; ++k) {
    const Packing::Key key = packing.keys[k];
    if (key.bytes == 1) pack<uint8_t>(key, positions, words);
    if (key.bytes == 2) pack<uint16_t>(key, positions, words);
    if (key.bytes == 4) pack<uint32_t>(key, positions, words);
    if (sizeof(Word) == 8 && key.bytes == 8) pack<uint64_t>(key, positions, words);
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) tile.words[striped(i)] = words[i] ^ packing.flipped_bits;
  __syncthreads();
}

template <class T>
INLINE void swap_if(bool condition, T& a, T& b) {
  const T first = condition ? b : a;
  b = condition ? a : b;
  a = first;
}

/// An odd-even transposition sort, which is stable as it swaps only neighbours.
INLINE void sort_items(Items& items, const Less& less) {
#pragma unroll
  for (int round = 0; round < kItems; ++round) {
#pragma unroll
    for (int i = round % 2; i + 1 < kItems; i += 2) {
      const bool swaps = i + 1 < items.count && less(items.words[i + 1], items.words[i]);
      swap_if(swaps, items.words[i], items.words[i + 1]);
      swap_if(swaps, items.indices[i], items.indices[i + 1]);
    }
  }
}

}  // namespace

SORT_KERNEL void kernel(const SortTiles sort, const Less less) {
  __shared__ Tile tile;
  const Work work = work_of_block(sort);
  read_in(sort, work, tile);

  // A team of threads sorts each tile. Threads that are left over get an empty one.
  const int team = threadIdx.x / sort.threads_per_tile;
  const int position = threadIdx.x % sort.threads_per_tile * kItems;
  const int length = team < work.tiles ? work.length : 0;
  const int base = team * length;

  const uint32_t first_index = int64_t{work.tile} * kTile + position;
  Items items;
  items.count = clamped(length - position, kItems);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int slot = base + position + i;
    items.words[i] = tile.words[slot];
    items.indices[i] = sort.order != nullptr ? tile.indices[slot] : first_index + i;
  }
  sort_items(items, less);

  // Once the runs are as long as what is kept of them, each round needs half as many threads.
  const int keep = (sort.keep + kItems - 1) / kItems * kItems;
#pragma nounroll
  for (int span = kItems; span < work.length; span *= 2) {
    exchange(items, base + position, tile);
    const auto [runs, rank] = source_of(position, length, span, keep);
    merge(tile, {{base + runs.a, base + runs.a_end, base + runs.b, base + runs.b_end}, rank}, less,
          items);
  }

  const int kept = least(sort.keep, work.length);
  items.count = clamped(kept - position, items.count);
  exchange(items, team * kept + position, tile);
  write_out(tile, work.tiles * kept, sort.out, work.row * sort.out_length + work.tile * sort.keep);
}
