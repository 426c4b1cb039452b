#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/operands.h"

/// How a device carries out a dispatch: with which kernels, in what blocks, and on how many
/// threads.
///
/// Every schedule is right at every size, so the choice affects only speed and the order of sums. A
/// setting that is 0 or `BySize` is left to the runtime's own rules, and tuning fills in the
/// others.
namespace pliant::program {

enum class When : uint8_t { BySize, Always, Never };

/// How the threads of a GPU share the work items of a Launch; see runtime/cuda/launch.h.
struct Teams {
  enum class Layout : uint8_t {
    Thread,  ///< One thread takes each item.
    Along,   ///< A team of neighbouring threads takes each item.
    Across,  ///< A team takes each item, and neighbouring threads are in neighbouring teams.
    Block,   ///< A whole block takes each item.
  };

  Layout layout = Layout::Thread;
  SizeId length = 0;  ///< the iterations that a team shares, which decide its size
};

struct LaunchSchedule {
  KernelId kernel = 0;
  SizeId items = 0;            ///< the work items that the threads share
  SizeId item_cycles = 0;      ///< an estimate, which decides how many threads pay
  int32_t thread_cycles = 0;   ///< the least work that pays for a thread
  std::optional<Teams> teams;  ///< on a GPU, which has no use for the cycles
};

/// The generated code that a Matmul uses under all of its schedules.
struct MatmulKernels {
  uint32_t lanes = 0;  ///< the elements in one of their vectors
  /// Copies a panel of B into the order in which a tile reads it, unless the schedule has its own.
  KernelId pack = 0;
  /// Dot products, for few rows or one column. They need K to be one axis, along which both A and B
  /// are contiguous.
  std::optional<KernelId> dots;
};

inline constexpr int kMaxTileRows = 8;

/// A micro-kernel for a register tile of `rows` by `vectors * lanes` elements (BLIS's MR by NR).
struct Tile {
  uint32_t rows = 0;
  uint32_t vectors = 0;
  KernelId kernel = 0;
};

/// How a Matmul is cut up for the caches and the threads; see runtime/cpu/matmul/matmul.h.
struct Blocking {
  /// What is prefetched while a block of B is multiplied: all of the next block, or each of its
  /// rows as the same row of this block is read.
  enum class Fetch : uint8_t { BySize, Nothing, Blocks, Rows };
  enum class Axis : uint8_t { BySize, Rows, Columns };

  When packing = When::BySize;   ///< whether B is packed, where it could be read in place
  When few_rows = When::BySize;  ///< dot products or streams instead of tiles, where those work
  Fetch fetch = Fetch::BySize;
  Axis split = Axis::BySize;  ///< between the threads
  Axis outer = Axis::BySize;  ///< of the loops over blocks
  int32_t block_k = 0;        ///< BLIS's KC
  int32_t block_bytes = 0;    ///< of B, which sets BLIS's NC
  int32_t block_rows = 0;     ///< BLIS's MC
  int32_t thread_cycles = 0;
};

struct MatmulSchedule {
  /// The first tiles are equally wide, and the tallest leads. Wider ones for one or two rows may
  /// follow, and last one that is as tall as the first and one vector wide.
  std::vector<Tile> tiles;
  Blocking blocking;
  /// With a MatmulFusion, the kernel that packs B, which is made for the width of these tiles.
  std::optional<KernelId> pack;
};

struct ChainSchedule {
  /// Whether to run strip by strip. A chain whose buffers cannot hold all rows always does.
  When strips = When::BySize;
  int32_t strip_bytes = 0;
  int32_t thread_cycles = 0;
};

/// Both bounds are included.
struct SizeRange {
  SizeId size = 0;
  int64_t low = 0, high = 0;
};

/// A step's schedules: the first variant whose ranges all hold, or else the usual one.
template <class Schedule>
struct Schedules {
  struct Variant {
    std::vector<SizeRange> where;
    Schedule schedule;
    std::string name;  ///< for people
  };

  Schedule usual;
  std::vector<Variant> variants;

  const Schedule& at(std::span<const int64_t> sizes) const {
    const auto holds = [&](const SizeRange& range) {
      return range.low <= sizes[range.size] && sizes[range.size] <= range.high;
    };
    for (const Variant& variant : variants) {
      if (std::ranges::all_of(variant.where, holds)) return variant.schedule;
    }
    return usual;
  }
};

}  // namespace pliant::program
