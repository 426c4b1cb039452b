#pragma once

#include <cstddef>
#include <cstdint>

#include "support/dtype.h"

namespace pliant::library {

/// The Householder reflectors of a real QR factorisation, as `geqrf` leaves them.
struct Reflectors {
  DType dtype;
  const std::byte* columns;  ///< Each has its vector below the diagonal, after an implied 1.
  const std::byte* factors;
  int64_t rows, count;
};

/// Multiplies a vector by Q or its transpose, as a least-squares solve does. LAPACK's `ormqr`
/// writes to the reflectors, and their copy would take longer than this does.
void reflect(const Reflectors& reflectors, bool is_transposed, std::byte* vector);

}  // namespace pliant::library
