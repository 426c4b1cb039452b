#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <memory>

#include "support/tensor.h"

namespace pliant::python {

namespace nb = nanobind;

/// Gives the copy of a 4-bit leaf in half a byte for each element (support/nibbles.h), from which
/// matmuls read it twice as fast. `tensor` has its elements. This needs the GIL.
///
/// A JAX array cannot change, so its copy is made once, serves all programs, and is freed with the
/// array. So the copies never take more than half of what the arrays take on the host. For any
/// other leaf, or if there is no memory, this gives null.
std::shared_ptr<std::byte> packed_copy(nb::handle leaf, const Tensor& tensor);

}  // namespace pliant::python
