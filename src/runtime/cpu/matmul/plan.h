#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/cpu/matmul/sum.h"
#include "runtime/program.h"
#include "runtime/threads/cut.h"

/// How a matmul is cut into blocks for the caches and tasks for the threads; see matmul.h for the
/// loops. A *term* is one position along K, and a *band* is the rows of one tile.
///
/// Take `f32[120, 1024] @ f32[1024, 256]` on two threads, with AVX-512 and tiles of 6 by 64. Its 20
/// bands repay packing B. A block of B has 512 terms and 128 KiB, which is one panel of 64 columns.
/// So there are 4 tasks, each of which takes all 120 rows and one panel through two blocks.
namespace pliant::runtime::cpu {

/// CPUs with narrower vectors than this have smaller caches, so their blocks have half the terms
/// and half the bytes. That gains up to 7% on Zen 1.
inline constexpr int64_t kWideVectorBytes = 64;

/// A matmul at the sizes of one call. Every extent is at least 1.
struct MatmulShape {
  int64_t batch = 1, rows = 1, columns = 1;
  /// K is `passes * taps * k`: its innermost axis is `k`, the next is `taps`, and all the others
  /// are `passes`. In a convolution these may be the channels, the filter's columns and its rows.
  int64_t k = 1, taps = 1, passes = 1;
  DType dtype = DType::F32;  ///< of the sums
  int64_t element_bytes = 0, b_element_bytes = 0;
  /// The whole matmul's batch, and the bytes that all of its B takes in memory. A part keeps these.
  int64_t matrices = 1, b_bytes = 0;
  int64_t word = 1;  ///< the elements of A and B in each term
  const MatmulFusion* fusion = nullptr;
  int64_t tile_rows = 0, tile_columns = 0;  ///< MR and NR
  int64_t vector_bytes = 0;
  bool b_has_contiguous_rows = false;
  bool has_borders = false;
  int64_t segment_terms = kSegmentTerms;     ///< the most that a segment of tiles has
  const MatmulSchedule* schedule = nullptr;  ///< the one for these sizes

  const Blocking& blocking() const { return schedule->blocking; }
  /// Whether tiles can read B as it is. A tile at a border needs it packed beforehand.
  bool b_suits_tiles() const {
    return fusion == nullptr && !has_borders && b_has_contiguous_rows &&
           b_element_bytes == element_bytes;
  }
  /// How often a term rounds the sum that it is added to.
  int64_t term_roundings() const { return is_float(dtype) ? word : 1; }
  int64_t terms() const { return passes * taps * k; }
  /// Along the innermost axis of K, each part of the work starts at a multiple of this.
  int64_t k_unit() const { return fusion != nullptr ? fusion->k_unit : 1; }
  Segments tile_segments() const { return {passes, taps, k, segment_terms, k_unit()}; }
  int64_t result_bytes() const { return batch * rows * columns * element_bytes; }
  int64_t panel_row_bytes() const { return tile_columns * element_bytes; }
};

/// A setting of a schedule, or the usual value if it leaves the choice to the runtime.
inline int64_t given_or(int64_t setting, int64_t usual) { return setting != 0 ? setting : usual; }
inline bool given_or(When setting, bool usual) {
  return setting == When::BySize ? usual : setting == When::Always;
}

/// A task takes one matrix of the batch, one part of the rows and one of the columns, and goes
/// along K block by block. No block crosses the end of a segment.
struct MatmulPlan {
  Cut rows, columns;
  Segments segments;
  /// The blocks that each pass of a segment is cut into, along the taps and along K.
  int64_t tap_parts = 1, k_parts = 1;
  int threads = 1;
  /// Whether every tile reads whole panels from B itself, and not from a packed copy.
  bool b_in_place = false;
  /// Whether the tiles prefetch the next block of B while they multiply one.
  bool fetches_blocks = false;
  /// Whether, instead, what first reads a row of B prefetches the same row of the next block.
  bool fetches_rows = false;
  /// Whether tasks that follow each other have the same columns, and not the same rows.
  bool rows_inside = false;
};

/// Gives the most terms that a segment (sum.h) may have. It is chosen for a whole matmul, and the
/// matmul's parts keep it, so that they round alike.
int64_t choose_segment_terms(const MatmulShape& shape);
MatmulPlan plan_matmul(const MatmulShape& shape, int available_threads);

/// Estimates the cycles that the matmul takes on one thread.
double cycles_of(const MatmulShape& shape);
/// The threads that pay for a matmul that only has to read B once.
int threads_for_reading(const MatmulShape& shape, int available);
/// With this many rows, reading and packing B is a small share of the time.
int64_t rows_that_repay_packing(const MatmulShape& shape);

/// The most terms that a block has, and the most that its packed B takes, under any plan.
int64_t most_block_terms(const MatmulShape& shape);
int64_t packed_block_bytes(const MatmulShape& shape);
/// The most that the spare levels of a task's sums take, under any plan.
int64_t spare_level_bytes(const MatmulShape& shape);

/// Split-K, for a small result with a long K, as in `x.T @ x` of a tall table. Each task
/// sums one subtree of the segments into a copy of the result.
struct SplitKPlan {
  int threads = 1;  ///< 1 if K is not split
  int64_t tasks = 1;
  int64_t task_segments = 0;  ///< a power of two
};

SplitKPlan plan_split_k(const MatmulShape& shape, int64_t segments, int available_threads);
/// The most copies of the result that one thread's scratch holds for such a plan.
inline constexpr int64_t kResultCopies = 16;
/// The bytes of scratch that those copies take, at any number of threads.
int64_t result_copy_bytes(const MatmulShape& shape);

/// As a rule, no matmul with more rows suits dot products.
inline constexpr int64_t kMaxDotRows = 24;
/// If B is computed, dot products compute it again for each pair of rows.
inline constexpr int64_t kMaxFusedDotRows = 6;

/// Whether dot products would be faster than tiles. The two round differently, so this looks at
/// nothing but the shape and its schedule.
bool suits_dots(const MatmulShape& shape);

/// A task takes one matrix and one part of the groups of columns, and runs all rows over each
/// block.
struct DotPlan {
  Cut groups;
  int64_t groups_in_block = 0;
  int threads = 1;
};

DotPlan plan_dots(const MatmulShape& shape, int available_threads);

}  // namespace pliant::runtime::cpu
