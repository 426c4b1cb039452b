#pragma once

#include "codegen/ops/lanes.h"
#include "support/target/dot_instructions.h"

namespace pliant::codegen {

/// Adds to each lane of `sums` the dot product of a word of `first` and one of `second`. All three
/// are vectors of as many 32-bit lanes. The function must have the features that it `needs`.
Lanes add_dot_products(const DotInstruction& instruction, Lanes sums, Lanes first, Lanes second);

}  // namespace pliant::codegen
