#pragma once

#include "compiler/buffers.h"

namespace pliant::compiler {

/// Bounds the size of each twin that a stencil makes from nearby rows of its target, so that a loop
/// holds one large array and not two. See `runtime::Rolling`.
void roll_twins(BufferAssignment& assignment, const shape::Facts& facts);

}  // namespace pliant::compiler
