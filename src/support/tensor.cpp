#include "support/tensor.h"

#include <algorithm>
#include <cstdlib>

#include "support/error.h"

namespace pliant {

Tensor Tensor::zeros(DType dtype, std::vector<int64_t> dims) {
  Tensor tensor{dtype, std::move(dims), nullptr};
  tensor.check_byte_count();
  void* memory = std::calloc(std::max<int64_t>(tensor.byte_count(), 1), 1);
  if (memory == nullptr) fail(ErrorKind::Memory, "cannot allocate {} bytes", tensor.byte_count());
  tensor.data = {static_cast<std::byte*>(memory), std::free};
  return tensor;
}

Tensor Tensor::borrow(DType dtype, std::vector<int64_t> dims, const void* data) {
  return {dtype, std::move(dims), borrowed(data)};
}

void Tensor::check_byte_count() const {
  if (!has_byte_count())
    fail("an array of shape ({}) has no byte count that fits 64 bits", fmt::join(dims, ", "));
}

bool Tensor::has_byte_count() const {
  int64_t bytes = byte_width(dtype);
  bool overflows = false;
  for (const int64_t dim : dims) {
    if (dim < 0) return false;
    overflows |= __builtin_mul_overflow(bytes, dim, &bytes);
  }
  return !overflows || std::ranges::count(dims, 0) > 0;
}

int64_t Tensor::element_count() const {
  uint64_t count = 1;  // Unsigned, since the sizes before a 0 may overflow.
  for (const int64_t dim : dims) count *= dim;
  return static_cast<int64_t>(count);
}

bool operator==(const Tensor& a, const Tensor& b) {
  return a.dtype == b.dtype && a.dims == b.dims && std::ranges::equal(a.bytes(), b.bytes());
}

}  // namespace pliant
