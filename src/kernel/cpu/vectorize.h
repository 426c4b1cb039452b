#pragma once

#include "kernel/cpu/choices.h"
#include "kernel/kernel.h"
#include "support/target/target.h"

namespace pliant::kernel::cpu {

/// Chooses which loops of the kernel's body run in SIMD lanes, and how far they are unrolled. Any
/// loop whose iterations are independent may be chosen, inner or outer, and the cost model decides.
///
/// Extents are often symbolic, so the last vector is masked. There is no scalar tail, which would
/// be more code to compile. Bounds checks that fail only at a border are removed from the interior,
/// as by Halide's loop partitioning. With 16 lanes, `y = pad(x, low=2, high=5)` runs as
///
///     from i = 0:                     y[i : i + 16] = x[i - 2 : i + 14], with masks
///     while i + 32 <= n + 2:          y[i : i + 32] = x[i - 2 : i + 30]
///     while i < n + 7:                y[i : i + 16] = x[i - 2 : i + 14], with masks
///
/// where the first and the last line are one body in the machine code.
void vectorize(Kernel& kernel, const Target& target, const Choices& choices);

}  // namespace pliant::kernel::cpu
