#pragma once

#include <optional>

#include "compiler/plan.h"

namespace pliant::compiler::cuda {

/// Gives one launch for a While whose steps would each be too small to repay their own
/// (kernel/cuda/routine.h), or else nothing. It takes one of three forms:
///
///     an independent loop, such as a Pallas grid     a block for each iteration
///     a small loop with a trip count, as in a scan   one block for all iterations
///     any other small loop                           one block for many iterations
///
/// The last `is_fused_loop`, so the host repeats it while the predicate holds. That lets Ctrl-C
/// stop a loop that would never end.
std::optional<program::Launch> fuse_loop(const Task& loop, const Planning& planning);

/// Gives one launch for a Case whose steps are all that small, or else nothing. One block reads the
/// index and runs its branch, so the host need not wait for the index.
std::optional<program::Launch> fuse_choice(const Task& choice, const Planning& planning);

}  // namespace pliant::compiler::cuda
