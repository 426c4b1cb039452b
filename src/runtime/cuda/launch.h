#pragma once

#include <cstdint>

#include "runtime/cuda/queue.h"

namespace pliant::runtime::cuda {

/// The threads of a Launch, which follow from its sizes alone. A sum therefore has the same bits on
/// every GPU. For the sums of 1,000 rows, for example:
///
///     a row's length     team     teams in a block     blocks
///                 10       16                    8        125
///              1,000      256                    1      1,000
struct Shape {
  int team_size = 1;
  int teams = 1;  ///< in each block
  int64_t blocks = 0;

  int threads() const { return team_size * teams; }
};

/// `length` is the number of iterations that a team shares.
Shape choose_shape(Teams::Layout layout, int64_t items, int64_t length);

/// Queues a generated kernel, with the parameters that codegen/cuda/loops.h lists.
void run(const Launch& launch, Queue& queue);

}  // namespace pliant::runtime::cuda
