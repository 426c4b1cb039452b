#pragma once

#include "compiler/cuda/prebuilt/builtins.cuh"
#include "runtime/cuda/ordering_abi.h"

// Merges two sorted runs in parallel by their merge path (Odeh et al., "Merge Path", 2012). The
// first d elements of a merge are the first i of one run and the first d - i of the other, and a
// search finds i without merging anything:
//
//     a = 1 4 6 7    b = 2 3 5 8    d = 4 gives i = 2
//
// So one thread can merge `1 4` with `2 3`, while another merges `6 7` with `5 8`.
//
// The build defines WORD, the unsigned type that holds an element's keys, and may define
// HAS_COMPARATOR.

using namespace pliant::runtime::cuda::ordering;
using Word = WORD;

#ifdef HAS_COMPARATOR
/// codegen/cuda/comparator.h defines this for each program.
extern "C" __device__ bool goes_before(const int64_t* arguments, Word a, Word b);

struct Less {
  static constexpr bool kIsConsistent = false;
  __device__ bool operator()(Word a, Word b) const { return goes_before(arguments.values, a, b); }
  ComparatorArguments arguments;
};

/// Unless it is told that one block on each multiprocessor is enough, ptxas spills to fit more.
#define SORT_KERNEL extern "C" __global__ __launch_bounds__(kThreads, 1)
#else
struct Less {
  static constexpr bool kIsConsistent = true;
  __device__ bool operator()(Word a, Word b) const { return a < b; }
};

#define SORT_KERNEL extern "C" __global__ __launch_bounds__(kThreads)
#endif

/// Limits `x` to the range from 0 to `limit`.
template <class Int>
INLINE Int clamped(Int x, Int limit) {
  return x < 0 ? 0 : least(x, limit);
}

/// A block's pairs in shared memory. A merge reads ahead, past the end of the last run.
struct Tile {
  Word words[kTile + kItems + 1];
  int32_t indices[kTile + kItems + 1];
};

/// A thread's pairs in registers, of which the first `count` are in use.
struct Items {
  Word words[kItems];
  int32_t indices[kItems];
  int count;
};

/// Two sorted ranges of one array, which are to be merged. On a tie, `a` goes first.
template <class Int>
struct Runs {
  Int a, a_end, b, b_end;

  INLINE Int size() const { return (a_end - a) + (b_end - b); }
  /// What remains after a merge has taken `count` elements, `from_a` of them from `a`.
  INLINE Runs after(Int count, Int from_a) const {
    return {a + from_a, a_end, b + (count - from_a), b_end};
  }
  INLINE Runs before(const Runs& rest) const { return {a, rest.a, b, rest.b}; }
};

/// An element of a merge: the runs that it comes from, and how many elements precede it.
template <class Int>
struct Source {
  Runs<Int> runs;
  Int rank;
};

/// Finds the source of `position` in a round that merges each two neighbouring runs of a row. Each
/// run stands for `span` of the row's `length` elements. It holds only the first `keep` of them, as
/// will the merged runs.
template <class Int>
INLINE Source<Int> source_of(Int position, Int length, Int span, Int keep) {
  const Int held = least(span, keep);
  const Int merged = least(2 * span, keep);
  const Int pair = static_cast<uint32_t>(position) / static_cast<uint32_t>(merged);
  const Int a = 2 * pair * held, b = a + held;
  const Int rest = length - 2 * pair * span;
  return {{a, a + clamped(rest, held), b, b + clamped(rest - span, held)},
          position - pair * merged};
}

/// Gives what remains of the runs after the first `count` elements of their merge. With one probe,
/// this is a binary search by one thread. With more, a whole warp calls it and probes at once,
/// which saves trips to global memory.
template <int kProbes, class Int>
INLINE Runs<Int> search(const Word* words, const Runs<Int>& runs, Int count, const Less& less) {
  const int lane = kProbes == 1 ? 0 : threadIdx.x % 32;
  Int low = clamped(count - (runs.b_end - runs.b), count);
  Int high = least(count, runs.a_end - runs.a);
  while (low < high) {
    const Int step = static_cast<uint32_t>(high - low + kProbes) / (kProbes + 1);
    const Int i = low + (lane + 1) * step - 1;
    const bool is_taken =
        lane < kProbes && i < high && !less(words[runs.b + (count - 1 - i)], words[runs.a + i]);
    const int taken =
        kProbes == 1 ? is_taken : __builtin_popcount(__nvvm_vote_ballot_sync(~0U, is_taken));
    low += taken * step;
    if (taken < kProbes) high = least(high, low + step - 1);
  }
  return runs.after(count, low);
}

/// Gives runs whose merge starts with the `kShare` elements from `rank` on, which is a multiple of
/// `kShare`.
///
/// If a comparator contradicts itself, independent searches may give shares that overlap. So all
/// callers then halve the runs in the same way, each down to its own share, and every element is in
/// exactly one share whatever the comparator says.
template <int kShare, int kProbes, class Int>
INLINE Runs<Int> share_at(const Word* words, Runs<Int> runs, Int rank, const Less& less) {
  if (rank >= runs.size()) return {runs.a_end, runs.a_end, runs.b_end, runs.b_end};
  if constexpr (Less::kIsConsistent) return search<kProbes>(words, runs, rank, less);
  while (runs.size() > kShare) {
    const Int half = (runs.size() + kShare - 1) / kShare / 2 * kShare;
    const Runs<Int> rest = search<kProbes>(words, runs, half, less);
    runs = rank < half ? runs.before(rest) : rest;
    if (rank >= half) rank -= half;
  }
  return runs;
}

/// Gives the calling thread its share of the merge of two runs of a tile.
INLINE void merge(const Tile& tile, const Source<int>& source, const Less& less, Items& items) {
  items.count = clamped(source.runs.size() - source.rank, kItems);
  if (items.count == 0) return;
  auto [a, a_end, b, b_end] = share_at<kItems, 1>(tile.words, source.runs, source.rank, less);
  Word next_a = tile.words[a], next_b = tile.words[b];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const bool takes_b = b < b_end && (a >= a_end || less(next_b, next_a));
    const int slot = takes_b ? b : a;
    items.words[i] = takes_b ? next_b : next_a;
    items.indices[i] = tile.indices[slot];
    const Word next = tile.words[slot + 1];
    next_a = takes_b ? next_a : next;
    next_b = takes_b ? next : next_b;
    a += !takes_b;
    b += takes_b;
  }
}

/// Puts each thread's items into the tile from its `slot` on. The whole block must call this.
INLINE void exchange(const Items& items, int slot, Tile& tile) {
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (i >= items.count) continue;
    tile.words[slot + i] = items.words[i];
    tile.indices[slot + i] = items.indices[i];
  }
  __syncthreads();
}

/// The slot of a tile that a thread moves as its `i`th, so that a warp's accesses are coalesced.
INLINE int striped(int i) { return i * kThreads + static_cast<int>(threadIdx.x); }

/// Writes the tile's first `count` pairs to `out`, from position `first` on.
INLINE void write_out(const Tile& tile, int count, const Pairs& out, int64_t first) {
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int slot = striped(i);
    if (slot >= count) continue;
    out.indices[first + slot] = tile.indices[slot];
    if (out.words != nullptr) static_cast<Word*>(out.words)[first + slot] = tile.words[slot];
  }
}
