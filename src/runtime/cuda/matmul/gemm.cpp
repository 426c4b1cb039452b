#include "runtime/cuda/matmul/gemm.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <span>
#include <utility>

#include "support/error.h"
#include "support/target/device_traits.h"

namespace pliant::runtime::cuda::matmul {
namespace {

static_assert(kMostBorders == kMaxBorders && kMostAxes == kCudaTraits.most_matmul_axes);

using Axes = Gemm::Axes;
/// Names one of the three arrays.
using Array = int64_t Offsets::*;

/// How far apart an array's elements are along the axis.
int64_t distance(const Axis& axis, Array array) { return std::abs(axis.strides.*array); }

int64_t innermost_distance(const Axes& axes, Array array) {
  return axes.empty() ? INT64_MAX : distance(axes.back(), array);
}

void make_innermost(Axes& axes, Axes::iterator axis) { std::rotate(axis, axis + 1, axes.end()); }

/// Whether `width` neighbours along the axis are all beyond a border or all within it.
bool keeps_pieces_whole(const Gemm& gemm, const Axis& inner, int width) {
  for (size_t i = 0; i < gemm.borders.size(); ++i) {
    if (inner.strides.borders[i] == 0) continue;
    int64_t bits = gemm.borders[i].offset | gemm.borders[i].limit;
    for (const Axes* group : {&gemm.rows, &gemm.k}) {
      for (const Axis& axis : *group) bits |= &axis == &inner ? 0 : axis.strides.borders[i];
    }
    if (inner.strides.borders[i] != 1 || bits % width != 0) return false;
  }
  return true;
}

/// Whether the array can be cut into aligned pieces of `width` elements along the group's innermost
/// axis. `width` is a power of two.
bool is_aligned(const Gemm& gemm, Array array, const void* data, DType dtype, const Axes& along,
                int width) {
  if (along.empty() || along.back().strides.*array != 1) return false;
  const Axis& inner = along.back();
  int64_t bits = 0;
  for (const Axes* group : {&gemm.batch, &gemm.rows, &gemm.columns, &gemm.k}) {
    for (const Axis& axis : *group) bits |= &axis == &inner ? axis.extent : axis.strides.*array;
  }
  const auto bytes = static_cast<uintptr_t>(std::min(kChunkBytes, width * byte_width(dtype)));
  return bits % width == 0 && reinterpret_cast<uintptr_t>(data) % bytes == 0 &&
         (array != &Offsets::a || keeps_pieces_whole(gemm, inner, width));
}

}  // namespace

Gemm::Gemm(const Matmul& matmul, const Frame& frame)
    : a(frame.at(matmul.a)),
      b(frame.at(matmul.b)),
      c(frame.at(matmul.c)),
      operand_dtype(matmul.b_dtype),
      result_dtype(matmul.dtype) {
  const std::span<const int64_t> sizes = frame.sizes;
  const auto evaluate = [&](std::span<const MatmulAxis> axes,
                            std::vector<SizeId> MatmulBorder::* across = nullptr) {
    Axes group;
    for (size_t i = 0; i < axes.size(); ++i) {
      Axis axis = {sizes[axes[i].extent], {sizes[axes[i].a], sizes[axes[i].b], sizes[axes[i].c]}};
      for (size_t j = 0; across != nullptr && j < matmul.borders.size(); ++j)
        axis.strides.borders[j] = sizes[(matmul.borders[j].*across)[i]];
      if (axis.extent != 1) group.push_back(axis);
    }
    return group;
  };
  batch = evaluate(matmul.batch);
  rows = evaluate(matmul.rows, &MatmulBorder::rows);
  columns = evaluate({&matmul.columns, 1});
  k = evaluate(matmul.k, &MatmulBorder::k);
  for (const MatmulBorder& border : matmul.borders)
    borders.push_back({sizes[border.offset], sizes[border.limit]});
}

int64_t Gemm::count(const Axes& axes) {
  int64_t product = 1;
  for (const Axis& axis : axes) product *= axis.extent;
  return product;
}

void Gemm::transpose() {
  std::swap(a, b);
  std::swap(rows, columns);
  for (Axes* group : {&batch, &rows, &columns, &k}) {
    for (Axis& axis : *group) std::swap(axis.strides.a, axis.strides.b);
  }
}

void Gemm::widen_columns() {
  const auto is_column = [](const Axis& axis) { return axis.strides.a == 0; };
  std::ranges::copy_if(batch, std::inserter(columns, columns.begin()), is_column);
  std::erase_if(batch, is_column);
}

void Gemm::order_axes() {
  // If A and B are contiguous along different axes of K, only one of them can be read in order.
  const auto run_length = [](const Axis& axis) {
    return distance(axis, &Offsets::a) == 1 || distance(axis, &Offsets::b) == 1 ? axis.extent : 0;
  };
  const auto longest = std::ranges::max_element(k, {}, run_length);
  if (!k.empty() && run_length(*longest) > run_length(k.back())) make_innermost(k, longest);

  for (const auto& [group, array] :
       {std::pair(&rows, &Offsets::a), std::pair(&columns, &Offsets::b)}) {
    const auto nearest = std::ranges::min_element(
        *group, {}, [&](const Axis& axis) { return distance(axis, array); });
    if (!group->empty() && distance(*nearest, array) < std::min(innermost_distance(*group, array),
                                                                innermost_distance(k, array))) {
      make_innermost(*group, nearest);
    }
  }
}

Call Gemm::as_call(int width) const {
  const auto describe = [&](const std::byte* data, Array array, const Axes& outer) {
    const bool is_along_k = innermost_distance(k, array) <= innermost_distance(outer, array);
    return Operand{data, is_along_k,
                   is_aligned(*this, array, data, operand_dtype, is_along_k ? k : outer, width)};
  };
  Call call = {.a = describe(a, &Offsets::a, rows),
               .b = describe(b, &Offsets::b, columns),
               .c = c,
               .is_c_aligned = is_aligned(*this, &Offsets::c, c, result_dtype, columns, kQuad),
               .rounds = is_half(result_dtype),
               .has_borders = !borders.empty(),
               .part_terms = count(k)};
  int32_t used = 0;
  const auto append = [&](const Axes& group) {
    const int32_t first = std::exchange(used, used + static_cast<int32_t>(group.size()));
    if (used > kMostAxes) internal_error("a matmul has more axes than a GPU's kernels follow");
    std::ranges::copy(group, call.axes + first);
    return Group{first, used, count(group)};
  };
  call.rows = append(rows);
  call.columns = append(columns);
  call.k = append(k);
  call.batch = append(batch);
  for (size_t i = 0; i < borders.size(); ++i) {
    call.border_offsets[i] = borders[i].offset;
    call.border_limits[i] = borders[i].limit;
  }
  return call;
}

}  // namespace pliant::runtime::cuda::matmul
