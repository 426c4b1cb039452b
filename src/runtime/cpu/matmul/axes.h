#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "runtime/program.h"

/// Where the positions along a matmul's axes lie in its three arrays.
namespace pliant::runtime::cpu {

using MatmulAxes = std::span<const MatmulAxis>;

/// A distance in bytes in each of the three arrays. If B is not in memory, it counts B's terms.
struct Offsets {
  int64_t a = 0, b = 0, c = 0;

  Offsets operator+(const Offsets& other) const { return {a + other.a, b + other.b, c + other.c}; }
  Offsets operator*(int64_t factor) const { return {a * factor, b * factor, c * factor}; }
};

inline int64_t count(MatmulAxes axes, std::span<const int64_t> sizes) {
  int64_t positions = 1;
  for (const MatmulAxis& axis : axes) positions *= sizes[axis.extent];
  return positions;
}

/// Removes the last digit of a number in the base, and gives it. It divides only if it has to.
inline int64_t take_digit(int64_t& number, int64_t base) {
  if (number < base) return std::exchange(number, 0);
  if (base == 1) return 0;
  const int64_t digit = number % base;
  number /= base;
  return digit;
}

inline MatmulAxes innermost(MatmulAxes axes) { return axes.last(std::min<size_t>(1, axes.size())); }
inline MatmulAxes outer(MatmulAxes axes) {
  return axes.first(axes.size() - innermost(axes).size());
}

/// Turns positions along a matmul's axes into offsets, at the sizes of one call.
/// If the rows are two axes of 2 and 3, with the strides 100 and 10 in an A of f32, then position 4
/// is the index (1, 1), which lies 440 bytes into A.
class Strides {
 public:
  Strides(const Matmul& matmul, std::span<const int64_t> sizes)
      : sizes_(sizes),
        a_bytes_(byte_width(matmul.a_dtype.value_or(matmul.dtype))),
        b_bytes_(matmul.fusion ? 1 : byte_width(matmul.b_dtype)),
        c_bytes_(byte_width(matmul.dtype)) {}

  /// One step along the innermost of the axes.
  Offsets step(MatmulAxes axes) const {
    if (axes.empty()) return {};
    const MatmulAxis& axis = axes.back();
    return {sizes_[axis.a] * a_bytes_, sizes_[axis.b] * b_bytes_, sizes_[axis.c] * c_bytes_};
  }

  /// From the first element to the one at a row-major position.
  Offsets offsets(MatmulAxes axes, int64_t position) const {
    Offsets sum;
    for (; position != 0; axes = outer(axes)) {
      sum = sum + step(axes) * take_digit(position, sizes_[axes.back().extent]);
    }
    return sum;
  }

  /// The positions from this one to the end of the innermost axis.
  int64_t left_in_line(MatmulAxes axes, int64_t position) const {
    const int64_t length = count(innermost(axes), sizes_);
    return length - take_digit(position, length);
  }

 private:
  std::span<const int64_t> sizes_;
  int64_t a_bytes_, b_bytes_, c_bytes_;  ///< of an element
};

/// Goes through the positions of some axes in order, and divides only at the end of a line,
/// which is a pass along the innermost axis.
class Walk {
 public:
  Walk(const Strides& strides, MatmulAxes axes, int64_t position)
      : strides_(strides), axes_(axes), step_(strides.step(axes)), position_(position) {}

  Offsets next() {
    if (position_ < end_of_line_) {
      offsets_ = offsets_ + step_;
    } else {
      start_line();
    }
    ++position_;
    return offsets_;
  }

 private:
  /// Out of line, so that `next` is short enough to be inlined.
  [[gnu::noinline]] void start_line() {
    offsets_ = strides_.offsets(axes_, position_);
    end_of_line_ = position_ + strides_.left_in_line(axes_, position_);
  }

  const Strides& strides_;
  MatmulAxes axes_;
  Offsets step_, offsets_;
  int64_t position_, end_of_line_ = 0;
};

}  // namespace pliant::runtime::cpu
