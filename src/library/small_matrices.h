#pragma once

#include <cstdint>

#include "library/lapack.h"

/// LAPACK's routines for batches of small real matrices. A call of LAPACK takes longer than the
/// arithmetic of such a matrix, whose rows are also too short for a vector. So these put one matrix
/// into each lane, and run the textbook's scalar algorithm on all lanes at once:
///
///     a[1][0] / a[0][0]    is one division of vectors, for 8 matrices
///
/// The arrays are column-major and mean what LAPACK's do. A result may be its operand's memory. The
/// bits of a matrix's result do not depend on the others in its batch.
namespace pliant::library::small {

/// With fewer matrices, or larger ones, LAPACK is as fast.
inline constexpr int64_t kFewest = 4;
inline constexpr int kLargest = 24;
inline constexpr int kLargestForJacobi = 12;

struct Batch {
  DType dtype;  ///< f32 or f64
  int64_t count;
  int order;
};

/// `potrf`
void cholesky(const Batch& batch, bool is_lower, Stack a, Stack factor, Stack info);
/// `getrf`, for square matrices
void lu(const Batch& batch, Stack a, Stack factors, Stack pivots, Stack info);

struct Triangle {
  bool is_on_left, is_lower, is_transposed, has_unit_diagonal;
};

/// `trsm`, for this many right-hand sides
void solve(const Batch& batch, const Triangle& form, Stack a, int64_t sides, Stack b, Stack x);
/// `syevd` without vectors. A matrix that is not finite gets an `info` other than 0.
void eigenvalues(const Batch& batch, bool is_lower, Stack a, Stack values, Stack info);

}  // namespace pliant::library::small
