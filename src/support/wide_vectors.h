#pragma once

#include "support/target/target.h"

// A Vector is passed only to functions that are inlined, so its calling convention is moot.
#pragma clang diagnostic ignored "-Wpsabi"

namespace pliant {

/// Numbers side by side, on which arithmetic, comparisons and `?:` work lane by lane.
inline constexpr int kVectorLanes = 8;
template <class T>
using Vector [[clang::ext_vector_type(kVectorLanes)]] = T;

/// `V` is `T` or a Vector of it. The address need only be aligned as a `T`.
template <class V, class T>
[[gnu::always_inline]] inline V load_unaligned(const T* from) {
  V x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}
template <class V, class T>
[[gnu::always_inline]] inline void store_unaligned(T* to, V x) {
  __builtin_memcpy(to, &x, sizeof x);
}

#ifdef __x86_64__
template <class Body>
[[gnu::target("avx2"), gnu::flatten]] auto run_with_avx2(const Body& body) {
  return body();
}
#endif

/// Calls a copy of `body` that is compiled for AVX2, if this CPU has that. Clang inlines only one
/// level for it, so the loops must be in `body` itself, or in a function that is always inlined.
template <class Body>
auto with_wide_vectors(const Body& body) {
#ifdef __x86_64__
  static const bool has_avx2 = host_supports(Isa::Avx2);
  if (has_avx2) return run_with_avx2(body);
#endif
  return body();
}

}  // namespace pliant
