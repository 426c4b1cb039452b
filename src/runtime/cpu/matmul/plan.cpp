#include "runtime/cpu/matmul/plan.h"

#include <bit>
#include <numeric>

#include "runtime/cpu/matmul/abi.h"
#include "runtime/threads/thread_pool.h"

namespace pliant::runtime::cpu {
namespace {

// The figures are f32 GFLOP/s of `rows x K x columns` on two Zen 5 cores, whose peak is 430.

/// KC, the terms in a block. At 1024 x 784 x 512: 378 with 128, 380 with 256, 401 with 512 or 1024.
constexpr int64_t kBlockK = kSegmentTerms;
/// The bytes of a block of B, which stays in L2 beside the next. Twice this gains nothing, and a
/// quarter loses (259 against 352 at 128 x 96 x 50000).
constexpr int64_t kBlockBytes = 128 << 10;
/// Up to this many bands of tiles, reading B takes about as long as multiplying it.
constexpr int64_t kFewBands = 4;
/// If a single band meets a B that is not cached, the blocks are short along K and wide, to follow
/// its order in memory. That reads 33 GB/s on two Zen 4 cores, where panel after panel reads 14.
constexpr int64_t kRowFetchK = 8;
constexpr int64_t kRowFetchBytes = 32 << 10;
/// With wide vectors, up to so many bands share one panel of such a B in L1, and read it in place.
/// Reading it from L2 would tie up the fill buffers that prefetching the next panel needs, which
/// costs 5 to 20% on Ice Lake.
constexpr int64_t kPanelBands = 8;
constexpr int64_t kPanelBytes = 24 << 10;
/// A smaller B is taken to be in L2. Few bands then read it in place (376 against 313 packed, at
/// 16 x 192 x 512). A larger one is prefetched (292 against 234 at 32 x 384 x 1152, from memory).
constexpr int64_t kCachedBytes = 512 << 10;
/// The arrays behind a B that is computed are weights as a rule, which each call reads only once.
constexpr int64_t kCachedSourceBytes = 64 << 10;

/// What it costs to bring in an element from L2, or through a transpose, counted in multiply-adds.
constexpr int64_t kReadCost = 4;
constexpr int64_t kTransposeCost = 12;
/// And what it costs on top to compute it, as for dequantising.
constexpr int64_t kDecodeCost = 4;
constexpr int64_t kMultiplyAddsPerCycle = 2;
/// A second thread pays this much sooner than in other kernels, as each keeps its part of B in its
/// own cache from call to call. Two threads give 87 against 50 at 1 x 192 x 512, but 47 against 54
/// at 1 x 128 x 256.
constexpr int64_t kThreadBias = 2;
/// Spare tasks let a thread make up for one that was held up. Each packs B again, which costs under
/// 1% with this many rows, and 4% with half.
constexpr int64_t kTasksPerThread = 4;
constexpr int64_t kTaskRows = 256;

/// The room for the spare levels of one task's sums (sum.h). With a K of 4096, that allows a task
/// 1024 rows of a block.
constexpr int64_t kLevelBytes = 768 << 10;

/// Threads that split the rows or columns of a result up to this size would all read much of the
/// same operands. So they split K instead, if each gets so many segments of it.
constexpr int64_t kSmallResultBytes = 32 << 10;
constexpr int64_t kLeastThreadSegments = 8;

/// A matrix times a vector with so few results gets short segments, for accuracy. A sum of 512
/// nearly equal terms is off by up to 36 times epsilon, and one of 64 by 5.
constexpr int64_t kFewSums = 8;
constexpr int64_t kFewSumsSegmentTerms = 64;

/// A dot product ends by adding up its lanes, so dots pay for only this many rows for each vector
/// along K. At q x 96 x 5000, dots and tiles give 89 and 24 for q = 1, 206 and 172 for 8, and 218
/// and 264 for 20.
constexpr int64_t kDotRowsPerVector = 2;
/// Dots read all of A for each group of columns, so A must be small. Dots and tiles give 261 and
/// 196 if it has 32 KiB, but 136 and 187 if it has 128 KiB.
constexpr int64_t kDotABytes = 64 << 10;
/// The columns of B that stay in L1 for all rows. At 8 x 96 x 5000: 206, and 188 with half.
constexpr int64_t kDotBlockBytes = 16 << 10;

int64_t cost_of_reading_b(const MatmulShape& shape) {
  return (shape.b_has_contiguous_rows ? kReadCost : kTransposeCost) +
         (shape.fusion != nullptr ? kDecodeCost : 0);
}

double cycles_of(const MatmulShape& shape, int64_t b_cost) {
  const int64_t vectors = ceil_div(shape.columns * shape.element_bytes, shape.vector_bytes);
  const double each =
      static_cast<double>(shape.terms()) * static_cast<double>(shape.rows + b_cost) +
      static_cast<double>(shape.rows * kReadCost);
  return static_cast<double>(shape.batch * vectors) * each / kMultiplyAddsPerCycle;
}

int choose_threads(const MatmulShape& shape, int64_t b_cost, int available) {
  return threads_for(kThreadBias * cycles_of(shape, b_cost), available,
                     shape.blocking().thread_cycles);
}

/// The threads that must share each matrix of the batch for all to have equal work.
int64_t threads_per_matrix(const MatmulShape& shape, int64_t threads) {
  if (shape.batch == 1) return threads;
  return shape.batch >= threads * kTasksPerThread ? 1 : threads / std::gcd(shape.batch, threads);
}

/// How many threads share the rows of a matrix, and how many its columns.
struct Grid {
  int64_t rows = 1, columns = 1;
};

/// The grid that leaves its busiest thread the least to multiply and to read.
Grid choose_grid(const MatmulShape& shape, int64_t panels, int64_t threads) {
  if (shape.blocking().split == Blocking::Axis::Rows) return {.rows = threads};
  if (shape.blocking().split == Blocking::Axis::Columns) return {.columns = threads};
  Grid best;
  int64_t least_cost = INT64_MAX;
  for (int64_t row_threads = threads; row_threads >= 1; --row_threads) {
    const Grid grid{row_threads, threads / row_threads};
    const int64_t rows =
        std::max(ceil_div(shape.rows, grid.rows), std::min(shape.rows, shape.tile_rows));
    const int64_t columns = ceil_div(panels, grid.columns) * shape.tile_columns;
    int64_t cost = rows * columns + kReadCost * rows + cost_of_reading_b(shape) * columns;
    // Threads that write parts of the same rows draw each other's lines into their caches.
    if (grid.columns > 1) cost += kReadCost * rows * columns / shape.terms();
    if (cost < least_cost) {
      least_cost = cost;
      best = grid;
    }
  }
  return best;
}

/// How tiles get at B, and in blocks of what size.
struct Reading {
  bool in_place = false, fetches_blocks = false, fetches_rows = false;
  int64_t block_k = 0, block_bytes = 0;
  bool has_whole_rows = false;  ///< whether a block takes all of a thread's columns
};

Reading choose_reading(const MatmulShape& shape, int threads) {
  const bool is_cached =
      shape.b_bytes < (shape.fusion != nullptr ? kCachedSourceBytes : kCachedBytes);
  const int64_t bands = ceil_div(shape.rows, shape.tile_rows);
  const bool few_bands = shape.b_has_contiguous_rows && bands <= kFewBands;
  const bool is_wide = shape.vector_bytes >= kWideVectorBytes;
  const bool by_panels = is_wide && !is_cached && shape.b_suits_tiles() && shape.taps == 1 &&
                         bands > 1 && bands <= kPanelBands;
  const Blocking& given = shape.blocking();
  const auto fetches = [&](Blocking::Fetch kind, bool usual) {
    return given.fetch == Blocking::Fetch::BySize ? usual : given.fetch == kind;
  };

  Reading reading;
  reading.fetches_rows = shape.fusion == nullptr && shape.b_has_contiguous_rows &&
                         shape.taps == 1 &&
                         fetches(Blocking::Fetch::Rows, bands == 1 && !is_cached);
  const bool packing_pays = !by_panels && (!few_bands || (bands > 1 && !is_cached));
  reading.in_place = shape.b_suits_tiles() && !given_or(given.packing, packing_pays);
  reading.fetches_blocks =
      fetches(Blocking::Fetch::Blocks,
              (by_panels || !reading.in_place) && !is_cached && !reading.fetches_rows);
  reading.has_whole_rows =
      reading.in_place && !reading.fetches_rows && !by_panels && given.block_bytes == 0;

  // Nothing prefetches a thread's first block. Few bands cannot make up for that wait, so their
  // blocks are smaller.
  const int64_t shrinking =
      int64_t{is_wide ? 1 : 2} * (reading.fetches_blocks && few_bands ? 2 : 1);
  // Blocks that are narrow and long along K make more tasks, and pass over C less often. That gains
  // 2 to 5% at 100 x 384 x 1536.
  int64_t k = kBlockK / (reading.fetches_blocks && !few_bands ? 1 : shrinking);
  int64_t bytes = kBlockBytes / shrinking;
  if (reading.fetches_rows) {
    bytes = given_or(given.block_bytes, kRowFetchBytes);
    const int64_t panels = ceil_div(ceil_div(shape.columns, shape.tile_columns), threads);
    const int64_t rows_that_fit = bytes / (panels * shape.panel_row_bytes());
    k = std::min(std::max(rows_that_fit, kRowFetchK * bands), k);
  } else if (by_panels) {
    bytes = kPanelBytes;
    k = std::min(kPanelBytes / shape.panel_row_bytes(), kBlockK);
  }
  reading.block_k = given_or(given.block_k, k);
  reading.block_bytes = given_or(given.block_bytes, bytes);
  return reading;
}

/// The most tiles of C that a task may have, for the levels of its sums to fit the scratch.
int64_t most_task_tiles(const MatmulShape& shape, int levels) {
  return std::max<int64_t>(1, kLevelBytes / (levels * shape.tile_rows * shape.panel_row_bytes()));
}

bool may_split_k(const MatmulShape& shape) {
  return shape.terms() > kLeastThreadSegments * kSegmentTerms &&
         shape.result_bytes() <= kSmallResultBytes;
}

}  // namespace

int64_t choose_segment_terms(const MatmulShape& shape) {
  // XLA sums a few dot products in lanes or as a tree, which makes its running sums short.
  const bool has_vector = shape.rows == 1 || shape.columns == 1;
  if (has_vector && shape.rows * shape.columns <= kFewSums) return kFewSumsSegmentTerms;
  // Products of 16-bit numbers add up exactly for a few hundred terms, and then round with a bias
  // that no tree evens out. Half the length avoids most of that, but costs a large result 3 to 5%.
  const bool has_few_bits = shape.b_element_bytes == 2;
  return (has_few_bits && may_split_k(shape) ? kSegmentTerms / 2 : kSegmentTerms) /
         shape.term_roundings();
}

MatmulPlan plan_matmul(const MatmulShape& shape, int available_threads) {
  const int64_t panels = ceil_div(shape.columns, shape.tile_columns);
  const Blocking& given = shape.blocking();
  MatmulPlan plan;
  plan.threads = choose_threads(shape, cost_of_reading_b(shape), available_threads);
  plan.rows_inside = given.outer == Blocking::Axis::Columns;
  const auto [in_place, fetches_blocks, fetches_rows, block_k, block_bytes, has_whole_rows] =
      choose_reading(shape, plan.threads);
  plan.b_in_place = in_place;
  plan.fetches_blocks = fetches_blocks;
  plan.fetches_rows = fetches_rows;
  plan.segments = shape.tile_segments();
  const int64_t most_taps = plan.segments.most_taps(), most_k = plan.segments.most_k();
  const Segments blocks(1, most_taps, most_k, block_k, shape.k_unit());
  plan.tap_parts = ceil_div(most_taps, blocks.most_taps());
  plan.k_parts = ceil_div(most_k, blocks.most_k());
  const int64_t panel_bytes = blocks.most_taps() * blocks.most_k() * shape.panel_row_bytes();
  // The columns are cut so that a block of B fits its cache, and the spare levels their scratch.
  int64_t column_parts =
      has_whole_rows ? 1 : ceil_div(panels, std::max<int64_t>(1, block_bytes / panel_bytes));
  const int levels = spare_levels(plan.segments.count());
  if (levels > 0) {
    const int64_t bands = ceil_div(std::min(shape.rows, kTaskRows), shape.tile_rows);
    const int64_t most_panels = std::max<int64_t>(1, most_task_tiles(shape, levels) / bands);
    column_parts = std::max(column_parts, ceil_div(panels, most_panels));
  }

  // Then both axes are cut further, so that each thread has the same number of tasks.
  const Grid grid = plan.threads > 1
                        ? choose_grid(shape, panels, threads_per_matrix(shape, plan.threads))
                        : Grid();
  int64_t row_parts = grid.rows;
  column_parts = ceil_div(column_parts, grid.columns) * grid.columns;
  if (given.block_rows != 0) {
    row_parts *= ceil_div(shape.rows, row_parts * given.block_rows);
  } else if (plan.threads > 1) {
    row_parts *= std::clamp<int64_t>(
        shape.rows / (row_parts * kTaskRows), 1,
        ceil_div(plan.threads * kTasksPerThread, shape.batch * row_parts * column_parts));
  }
  if (levels > 0) {
    const int64_t most_bands = most_task_tiles(shape, levels) / ceil_div(panels, column_parts);
    const int64_t least_parts = ceil_div(shape.rows, most_bands * shape.tile_rows);
    row_parts = std::max(row_parts, round_up(least_parts, grid.rows));
  }
  plan.rows = Cut(shape.rows, row_parts, shape.tile_rows);
  plan.columns = Cut(shape.columns, column_parts, shape.tile_columns);
  return plan;
}

SplitKPlan plan_split_k(const MatmulShape& shape, int64_t segments, int available_threads) {
  if (!may_split_k(shape)) return {};
  const int threads = choose_threads(shape, cost_of_reading_b(shape), available_threads);
  if (segments < threads * kLeastThreadSegments) return {};
  const auto each =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(segments, threads * kResultCopies)));
  return {.threads = threads, .tasks = ceil_div(segments, each), .task_segments = each};
}

int64_t result_copy_bytes(const MatmulShape& shape) {
  if (!may_split_k(shape)) return 0;
  return kResultCopies * round_up(shape.result_bytes(), kCacheLineBytes);
}

double cycles_of(const MatmulShape& shape) { return cycles_of(shape, cost_of_reading_b(shape)); }

int threads_for_reading(const MatmulShape& shape, int available) {
  return choose_threads(shape, cost_of_reading_b(shape), available);
}

int64_t rows_that_repay_packing(const MatmulShape& shape) {
  const bool is_cached = shape.terms() * shape.columns * shape.element_bytes < kCachedBytes;
  return cost_of_reading_b(shape) * (is_cached ? 12 : 64);
}

int64_t most_block_terms(const MatmulShape& shape) {
  const int64_t most = std::min(kSegmentTerms, given_or(shape.blocking().block_k, kBlockK));
  return std::min(shape.taps * shape.k, whole_units(most, shape.k_unit()));
}

int64_t packed_block_bytes(const MatmulShape& shape) {
  const int64_t panel_bytes = most_block_terms(shape) * shape.panel_row_bytes();
  const int64_t ragged_unit_bytes = (shape.k_unit() - 1) * shape.panel_row_bytes();
  return std::min(ceil_div(shape.columns, shape.tile_columns) * panel_bytes,
                  std::max(given_or(shape.blocking().block_bytes, kBlockBytes), panel_bytes)) +
         ragged_unit_bytes;
}

int64_t spare_level_bytes(const MatmulShape& shape) {
  const int levels = spare_levels(shape.tile_segments().count());
  if (levels == 0) return 0;
  const int64_t tiles =
      ceil_div(shape.rows, shape.tile_rows) * ceil_div(shape.columns, shape.tile_columns);
  return levels * std::min(tiles, most_task_tiles(shape, levels)) * shape.tile_rows *
         shape.panel_row_bytes();
}

bool suits_dots(const MatmulShape& shape) {
  const int64_t k_bytes = shape.k * shape.element_bytes;
  if (k_bytes <= shape.vector_bytes || shape.columns < dot_columns(shape.vector_bytes))
    return false;
  const bool pays = shape.rows <= (shape.fusion != nullptr ? kMaxFusedDotRows : kMaxDotRows) &&
                    shape.rows * k_bytes <= kDotABytes &&
                    shape.rows * shape.vector_bytes <= kDotRowsPerVector * k_bytes;
  return given_or(shape.blocking().few_rows, shape.rows <= kDotRows || pays);
}

DotPlan plan_dots(const MatmulShape& shape, int available_threads) {
  const int64_t groups = shape.columns / dot_columns(shape.vector_bytes);
  const int64_t group_bytes = dot_columns(shape.vector_bytes) * shape.k * shape.element_bytes;
  DotPlan plan;
  plan.threads = choose_threads(shape, kReadCost, available_threads);
  plan.groups = Cut(groups, threads_per_matrix(shape, plan.threads));
  plan.groups_in_block = shape.rows <= kDotRows ? groups : ceil_div(kDotBlockBytes, group_bytes);
  return plan;
}

}  // namespace pliant::runtime::cpu
