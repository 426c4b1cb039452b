#include "ir/matmuls/margins.h"

#include <algorithm>

#include "ir/matmuls/dot_fusion.h"
#include "ir/op_table.h"

namespace pliant::ir {
namespace {

/// Whether the left operand has no columns, and is contiguous along K. If its last axis is a word,
/// then the words must follow each other, and each must lie within one pixel.
bool suits_kernels(const Op& matmul, const Op& margin, const shape::Facts& facts) {
  const Op& dot = dot_of(matmul);
  const Type& result = dot.result()->type;
  const Axes& labels = dot.axes("lhs_labels");
  const std::optional<StridedView> view = strided_view(matmul.operands[0], facts);
  if (!view || result.rank() == 0 || result.shape.back() == 1 ||
      contains(labels, result.rank() - 1)) {
    return false;
  }
  const Size term = dot.integer("words") != 0 ? matmul.operands[0]->shape().back() : 1;
  const bool has_whole_words = margin.sizes("low").back() == 0 &&
                               margin.sizes("high").back() == 0 &&
                               divide_exactly(margin.result()->shape().back(), term);
  if (term != 1 && !has_whole_words) return false;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] >= result.rank() && view->strides[i] == term) return true;
  }
  return false;
}

}  // namespace

const Op* margin_below(const Value* value) {
  for (; is_view(value); value = value->op->operands[0]) {
    if (value->op->code == OpCode::Margin) return value->op;
  }
  return nullptr;
}

std::optional<std::vector<Border>> borders_of(const Op& matmul, const Op& margin,
                                              const shape::Facts& facts) {
  const Op& dot = dot_of(matmul);
  const Value* array = margin.operands[0];
  const Value* base = array;
  while (const Op* reshape = made_by(base, OpCode::Reshape)) base = reshape->operands[0];
  if (is_view(base) || !suits_kernels(matmul, margin, facts)) return std::nullopt;
  Axes padded;
  for (int64_t axis = 0; axis < array->rank(); ++axis) {
    if (margin.sizes("low")[axis] != 0 || margin.sizes("high")[axis] != 0) padded.push_back(axis);
  }
  if (padded.size() > kMostBorders) return std::nullopt;

  const Sizes dense = shape::dense_strides(array->shape());
  const Axes& labels = dot.axes("lhs_labels");
  std::vector<Border> borders;
  for (const int64_t axis : padded) {
    Sizes part(dense.size(), 0);
    const int64_t end = axis == padded.back() ? array->rank() : axis + 1;
    std::copy(dense.begin() + axis, dense.begin() + end, part.begin() + axis);
    const std::optional<StridedView> view =
        view_with_strides(matmul.operands[0], array, part, facts);
    if (!view) return std::nullopt;
    for (size_t i = 0; i < labels.size(); ++i) {
      const bool is_batch =
          labels[i] < dot.result()->rank() && contains(dot.axes("rhs_labels"), labels[i]);
      if (view->strides[i] != 0 && (is_batch || !facts.prove_at_most(0, view->strides[i])))
        return std::nullopt;
    }
    borders.push_back({view->offset, array->shape()[axis] * dense[axis], view->strides});
  }
  return borders;
}

}  // namespace pliant::ir
