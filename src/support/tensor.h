#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "support/dtype.h"
#include "support/target/target.h"

namespace pliant {

/// Points to memory that somebody else keeps alive.
inline std::shared_ptr<std::byte> borrowed(const void* memory) {
  return {std::shared_ptr<std::byte>(), static_cast<std::byte*>(const_cast<void*>(memory))};
}

/// A dense row-major array. Copies share the elements.
struct Tensor {
  DType dtype = DType::F32;
  std::vector<int64_t> dims;
  /// Aligned to the element at least, and on a GPU to 16 bytes.
  std::shared_ptr<std::byte> data;
  /// Whose memory `data` is in. The host can read or compare the elements only if it is the CPU's.
  DeviceKind device = DeviceKind::Cpu;

  /// Throws a UserError if the byte count overflows or the memory cannot be had.
  static Tensor zeros(DType dtype, std::vector<int64_t> dims);
  /// Views memory that the caller keeps alive.
  static Tensor borrow(DType dtype, std::vector<int64_t> dims, const void* data);

  /// Whether no size is negative and the byte count fits 64 bits.
  bool has_byte_count() const;
  /// Throws a UserError if not.
  void check_byte_count() const;
  int64_t element_count() const;
  int64_t byte_count() const { return element_count() * byte_width(dtype); }
  std::span<std::byte> bytes() const { return {data.get(), static_cast<size_t>(byte_count())}; }

  template <class T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data.get()), static_cast<size_t>(element_count())};
  }

  /// Compares types, sizes and bits, so a NaN equals itself and 0 differs from -0.
  friend bool operator==(const Tensor& a, const Tensor& b);
};

}  // namespace pliant
