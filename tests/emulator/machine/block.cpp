#include "machine/block.h"

#include <algorithm>

namespace emulator {

Block::Block(const Launch& launch, const Memory& memory, EmulatorCounters& counters,
             Traffic* traffic)
    : launch_(launch), counters_(counters), traffic_(traffic), spaces_(launch, memory) {
  for (uint32_t first = 0; first < volume(launch.block_shape); first += kWarpSize) {
    warps_.emplace_back(*this, first);
  }
}

void Block::run(Dim3 position) {
  position_ = position;
  spaces_.start_block();
  for (Warp& warp : warps_) warp.start();
  do {
    for (Warp& warp : warps_) warp.run();
  } while (release_barrier());
}

bool Block::release_barrier() {
  const auto first = std::ranges::find_if(warps_, &Warp::at_barrier);
  if (first == warps_.end()) return false;
  const uint32_t lane = first_lane(first->at_barrier());
  const Instruction& barrier = first->instruction_of(lane);
  const uint32_t number = (*first)[*barrier.selector][lane];
  for (const Warp& warp : warps_) warp.check_waits_with(barrier, number);
  for (Warp& warp : warps_) warp.leave_barrier();
  spaces_.races().pass_block_barrier();
  votes_ = {};
  return true;
}

}  // namespace emulator
