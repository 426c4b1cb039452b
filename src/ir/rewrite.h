#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <unordered_map>

#include "ir/builder.h"
#include "ir/ir.h"

/// What passes share: walking, copying and rebuilding blocks.
namespace pliant::ir {

using ValueMap = std::unordered_map<const Value*, Value*>;

/// Visits each op of the block, and then the ops in its regions.
void walk(const Block& block, const std::function<void(Op&)>& visit);

/// Visits each size in the op's attributes and in the types of its results.
template <class MaybeConstOp, class Visit>
void visit_sizes(MaybeConstOp& op, const Visit& visit) {
  for (auto& attribute : op.attributes) {
    if (auto* size = std::get_if<Size>(&attribute)) visit(*size);
    if (auto* sizes = std::get_if<Sizes>(&attribute)) std::ranges::for_each(*sizes, visit);
    if (auto* types = std::get_if<Types>(&attribute)) {
      for (auto& type : *types) std::ranges::for_each(type.shape, visit);
    }
  }
  for (const auto& result : op.results) std::ranges::for_each(result->type.shape, visit);
}

/// The op's operands, and then the values from outside it that its regions use.
Values inputs_of(const Op& op);

/// How often each value is an operand or a block's result, in `block` and the regions within.
std::unordered_map<const Value*, int> count_uses(const Block& block);

/// Replaces the values that `map` has.
void remap(Values& values, const ValueMap& map);

/// For some ops of a block, the op that takes their place, or null if nothing does.
using OpReplacements = std::unordered_map<const Op*, std::unique_ptr<Op>>;

/// Makes the replacements, for a pass that has gathered several ops into one. That moves what they
/// compute to a later place, so their views must move too: each op that `sinks` goes just before
/// its first reader, or is dropped if it has none.
void replace_ops(Block& block, OpReplacements replacements,
                 const std::function<bool(const Op&)>& sinks);

/// Appends a copy of `op` with the same types. Values that `map` lacks stay as they are; the copy's
/// results are added to it.
Op& clone_into(Block& block, const Op& op, ValueMap& map);
Block clone(const Block& block);
Function clone(const Function& function);

/// Computes `wanted`, which are values of a scalar region, for each element of arrays of one shape.
/// Also emits the rest of the region, as dead ops.
Values apply_to_arrays(Builder& builder, const Block& region, const Values& arrays,
                       const Values& wanted);

/// A rule is offered an op whose operands are already rewritten. It gives the values that replace
/// the op's results, or nothing to keep the op. What it emits goes before the op, and it may change
/// the op in place.
using Rule = std::function<std::optional<Values>(Builder& builder, Op& op)>;

/// Offers each op to the rule once, in order, an op's regions before the op, and then removes dead
/// ops. The ops that the rule emits are not offered, nor are those within a group. Returns whether
/// any op was replaced.
///
/// This turns `-(-x)` into `x`:
///
///     rewrite(function, [](Builder&, Op& op) -> std::optional<Values> {
///       const Op* inner = op.code == OpCode::Neg ? made_by(op.operands[0], OpCode::Neg) : nullptr;
///       if (inner == nullptr) return std::nullopt;
///       return inner->operands;
///     });
bool rewrite(Function& function, const Rule& rule);

/// Dead code elimination (DCE): removes the ops without effects whose results nothing uses, here
/// and in the regions within.
void remove_dead_ops(Block& block);

/// The op of a scalar region that is `(a, b) -> op(a, b)`, if `op` is commutative and associative
/// and has an identity: Add, Mul, Min, Max, And, Or or Xor.
std::optional<OpCode> as_monoid(const Block& combiner);
/// The scalar that the monoid leaves values unchanged with. For a float Add it is +0.
Tensor identity_of(OpCode monoid, DType dtype);

}  // namespace pliant::ir
