#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/frame.h"

namespace pliant::runtime::cuda {

/// The threads of one launch, and the bytes of dynamic shared memory for each block.
struct Grid {
  std::array<uint32_t, 3> blocks = {1, 1, 1};
  std::array<uint32_t, 3> threads = {1, 1, 1};  ///< of each block
  uint32_t shared_bytes = 0;
};

/// An entry point in one of a program's kernels, each of which is a module of PTX.
struct Entry {
  KernelId module = 0;
  std::string_view name = "kernel";  ///< A generated kernel has only this one.
};

/// What a dispatch may ask of the GPU during one call. All work goes into one stream, in order, and
/// nothing here waits for it. A sum in two passes, for example, is
///
///     const auto parts = queue.temporary(4 * blocks);
///     queue.launch({module, "sum_parts"}, {.blocks = {blocks, 1, 1}, ...}, x, parts.get(),
///     length); queue.launch({module, "sum"}, {...}, parts.get(), result, blocks);
class Queue {
 public:
  virtual const Frame& frame() const = 0;

  /// `parameters` has the address of each, as for `cuLaunchKernel`. An empty grid launches nothing.
  virtual void launch_with(const Entry& entry, const Grid& grid, std::span<void*> parameters) = 0;
  /// The types of the parameters must be as wide as those that the entry declares.
  template <class... Parameters>
  void launch(const Entry& entry, const Grid& grid, Parameters... parameters) {
    std::array<void*, sizeof...(Parameters)> addresses = {static_cast<void*>(&parameters)...};
    launch_with(entry, grid, addresses);
  }

  /// Device memory that is freed in the stream's order, so it may be dropped as soon as the work
  /// that uses it is queued. Throws a UserError if there is too little.
  virtual std::shared_ptr<std::byte> temporary(int64_t bytes) = 0;
  virtual void fill_with_zeros(std::byte* to, int64_t bytes) = 0;
  /// The driver's `CUstream`, for a library that queues work itself.
  virtual void* stream() const = 0;

 protected:
  ~Queue() = default;
};

}  // namespace pliant::runtime::cuda
