#pragma once

#include "kernel/kernel.h"
#include "support/target/target.h"

namespace pliant::kernel::cpu {

/// Finds the accesses that would be gathers or scatters if `loop` had `vector.lanes` lanes, and are
/// better transposed in registers. It sets `vector.blocks` and `vector.transposed`. With the lanes
/// along `i`:
///
///     x[9*i + 3*j + k], j < 3, k < 3      is in a block of 9, which is transposed once for each
///     `i` x[m*i + k], k < m                   is transposed square by square, as `k` goes on
///
/// Either way memory is read earlier, and written later, than the loop nest says. That keeps a
/// kernel right which overwrites its input, but rules out a buffer that it both reads and writes.
void find_transposes(const Kernel& kernel, const Loop& loop, const Target& target,
                     Vectorization& vector);

}  // namespace pliant::kernel::cpu
