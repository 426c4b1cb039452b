#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): The kernels have no C++ library.

/// What the runtime and the GPU's matmul kernels agree on: their parameters and the shapes of their
/// blocks. The kernels are in compiler/cuda/prebuilt/matmul, and include this header too.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace pliant::runtime::cuda::matmul {

inline constexpr int kMostAxes = 16;
inline constexpr int kMostBorders = 3;
/// The bytes of the widest load, and the elements that a thread stores or streams at once.
inline constexpr int kChunkBytes = 16, kQuad = 4;
/// A sum starts afresh after this many terms, which bounds its rounding error.
inline constexpr int kStretch = 256;

/// A distance in elements in each of the three arrays, and in the test of each border.
struct Offsets {
  int64_t a = 0, b = 0, c = 0;
  int64_t borders[kMostBorders] = {};
};

struct Axis {
  int64_t extent = 1;
  Offsets strides;
};

/// The batch, the rows, the columns or K: the axes from `first` up to `end`, outermost first.
struct Group {
  int32_t first = 0, end = 0;
  int64_t count = 1;  ///< the product of their extents
};

/// How a kernel reads A or B.
struct Operand {
  const void* data = nullptr;
  bool is_along_k = false;  ///< whether neighbouring threads read neighbouring terms
  bool is_aligned = false;  ///< whether a thread may read several neighbours at once
};

/// The parameter of the kernels that multiply. A block sums one part of K for one tile of C.
struct Call {
  Operand a, b;
  void* c = nullptr;
  bool is_c_aligned = false;  ///< whether a thread may store `kQuad` columns at once
  bool rounds = false;        ///< whether C has the operands' type, and not that of the sums
  bool has_borders = false;
  Group batch, rows, columns, k;
  /// Part `p` has the terms from `p * part_terms` on, and its sums start at `c[p * part_stride]`.
  int64_t part_terms = 0, part_stride = 0;
  int64_t first_block = 0;  ///< what to add to the block's index, if one grid cannot hold them all
  int64_t border_offsets[kMostBorders] = {};
  int64_t border_limits[kMostBorders] = {1, 1, 1};
  Axis axes[kMostAxes];
};

/// A block of the tiled kernel, which makes a square tile of C.
struct TileShape {
  int edge = 0, threads = 0;

  /// The tile moves along K in steps of this many bytes of each row of A and each column of B.
  static constexpr int kStepBytes = 64;
  /// The steps that are in shared memory or on their way there.
  static constexpr int kStages = 4;
  /// The terms whose offsets are worked out at once.
  static constexpr int kTableTerms = 128;

  /// One step of one operand, with the padding that spreads its lines over the banks.
  constexpr int panel_bytes() const { return edge * (kStepBytes + kChunkBytes); }
  /// At most 99 KiB, which is all that some GPUs give to a block.
  constexpr int shared_bytes() const {
    return kStages * 2 * panel_bytes() + (2 * edge + kTableTerms) * int{sizeof(Offsets)};
  }
};

inline constexpr TileShape kSmallTile = {.edge = 64, .threads = 128};
inline constexpr TileShape kLargeTile = {.edge = 128, .threads = 256};

/// A block of the kernel for few rows. Each thread takes `kQuad` terms of `kQuad` columns at a
/// time.
struct FewRows {
  static constexpr int kMostRows = 8;
  static constexpr int kThreadsAlongK = 32, kThreadsAcross = 8;
  static constexpr int kThreads = kThreadsAlongK * kThreadsAcross;
  static constexpr int kColumns = kQuad * kThreadsAcross, kStepTerms = kQuad * kThreadsAlongK;

  /// Shared memory has this many sums for each thread along K. The odd one spreads them over banks.
  static constexpr int pitch(int rows) { return rows * kColumns + 1; }
};

/// The parameter of the kernel that adds the parts of a split sum.
struct PartsCall {
  enum class Type : uint8_t { F16, BF16, F32, F64 };
  /// A block has this many results side by side, and for each up to `kMostThreads` threads.
  static constexpr int kResults = 32, kMostThreads = 16;

  const void* parts = nullptr;  ///< f64 if the result is, and otherwise f32
  void* result = nullptr;
  int64_t count = 0, elements = 0;
  Type type = Type::F32;  ///< of the result
};

}  // namespace pliant::runtime::cuda::matmul
// NOLINTEND(modernize-avoid-c-arrays)
