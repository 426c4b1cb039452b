#pragma once

#include "codegen/ops/lanes.h"

/// Rounding and f16 conversion for a target without instructions for them, such as SSE2. LLVM would
/// call a library, which a kernel cannot do.
///
/// Ordinary arithmetic does the rounding instead. An f32 of 2^23 has no bits left for a fraction,
/// so `(2.5 + 2^23) - 2^23` is 2, the nearest even number.
namespace pliant::codegen::baseline {

/// `how` is LLVM's `floor`, `ceil`, `trunc`, `round` or `roundeven`.
Lanes round(llvm::Intrinsic::ID how, Lanes x);

/// Between f32 and the bits of an f16, as an integer.
Lanes from_half(Lanes bits);
Lanes to_half(Lanes x);

}  // namespace pliant::codegen::baseline
