#include "runtime/product_stream.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "runtime/product_abi.h"
#include "runtime/thread_pool.h"

namespace pliant::runtime {
namespace {

constexpr int64_t kMostRows = 4;
/// Narrow panels read a line from each row of B. Streams gain 20% on them at 5 and 6 rows on Zen 3.
constexpr int64_t kMostNarrowRows = 6;
constexpr int64_t kRuns = 8;
constexpr int64_t kMostPieces = 8;
constexpr int64_t kPieceBytes = 256 << 10;
/// Threads can share longer rows of B, and still each read long runs.
constexpr int64_t kLongestRowBytes = 32 << 10;

Cut pieces_of(const ProductShape& shape) {
  const auto pieces =
      static_cast<uint64_t>(shape.depth * shape.columns * shape.element_bytes / kPieceBytes);
  return {shape.depth, std::clamp<int64_t>(std::bit_floor(pieces), 1, kMostPieces), kRuns};
}

/// A piece has a row of sums for each row of C. The columns that fill no panel are at the end of
/// one more, which overlaps the one before it in B.
int64_t row_bytes_of_sums(const ProductShape& shape) {
  return ceil_div(shape.columns, shape.tile_columns) * shape.panel_row_bytes();
}

template <class T>
void add_pieces(const ProductShape& shape, const std::byte* sums, int64_t piece_bytes,
                int64_t pieces, std::byte* result) {
  const int64_t edge = shape.columns % shape.tile_columns;
  const int64_t whole = shape.columns - edge;
  const auto add = [&](int64_t from, T* to, int64_t length) {
    std::copy_n(reinterpret_cast<const T*>(sums) + from, length, to);
    for (int64_t piece = 1; piece < pieces; ++piece) {
      const T* terms = reinterpret_cast<const T*>(sums + piece * piece_bytes) + from;
      std::transform(to, to + length, terms, to, std::plus());
    }
  };
  add(0, reinterpret_cast<T*>(result), whole);
  if (edge != 0) add(whole + shape.tile_columns - edge, reinterpret_cast<T*>(result) + whole, edge);
}

}  // namespace

bool suits_streams(const ProductShape& shape) {
  const int64_t row_bytes = shape.columns * shape.element_bytes;
  const int64_t most_rows = shape.vector_bytes >= kWideVectorBytes ? kMostRows : kMostNarrowRows;
  const bool pays = shape.rows <= most_rows && row_bytes <= kLongestRowBytes &&
                    shape.depth * row_bytes >= 2 * kPieceBytes;
  return shape.rows <= shape.tile_rows && shape.batch == 1 && shape.b_suits_tiles() &&
         shape.terms() == shape.depth && shape.columns >= shape.tile_columns &&
         given_or(shape.blocking().few_rows, pays);
}

int64_t stream_scratch_bytes(const ProductShape& shape) {
  return pieces_of(shape).parts() * shape.rows * row_bytes_of_sums(shape);
}

void multiply_by_streams(const Product& product, const Frame& frame, const ProductPart& part) {
  const ProductShape& shape = part.shape;
  const Strides strides(product, frame.sizes);
  const Offsets term = strides.step(product.depth);
  const auto tile = frame.kernel<TileFunction>(shortest_tile(shape, shape.rows).kernel);
  const Cut pieces = pieces_of(shape);
  const int64_t row_bytes = row_bytes_of_sums(shape);
  const int64_t piece_bytes = shape.rows * row_bytes;
  const int64_t panels = shape.columns / shape.tile_columns;
  std::byte* const sums = part.scratch[0];
  const auto row_at = [&](int64_t row) {
    return part.addresses + strides.offsets(product.rows, part.first_row + row);
  };

  parallel_for(pieces.parts(), part.threads(), [&](int64_t piece, int) {
    const Range depth = pieces[piece];
    const int64_t run_length = ceil_div(depth.size, kRuns);
    TileCall whole{.panels = panels,
                   .run = kRuns,
                   .a_term_stride = run_length * term.a,
                   .b_term_stride = run_length * term.b,
                   .b_panel_stride = shape.panel_row_bytes()};
    for (int64_t i = 0; i < kMaxTileRows; ++i) {
      const int64_t row = std::min(i, shape.rows - 1);
      whole.a[i] = to_pointer(row_at(row).a + depth.begin * term.a);
      whole.c[i] = sums + piece * piece_bytes + row * row_bytes;
    }
    whole.b = to_pointer(part.addresses.b + depth.begin * term.b);

    for (int64_t step = 0; step < run_length; ++step) {
      whole.terms = ceil_div(depth.size - step, run_length);
      whole.accumulate = step;
      tile(&whole);
      if (shape.columns % shape.tile_columns != 0) {
        TileCall edge = whole;
        edge.panels = 1;
        edge.b += (shape.columns - shape.tile_columns) * shape.element_bytes;
        for (std::byte*& c : edge.c) c += panels * shape.panel_row_bytes();
        tile(&edge);
      }
      for (const std::byte*& a : whole.a) a += term.a;
      whole.b += term.b;
    }
  });

  const auto add = product.dtype == DType::F64 ? add_pieces<double> : add_pieces<float>;
  for (int64_t row = 0; row < shape.rows; ++row) {
    add(shape, sums + row * row_bytes, piece_bytes, pieces.parts(), to_pointer(row_at(row).c));
  }
}

}  // namespace pliant::runtime
