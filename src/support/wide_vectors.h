#pragma once

#include "support/target/target.h"

namespace pliant {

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
