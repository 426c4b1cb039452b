#pragma once

#include "ir/ir.h"

namespace pliant::passes {

/// Loop-invariant code motion, and the clean-up of a loop's state that makes it possible. JAX
/// passes everything that a loop's body uses as a carried value. This pass drops those that never
/// change or that nothing needs, merges counters, decides the comparisons of a counter with its
/// bounds, leaves a scan's results unset until its steps write them, and moves the work that is the
/// same in every step out of the loop:
///
///     while %x, %w ... (%s, %v) {            %e = exp %w
///       %e = exp %v                          while %x ... (%s) {
///       %next = mul %s, %e           ->        %next = mul %s, %e
///       return %next, %v                       return %next
///     }                                      }
void simplify_loops(ir::Function& function);

}  // namespace pliant::passes
