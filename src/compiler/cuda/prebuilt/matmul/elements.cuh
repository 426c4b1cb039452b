#pragma once

// The element types of the matmul kernels, and how their sums are stored.

#include "compiler/cuda/prebuilt/builtins.cuh"
#include "runtime/cuda/matmul/abi.h"

namespace pliant::runtime::cuda::matmul {

using f32 = float;
using f64 = double;
struct f16 {  // NOLINT(readability-identifier-naming)
  uint16_t bits;
};
struct bf16 {  // NOLINT(readability-identifier-naming)
  uint16_t bits;
};
/// An f32 in memory, which is rounded to 10 bits of fraction before it is multiplied.
struct tf32 {  // NOLINT(readability-identifier-naming)
  float value;
};

INLINE f32 widened(f32 x) { return x; }
INLINE f64 widened(f64 x) { return x; }
INLINE f32 widened(tf32 x) { return x.value; }
INLINE f32 widened(bf16 x) { return __builtin_bit_cast(f32, uint32_t{x.bits} << 16); }
INLINE f32 widened(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

/// The type in which products of `T` are summed.
template <class T>
using SumOf = decltype(widened(T{}));

template <class T>
INLINE T rounded(SumOf<T> sum) {
  T result;
  if constexpr (__is_same(T, f16)) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(sum));
  } else if constexpr (__is_same(T, bf16)) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(sum));
  } else {
    result = T{sum};
  }
  return result;
}

INLINE f32 multiply_add(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
INLINE f64 multiply_add(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }

/// Neighbouring elements that are aligned, so that they are loaded or stored together.
template <class T, int kCount = kQuad>
struct Vector {
  T elements[kCount];

  INLINE T& operator[](int i) { return elements[i]; }

  INLINE static Vector load(const T* from) {
    return __builtin_bit_cast(Vector, *reinterpret_cast<const Words*>(from));
  }
  INLINE void store(T* to) const {
    *reinterpret_cast<Words*>(to) = __builtin_bit_cast(Words, *this);
  }

 private:
  /// LLVM would access a struct member by member, and does not always join those accesses again.
  static constexpr int kBytes = kCount * sizeof(T);
  using Word = __type_pack_element < kBytes<4 ? 0 : 1, uint16_t, uint32_t>;
  using Words = Word __attribute__((ext_vector_type(kBytes / sizeof(Word)), may_alias));
};

/// Says that a pointer from a kernel's parameter is to global memory, which saves a lookup in each
/// access.
template <class T>
INLINE T* in_global(const void* pointer) {
  using Global = __attribute__((address_space(1))) T;
  return (T*)(Global*)(uintptr_t)pointer;
}

/// Addresses as an instruction that names their space takes them.
INLINE auto global_address(const void* pointer) {
  return (const __attribute__((address_space(1))) void*)pointer;
}
INLINE uint32_t shared_address(const void* pointer) {
  return (uintptr_t)(const __attribute__((address_space(3))) void*)pointer;
}

template <class T, int kCount>
INLINE void store_as(const Call& call, int64_t offset, Vector<SumOf<T>, kCount> sums) {
  Vector<T, kCount> results;
#pragma unroll
  for (int i = 0; i < kCount; ++i) results[i] = rounded<T>(sums[i]);
  results.store(in_global<T>(call.c) + offset);
}

/// Stores neighbouring sums of products of `T` in C.
template <class T, int kCount>
INLINE void store(const Call& call, int64_t offset, Vector<SumOf<T>, kCount> sums) {
  if (sizeof(T) < sizeof(SumOf<T>) && call.rounds) {
    store_as<T>(call, offset, sums);
  } else {
    store_as<SumOf<T>>(call, offset, sums);
  }
}

}  // namespace pliant::runtime::cuda::matmul
