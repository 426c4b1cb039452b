#pragma once

#include <cstddef>
#include <memory>

namespace pliant::python {

/// Keeps the memory of a result for as long as JAX holds that, and lists it by its address. So a
/// call to which the result is donated can find the memory again. Any thread may destroy one.
class HeldResult {
 public:
  explicit HeldResult(std::shared_ptr<std::byte> memory);
  ~HeldResult();
  HeldResult(const HeldResult&) = delete;
  HeldResult& operator=(const HeldResult&) = delete;

  /// Returns the memory of the held result that starts at `address`, or null if there is none.
  static std::shared_ptr<std::byte> memory_at(const std::byte* address);

 private:
  const std::shared_ptr<std::byte> memory_;
};

}  // namespace pliant::python
