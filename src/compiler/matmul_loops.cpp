#include "compiler/matmul_loops.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>

#include "ir/indexing.h"
#include "support/error.h"

namespace pliant::compiler {
namespace {

using Axes = MatmulLoops::Axes;
using Axis = MatmulLoops::Axis;
using shape::Size;

/// One axis for each label that may have several values, in the order of the labels.
std::map<int64_t, Axis> axes_by_label(const ir::Op& dot, std::span<const ir::Border> borders,
                                      const shape::Facts& facts) {
  std::map<int64_t, Axis> axes;
  const auto add = [&](const ir::Value& operand, const ir::Axes& labels, Size Axis::* stride) {
    const std::optional<ir::StridedView> view = ir::strided_view(&operand, facts);
    if (!view) internal_error("the operand of a Dot has no strides");
    for (size_t i = 0; i < labels.size(); ++i) {
      Axis& axis = axes[labels[i]];
      axis.extent = facts.simplify(operand.shape()[i]);
      axis.*stride += facts.simplify(view->strides[i]);
    }
  };
  add(*dot.operands[0], dot.axes("lhs_labels"), &Axis::a);
  add(*dot.operands[1], dot.axes("rhs_labels"), &Axis::b);
  for (size_t border = 0; border < borders.size(); ++border) {
    for (size_t i = 0; i < borders[border].strides.size(); ++i)
      axes[dot.axes("lhs_labels")[i]].across[border] += facts.simplify(borders[border].strides[i]);
  }
  const ir::Sizes result_strides = shape::dense_strides(dot.result()->shape());
  for (int label = 0; label < dot.result()->rank(); ++label) {
    axes[label].c = facts.simplify(result_strides[label]);
  }
  std::erase_if(axes, [](const auto& entry) { return entry.second.extent == 1; });
  return axes;
}

/// Makes `inner` run over `outer` too, if every array continues there where `inner` ends.
bool absorb(Axis& inner, const Axis& outer, const shape::Facts& facts) {
  for (Size Axis::* stride : {&Axis::a, &Axis::b, &Axis::c}) {
    if (!facts.prove_equal(outer.*stride, inner.*stride * inner.extent)) return false;
  }
  for (size_t border = 0; border < ir::kMostBorders; ++border) {
    if (!facts.prove_equal(outer.across[border], inner.across[border] * inner.extent)) return false;
  }
  inner.extent *= outer.extent;
  return true;
}

/// Merges one pair of axes, if there is one.
bool merge_once(Axes& axes, const shape::Facts& facts) {
  for (Axis& inner : axes) {
    for (auto outer = axes.begin(); outer != axes.end(); ++outer) {
      if (&*outer != &inner && absorb(inner, *outer, facts)) {
        axes.erase(outer);
        return true;
      }
    }
  }
  return false;
}

std::vector<ir::Border> find_borders(const ir::Op& dot, const shape::Facts& facts) {
  std::optional<std::vector<ir::Border>> borders = std::vector<ir::Border>();
  if (const ir::Op* margin = ir::margin_below(dot.operands[0]))
    borders = ir::borders_of(dot, *margin, facts);
  if (!borders || ir::margin_below(dot.operands[1]) != nullptr)
    fail("margin: this dot cannot read it");
  return *std::move(borders);
}

}  // namespace

MatmulLoops::MatmulLoops(const ir::Op& dot, const shape::Facts& facts)
    : borders(find_borders(dot, facts)), dtype(dot.result()->dtype()) {
  Axes kept;
  for (const auto& [label, axis] : axes_by_label(dot, borders, facts)) {
    (label < dot.result()->rank() ? kept : k).push_back(axis);
  }
  for (Axes* list : {&kept, &k}) {
    while (merge_once(*list, facts)) continue;
  }

  // The columns are the result's last axis, which only B may vary along. If both operands do, each
  // element is a dot product of its own.
  swapped = !kept.empty() && kept.back().a != 0 && kept.back().b == 0;
  a_dtype = dot.operands[swapped ? 1 : 0]->dtype();
  b_dtype = dot.operands[swapped ? 0 : 1]->dtype();
  // If one operand is narrower than the other, it must be B.
  if (ir::widens_in_dot(a_dtype, b_dtype)) {
    swapped = !swapped;
    std::swap(a_dtype, b_dtype);
  }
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
  for (auto next = k.begin(); next != k.end(); ++next) {
    const auto inner = std::find_if(k.begin(), next, [&](const Axis& axis) {
      return axis.b != 0 && divide_exactly(next->b, axis.b);
    });
    std::rotate(inner, next, next + 1);
  }
  for (Size Axis::* stride : {&Axis::a, &Axis::b}) {
    if (stride == &Axis::b && !borders.empty()) break;
    const auto unit = std::ranges::find(k, Size(1), stride);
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
  const auto lower = [&](const Axis& axis) {
    return program::MatmulAxis{tables.size(axis.extent), tables.size(axis.a), tables.size(axis.b),
                               tables.size(axis.c)};
  };

  program::Matmul matmul;
  matmul.dtype = dtype;
  matmul.b_dtype = b_dtype;
  if (a_dtype != dtype) matmul.a_dtype = a_dtype;
  matmul.a = tables.address(dot.operands[0]);
  matmul.b = tables.address(dot.operands[1]);
  matmul.c = tables.address(dot.results[0]);
  if (swapped) std::swap(matmul.a, matmul.b);
  for (const Axis& axis : batch) matmul.batch.push_back(lower(axis));
  for (const Axis& axis : rows) matmul.rows.push_back(lower(axis));
  for (const Axis& axis : k) matmul.k.push_back(lower(axis));
  matmul.columns = lower(columns);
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
