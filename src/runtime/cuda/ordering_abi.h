#pragma once

#include <cstdint>

/// What the kernels of a sort and of a compaction (compiler/cuda/prebuilt) agree on with the code
/// that launches them. Both the host and the GPU compile this file.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace pliant::runtime::cuda::ordering {

inline constexpr int kThreads = 256;  ///< of each block

/// The elements that a thread of a sort holds in registers. With an odd number, neighbouring
/// threads use different banks of shared memory.
inline constexpr int kItems = 9;
/// The elements that a block of a sort holds in shared memory.
inline constexpr int kTile = kThreads * kItems;

/// The elements that remain of `length`, if each run of `span` is cut to its first `keep`.
constexpr int64_t length_kept(int64_t length, int64_t span, int64_t keep) {
  if (keep >= span) return length;
  const int64_t rest = length % span;
  return length / span * keep + (rest < keep ? rest : keep);
}

/// A sort moves pairs of an index and a word of 32 or 64 bits, into which the keys are packed. With
/// no keys here, the word is the element's position in the keys' arrays.
struct Packing {
  struct Key {
    const void* address = nullptr;
    int32_t bytes = 0;
    int32_t shift = 0;  ///< the position of its lowest bit in the word
  };

  Key keys[sizeof(uint64_t)];
  int32_t key_count = 0;
  uint64_t flipped_bits = 0;  ///< With their sign bits flipped, signed keys compare as unsigned.
};

/// Dense rows of pairs. A sort's last kernel writes no words.
struct Pairs {
  void* words = nullptr;
  int32_t* indices = nullptr;
};

/// The parameter of sort_tiles.cu. A block takes one tile of a long row, or several short rows.
struct SortTiles {
  Packing packing;
  int64_t key_row_length = 0;
  /// The indices to sort, in `rows` rows of `length`. Null stands for 0, 1, 2 and so on.
  const int32_t* order = nullptr;
  int64_t rows = 0;
  int32_t length = 0;
  int32_t tiles_per_row = 0;
  int32_t threads_per_tile = 0;
  int32_t keep = 0;        ///< how many pairs of each sorted tile are written, at most
  int32_t out_length = 0;  ///< of a row of `out`
  Pairs out;
};

/// The parameter of merge_runs.cu. A block writes one tile of `out`.
struct MergeRuns {
  Pairs in, out;
  int32_t in_length = 0, out_length = 0;  ///< of their rows
  int32_t tiles_per_row = 0;              ///< of `out`
  /// Each run of `in` has the first `keep` pairs in the order of `span` elements of a row of
  /// `length`. Both `keep` and `span` are multiples of a tile.
  int64_t length = 0, span = 0, keep = 0;
};

/// The second parameter of both kernels, if they have a comparator: the address of each key, and
/// then the comparator's sizes.
struct ComparatorArguments {
  static constexpr int kCapacity = 128;
  int64_t values[kCapacity];
};

/// The bytes of a mask that a block of a compaction reads at once.
inline constexpr int kMaskTile = kThreads * 16;

/// The parameter of both kernels of compact.cu. A block takes one part of the mask.
struct Compaction {
  const uint8_t* mask = nullptr;
  int64_t length = 0;
  int64_t part_length = 0;    ///< a multiple of `kMaskTile`
  int32_t* totals = nullptr;  ///< the set bytes of each part, which a single part does without
  int32_t* indices = nullptr;
  int64_t count = 0;
};

}  // namespace pliant::runtime::cuda::ordering
// NOLINTEND(modernize-avoid-c-arrays)
