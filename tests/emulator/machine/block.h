#pragma once

#include <cstdint>
#include <vector>

#include "machine/launch.h"
#include "machine/state_spaces.h"
#include "machine/warp.h"

namespace emulator {

/// Runs the blocks of a launch, one at a time. Each warp runs until its threads have exited or wait
/// at a barrier, and then the barrier lets them all go on.
class Block {
 public:
  /// The predicates that threads bring to a `bar.red`.
  struct Votes {
    uint32_t cast = 0, in_favour = 0;
  };

  Block(const Launch& launch, const Memory& memory, EmulatorCounters& counters, Traffic* traffic);
  Block(const Block&) = delete;

  void run(Dim3 position);

  const Launch& launch() const { return launch_; }
  Dim3 position() const { return position_; }
  StateSpaces& spaces() { return spaces_; }
  EmulatorCounters& counters() { return counters_; }
  /// Null unless the launch is traced.
  Traffic* traffic() { return traffic_; }
  Votes& votes() { return votes_; }

 private:
  /// Gives false if no thread waits at a barrier.
  bool release_barrier();

  const Launch& launch_;
  EmulatorCounters& counters_;
  Traffic* traffic_;
  StateSpaces spaces_;
  std::vector<Warp> warps_;
  Dim3 position_ = {};
  Votes votes_;
};

}  // namespace emulator
