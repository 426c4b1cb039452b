// The tiled matmul kernel, which serves every matmul and convolution. The build compiles it once
// for each ELEMENT and TILE.
//
// A block makes one tile of C from one part of K. It moves along K in steps, and copies the panels
// of later steps into shared memory while its warps multiply those of the present one. At the end
// the tile passes through shared memory too, so that neighbouring threads store neighbouring
// columns.

#include "compiler/cuda/prebuilt/matmul/warps.cuh"

extern __shared__ __attribute__((aligned(16))) char shared_memory[];

namespace pliant::runtime::cuda::matmul {
namespace {

using T = ELEMENT;
using Sum = SumOf<T>;
constexpr TileShape kTile = TILE;
constexpr int kEdge = kTile.edge;
using Warp = WarpFor<T, kEdge>;
constexpr int kStepTerms = Panel<T, kEdge>::kTerms;
constexpr int kStages = TileShape::kStages;
/// The blocks that share a multiprocessor's registers. With more, `ptxas` would spill some.
constexpr int kBlocksAtOnce = kEdge == kLargeTile.edge ? 1 : sizeof(T) == 8 ? 2 : 3;

struct Shared {
  union {
    T panels[kStages][2][kTile.panel_bytes() / sizeof(T)];
    Sum tile[kEdge][kEdge + 2 * kQuad];
  };
  Offsets rows[kEdge], columns[kEdge], terms[TileShape::kTableTerms];
};
static_assert(sizeof(Shared) == kTile.shared_bytes());
static_assert(kTile.threads == 2 * kEdge && kTile.threads >= TileShape::kTableTerms);

/// The tables hold the matrix's offsets too, so a row and a term, or a term and a column, give an
/// element.
INLINE void locate_rows_and_columns(const Call& call, const Share& share, Shared& shared) {
  const int index = threadIdx.x % kEdge;
  if (threadIdx.x < kEdge) {
    Offsets row = table_entry(call, call.rows, share.row + index, call.rows.count);
    row.a += share.matrix.a;
    row.c += share.matrix.c;
#pragma unroll
    for (int i = 0; i < kMostBorders; ++i) row.borders[i] += call.border_offsets[i];
    shared.rows[index] = row;
  } else {
    Offsets column = table_entry(call, call.columns, share.column + index, call.columns.count);
    column.b += share.matrix.b;
    shared.columns[index] = column;
  }
}

/// Fills the table of K, from this term of the block's part on. No thread may still be reading it.
INLINE void locate_terms(const Call& call, const Share& share, uint32_t first, Shared& shared) {
  if (threadIdx.x < TileShape::kTableTerms) {
    shared.terms[threadIdx.x] =
        table_entry(call, call.k, share.term + first + threadIdx.x, share.term + share.terms);
  }
  __syncthreads();
}

/// Stores the tile's first rows, with `kWidth` columns for each thread.
template <int kWidth>
INLINE void store_tile(const Call& call, int rows, const Shared& shared) {
  constexpr int kAcross = kEdge / kWidth;
  const int column = threadIdx.x % kAcross * kWidth;
  const int64_t offset = shared.columns[column].c;
  if (!is_somewhere(offset)) return;
  for (int row = threadIdx.x / kAcross; row < rows; row += kTile.threads / kAcross) {
    store<T>(call, shared.rows[row].c + offset,
             Vector<Sum, kWidth>::load(&shared.tile[row][column]));
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(kTile.threads,
                                        kBlocksAtOnce) void multiply(const Call call) {
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory);
  const Share share(call, kEdge, kEdge);
  locate_rows_and_columns(call, share, shared);
  const int rows = least<int64_t>(kEdge, call.rows.count - share.row);
  // Neighbouring warps run on different schedulers, which all stay busy if only the first half of
  // the rows is in use.
  constexpr int kWarpsAcross = kEdge / kWarpColumns;
  const int index = threadIdx.x / kLanes;
  const Place corner = {index / kWarpsAcross * kEdge / 2, index % kWarpsAcross * kWarpColumns};
  const Warp warp = {{corner, int(threadIdx.x % kLanes)}};
  const bool has_work = corner.row < rows && share.column + corner.column < call.columns.count;

  const PanelCopier<T, kTile, Warp::kKeepsLayout, true> a_copier(call, shared.rows, shared.terms);
  const PanelCopier<T, kTile, Warp::kKeepsLayout, false> b_copier(call, shared.columns,
                                                                  shared.terms);

  Sum totals[Warp::kSums] = {}, sums[Warp::kSums] = {};
  const int steps = (share.terms + kStepTerms - 1) / kStepTerms;
#pragma unroll 1
  for (int step = 1 - kStages; step < steps; ++step) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    // The panels of the step before this one are free now, and get those of a later step.
    if (const uint32_t later = step + kStages - 1; int(later) < steps) {
      const uint32_t in_table = later * kStepTerms % TileShape::kTableTerms;
      if (in_table == 0) locate_terms(call, share, later * kStepTerms, shared);
      a_copier.copy(in_table, shared.panels[later % kStages][0]);
      b_copier.copy(in_table, shared.panels[later % kStages][1]);
    }
    commit_copies();
    if (step < 0 || !has_work) continue;
    const auto& [a, b] = shared.panels[uint32_t(step) % kStages];
    warp.multiply(call, a, b, sums);
    if (uint32_t(step + 1) % (kStretch / kStepTerms) == 0) {
#pragma unroll
      for (int i = 0; i < Warp::kSums; ++i) {
        totals[i] += sums[i];
        sums[i] = 0;
      }
    }
  }

  __syncthreads();
  if (has_work) {
#pragma unroll
    for (int i = 0; i < Warp::kSums; i += 2) {
      const auto [row, column] = warp.place_of(i);
      Vector<Sum, 2>{totals[i] + sums[i], totals[i + 1] + sums[i + 1]}.store(
          &shared.tile[row][column]);
    }
  }
  __syncthreads();
  call.is_c_aligned ? store_tile<kChunkBytes / sizeof(Sum)>(call, rows, shared)
                    : store_tile<1>(call, rows, shared);
}

}  // namespace pliant::runtime::cuda::matmul
