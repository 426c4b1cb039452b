#pragma once

#include "codegen/ops/lanes.h"

/// The x86 instructions that LLVM does not find by itself, for f32 or f64 on any number of lanes.
namespace pliant::codegen::x86 {

/// `x * 2^floor(n)`, rounded once. Needs AVX-512.
Lanes scale(Lanes x, Lanes n);

/// `floor(log2(|x|))` as a float: minus infinity for 0. Needs AVX-512.
Lanes exponent(Lanes x);

/// `x` scaled by a power of two into [3/4, 3/2). It is 1 for 0 and infinity, and NaN below 0. Needs
/// AVX-512.
Lanes mantissa(Lanes x);

/// Each bit of the result is bit `4a + 2b + c` of `table`. Needs AVX-512.
Lanes ternary_logic(Lanes a, Lanes b, Lanes c, uint8_t table);

/// For 16 lanes of 32 bits: the lanes of `table` that the low 4 bits of `indices` name. Needs
/// AVX-512.
Lanes look_up(Lanes table, Lanes indices);

/// For f32 only: 14 bits of `1 / sqrt(x)` with AVX-512, and 11 with AVX2.
Lanes estimate_rsqrt(Lanes x);

}  // namespace pliant::codegen::x86
