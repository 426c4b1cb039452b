#pragma once

// Copies one step of an operand from global to shared memory, where it is called a panel.
//
// An element's address is the sum of two offsets: that of its row of A or column of B, and that of
// its term. The block keeps both in tables. So the windows of a convolution cost no more to read
// than a plain matrix, however many axes they have.

#include "compiler/cuda/prebuilt/matmul/positions.cuh"

namespace pliant::runtime::cuda::matmul {

/// The offset in a table for a position beyond the end. It stays far below every true offset when
/// another is added to it.
inline constexpr int64_t kNowhere = INT64_MIN / 2;
INLINE bool is_somewhere(int64_t offset) { return int32_t(offset >> 32) > (kNowhere >> 33); }

/// An entry of a table: the offsets of the position, unless it is `end` or more.
INLINE Offsets table_entry(const Call& call, const Group& group, int64_t position, int64_t end) {
  return position < end ? locate(call, group, position) : Offsets{kNowhere, kNowhere, kNowhere};
}

/// The distances in a panel, in elements, between neighbouring rows or columns and between terms.
struct PanelStrides {
  int outer, term;
};

/// The two layouts of a panel. Each line is padded, so that the lines that a warp reads together
/// lie in different banks.
template <class T, int kEdge>
struct Panel {
  static constexpr int kTerms = TileShape::kStepBytes / sizeof(T);
  static constexpr int kChunk = kChunkBytes / sizeof(T);

  static constexpr PanelStrides strides(bool is_along_k) {
    constexpr int kPadding = __is_same(T, tf32) ? 2 * kChunk : kChunk;
    return is_along_k ? PanelStrides{kTerms + kChunk, 1} : PanelStrides{1, kEdge + kPadding};
  }
};

/// Starts to copy the bytes, or zeros unless they are `present`.
template <int kBytes>
INLINE void start_copy(uint32_t to, const void* from, bool present) {
  const auto* global = global_address(from);
  const int read = present ? kBytes : 0;
  if constexpr (kBytes == kChunkBytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(read));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(global),
                 "n"(kBytes), "r"(read));
  }
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most so many of this thread's latest commits are unfinished.
template <int kPending>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// One thread's share in copying the panels of A, or of B. `kKeepsLayout` says whether a panel is
/// laid out as the operand is. Otherwise its terms are always the outer axis.
///
/// A line is the part of a panel that is contiguous in the operand. Neighbouring threads take
/// neighbouring pieces of a line, and a thread has the same piece of each line that it copies.
template <class T, TileShape kTile, bool kKeepsLayout, bool kIsA>
class PanelCopier {
 public:
  /// `outer` is the table of the tile's rows or columns, and `terms` is that of K.
  INLINE PanelCopier(const Call& call, const Offsets* outer, const Offsets* terms) : call_(call) {
    const bool is_along_k = operand().is_along_k;
    is_wide_ = operand().is_aligned && (kKeepsLayout || !is_along_k);
    const uint32_t width = is_wide_ ? Layout::kChunk : 1;
    const uint32_t length = is_along_k ? Layout::kTerms : kTile.edge;
    const int log_pieces = __builtin_ctz(length) - __builtin_ctz(width);
    const uint32_t line = threadIdx.x >> log_pieces, place = threadIdx.x * width & (length - 1);
    const PanelStrides strides = Layout::strides(kKeepsLayout && is_along_k);
    const int line_stride = is_along_k ? strides.outer : strides.term;
    lines_apart_ = kTile.threads >> log_pieces;
    place_ = (is_along_k ? terms : outer) + place;
    line_ = (is_along_k ? outer : terms) + line;
    first_piece_ = line * line_stride + place * (is_along_k ? strides.term : strides.outer);
    pieces_apart_ = lines_apart_ * line_stride;
  }

  /// Starts to copy the step that begins at this entry of the table of K. An element beyond an end
  /// or a border becomes 0.
  INLINE void copy(int term, T* panel) const {
    const Offsets* place = place_ + (operand().is_along_k ? term : 0);
    const Offsets* line = line_ + (operand().is_along_k ? 0 : term);
    if (kIsA && call_.has_borders) {
      copy<true>(*place, line, panel + first_piece_);
    } else {
      copy<false>(*place, line, panel + first_piece_);
    }
  }

 private:
  using Layout = Panel<T, kTile.edge>;
  static constexpr int kElements = kTile.edge * Layout::kTerms / kTile.threads;

  struct Source {
    const T* address;
    bool is_present;
  };

  INLINE const Operand& operand() const { return kIsA ? call_.a : call_.b; }

  template <bool kHasBorders>
  INLINE Source find(const Offsets& place, const Offsets& line) const {
    const int64_t offset = kIsA ? place.a + line.a : place.b + line.b;
    bool is_present = is_somewhere(offset);
    if constexpr (kHasBorders) {
#pragma unroll
      for (int i = 0; i < kMostBorders; ++i)
        is_present &=
            uint64_t(place.borders[i] + line.borders[i]) < uint64_t(call_.border_limits[i]);
    }
    return {in_global<const T>(operand().data) + (is_present ? offset : 0), is_present};
  }

  template <bool kHasBorders>
  INLINE void copy(Offsets place, const Offsets* line, T* to) const {
    if (is_wide_) {
      copy_pieces<kHasBorders, Layout::kChunk>(place, line, to);
    } else {
      copy_pieces<kHasBorders, 1>(place, line, to);
    }
  }

  /// It finds several pieces before it copies one, so that their latencies overlap.
  template <bool kHasBorders, int kWidth>
  INLINE void copy_pieces(const Offsets& place, const Offsets* line, T* to) const {
    constexpr int kPieces = kElements / kWidth, kAtOnce = kPieces < 8 ? kPieces : 8;
#pragma unroll 1
    for (int first = 0; first < kPieces; first += kAtOnce) {
      Source sources[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, line += lines_apart_)
        sources[i] = find<kHasBorders>(place, *line);
      if constexpr (kWidth * sizeof(T) >= 4) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i, to += pieces_apart_)
          start_copy<kWidth * sizeof(T)>(shared_address(to), sources[i].address,
                                         sources[i].is_present);
      } else {
        // `cp.async` cannot copy two bytes.
        T elements[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i)
          elements[i] = sources[i].is_present ? *sources[i].address : T{};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i, to += pieces_apart_) *to = elements[i];
      }
    }
  }

  const Call& call_;
  bool is_wide_;  ///< whether a piece is 16 bytes, and not one element
  const Offsets *place_,
      *line_;  ///< the entries for the first piece, in a step at the table's start
  int lines_apart_;
  int first_piece_, pieces_apart_;  ///< in the panel
};

}  // namespace pliant::runtime::cuda::matmul
