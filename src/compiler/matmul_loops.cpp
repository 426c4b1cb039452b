#include "compiler/matmul_loops.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>

#include "ir/indexing.h"
#include "ir/matmuls/dot_fusion.h"
#include "support/error.h"
#include "support/target/dot_instructions.h"

namespace pliant::compiler {
namespace {

using Axes = MatmulLoops::Axes;
using Axis = MatmulLoops::Axis;
using shape::Size;

/// One axis for each label that may have several values, in the order of the labels.
std::map<int64_t, Axis> axes_by_label(const ir::Op& matmul, std::span<const ir::Border> borders,
                                      const shape::Facts& facts) {
  const ir::Op& dot = ir::dot_of(matmul);
  std::map<int64_t, Axis> axes;
  const auto add = [&](const ir::Value& operand, const ir::Axes& labels, Size Axis::* stride) {
    const std::optional<ir::StridedView> view = ir::strided_view(&operand, facts);
    if (!view) internal_error("the operand of a Dot has no strides");
    for (size_t i = 0; i < labels.size(); ++i)
      axes[labels[i]].*stride = facts.simplify(view->strides[i]);
  };
  add(*matmul.operands[0], dot.axes("lhs_labels"), &Axis::a);
  if (&dot == &matmul) {
    add(*dot.operands[1], dot.axes("rhs_labels"), &Axis::b);
  } else {
    for (const int64_t label : dot.axes("rhs_labels")) axes[label].b = 1;
  }
  for (const int side : {0, 1}) {
    const ir::Axes& labels = dot.axes(side == 0 ? "lhs_labels" : "rhs_labels");
    for (size_t i = 0; i < labels.size(); ++i) {
      axes[labels[i]].extent = facts.simplify(dot.operands[side]->shape()[i]);
      axes[labels[i]].labels = {labels[i]};
    }
  }
  for (size_t border = 0; border < borders.size(); ++border) {
    for (size_t i = 0; i < borders[border].strides.size(); ++i)
      axes[dot.axes("lhs_labels")[i]].across[border] += facts.simplify(borders[border].strides[i]);
  }
  ir::Shape result = dot.result()->shape();
  if (const ir::Op* fold = ir::fold_of(matmul)) result[ir::group_label(dot, *fold)] = 1;
  const ir::Sizes result_strides = shape::dense_strides(result);
  for (int label = 0; label < dot.result()->rank(); ++label) {
    if (result[label] != 1) axes[label].c = facts.simplify(result_strides[label]);
  }
  if (dot.integer("words") != 0) axes.erase(dot.axes("lhs_labels").back());
  std::erase_if(axes, [](const auto& entry) { return entry.second.extent == 1; });
  return axes;
}

/// Makes `inner` run over `outer` too, if every array continues there where `inner` ends.
bool absorb(Axis& inner, const Axis& outer, bool is_fused, const shape::Facts& facts) {
  for (Size Axis::* stride : {&Axis::a, &Axis::b, &Axis::c}) {
    const Size step = is_fused && stride == &Axis::b ? 1 : inner.extent;
    if (!facts.prove_equal(outer.*stride, inner.*stride * step)) return false;
  }
  for (size_t border = 0; border < ir::kMostBorders; ++border) {
    if (!facts.prove_equal(outer.across[border], inner.across[border] * inner.extent)) return false;
  }
  inner.extent *= outer.extent;
  inner.labels = ir::join(outer.labels, inner.labels);
  return true;
}

/// Merges one pair of axes, if there is one.
bool merge_once(Axes& axes, bool is_fused, const shape::Facts& facts) {
  for (Axis& inner : axes) {
    for (auto outer = axes.begin(); outer != axes.end(); ++outer) {
      if (&*outer != &inner && absorb(inner, *outer, is_fused, facts)) {
        axes.erase(outer);
        return true;
      }
    }
  }
  return false;
}

std::vector<ir::Border> find_borders(const ir::Op& matmul, const shape::Facts& facts) {
  std::optional<std::vector<ir::Border>> borders = std::vector<ir::Border>();
  if (const ir::Op* margin = ir::margin_below(matmul.operands[0]))
    borders = ir::borders_of(matmul, *margin, facts);
  if (!borders || std::any_of(matmul.operands.begin() + 1, matmul.operands.end(), ir::margin_below))
    fail("margin: this dot cannot read it");
  return *std::move(borders);
}

}  // namespace

MatmulLoops::MatmulLoops(const ir::Op& matmul, const shape::Facts& facts)
    : borders(find_borders(matmul, facts)),
      is_fused(matmul.code == ir::OpCode::DotFusion),
      dtype(matmul.result()->dtype()) {
  const ir::Op& dot = ir::dot_of(matmul);
  const ir::Op* fold = ir::fold_of(matmul);
  Axes kept;
  for (const auto& [label, axis] : axes_by_label(matmul, borders, facts)) {
    const bool is_group = fold != nullptr && label == ir::group_label(dot, *fold);
    (label < dot.result()->rank() && !is_group ? kept : k).push_back(axis);
  }
  for (Axes* list : {&kept, &k}) {
    while (merge_once(*list, is_fused, facts)) continue;
  }
  if (fold != nullptr && (k.size() != 1 || k[0].labels[0] != ir::group_label(dot, *fold)))
    fail("dot_fusion: the groups do not follow each other in the left operand");

  // The columns are the result's last axis, which only B may vary along. If both operands do, each
  // element is a dot product of its own.
  swapped = !is_fused && !kept.empty() && kept.back().a != 0 && kept.back().b == 0;
  a_dtype = dot.operands[swapped ? 1 : 0]->dtype();
  b_dtype = dot.operands[swapped ? 0 : 1]->dtype();
  if (dot.integer("words") != 0) word = word_length(a_dtype);
  if (swapped) {
    for (Axes* list : {&kept, &k}) {
      for (Axis& axis : *list) std::swap(axis.a, axis.b);
    }
  }
  if (!kept.empty() && kept.back().a == 0) {
    columns = kept.back();
    kept.pop_back();
  }
  for (const Axis& axis : kept) (axis.b == 0 ? rows : batch).push_back(axis);

  // The loops of K go through B in the order of its memory. But the innermost is the one along
  // which B is contiguous, or else A. With borders it must be A's, as a row at a border is copied
  // along it.
  for (auto next = k.begin(); !is_fused && next != k.end(); ++next) {
    const auto inner = std::find_if(k.begin(), next, [&](const Axis& axis) {
      return axis.b != 0 && divide_exactly(next->b, axis.b);
    });
    std::rotate(inner, next, next + 1);
  }
  for (Size Axis::* stride : {&Axis::a, &Axis::b}) {
    if (stride == &Axis::b && (is_fused || !borders.empty())) break;
    const auto unit = std::ranges::find(k, Size(word), stride);
    if (unit != k.end()) std::rotate(unit, unit + 1, k.end());
  }
}

Size MatmulLoops::count(const Axes& axes) {
  Size product = 1;
  for (const Axis& axis : axes) product *= axis.extent;
  return product;
}

Size MatmulLoops::row_count() const { return count(batch) * count(rows); }

bool MatmulLoops::order_rows_by(Stride stride, const Size& width, const shape::Facts& facts) {
  Size step = width;
  for (Axes* list : {&rows, &batch}) {
    for (auto place = list->rbegin(); place != list->rend(); ++place) {
      const auto next = std::find_if(place, list->rend(), [&](const Axis& axis) {
        return facts.prove_equal(axis.*stride, step);
      });
      if (next == list->rend()) return false;
      std::swap(*place, *next);
      step *= place->extent;
    }
  }
  return true;
}

bool MatmulLoops::are_rows_in_order(Stride stride, const Size& width,
                                    const shape::Facts& facts) const {
  Size step = width;
  for (const Axes* list : {&rows, &batch}) {
    for (const Axis& axis : *list | std::views::reverse) {
      if (!facts.prove_equal(axis.*stride, step)) return false;
      step *= axis.extent;
    }
  }
  return true;
}

program::Matmul MatmulLoops::as_step(const Task& dot, ProgramTables& tables) const {
  static_assert(ir::kMostBorders <= program::kMaxBorders);
  // A B that is not in memory is numbered as a dense array, from its innermost loop outwards.
  Size numbered = 1;
  const auto lower = [&](const Axes& axes) {
    std::vector<program::MatmulAxis> lowered(axes.size());
    for (size_t i = axes.size(); i-- > 0;) {
      const Axis& axis = axes[i];
      lowered[i] = {tables.size(axis.extent), tables.size(axis.a),
                    tables.size(is_fused ? numbered : axis.b), tables.size(axis.c)};
      numbered *= axis.extent;
    }
    return lowered;
  };

  program::Matmul matmul;
  matmul.dtype = dtype;
  matmul.b_dtype = b_dtype;
  if (byte_width(a_dtype) != byte_width(dtype)) matmul.a_dtype = a_dtype;
  matmul.a = tables.address(dot.operands[0]);
  matmul.b = tables.address(dot.operands[is_fused ? 0 : 1]);
  matmul.c = tables.address(dot.results[0]);
  if (swapped) std::swap(matmul.a, matmul.b);
  matmul.columns = lower({columns})[0];
  matmul.k = lower(k);
  matmul.batch = lower(batch);
  numbered = 0;
  matmul.rows = lower(rows);
  for (size_t i = 0; i < borders.size(); ++i) {
    program::MatmulBorder& border = matmul.borders.emplace_back();
    border.offset = tables.size(borders[i].offset);
    border.limit = tables.size(borders[i].limit);
    for (const Axis& axis : rows) border.rows.push_back(tables.size(axis.across[i]));
    for (const Axis& axis : k) border.k.push_back(tables.size(axis.across[i]));
  }
  return matmul;
}

}  // namespace pliant::compiler
