#include "runtime/product_border.h"

#include <algorithm>
#include <cstring>

namespace pliant::runtime {
namespace {

int64_t distance(ProductAxes axes, std::span<const SizeId> strides, std::span<const int64_t> sizes,
                 int64_t position) {
  int64_t sum = 0;
  for (size_t i = axes.size(); position != 0 && i-- > 0;)
    sum += sizes[strides[i]] * take_digit(position, sizes[axes[i].extent]);
  return sum;
}

/// The first `i >= 0` with `start + i * step >= bound`.
int64_t first_reaching(int64_t start, int64_t step, int64_t bound) {
  if (start >= bound) return 0;
  if (step == 0) return INT64_MAX;
  return step == 1 ? bound - start : ceil_div(bound - start, step);
}

}  // namespace

BlockBorders::BlockBorders(const Product& product, std::span<const int64_t> sizes,
                           int64_t first_term, int64_t taps, int64_t depth)
    : product_(product),
      sizes_(sizes),
      count_(product.borders.size()),
      depth_(depth),
      element_bytes_(byte_width(product.dtype)) {
  const auto from_end = [&](std::span<const SizeId> strides, size_t i) {
    return i < strides.size() ? sizes[strides.rbegin()[i]] : 0;
  };
  for (size_t k = 0; k < count_; ++k) {
    const ProductBorder& border = product.borders[k];
    limit_[k] = sizes[border.limit];
    first_term_[k] =
        sizes[border.offset] + distance(product.depth, border.depth, sizes, first_term);
    row_step_[k] = from_end(border.rows, 0);
    tap_step_[k] = from_end(border.depth, 1);
    term_step_[k] = from_end(border.depth, 0);
    to_last_term_[k] = (taps - 1) * tap_step_[k] + (depth - 1) * term_step_[k];
  }
}

void BlockBorders::start_line(int64_t row) {
  line_ = {row, Strides(product_, sizes_).left_in_line(product_.rows, row)};
  int64_t begin = 0;
  int64_t end = line_.size;
  for (size_t k = 0; k < count_; ++k) {
    line_start_[k] =
        first_term_[k] + distance(product_.rows, product_.borders[k].rows, sizes_, row);
    begin = std::max(begin, first_reaching(line_start_[k], row_step_[k], 0));
    end = std::min(end, first_reaching(line_start_[k] + to_last_term_[k], row_step_[k], limit_[k]));
  }
  inside_ = begin < end ? Range{row + begin, end - begin} : Range{row, 0};
}

BlockBorders::Point BlockBorders::place_of(int64_t row) {
  if (row >= line_.begin + line_.size) start_line(row);
  Point place{};
  for (size_t k = 0; k < count_; ++k)
    place[k] = line_start_[k] + (row - line_.begin) * row_step_[k];
  return place;
}

const std::byte* BlockBorders::with_zeros(const Point& row, int64_t tap, const std::byte* run,
                                          std::byte* room) const {
  int64_t begin = 0;
  int64_t end = depth_;
  for (size_t k = 0; k < count_; ++k) {
    const int64_t start = row[k] + tap * tap_step_[k];
    begin = std::max(begin, first_reaching(start, term_step_[k], 0));
    end = std::min(end, first_reaching(start, term_step_[k], limit_[k]));
  }
  if (begin == 0 && end == depth_) return run;
  if (begin >= end) begin = end = 0;
  begin *= element_bytes_;
  end *= element_bytes_;
  if (begin > 0) std::memset(room, 0, begin);
  if (begin < end) std::memcpy(room + begin, run + begin, end - begin);
  if (const int64_t rest = depth_ * element_bytes_ - end; rest > 0)
    std::memset(room + end, 0, rest);
  return room;
}

}  // namespace pliant::runtime
