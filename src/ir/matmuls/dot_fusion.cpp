#include "ir/matmuls/dot_fusion.h"

#include <algorithm>

#include "ir/axes.h"

namespace pliant::ir {

const Op& dot_of(const Op& matmul) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): an op lives in its block
  if (matmul.code == OpCode::Dot) return matmul;
  return **std::ranges::find(matmul.regions[0].ops, OpCode::Dot, &Op::code);
}

const Op* fold_of(const Op& matmul) {
  if (matmul.code == OpCode::Dot) return nullptr;
  return made_by(matmul.regions[0].results[0], OpCode::Reduce);
}

int64_t group_label(const Op& dot, const Op& fold) {
  // The ops in between may add or drop unit axes, but keep the others in order.
  const int64_t place = position(long_axes(fold.operands[0]->shape()), fold.axes("axes")[0]);
  return long_axes(dot.result()->shape())[place];
}

}  // namespace pliant::ir
