#pragma once

#include <optional>

#include "ir/builder.h"
#include "ir/ir.h"
#include "passes/common/blocks.h"

/// Long reductions and scans by a general combiner, as trees of short ones.
///
/// A kernel applies such a combiner to one element after another. If the combiner rounds, the error
/// then grows with the length, until a new element is too small to change the state at all. These
/// functions reduce blocks of neighbours, then blocks of those results, and so on:
///
///     reduce [a, b, c, d, e, f]   becomes   reduce [reduce [a, b, c], reduce [d, e, f]]
///
/// The elements keep their order, so the combiner need not be commutative. Sums and products are
/// left to the kernels, which have cheaper ways to keep them exact.
namespace pliant::passes {

/// Whether the op has a general combiner that makes new floats, rather than choosing among those
/// that it gets.
bool needs_tree(const ir::Op& op);

/// One level of a tree: reduces each block of `axis` to one element by the op's combiner, from the
/// block's first element on. `lanes` is the attribute of the Reduce.
ir::Values reduce_blocks(ir::Builder& builder, const ir::Op& op, ir::Values inputs, int64_t axis,
                         const Blocks& blocks, int64_t lanes = 0);

/// Gives nothing for a Reduce that is short or exact. The inits count once, whatever they are.
std::optional<ir::Values> reduce_as_tree(ir::Builder& builder, const ir::Op& reduce);

/// The running reduction of the op's inputs by its combiner, whose identity its inits must be. It
/// is one Cumulative if that is short or exact.
ir::Values scan_as_tree(ir::Builder& builder, const ir::Op& op, int64_t axis, bool reverse);

}  // namespace pliant::passes
