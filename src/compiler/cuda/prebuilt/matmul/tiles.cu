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

/// Starts to copy the panels of a step. All threads must have finished with the step before it.
INLINE void fetch(const Call& call, const Share& share, uint32_t step, Shared& shared) {
  const int in_table = step * kStepTerms % TileShape::kTableTerms;
  if (in_table == 0) {
    if (threadIdx.x < TileShape::kTableTerms) {
      shared.terms[threadIdx.x] = table_entry(
          call, call.k, share.term + step * kStepTerms + threadIdx.x, share.term + share.terms);
    }
    __syncthreads();
  }
  auto& [a, b] = shared.panels[step % kStages];
  PanelCopier<T, kTile, Warp::kKeepsLayout, true>{call, shared.rows}.copy(shared.terms + in_table,
                                                                          a);
  PanelCopier<T, kTile, Warp::kKeepsLayout, false>{call, shared.columns}.copy(
      shared.terms + in_table, b);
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
             *reinterpret_cast<const Vector<Sum, kWidth>*>(&shared.tile[row][column]));
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(kTile.threads) void multiply(const Call call) {
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory);
  const Share share(call, kEdge, kEdge);
  locate_rows_and_columns(call, share, shared);
  const int rows = least(kEdge, call.rows.count - share.row);
  // Neighbouring warps run on different schedulers, which all stay busy if only the first half of
  // the rows is in use.
  constexpr int kWarpsAcross = kEdge / kWarpColumns;
  const int index = threadIdx.x / kLanes;
  const Place corner = {index / kWarpsAcross * kEdge / 2, index % kWarpsAcross * kWarpColumns};
  const Warp warp = {{corner, int(threadIdx.x % kLanes)}};
  const bool has_work = corner.row < rows && share.column + corner.column < call.columns.count;

  Sum totals[Warp::kSums] = {}, sums[Warp::kSums] = {};
  const int steps = (share.terms + kStepTerms - 1) / kStepTerms;
#pragma unroll 1
  for (int step = 1 - kStages; step < steps; ++step) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    if (step + kStages - 1 < steps) fetch(call, share, step + kStages - 1, shared);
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
      *reinterpret_cast<Vector<Sum, 2>*>(&shared.tile[row][column]) = {totals[i] + sums[i],
                                                                       totals[i + 1] + sums[i + 1]};
    }
  }
  __syncthreads();
  call.is_c_aligned ? store_tile<kQuad>(call, rows, shared) : store_tile<1>(call, rows, shared);
}

}  // namespace pliant::runtime::cuda::matmul
