#pragma once

#include "ir/builder.h"
#include "ir/ir.h"
#include "ir/rewrite.h"

/// Helpers for the ops that have regions.
namespace pliant::passes {

inline bool is_control_flow(const ir::Op& op) {
  return op.code == ir::OpCode::While || op.code == ir::OpCode::Case;
}

/// The first and second halves of a reduction's operands.
inline ir::Values reduced_inputs(const ir::Op& op) {
  return {op.operands.begin(), op.operands.begin() + std::ssize(op.results)};
}
inline ir::Values reduction_inits(const ir::Op& op) {
  return {op.operands.begin() + std::ssize(op.results), op.operands.end()};
}

/// Emits a reduction with the inits and the combiner of `like`.
ir::Values emit_reduction(ir::Builder& builder, ir::OpCode code, const ir::Op& like,
                          ir::Values inputs, std::vector<ir::Attribute> attributes);

ir::Values results_of(const ir::Op& op);

}  // namespace pliant::passes
