#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "runtime/threads/cut.h"
#include "support/dtype.h"

/// The order in which a matmul adds its terms.
///
/// A running sum loses more of each term as it grows. So K is cut into short *segments*, each of
/// which is summed from zero, and their sums are added pairwise:
///
///     ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + s6)
///
/// The error then grows with the logarithm of K. The tree depends on K alone, so
/// neither the blocks for the caches nor the threads, which take whole subtrees, change a bit.
namespace pliant::runtime::cpu {

/// The most terms in one segment. Adding its sum costs about as much as two more terms.
inline constexpr int64_t kSegmentTerms = 512;

/// Rounds a number of terms down to whole units, but to at least one.
inline int64_t whole_units(int64_t terms, int64_t unit) {
  return unit == 1 ? terms : std::max<int64_t>(terms / unit, 1) * unit;
}

/// Terms that follow each other: a range along each axis of K, from the outermost in.
struct Terms {
  Range passes, taps, k;
};

/// The terms of a sum, cut into pieces of at most `most_terms`. Along the innermost axis they are
/// whole units, and have at least one.
class Segments {
 public:
  Segments() = default;
  Segments(int64_t passes, int64_t taps, int64_t k, int64_t most_terms = kSegmentTerms,
           int64_t k_unit = 1);

  int64_t count() const { return passes_.parts() * taps_.parts() * k_.parts(); }
  int64_t most_taps() const { return taps_.longest(); }
  int64_t most_k() const { return k_.longest(); }
  Terms operator[](int64_t segment) const;

 private:
  Cut passes_, taps_, k_;
};

/// Sums that wait for their partner lie on a stack of *levels*, and level 0 is the result. A
/// segment is summed into level `top`. Then, down to `bottom`, each level is added to the one
/// below.
///
///     segment   0   1   2   3   4   5   6
///     top       0   1   1   2   1   2   2
///     bottom    0   0   1   0   1   1   0
struct Carry {
  Carry() = default;
  Carry(int64_t segment, int64_t segments)
      : top(std::popcount<uint64_t>(segment)),
        bottom(segment + 1 == segments ? 0 : top - std::countr_one<uint64_t>(segment)) {}

  int top = 0, bottom = 0;
};

inline constexpr int kMostLevels = 64;

/// The levels that so many segments need beside the result.
inline int spare_levels(int64_t segments) { return std::bit_width<uint64_t>(segments) - 1; }

/// `sums[i] += terms[i]`, for `bytes` of f32, f64 or i32 elements.
void add_to(std::byte* sums, const std::byte* terms, int64_t bytes, DType dtype);

/// Adds the arrays `array(i)` into the first, by the same tree as that of the segments.
template <class Array>
void add_pairwise(int64_t count, const Array& array, int64_t bytes, DType dtype) {
  for (int64_t distance = 1; distance < count; distance *= 2) {
    for (int64_t i = 0; i + distance < count; i += 2 * distance)
      add_to(array(i), array(i + distance), bytes, dtype);
  }
}

}  // namespace pliant::runtime::cpu
