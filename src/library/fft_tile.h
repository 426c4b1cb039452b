#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "library/fft_plan.h"

namespace pliant::library::fft {

/// Moves lines between an array and a tile, in which they lie side by side. `V` is `T` for a lone
/// line, and else a Vector of it.
///
///     a0 a1 a2 ...                a0 b0 ...
///     b0 b1 b2 ...       <->      a1 b1 ...
///     ...                         a2 b2 ...
template <class T, class V>
class Mover {
 public:
  static constexpr int kLanes = std::is_same_v<V, T> ? 1 : kVectorLanes;

  /// For the lines from `first` on along the middle axis of `[outer, length, inner]`. Lanes beyond
  /// the last of all `lines` repeat that.
  Mover(int64_t first, int64_t lines, int64_t length, int64_t inner)
      : length_(length), step_(inner) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t line = std::min(first + lane, lines - 1);
      starts_[lane] = line / inner * length * inner + line % inner;
    }
    are_neighbours_ = first % inner + kLanes <= inner;
  }

  /// Real lines must be rows.
  [[gnu::always_inline]] void read_reals(const T* from, T* tile) const { read<1>(from, {tile}); }
  [[gnu::always_inline]] void read_pairs(const T* from, Lines<T> tile) const {
    read<2>(from, {tile.re, tile.im});
  }
  [[gnu::always_inline]] void write_reals(T* tile, T scale, T* to) const {
    write<1>({tile}, scale, to);
  }
  [[gnu::always_inline]] void write_pairs(Lines<T> tile, T scale, T* to) const {
    write<2>({tile.re, tile.im}, scale, to);
  }

 private:
  using Square = std::array<V, kLanes>;

  [[gnu::always_inline]] static std::array<V, 2> interleave(V a, V b) {
    return {__builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11),
            __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15)};
  }

  [[gnu::always_inline]] static void transpose(Square& square) {
#pragma unroll
    for (int side = 1; side < kLanes; side *= 2) {
      const Square before = square;
      for (int i = 0; i < kLanes / 2; ++i) {
        const auto [low, high] = interleave(before[i], before[kLanes / 2 + i]);
        square[2 * i] = low;
        square[2 * i + 1] = high;
      }
    }
  }

  /// An element has this many parts, each of which has its own array in the tile.
  template <int Parts>
  [[gnu::always_inline]] void read(const T* from, std::array<T*, Parts> tile) const {
    int64_t j = 0;
    if constexpr (kLanes > 1) {
      for (; step_ == 1 && j + kLanes / Parts <= length_; j += kLanes / Parts) {
        Square square;
        for (int i = 0; i < kLanes; ++i)
          square[i] = load_unaligned<V>(from + Parts * (starts_[i] + j));
        transpose(square);
        for (int i = 0; i < kLanes; ++i)
          store_unaligned(tile[i % Parts] + (j + i / Parts) * kLanes, square[i]);
      }
      for (; Parts == 2 && are_neighbours_ && j < length_; ++j) {
        const T* pairs = from + 2 * (starts_[0] + j * step_);
        const V a = load_unaligned<V>(pairs);
        const V b = load_unaligned<V>(pairs + kLanes);
        store_unaligned(tile.front() + j * kLanes,
                        __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14));
        store_unaligned(tile.back() + j * kLanes,
                        __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15));
      }
    }
    for (; j < length_; ++j) {
      for (int i = 0; i < kLanes * Parts; ++i)
        tile[i % Parts][j * kLanes + i / Parts] = from[place<Parts>(j, i)];
    }
  }

  template <int Parts>
  [[gnu::always_inline]] void write(std::array<T*, Parts> tile, T scale, T* to) const {
    int64_t j = 0;
    if constexpr (kLanes > 1) {
      for (; step_ == 1 && j + kLanes / Parts <= length_; j += kLanes / Parts) {
        Square square;
        for (int i = 0; i < kLanes; ++i)
          square[i] = load_unaligned<V>(tile[i % Parts] + (j + i / Parts) * kLanes);
        transpose(square);
        for (int i = 0; i < kLanes; ++i)
          store_unaligned(to + Parts * (starts_[i] + j), square[i] * scale);
      }
      for (; Parts == 2 && are_neighbours_ && j < length_; ++j) {
        T* pairs = to + 2 * (starts_[0] + j * step_);
        const auto [low, high] = interleave(load_unaligned<V>(tile.front() + j * kLanes),
                                            load_unaligned<V>(tile.back() + j * kLanes));
        store_unaligned(pairs, low * scale);
        store_unaligned(pairs + kLanes, high * scale);
      }
    }
    for (; j < length_; ++j) {
      for (int i = 0; i < kLanes * Parts; ++i)
        to[place<Parts>(j, i)] = tile[i % Parts][j * kLanes + i / Parts] * scale;
    }
  }

  /// Where the array has the number `i` of all lines' elements `j`.
  template <int Parts>
  [[gnu::always_inline]] int64_t place(int64_t j, int i) const {
    return Parts * (starts_[i / Parts] + j * step_) + i % Parts;
  }

  int64_t length_, step_;
  std::array<int64_t, kLanes> starts_;
  bool are_neighbours_;  ///< whether the lanes' elements follow each other in the array
};

}  // namespace pliant::library::fft
