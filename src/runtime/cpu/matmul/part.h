#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "runtime/cpu/matmul/abi.h"
#include "runtime/cpu/matmul/axes.h"
#include "runtime/cpu/matmul/plan.h"

/// What the three drivers share: tiles, streams and dots.
namespace pliant::runtime::cpu {

/// What a driver is asked to compute, and with which threads: a whole matmul, a chain's strip of
/// its rows, or a task of split-K.
struct MatmulPart {
  MatmulShape shape;  ///< with the part's own counts
  Offsets addresses;  ///< of the whole matmul
  int64_t first_matrix = 0, first_row = 0;
  Range segments;  ///< of K: all of them, or those of one subtree
  std::span<std::byte* const> scratch;
  const int64_t* arguments = nullptr;  ///< of the matmul's fusion, if it has one

  int threads() const { return static_cast<int>(scratch.size()); }

  /// For a fusion's kernels: the place of a row, and of the term of B that has this number.
  Place place(int64_t row, int64_t number) const {
    if (arguments == nullptr) return {};
    Place place{.arguments = arguments, .row = row, .column = take_digit(number, shape.columns)};
    place.term = take_digit(number, shape.k);
    place.tap = take_digit(number, shape.passes * shape.taps);
    place.matrix = number;
    return place;
  }
};

inline std::byte* to_pointer(int64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// The shortest tile of the shape's width that covers `rows`, at most `shape.tile_rows`.
inline const Tile& shortest_tile(const MatmulShape& shape, int64_t rows) {
  const std::vector<Tile>& tiles = shape.schedule->tiles;
  return *std::find_if(tiles.rbegin(), tiles.rend(), [&](const Tile& tile) {
    return tile.rows >= rows && tile.vectors * shape.vector_bytes == shape.panel_row_bytes();
  });
}

}  // namespace pliant::runtime::cpu
