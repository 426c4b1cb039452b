#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "runtime/frame.h"
#include "runtime/program.h"

/// Loops whose steps are independent, such as the grid of a Pallas kernel.
namespace pliant::runtime {

/// How many threads pay for the steps that are left. With 1, the steps had better run in order,
/// each on all threads.
int threads_for_steps(const While& loop, const Frame& frame);

/// Runs the loop's body once in a thread's frame.
using StepRunner = std::function<void()>;
/// Is called once on each thread that takes part. The interrupt check is that thread's.
using MakeStepRunner = std::function<StepRunner(const Frame& frame, void (*check_interrupt)())>;

/// Runs all steps that are left. If some throw, this throws what the first of those does.
void share_steps(const While& loop, std::span<const Buffer> buffers, const Frame& frame,
                 int threads, void (*check_interrupt)(), const MakeStepRunner& make_runner);

}  // namespace pliant::runtime
