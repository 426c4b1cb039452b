#pragma once

#include "ir/ir.h"

namespace pliant::passes {

/// Halves the memory that a DotFusion reads for 4-bit weights, which otherwise take a byte each.
/// The DotFusion gets them packed as support/nibbles.h says, and its body starts by unpacking them:
///
///     %q = constant u8[k, 64] ...               %p = constant u8[k, 32] ...
///     %y = dot_fusion %x, %q (%a, %b) {    ->   %y = dot_fusion %x, %p (%a, %bytes) {
///                                                 %b = the two halves of %bytes, joined
///
/// A constant is packed here, if its elements fit and nothing else reads it. With
/// `packs_parameters`, a 4-bit parameter of a fixed shape gets a PackNibbles op. That pays only if
/// the caller keeps the packed copy from one call to the next; see `runtime::CallContext::packed`.
void pack_nibbles(ir::Function& function, bool packs_parameters);

}  // namespace pliant::passes
