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

INLINE uint32_t shared_address(const void* pointer) {
  return (uintptr_t)(const __attribute__((address_space(3))) void*)pointer;
}

/// Starts to copy the bytes, or zeros unless they are `present`.
template <int kBytes>
INLINE void start_copy(uint32_t to, const void* from, bool present) {
  const auto global = (const __attribute__((address_space(1))) void*)from;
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

/// Copies the panels of A, or of B. `kKeepsLayout` says whether a panel is laid out as the operand
/// is. Otherwise its terms are always the outer axis.
template <class T, TileShape kTile, bool kKeepsLayout, bool kIsA>
struct PanelCopier {
  using Layout = Panel<T, kTile.edge>;

  const Call& call;
  const Offsets* outer;  ///< the table of the tile's rows or columns

  /// `terms` is the step's part of the table of K. An element beyond an end or a border becomes 0.
  INLINE void copy(const Offsets* terms, T* panel) const {
    if (operand().is_aligned && (kKeepsLayout || !operand().is_along_k)) {
      copy_pieces<Layout::kChunk>(terms, panel);
    } else {
      copy_pieces<1>(terms, panel);
    }
  }

 private:
  INLINE const Operand& operand() const { return kIsA ? call.a : call.b; }

  /// The address of the element, which is `present` unless it counts as 0.
  INLINE const T* find(const Offsets& first, const Offsets& second, bool& present) const {
    const int64_t offset = kIsA ? first.a + second.a : first.b + second.b;
    present = is_somewhere(offset);
    if (kIsA && call.has_borders) {
#pragma unroll
      for (int i = 0; i < kMostBorders; ++i)
        present &= uint64_t(first.borders[i] + second.borders[i]) < uint64_t(call.border_limits[i]);
    }
    return in_global<const T>(operand().data) + (present ? offset : 0);
  }

  /// A line is what the panel has of one contiguous run of the operand. Neighbouring threads take
  /// neighbouring pieces of a line, and each thread has the same piece of every line that it
  /// copies.
  template <int kWidth>
  INLINE void copy_pieces(const Offsets* terms, T* panel) const {
    constexpr int kPieces = kTile.edge * Layout::kTerms / kWidth / kTile.threads;
    constexpr int kAlongK = Layout::kTerms / kWidth, kAcross = kTile.edge / kWidth;
    const bool is_along_k = operand().is_along_k;
    const uint32_t thread = threadIdx.x;
    const int place = (is_along_k ? thread % kAlongK : thread % kAcross) * kWidth;
    const int line = is_along_k ? thread / kAlongK : thread / kAcross;
    const int lines_apart = kTile.threads / (is_along_k ? kAlongK : kAcross);
    const PanelStrides strides = Layout::strides(kKeepsLayout && is_along_k);
    const int line_stride = is_along_k ? strides.outer : strides.term;
    const Offsets in_line = (is_along_k ? terms : outer)[place];
    const Offsets* lines = (is_along_k ? outer : terms) + line;
    T* to = panel + line * line_stride + place * (is_along_k ? strides.term : strides.outer);

    if constexpr (kWidth * sizeof(T) >= 4) {
#pragma unroll kPieces < 4 ? kPieces : 4
      for (int i = 0; i < kPieces; ++i) {
        bool present;
        const T* from = find(in_line, lines[i * lines_apart], present);
        start_copy<kWidth * sizeof(T)>(shared_address(to + i * lines_apart * line_stride), from,
                                       present);
      }
    } else {
      // `cp.async` cannot copy two bytes. Several loads are in flight before the first store waits.
      constexpr int kInFlight = 8;
#pragma unroll 1
      for (int first = 0; first < kPieces; first += kInFlight) {
        T elements[kInFlight];
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          bool present;
          const T* from = find(in_line, lines[(first + i) * lines_apart], present);
          elements[i] = present ? *from : T{};
        }
#pragma unroll
        for (int i = 0; i < kInFlight; ++i)
          to[(first + i) * lines_apart * line_stride] = elements[i];
      }
    }
  }
};

}  // namespace pliant::runtime::cuda::matmul
