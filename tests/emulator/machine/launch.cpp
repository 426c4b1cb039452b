#include "machine/launch.h"

#include <cfenv>

#include "machine/block.h"

namespace emulator {
namespace {

/// The caller's thread may flush subnormal numbers, or round in another direction.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

}  // namespace

void run(const Launch& launch, const Memory& memory, EmulatorCounters& counters,
         Footprint* footprint, Traffic* traffic) {
  const DefaultFloatEnvironment environment;
  Block block(launch, memory, counters, traffic);
  for (uint64_t turn = 0; turn < volume(launch.grid_shape); ++turn) {
    block.run(launch.block_at_turn(turn));
  }
  if (footprint) *footprint = block.spaces().races().footprint();
}

}  // namespace emulator
