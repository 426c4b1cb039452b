#pragma once

#include "ir/ir.h"
#include "support/target/device_traits.h"

namespace pliant::passes {

/// Cuts a long Reduce that has few results into parts, which threads can share. Halide calls this
/// `rfactor`, and XLA tree reduction. One thread computes each result of a kernel, so without it
/// the sum of a vector would run on one thread.
///
///     %sum = reduce %x, %init axes=[0] add   # f32[1000000]
///
/// becomes
///
///     %padded = pad %x, %zero low=[0] high=[192]
///     %parts = reshape %padded [16, 62512]
///     %partial = reduce %parts, %zero axes=[1] add
///     %sum = reduce %partial, %init axes=[0] add
///
/// The parts depend only on the sizes, so the bits of the sum do not depend on the number of
/// threads.
void split_reductions(ir::Function& function, const DeviceTraits& device);

}  // namespace pliant::passes
