#pragma once

// Where a block's work lies in a matmul, and where a row, a column or a term lies in the arrays.

#include "compiler/cuda/prebuilt/matmul/elements.cuh"

namespace pliant::runtime::cuda::matmul {

/// Removes the last digit of a number in the base, and gives it. It divides only if it has to.
INLINE int64_t take_digit(int64_t& number, int64_t base) {
  const int64_t rest = number < base ? 0 : uint64_t(number) / uint64_t(base);
  const int64_t digit = number - rest * base;
  number = rest;
  return digit;
}

/// The offsets of a row-major position along the group's axes.
INLINE Offsets locate(const Call& call, const Group& group, int64_t position) {
  Offsets sum;
#pragma unroll 1
  for (int i = group.end - 1; i >= group.first; --i) {
    const Axis& axis = call.axes[i];
    const int64_t index = take_digit(position, axis.extent);
    sum.a += index * axis.strides.a;
    sum.b += index * axis.strides.b;
    sum.c += index * axis.strides.c;
#pragma unroll
    for (int j = 0; j < kMostBorders; ++j) sum.borders[j] += index * axis.strides.borders[j];
  }
  return sum;
}

/// The share of one block: a tile of one matrix of the batch, and one part of K.
struct Share {
  /// Blocks that run together take this many tiles down before they move across, so that they find
  /// both operands in the L2 cache.
  static constexpr int kBand = 8;

  INLINE Share(const Call& call, int tile_rows, int tile_columns) {
    const int64_t down = (call.rows.count + tile_rows - 1) / tile_rows;
    const int64_t across = (call.columns.count + tile_columns - 1) / tile_columns;
    int64_t rest = call.first_block + blockIdx.x;
    int64_t band = take_digit(rest, down * across);
    int64_t tile = take_digit(band, kBand * across);
    row = (band * kBand + take_digit(tile, least<int64_t>(kBand, down - band * kBand))) * tile_rows;
    column = tile * tile_columns;
    matrix = locate(call, call.batch, take_digit(rest, call.batch.count));
    matrix.c += rest * call.part_stride;
    term = rest * call.part_terms;
    terms = least(call.part_terms, call.k.count - term);
  }

  Offsets matrix;
  int64_t row, column, term;  ///< the first of each
  int terms;
};

}  // namespace pliant::runtime::cuda::matmul
