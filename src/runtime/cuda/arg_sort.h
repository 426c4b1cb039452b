#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/cuda/ordering_abi.h"
#include "runtime/cuda/queue.h"

/// A stable merge sort, with two kernels. The first packs each element's keys into a word, and
/// sorts tiles of 2,304 words with their indices in shared memory. That is all that a short row
/// needs. The second merges each two sorted runs of a long row, until one is left. Neither keeps
/// more of a run than the `count` that is asked for. If that is small, the first kernel is simply
/// run again on what the tiles have left. For a row of 50,000 elements, the runs are:
///
///     all of them    22 tiles, then 11, 6, 3, 2 and 1 runs       6 launches
///     the first 50   22 tiles, whose 1,100 best are one tile     2 launches
///
/// Integer keys that do not fit one word are sorted by a word at a time, from the least
/// significant, and each of those sorts starts from the order of the one before.
namespace pliant::runtime::cuda {

/// The positions in `ArgSort::modules`. A sort that never merges may lack the second.
inline constexpr size_t kSortTilesModule = 0, kMergeRunsModule = 1;

/// The greatest count for which the tiles are sorted again, and not merged. Each round then leaves
/// a quarter of a row at most.
inline constexpr int64_t kLargestSmallCount = ordering::kTile / 4;

/// The width of the words that the sort's kernels must be built for, which is 4 or 8.
int word_bytes(const ArgSort& sort);

bool fit_in_word(std::span<const ArgSort::Key> keys);

/// Gives the position of each key's lowest bit in a word, or nothing if the keys do not fit one. A
/// comparator is then given the positions of the elements, and reads the keys itself.
std::vector<int> shifts_in_word(std::span<const ArgSort::Key> keys);

void run(const ArgSort& sort, Queue& queue);

}  // namespace pliant::runtime::cuda
