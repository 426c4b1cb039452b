#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <unordered_map>

namespace emulator {

/// Global memory moves in aligned pieces of this size.
constexpr uint64_t kSectorBytes = 32;

/// What one instruction has read or written of global memory during a launch.
///
/// If 32 lanes each load 4 bytes from a row of their own, and do so 8 times along it, the warp has
/// touched 256 sectors and needed 32. Its coverage is 32 full sectors, which shows that another
/// assignment of elements to lanes would have touched no more than it needed.
struct InstructionTraffic {
  /// As in `EmulatorCounters`.
  uint64_t sectors_touched = 0, sectors_needed = 0;
  /// For each sector that it has touched, a bit for each byte that it has used.
  std::unordered_map<uint64_t, uint32_t> coverage;

  /// Adds aligned accesses of `bytes` each, which is at most half a sector.
  void cover(std::span<const uint64_t> starts, uint32_t bytes) {
    for (const uint64_t start : starts) {
      coverage[start / kSectorBytes] |= ((uint32_t{1} << bytes) - 1) << start % kSectorBytes;
    }
  }
};

/// The key is the instruction's line in its module.
using Traffic = std::map<int, InstructionTraffic>;

}  // namespace emulator
