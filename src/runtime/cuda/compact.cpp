#include "runtime/cuda/compact.h"

#include <algorithm>

#include "runtime/cuda/ordering_abi.h"
#include "runtime/index_limits.h"
#include "runtime/threads/cut.h"
#include "support/error.h"

namespace pliant::runtime::cuda {
namespace {

/// This many blocks fill a large GPU, and each can still afford to sum the counts of all the
/// others.
constexpr int64_t kMostParts = 1024;

}  // namespace

void run(const Compact& compaction, Queue& queue) {
  const Frame& frame = queue.frame();
  const int64_t length = frame.sizes[compaction.length], count = frame.sizes[compaction.count];
  check_mask_length(length);
  if (count <= 0) return;
  internal_check(!compaction.modules.empty(), "a compaction lacks its kernels");

  // A short mask may have a long result, whose zeros need blocks too.
  const int64_t tile = ordering::kMaskTile;
  const int64_t tiles = ceil_div(std::max(length, count), tile);
  const int64_t tiles_per_part = ceil_div(tiles, kMostParts);
  const int64_t parts = ceil_div(tiles, tiles_per_part);
  const auto totals = parts > 1 ? queue.temporary(parts * int64_t{sizeof(int32_t)}) : nullptr;
  const ordering::Compaction parameter = {
      .mask = reinterpret_cast<const uint8_t*>(frame.at(compaction.mask)),
      .length = length,
      .part_length = tiles_per_part * tile,
      .totals = reinterpret_cast<int32_t*>(totals.get()),
      .indices = reinterpret_cast<int32_t*>(frame.at(compaction.indices)),
      .count = count};
  const Grid grid = {.blocks = {static_cast<uint32_t>(parts), 1, 1},
                     .threads = {ordering::kThreads, 1, 1}};
  if (parts > 1) queue.launch({compaction.modules[0], "count_parts"}, grid, parameter);
  queue.launch({compaction.modules[0], "write_indices"}, grid, parameter);
}

}  // namespace pliant::runtime::cuda
