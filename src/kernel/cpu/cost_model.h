#pragma once

#include "kernel/kernel.h"

/// Estimates of a loop nest's time on a CPU. The unit is one plain vector instruction, which is
/// taken to be a cycle. The estimates count instructions, and know nothing of caches.
///
/// With 8 lanes along `i`, an iteration of `y[i] = x[i] + 1` costs 4: the load, the add, the store
/// and the loop itself. With `x[m * i]` it costs 19, as the load is a gather at 2 for each lane.
namespace pliant::kernel::cpu {

/// The cost of a loop's own counter and branch, in each iteration.
constexpr int kIterationCost = 1;
/// What a symbolic extent is taken to be: several vectors, but few enough that a tail matters.
constexpr double kTypicalExtent = 100;

/// The vectorized loop that code runs in. The default stands for scalar code.
struct VectorLoop {
  LoopId id = kNoLoop;
  int lanes = 1;
  const Vectorization* layout = nullptr;  ///< for the accesses that it transposes
};

double typical_extent(const Kernel& kernel, const Loop& loop);

/// Gives the cost of a node, for all lanes together.
int cost(const Kernel& kernel, NodeId id, VectorLoop vector = {});
/// Gives the cost of moving a block of this length between memory and the lanes.
int64_t block_cost(int64_t length, int lanes);
/// Gives the cost of one iteration of `loop`, if no loop within it is vectorized and each has its
/// typical extent.
double iteration_cost(const Kernel& kernel, const Loop& loop, VectorLoop vector);

/// Gives the cost of a work item of a vectorized kernel, in terms of its parameters. `innermost` is
/// the last of its Items loops, or null if it has none.
Size item_cycles(const Kernel& kernel, const Loop* innermost);

}  // namespace pliant::kernel::cpu
