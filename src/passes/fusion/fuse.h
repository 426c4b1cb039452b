#pragma once

#include "ir/ir.h"
#include "support/target/device_traits.h"

namespace pliant::passes {

/// Operator fusion: groups ops into Fusions, each of which becomes one kernel, so that the values
/// between them need not pass through memory.
///
/// It takes two steps. roots.h chooses the stages, the values that are computed once and kept; all
/// others are inlined into their readers. groups.h then joins the stages that share their leading
/// axes, the rows, so that each row passes through all of them while it is in the cache:
///
///     %e = exp %x                                %y = fusion %x, %zero rows=1 (%a, %init) {
///     %s = reduce %e, %zero axes=[1] add           %0 = exp %a
///     %b = broadcast %s [n, m] axes=[0]            %e = stage %0
///     %y = div %e, %b                      ->      %1 = reduce %e, %init axes=[1] add
///                                                  %s = stage %1
///                                                  %b = broadcast %s [n, m] axes=[0]
///                                                  %2 = div %e, %b
///                                                  %3 = stage %2
///                                                  return %3
///                                                }
///
/// Outside the Fusions remain the ops that no kernel can hold, arrays of constants, and views that
/// need no copy.
void fuse(ir::Function& function, const DeviceTraits& device);

}  // namespace pliant::passes
