#pragma once

#include "ir/ir.h"

/// The parts of a DotFusion. Its body has up to three, in this order:
///
///     %y = dot_fusion %x, %codes, %scales dense=3 (%a, %q, %s) {
///       %b = and %q, %mask              # the ops that compute the right operand
///       %parts = dot %a, %b ...         # one Dot, whose left operand is the first argument
///       %wide = convert %parts f32      # the *fold*: elementwise ops on the Dot's result,
///       %scaled = mul %wide, %s         # and a sum over one of its batch axes, the *groups*
///       %sum = reduce %scaled, %zero axes=[1] add
///       return %sum
///     }
namespace pliant::ir {

/// The op itself if it is a Dot, or else the Dot in a DotFusion's body.
const Op& dot_of(const Op& matmul);

/// The Reduce that ends a DotFusion's fold, or null if the matmul has none.
const Op* fold_of(const Op& matmul);

/// The label that the fold sums over.
int64_t group_label(const Op& dot, const Op& fold);

}  // namespace pliant::ir
