#pragma once

#include "ir/ir.h"

namespace pliant::passes {

/// Cuts the many updates of a histogram into parts, each with a target of its own, so that a CPU's
/// threads can share them:
///
///     %counts = scatter %zeros, %indices, %ones ... add                         # i32[256]
///
/// becomes
///
///     %parts = scatter %zeros, %indices, %ones ... operand_batch_axes=[0] add   # i32[16, 256]
///     %most = reduce %parts, %zero axes=[0] add
///     %counts = scatter %most, %last_indices, %last_ones ... add
///
/// The target must be small and start as one number. The order of the updates must not matter, so
/// a sum of floats is left as it is, with XLA's bits.
void split_scatters(ir::Function& function);

}  // namespace pliant::passes
