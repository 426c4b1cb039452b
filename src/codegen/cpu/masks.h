#pragma once

#include <llvm/IR/Function.h>

#include "support/target/isa_features.h"

namespace pliant::codegen::cpu {

/// Rewrites the masked loads, stores, gathers and scatters that the target has no instruction for.
///
/// LLVM would give each lane a branch of its own, and take longer to compile those than all the
/// rest of the kernel. Here a masked load of 16 lanes becomes one short loop:
///
///     if all(mask):
///         v = load(p)
///     else:
///         buffer = passthrough
///         for lane in set_bits(mask): buffer[lane] = p[lane]
///         v = load(buffer)
///
/// A gather or a scatter needs no loop: its masked-off lanes are pointed at a dummy variable.
void lower_masked_accesses(llvm::Function& function, const IsaFeatures& features);

}  // namespace pliant::codegen::cpu
