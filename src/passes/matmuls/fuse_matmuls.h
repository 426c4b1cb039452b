#pragma once

#include "ir/ir.h"

namespace pliant::passes {

/// Moves work into a matmul's kernels, so that its results never reach memory. Each Dot that takes
/// some becomes a DotFusion (ir/matmuls/dot_fusion.h).
///
/// The kernels pack or stream the operand with the result's columns, and can compute it on the way:
///
///     %wide = convert %codes f32              %y = dot_fusion %x, %codes, %scales (...) {
///     %each = broadcast %scales ...     ->      the same four ops
///     %w = mul %wide, %each                     return %y
///     %y = dot %x, %w ...                     }
///
/// That operand's producer (producers.h) moves in if it reads less memory than it makes, even from
/// outside a loop or with other readers. It also does if it works on the function's own arrays for
/// this matmul alone, as in `x @ (w * mask)`, or only takes a scan's layer from its stack.
///
/// The kernels can also sum K in groups and scale the sums of each, as in
/// `(einsum("tgk,gkm->tgm", x, codes) * scales).sum(1)`. So a sum over a batch axis of the Dot
/// moves in too, with the elementwise ops before it.
void fuse_matmuls(ir::Function& function);

}  // namespace pliant::passes
