#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "program/operands.h"
#include "program/schedules.h"
#include "support/dtype.h"

/// The steps that compute, which the runtime hands to a device. Each says what is computed, in
/// terms that all back ends share, and leaves how it is done to its schedules (schedules.h).
namespace pliant::program {

/// Runs a generated kernel over its work items, which are independent of each other. The kernel's
/// arguments are the addresses of `buffers` and then the values of `sizes`.
struct Launch {
  Schedules<LaunchSchedule> schedules;
  std::vector<Address> buffers;
  std::vector<SizeId> sizes;
  SizeId scratch_bytes = 0;  ///< for each thread, or on a GPU for each team
  Cost cost;
  /// Whether the kernel runs many iterations of a loop. It then leaves their number at the start of
  /// its scratch, as an i64, and `cost` is that of one iteration.
  bool is_fused_loop = false;
};

/// One loop of a Matmul, with the stride in elements of each array along it.
struct MatmulAxis {
  SizeId extent = 0;
  SizeId a = 0, b = 0, c = 0;
};

/// Zero padding of A along one spatial axis of a convolution. An element's position along that axis
/// is `offset` plus its index on each axis of the rows and of K times the stride given here, which
/// is never negative. Unless `0 <= position < limit`, the element counts as 0 and is not read.
///
/// For 3 taps over `n` pixels padded by 1, the position is `pixel + tap - 1`, and the limit is `n`.
struct MatmulBorder {
  SizeId offset = 0, limit = 0;
  std::vector<SizeId> rows, k;
};

inline constexpr size_t kMaxBorders = 3;
inline constexpr int64_t kMaxKUnit = 1 << 14;

/// What a Matmul's kernels compute beside the sums. Its B is then not in memory: they work out each
/// element from other arrays as they need it, such as weights from 4-bit codes and their scales.
/// B's strides only number those elements, as if B were a dense array `[batch, K, columns]`.
struct MatmulFusion {
  /// The kernels' arguments, as for a Launch.
  std::vector<Address> buffers;
  std::vector<SizeId> sizes;
  /// The kernels take the innermost axis of K in whole multiples of this, but for its end.
  uint32_t k_unit = 1;
  bool reads_along_k = false;  ///< whether the arrays behind B are contiguous along K
  /// Whether the tiles sum K in groups, and scale the sums of each before they add them to C.
  bool sums_groups = false;
  /// Tiles for a few rows that compute B in registers and need no packing, the tallest first.
  std::vector<Tile> streams;
  SizeId bytes_read = 0;  ///< of the arrays behind B
};

/// A batched gemm over strided arrays:
///
///     c[batch, rows, column] = sum over k of a[batch, rows, k] * b[batch, k, column]
///
/// The batch, the rows and K may each be several axes, which are listed outermost first. So a
/// convolution is an implicit im2col: its rows are the images and their pixels, and K is the
/// filter's taps and the channels. `c` is contiguous along the columns.
struct Matmul {
  DType dtype = DType::F32;    ///< of the sums
  DType b_dtype = DType::F32;  ///< It may be narrower than `dtype`.
  Address a, b, c;
  std::vector<MatmulAxis> batch, rows, k;
  MatmulAxis columns;
  /// If there are any, `a` is contiguous along the innermost axis of K.
  std::vector<MatmulBorder> borders;
  MatmulKernels kernels;                ///< on a CPU
  Schedules<MatmulSchedule> schedules;  ///< on a CPU
  std::vector<KernelId> modules;        ///< on a GPU: the prebuilt kernels that carry it out
  /// If it is narrower than `dtype`. On a CPU, each position along K is then a word of A's and B's
  /// elements; see support/target/dot_instructions.h.
  std::optional<DType> a_dtype;
  bool may_use_tf32 = false;  ///< whether a GPU may round f32 operands to 10 bits of fraction
  std::optional<MatmulFusion> fusion;  ///< on a CPU
};

/// For each of `rows` dense rows of `length` keys, writes the first `count` i32 indices of their
/// stable order.
struct ArgSort {
  struct Key {
    DType dtype = DType::I32;
    Address address;
  };

  /// Without a comparator these are signed integers, which are sorted in ascending order, with the
  /// first key the most significant.
  std::vector<Key> keys;
  /// A kernel with one work item. Its arguments are the addresses `a0, b0, a1, b1, ...` of two
  /// elements of each key, the address of a byte that it sets to whether `a` goes before `b`, and
  /// `comparator_sizes`. On a GPU it is instead the first of `modules`, which has it inlined.
  std::optional<KernelId> comparator;
  std::vector<SizeId> comparator_sizes;
  Address indices;
  SizeId rows = 0, length = 0, count = 0;
  std::vector<KernelId> modules;  ///< on a GPU: the prebuilt kernels that carry it out
};

/// Writes the first `count` i32 indices of the bytes that are set in `mask`, and 0 for any missing.
struct Compact {
  Address mask, indices;
  SizeId length = 0, count = 0;
  std::vector<KernelId> modules;  ///< on a GPU: the prebuilt kernels that carry it out
};

/// Matmuls and Launches that each make `rows` rows, and read each other's results only at their own
/// row. A Launch's work items are the rows. So a device can take a strip of rows through all the
/// steps at once, and what passes between them never exists in full.
struct Chain {
  /// A buffer that only these steps use. It has room for `rows_held` rows.
  struct Strip {
    BufferId buffer = 0;
    SizeId row_bytes = 0;
  };

  SizeId rows = 0, rows_held = 0;
  Steps steps;
  std::vector<Strip> strips;
  Schedules<ChainSchedule> schedules;
  /// The bytes for each row of the intermediate values that are not in `strips`, but in the memory
  /// of a result that later overwrites them.
  SizeId row_bytes_in_place = 0;
};

}  // namespace pliant::program
