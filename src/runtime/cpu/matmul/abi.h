#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/program.h"

/// How the matmul driver calls the generated micro-kernels. All strides are in bytes. Saved
/// programs hold code that reads these structs, so they may only grow at their ends.
namespace pliant::runtime::cpu {

inline constexpr int kCacheLineBytes = 64;
/// The sums that hide the latency of a multiply-add: 4 cycles on each of 2 units. A tile with fewer
/// is no faster.
inline constexpr int kLeastSums = 8;

/// Rows of memory that a tile kernel fetches into the cache while it multiplies, one in each
/// stretch of terms. The kernel advances `address` and counts `rows` down.
struct Prefetch {
  const std::byte* address = nullptr;
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t row_stride = 0;
};

/// For the kernels of a `program::MatmulFusion`: where in the matmul a call's first element lies.
/// Those that compute B ignore its addresses and strides.
struct Place {
  const int64_t* arguments = nullptr;  ///< the fusion's addresses, and then its sizes
  int64_t matrix = 0, row = 0;
  int64_t tap = 0, term = 0;  ///< the position along the outer axes of K, and along the innermost
  int64_t column = 0;
};

/// A band of register tiles, side by side. Each covers one panel of B, which is as wide as a tile:
///
///     c[row][panel, column] (+)= sum over term of a[row][term] * b[panel, term, column]
///
/// Each element is a running sum that starts from C, so no way of cutting a matmul into bands
/// changes a bit of it. All counts are at least 1.
struct TileCall {
  /// If the tile has more rows than are left, the last row is repeated, in both.
  std::array<const std::byte*, kMaxTileRows> a;
  std::array<std::byte*, kMaxTileRows> c;
  const std::byte* b;
  /// Unless null, B is also written here, densely and in the order above.
  std::byte* b_copy;
  /// Unless 0, what lies this far beyond each vector of B is fetched into the cache. A kernel that
  /// computes B counts it in terms.
  int64_t b_ahead;
  int64_t panels, terms;
  /// The terms come in evenly strided stretches of this many, such as the rows of a filter. The
  /// last may be shorter.
  int64_t stretch;
  int64_t a_term_stride, b_term_stride, b_panel_stride;
  int64_t a_gap, b_gap;  ///< from the end of one stretch to the start of the next
  int64_t accumulate;    ///< whether to add to C
  Prefetch prefetch;
  Place place;
};

using TileFunction = void (*)(TileCall* call);

/// Packs `k` by `columns` elements of B, at least 1 by 1, into a panel. The rest of each row's
/// last vector is filled with values of no meaning. A kernel that computes B may fill all of the
/// panel's width that way, and more rows up to a whole unit. Without a panel, it only prefetches.
struct PackCall {
  const std::byte* b;
  std::byte* panel;
  int64_t k, columns;
  int64_t b_k_stride, b_column_stride;
  int64_t panel_k_stride;
  int64_t b_ahead;  ///< as for a tile; a kernel that transposes an array ignores it
  Place place;
};

using PackFunction = void (*)(const PackCall* call);

inline constexpr int kDotRows = 2;
/// The columns in a group: with two rows, their sums fill half of the registers of that width.
constexpr int dot_columns(int64_t vector_bytes) { return vector_bytes == 32 ? 4 : 8; }

/// The dot products of some rows of A with `groups * dot_columns` columns of B. Both are contiguous
/// along K, which is longer than a vector. The order of a sum depends on the length of K alone.
struct DotCall {
  std::array<const std::byte*, kDotRows> a;
  std::array<std::byte*, kDotRows> c;
  const std::byte* b;
  int64_t groups, k;
  int64_t b_column_stride;
  Place place;
};

using DotFunction = void (*)(const DotCall* call);

}  // namespace pliant::runtime::cpu
