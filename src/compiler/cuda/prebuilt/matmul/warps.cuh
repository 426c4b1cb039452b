#pragma once

// The two ways in which a warp multiplies panels. Its part of the tile has half of the rows and 32
// of the columns, so each thread has as many sums as the part has rows.

#include "compiler/cuda/prebuilt/matmul/panels.cuh"

namespace pliant::runtime::cuda::matmul {

inline constexpr int kLanes = 32, kWarpColumns = 32;

/// A position in the tile.
struct Place {
  int row, column;
};

/// Multiplies by FMA. A thread has groups of 4 rows and of 4 columns, which it loads as vectors.
template <class T, int kEdge>
struct FmaWarp {
  static constexpr bool kKeepsLayout = false;
  static constexpr int kSums = kEdge / 2;

  Place corner;
  int lane;

  INLINE Place place_of(int sum) const {
    const int row = sum / kColumns, column = sum % kColumns;
    return {corner.row + (row / kQuad * kLanesDown + lane / kLanesAcross) * kQuad + row % kQuad,
            corner.column + (column / kQuad * kLanesAcross + lane % kLanesAcross) * kQuad +
                column % kQuad};
  }

  INLINE void multiply(const Call& /*call*/, const T* a, const T* b, T (&sums)[kSums]) const {
    constexpr int kPitch = Layout::strides(false).term;
#pragma unroll 8
    for (int term = 0; term < Layout::kTerms; ++term) {
      Vector<T> rows[kRows / kQuad], columns[kColumns / kQuad];
#pragma unroll
      for (int i = 0; i < kRows; i += kQuad)
        rows[i / kQuad] = Vector<T>::load(a + term * kPitch + place_of(i * kColumns).row);
#pragma unroll
      for (int j = 0; j < kColumns; j += kQuad)
        columns[j / kQuad] = Vector<T>::load(b + term * kPitch + place_of(j).column);
#pragma unroll
      for (int sum = 0; sum < kSums; ++sum) {
        const int i = sum / kColumns, j = sum % kColumns;
        sums[sum] =
            multiply_add(rows[i / kQuad][i % kQuad], columns[j / kQuad][j % kQuad], sums[sum]);
      }
    }
  }

 private:
  using Layout = Panel<T, kEdge>;
  static constexpr int kLanesAcross = 4, kLanesDown = kLanes / kLanesAcross;
  static constexpr int kColumns = kWarpColumns / kLanesAcross, kRows = kSums / kColumns;
};

/// Multiplies on tensor cores. One `mma` takes 16 rows, 8 columns and 32 bytes of K. Its operands
/// are fragments of 8 rows or columns by 16 bytes, of which each thread holds 4 bytes.
template <class T, int kEdge>
struct MmaWarp {
  static constexpr bool kKeepsLayout = true;
  static constexpr int kSums = kEdge / 2;

  Place corner;
  int lane;

  INLINE Place place_of(int sum) const {
    const int mma = sum / 4;
    return {corner.row + mma / kAcross * 16 + sum % 4 / 2 * 8 + lane / 4,
            corner.column + mma % kAcross * 8 + lane % 4 * 2 + sum % 2};
  }

  INLINE void multiply(const Call& call, const T* a, const T* b, f32 (&sums)[kSums]) const {
    if (call.a.is_along_k) {
      call.b.is_along_k ? multiply<true, true>(a, b, sums) : multiply<true, false>(a, b, sums);
    } else {
      call.b.is_along_k ? multiply<false, true>(a, b, sums) : multiply<false, false>(a, b, sums);
    }
  }

 private:
  using Layout = Panel<T, kEdge>;
  static constexpr int kDown = kEdge / 2 / 16, kAcross = kWarpColumns / 8;

  /// The four fragments of 16 rows or columns, in the order in which `mma` wants their registers.
  /// Those of A go through the rows first, and those of B through K.
  struct Fragments {
    uint32_t bits[4];
  };

  template <bool kIsA, bool kIsAlongK>
  INLINE Fragments load(const T* panel, int first, int term) const {
    constexpr PanelStrides kStrides = Layout::strides(kIsAlongK);
    const auto at = [&](int fragment, int outer, int depth) {
      outer += first + (kIsA ? fragment % 2 : fragment / 2) * 8;
      depth += term + (kIsA ? fragment / 2 : fragment % 2) * Layout::kChunk;
      return panel + outer * kStrides.outer + depth * kStrides.term;
    };
    Fragments result;
    uint32_t (&bits)[4] = result.bits;
    if constexpr (kIsAlongK) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])
                   : "r"(shared_address(at(lane / 8, lane % 8, 0)))
                   : "memory");
    } else if constexpr (sizeof(T) == 2) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])
                   : "r"(shared_address(at(lane / 8, 0, lane % 8)))
                   : "memory");
    } else {
      // `ldmatrix` transposes only 16-bit elements.
#pragma unroll
      for (int i = 0; i < 4; ++i)
        bits[i] = __builtin_bit_cast(uint32_t, *at(i, lane / 4, lane % 4));
    }
    if constexpr (__is_same(T, tf32)) {
      // Tensor cores would cut the low bits off, which makes every product too small.
#pragma unroll
      for (auto& word : bits) asm("cvt.rna.tf32.f32 %0, %0;" : "+r"(word));
    }
    return result;
  }

  /// Adds the product of 16 rows and the first or the second 8 of the columns to four sums.
  INLINE static void mma(const Fragments& a, const Fragments& b, int half, f32* sums) {
#define MMA(shape, type)                                                          \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type            \
               ".f32"                                                             \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])       \
               : "r"(a.bits[0]), "r"(a.bits[1]), "r"(a.bits[2]), "r"(a.bits[3]),  \
                 "r"(b.bits[2 * half]), "r"(b.bits[2 * half + 1]))
    if constexpr (__is_same(T, f16)) MMA("m16n8k16", "f16");
    if constexpr (__is_same(T, bf16)) MMA("m16n8k16", "bf16");
    if constexpr (__is_same(T, tf32)) MMA("m16n8k8", "tf32");
#undef MMA
  }

  template <bool kIsAAlongK, bool kIsBAlongK>
  INLINE void multiply(const T* a, const T* b, f32 (&sums)[kSums]) const {
#pragma unroll
    for (int term = 0; term < Layout::kTerms; term += 2 * Layout::kChunk) {
      Fragments columns[kAcross / 2];
#pragma unroll
      for (int j = 0; j < kAcross / 2; ++j)
        columns[j] = load<false, kIsBAlongK>(b, corner.column + 16 * j, term);
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        const Fragments rows = load<true, kIsAAlongK>(a, corner.row + 16 * i, term);
#pragma unroll
        for (int j = 0; j < kAcross; ++j)
          mma(rows, columns[j / 2], j % 2, sums + 4 * (i * kAcross + j));
      }
    }
  }
};

template <class T, int kEdge>
struct WarpFor : MmaWarp<T, kEdge> {};
template <int kEdge>
struct WarpFor<f32, kEdge> : FmaWarp<f32, kEdge> {};
template <int kEdge>
struct WarpFor<f64, kEdge> : FmaWarp<f64, kEdge> {};

}  // namespace pliant::runtime::cuda::matmul
