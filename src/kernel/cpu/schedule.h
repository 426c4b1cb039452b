#pragma once

#include <memory>

#include "kernel/cpu/choices.h"
#include "kernel/lower.h"
#include "support/target/target.h"

namespace pliant::kernel::cpu {

/// A call whose kernel has a schedule for a CPU.
struct ScheduledCall : Call {
  Size items = 1;    ///< the number of work items, which threads may run in any order
  Size item_cycles;  ///< an estimate of the time for one, from which the runtime sizes its tasks
};

/// Schedules a loop nest: interchanges its loops, vectorizes them, and chooses its work items. Any
/// schedule that `call` already has is replaced.
///
/// The work items are the iterations of the loops over rows, down to the vectorized one, where an
/// item is one pass through its widest body. The runtime calls the kernel with a range of items.
/// Row sums of `f32[n, m]` vectorize the inner loop and have `n` items. Column sums vectorize the
/// loop over the results, and with 4 vectors of 16 lanes they have `ceildiv(m, 64)` items.
std::shared_ptr<const ScheduledCall> schedule(Call call, const Target& target,
                                              const Choices& choices = {});

}  // namespace pliant::kernel::cpu
