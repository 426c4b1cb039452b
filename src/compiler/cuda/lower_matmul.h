#pragma once

#include "compiler/plan.h"

namespace pliant::compiler::cuda {

/// The step for a Dot, with those of the prebuilt kernels that its sizes can need. The driver
/// compiles each of them as the program loads, so they should be few:
///
///     f32[1, k] by f32[k, m]       the kernel for few rows
///     bf16[n, 64] by bf16[64, m]   that one, and small tiles
///     f32[n, k] by f32[k, m]       also large tiles, and both sizes for tf32 at default precision
///
/// Under `adaptive_kernels` the next program is likely to have another batch. So a matmul of fixed
/// sizes brings both the kernel for few rows and the small tiles, and that program waits for
/// neither.
program::Matmul lower_matmul(const Task& dot, const Planning& planning);

}  // namespace pliant::compiler::cuda
