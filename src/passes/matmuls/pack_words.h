#pragma once

#include "ir/ir.h"
#include "support/target/target.h"

namespace pliant::passes {

/// Lets a matmul of narrow numbers use the target's dot instructions, each of which multiplies a
/// *word* of two or four neighbours along K in every lane (support/target/dot_instructions.h). The
/// operands go back to their narrow types, and K gets a last axis that runs over a word:
///
///     %x = convert %a f32                  %x = reshape %a [n, 32, 2]
///     %y = convert %b f32          ->      %y = reshape %b [32, 2, m]
///     %c = dot %x, %y ...                  %c = dot %x, %y ... widen=1 words=1
///
/// K is padded with zeros to whole words. The operand with the result's columns ends up on the
/// right, where `fuse_matmuls` lets the kernels read it in any layout.
///
/// Integer results are exact. An instruction may want operands of two signs where the program has
/// one, as x86's `vpdpbusd` does. The right operand is then shifted by 128 into the other type, and
/// the result corrected: `a @ b == a @ (b + 128) - 128 * sum(a)`. Integers that no 8-bit
/// instruction takes, such as the difference from a zero point, are multiplied as 16-bit ones if
/// they fit.
void pack_words(ir::Function& function, const Target& target);

}  // namespace pliant::passes
