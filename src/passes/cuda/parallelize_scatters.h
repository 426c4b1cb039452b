#pragma once

#include "ir/ir.h"

namespace pliant::passes::cuda {

/// Gives each Scatter a `method` by which the threads of a GPU can share it, and which gives the
/// same bits in each run. It takes the first of these that applies:
///
/// 1. No two updates meet, or each batch has only a few: they are applied directly.
/// 2. The combiner is a monoid of 32- or 64-bit integers, other than `mul`: they are applied
///    atomically.
/// 3. The combiner is another monoid, and only nearby updates can meet, as in the gradient of a max
///    pool: they are applied directly, in a few phases of updates that are far enough apart.
/// 4. The combiner keeps the update, as in `x.at[i].set(u)`: an atomic maximum finds the last
///    update of each element, and only that one is applied.
/// 5. The updates are sorted stably by their index, and a thread applies each run of equal ones:
///
///        indices   7  2  7  2  5          sorted    2  2  5  7  7
///        updates   a  b  c  d  e          updates   b  d  e  a  c
///                                         threads   0  0  2  3  3
///
/// One very common index would leave all the work to one thread. So under a monoid, a run ends with
/// its block of the sorted list. The rest of it is reduced to one update for each later block, and
/// those are a shorter sorted list, to which the same is done.
void parallelize_scatters(ir::Function& function);

}  // namespace pliant::passes::cuda
