#include "runtime/cpu/matmul/dots.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "runtime/cpu/matmul/abi.h"
#include "runtime/threads/thread_pool.h"

namespace pliant::runtime::cpu {
namespace {

constexpr int64_t kMostGroupBytes = dot_columns(kWideVectorBytes) * sizeof(double);

/// Runs a call whose K is several segments. It goes group by group, so that the levels of the
/// sum fit on the stack.
void multiply_segments(DotFunction dots, const DotCall& whole, const MatmulPart& part,
                       const Segments& segments, int64_t rows) {
  alignas(kCacheLineBytes) std::array<std::byte, kMostLevels * kDotRows * kMostGroupBytes> levels;
  const MatmulShape& shape = part.shape;
  const int64_t width = dot_columns(shape.vector_bytes);
  const int64_t group_bytes = width * shape.element_bytes;
  DotCall call = whole;
  call.groups = 1;
  for (int64_t group = 0; group < whole.groups; ++group) {
    const auto sums = [&](int level, int64_t row) {
      return level == 0 ? whole.c[row] + group * group_bytes
                        : &levels[(level * kDotRows + row) * kMostGroupBytes];
    };
    for (int64_t i = 0; i < part.segments.size; ++i) {
      const Range k = segments[part.segments.begin + i].k;
      const Carry carry(i, part.segments.size);
      for (int row = 0; row < kDotRows; ++row) {
        call.a[row] = whole.a[row] + k.begin * shape.element_bytes;
        call.c[row] = sums(carry.top, row);
      }
      call.b = whole.b + group * width * whole.b_column_stride + k.begin * shape.b_element_bytes;
      call.k = k.size;
      call.place.term = k.begin;
      call.place.column = whole.place.column + group * width;
      dots(&call);
      for (int level = carry.top; level > carry.bottom; --level) {
        for (int64_t row = 0; row < rows; ++row)
          add_to(sums(level - 1, row), sums(level, row), group_bytes, shape.dtype);
      }
    }
  }
}

}  // namespace

Segments dot_segments(const MatmulShape& shape) {
  const int64_t lanes = shape.vector_bytes / shape.element_bytes;
  return {1, 1, shape.k, kSegmentTerms / shape.term_roundings() * lanes,
          std::max(lanes, shape.k_unit())};
}

MatmulShape transposed(MatmulShape shape) {
  std::swap(shape.rows, shape.columns);
  shape.b_has_contiguous_rows = false;
  return shape;
}

void multiply_by_dots(const Matmul& matmul, const Frame& frame, const MatmulPart& part,
                      bool is_transposed) {
  const MatmulShape shape = is_transposed ? transposed(part.shape) : part.shape;
  const Segments segments = dot_segments(shape);
  const Strides strides(matmul, frame.sizes);
  const auto oriented = [&](Offsets at) { return is_transposed ? Offsets{at.b, at.a, at.c} : at; };
  const MatmulAxes row_axes = is_transposed ? MatmulAxes() : matmul.rows;
  const int64_t first_row = is_transposed ? 0 : part.first_row;
  const Offsets column_stride =
      oriented(strides.step({is_transposed ? matmul.rows.data() : &matmul.columns, 1}));
  const auto origin_of = [&](int64_t matrix) {
    return oriented(part.addresses + strides.offsets(matmul.batch, part.first_matrix + matrix)) +
           column_stride * (is_transposed ? part.first_row : 0);
  };

  const auto dots = frame.kernel<DotFunction>(*matmul.kernels.dots);
  const auto multiply = [&](const Offsets& origin, int64_t groups, int64_t b_column_stride) {
    DotCall call{.b = to_pointer(origin.b),
                 .groups = groups,
                 .k = shape.k,
                 .b_column_stride = b_column_stride,
                 .place = part.place(0, origin.b)};
    Walk rows(strides, row_axes, first_row);
    for (int64_t done = 0; done < shape.rows; done += kDotRows) {
      const int64_t height = std::min<int64_t>(kDotRows, shape.rows - done);
      Offsets row;
      for (int i = 0; i < kDotRows; ++i) {
        if (i < height) row = origin + rows.next();
        call.a[i] = to_pointer(row.a);
        call.c[i] = to_pointer(row.c);
      }
      if (segments.count() == 1) {
        dots(&call);
      } else {
        multiply_segments(dots, call, part, segments, height);
      }
    }
  };

  const int64_t width = dot_columns(shape.vector_bytes);
  if (shape.columns < width) {
    // Only a short strip of one transposed matrix fills no group. Each of its columns becomes a
    // group of copies of itself, so that it rounds as it would in a longer strip.
    alignas(kCacheLineBytes) std::array<std::byte, kMostGroupBytes> copies;
    for (int64_t column = 0; column < shape.columns; ++column) {
      const Offsets at = origin_of(0) + column_stride * column;
      multiply({at.a, at.b, reinterpret_cast<intptr_t>(copies.data())}, 1, 0);
      std::memcpy(to_pointer(at.c), copies.data(), shape.element_bytes);
    }
    return;
  }
  const DotPlan plan = plan_dots(shape, part.threads());
  parallel_for(shape.batch * plan.groups.parts(), plan.threads, [&](int64_t task, int) {
    const Range groups = plan.groups[take_digit(task, plan.groups.parts())];
    const Offsets origin = origin_of(task);
    const auto multiply_from = [&](int64_t column, int64_t count) {
      multiply(origin + column_stride * column, count, column_stride.b);
    };
    const int64_t end = groups.begin + groups.size;
    for (int64_t group = groups.begin; group < end; group += plan.groups_in_block)
      multiply_from(group * width, std::min(plan.groups_in_block, end - group));
    // The columns that fill no group overlap the last that does.
    const int64_t left = shape.columns - end * width;
    if (left > 0 && left < width) multiply_from(shape.columns - width, 1);
  });
}

}  // namespace pliant::runtime::cpu
