#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "emulator.h"
#include "machine/footprint.h"
#include "machine/kernel.h"
#include "machine/memory.h"
#include "machine/traffic.h"

namespace emulator {

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  int device;
  Dim3 grid_shape, block_shape;
  uint64_t dynamic_shared_bytes;
  std::vector<std::byte> parameters;
  /// A warp that runs more instructions than this is taken to be in an endless loop.
  uint64_t watchdog;

  /// Blocks run from the last to the first, so that nothing works only because block 0 came first.
  Dim3 block_at_turn(uint64_t turn) const {
    return unravel(volume(grid_shape) - 1 - turn, grid_shape);
  }
};

/// Runs all blocks of a launch, and throws at the first fault. Fills `footprint` and `traffic`
/// unless they are null.
void run(const Launch& launch, const Memory& memory, EmulatorCounters& counters,
         Footprint* footprint, Traffic* traffic);

}  // namespace emulator
