#pragma once

#include "ir/ir.h"

namespace pliant::passes {

/// Lowers the ops that have no kernels of their own to those that do. A ReduceWindow, as for
/// pooling, becomes a Reduce over a view of its windows, or a scan if those are the prefixes of an
/// axis:
///
///     %y = reduce_window %x, %init window=[2] strides=[2] max
///
/// becomes
///
///     %pairs = windows %x axes=[0] window=[2] strides=[2]
///     %y = reduce %pairs, %init axes=[1] max
///
/// The other headers in this folder describe convolutions, sorts, and long reductions by a general
/// combiner.
void decompose(ir::Function& function);

/// Leaves long reductions and scans whole, for a back end that cuts them up in its own way.
void decompose_without_trees(ir::Function& function);

}  // namespace pliant::passes
