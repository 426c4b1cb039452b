#pragma once

#include "codegen/ops/lanes.h"

namespace pliant::codegen {

/// To a whole number. `how` is LLVM's `floor`, `ceil`, `trunc`, `round` or `roundeven`.
Lanes round(llvm::Intrinsic::ID how, Lanes x);

/// Between f32 and the bits of an f16, as an integer.
Lanes from_half(Lanes bits);
Lanes to_half(Lanes x);

/// Rounds f32 lanes to the nearest f16 or bf16. Lanes of any other `dtype` are left alone.
Lanes round_to(DType dtype, Lanes x);

/// `ir::OpCode::Convert`. The way to an f16 or bf16 leads through f32, as in XLA.
Lanes convert(Lanes x, DType from, DType to);

}  // namespace pliant::codegen
