#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernel/lower.h"

/// Scheduling for a GPU decides which loop neighbouring threads count along, since a warp's
/// accesses are coalesced only if those threads touch neighbouring elements.
///
/// All loops over rows become one flat range of work items, and a *team* of threads takes each. The
/// launch chooses the team's size, so one kernel serves all sizes. For `x: f32[n, m]`:
///
///     exp(x)           Thread   a thread takes each element
///     sum(x, axis=1)   Along    neighbouring threads are one team, and stride along a row
///     sum(x, axis=0)   Across   neighbouring threads have neighbouring columns, and a team strides
///                               down one of them
///     transpose(x)     Tiles    a block reads a square by rows, and writes it by columns
namespace pliant::kernel::cuda {

enum class Mapping : uint8_t { Thread, Along, Across, Tiles };

inline constexpr int kWarpSize = 32;
/// The side of a tile, whose rows are each read by one warp.
inline constexpr int kTileSize = kWarpSize;

struct Schedule {
  Mapping mapping = Mapping::Thread;
  std::vector<LoopId> rows;  ///< the loops that the work items count through, outermost first
  /// The loops whose iterations a team shares. None lies within another, and all members of the
  /// team run the rest of the item.
  std::vector<LoopId> shared;
  /// With Tiles, the loop over rows along which `transposed` are contiguous. It and the last loop
  /// span the tile.
  LoopId tiled = kNoLoop;
  Nodes transposed;

  bool shares(LoopId loop) const { return std::ranges::count(shared, loop) > 0; }
};

struct ScheduledCall : Call {
  Schedule schedule;
  Size items = 1;
  Size team_length = 1;  ///< the most iterations that a team shares in one loop

  /// Gives the key for the kernel cache: equal texts mean equal code.
  std::string print() const;
};

/// Tiles need shared memory, and a block of their own.
enum class Tiling : uint8_t { WhereTransposed, Never };

ScheduledCall schedule(Call call, Tiling tiling = Tiling::WhereTransposed);

/// A variant in which a thread takes several neighbouring elements with each access, of up to 16
/// bytes. Such an access must be aligned, so the variant runs only if these sizes are all 0, and if
/// each array starts at a multiple of 16 bytes.
struct WideVariant {
  ScheduledCall call;
  ir::Sizes remainders;  ///< in the kernel's parameters
};

inline constexpr int kWideAccessBytes = 16;

/// Gives nothing unless all accesses of some loop are contiguous.
std::optional<WideVariant> widen(ScheduledCall call);

/// Gives the iterations that one thread takes at once.
inline int lanes_of(const Loop& loop) { return loop.vector ? loop.vector->lanes : 1; }

}  // namespace pliant::kernel::cuda
