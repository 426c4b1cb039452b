#include "runtime/cuda/matmul/plan.h"

#include <algorithm>
#include <cmath>

#include "runtime/threads/cut.h"

namespace pliant::runtime::cuda::matmul {
namespace {

/// How one kernel's K is split. The numbers are estimates for a GPU of about 128 multiprocessors.
struct Splitting {
  int64_t enough_blocks;  ///< to keep the GPU busy
  int64_t least_terms;    ///< A shorter part would not repay the launch that adds the parts.
  int64_t most_terms;     ///< A longer part would break the error bound of docs/numerics.md.
};

constexpr int64_t kMostTileTerms = int64_t{128} * kStretch;
constexpr Splitting kFewRowsSplitting = {512, 1024, int64_t{FewRows::kThreadsAlongK} * kStretch};
constexpr Splitting kSmallFmaSplitting = {256, 128, kMostTileTerms};
constexpr Splitting kSmallMmaSplitting = {256, 512, kMostTileTerms};
constexpr Splitting kLargeSplitting = {128, 1024, kMostTileTerms};
/// A part starts at a multiple of this many terms, so that its loads stay aligned.
constexpr int64_t kPartAlignment = 32;

bool has(Module module, const Matmul& matmul) {
  return id_of(module, matmul) != id_of(Module::AddParts, matmul);
}

int64_t count_tiles(const Gemm& gemm, int rows, int columns) {
  return Gemm::count(gemm.batch) * ceil_div(Gemm::count(gemm.rows), rows) *
         ceil_div(Gemm::count(gemm.columns), columns);
}

Plan split(Plan plan, const Gemm& gemm, const Splitting& splitting) {
  const int64_t terms = Gemm::count(gemm.k);
  const int64_t useful =
      std::min(splitting.enough_blocks / plan.tiles, terms / splitting.least_terms);
  const int64_t parts = std::max(useful, ceil_div(terms, splitting.most_terms));
  plan.part_terms = ceil_div(terms, parts * kPartAlignment) * kPartAlignment;
  plan.parts = ceil_div(terms, plan.part_terms);
  return plan;
}

/// Few columns are few rows of the transpose. With a short K, most of that kernel's threads would
/// idle.
bool has_few_columns(const Gemm& gemm) {
  return Gemm::count(gemm.columns) <= FewRows::kMostRows &&
         Gemm::count(gemm.k) >= FewRows::kStepTerms / 2;
}

Plan plan_few_rows(const Gemm& gemm) {
  const int rows = static_cast<int>(Gemm::count(gemm.rows));
  return split({.module = Module::FewRows,
                .threads = FewRows::kThreads,
                .shared_bytes = FewRows::kThreadsAlongK * FewRows::pitch(rows) * gemm.sum_bytes(),
                .width = kQuad,
                .tiles = count_tiles(gemm, FewRows::kMostRows, FewRows::kColumns)},
               gemm, kFewRowsSplitting);
}

bool suits_large_tiles(const Gemm& gemm) {
  const auto count = [](const Gemm::Axes& axes) { return static_cast<double>(Gemm::count(axes)); };
  // A large tile takes about as long as three small ones.
  return may_suit_large_tiles(count(gemm.batch), count(gemm.rows), count(gemm.columns),
                              count(gemm.k)) &&
         3 * count_tiles(gemm, kLargeTile.edge, kLargeTile.edge) <=
             count_tiles(gemm, kSmallTile.edge, kSmallTile.edge);
}

Plan plan_tiles(const Matmul& matmul, const Gemm& gemm, bool is_tf32) {
  const Module small = is_tf32 ? Module::SmallTf32Tiles : Module::SmallTiles;
  const Module large = is_tf32 ? Module::LargeTf32Tiles : Module::LargeTiles;
  const bool is_large = has(large, matmul) && (!has(small, matmul) || suits_large_tiles(gemm));
  const bool is_mma = is_tf32 || is_half(gemm.operand_dtype);
  const TileShape tile = is_large ? kLargeTile : kSmallTile;
  return split({.module = is_large ? large : small,
                .threads = tile.threads,
                .shared_bytes = tile.shared_bytes(),
                .width = kChunkBytes / byte_width(gemm.operand_dtype),
                .tiles = count_tiles(gemm, tile.edge, tile.edge)},
               gemm,
               is_large ? kLargeSplitting
               : is_mma ? kSmallMmaSplitting
                        : kSmallFmaSplitting);
}

}  // namespace

bool may_suit_large_tiles(double matrices, double rows, double columns, double terms) {
  // A multiprocessor holds only one large block, so nothing hides the start and the end of a short
  // one.
  if (std::min(rows, columns) <= kSmallTile.edge || terms < kStretch) return false;
  const double tiles =
      matrices * std::ceil(rows / kLargeTile.edge) * std::ceil(columns / kLargeTile.edge);
  const double blocks = tiles * std::max(1.0, terms / kLargeSplitting.least_terms);
  return blocks >= 0.75 * kLargeSplitting.enough_blocks;
}

bool uses_tf32(const Matmul& matmul, const Gemm& gemm) {
  // A step that asks for tf32 by name has no tiles of another kind.
  const bool has_exact_tiles = has(Module::SmallTiles, matmul) || has(Module::LargeTiles, matmul);
  return matmul.may_use_tf32 &&
         (!has_exact_tiles || gemm.multiplications() >= kLeastTf32Multiplications);
}

Plan plan(const Matmul& matmul, Gemm& gemm) {
  if (has(Module::FewRows, matmul) && gemm.is_plain()) {
    if (Gemm::count(gemm.rows) > FewRows::kMostRows && has_few_columns(gemm)) gemm.transpose();
    if (Gemm::count(gemm.rows) <= FewRows::kMostRows) return plan_few_rows(gemm);
  }
  gemm.widen_columns();
  gemm.order_axes();
  return plan_tiles(matmul, gemm, uses_tf32(matmul, gemm));
}

}  // namespace pliant::runtime::cuda::matmul
