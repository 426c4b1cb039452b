#pragma once

#include <unordered_set>

#include "ir/ir.h"
#include "support/target/device_traits.h"

/// The first step of `fuse`: decides which values are computed once and kept (staged), and which
/// are recomputed by each reader (inlined). Halide's schedules make the same choice between
/// `compute_root` and inlining.
///
///     %y = exp %x                               staged, as it is costly and read at two indices
///     %a = slice %y start=[1] shape=[n - 1]     inlined
///     %b = slice %y start=[0] shape=[n - 1]     inlined
///     %r = sub %a, %b                           staged and stored, as the function returns it
///     return %r
///
/// With `abs` in place of `exp`, `%y` is inlined: to compute it twice costs less than to store it.
namespace pliant::passes::fusion {

/// How each op of one block is computed.
struct Roots {
  /// The ops that are computed once, as a stage of some kernel.
  std::unordered_set<const ir::Op*> staged;
  /// The ops that each kernel which reads them computes again.
  std::unordered_set<const ir::Op*> inlined;
  /// The values that something other than a kernel needs in memory.
  std::unordered_set<const ir::Value*> stored;

  bool is_inlined(const ir::Value* value) const { return inlined.contains(value->op); }
};

Roots choose_roots(const ir::Block& block, const shape::Facts& facts, const DeviceTraits& device);

/// Whether the op is one that kernels compute.
bool is_fusible(const ir::Op& op);
/// Whether the op is a Reduce that needs a loop.
bool is_long_reduction(const ir::Op& op);
/// Gives how many arrays the op updates a part of, as a Scatter does. They are its first operands.
size_t updated_operands(const ir::Op& op);
/// Looks through the ops that keep the order of the elements, such as a Reshape, and gives the
/// value whose memory `value` can share.
const ir::Value* behind_reshapes(const ir::Value* value);

}  // namespace pliant::passes::fusion
