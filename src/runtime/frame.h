#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/program.h"

namespace pliant::runtime {

class Observer;

/// The state of one call, which its steps share.
struct Frame {
  std::span<const int64_t> sizes;        ///< by SizeId
  std::span<std::byte*> buffers;         ///< by BufferId
  std::span<const void* const> kernels;  ///< entry points, by KernelId
  /// One block for each thread that the call may use, as large as any step asks for.
  std::span<std::byte* const> scratch;
  Observer* observer = nullptr;
  /// For the observer, while threads share the steps of a loop: which this is, and of how many.
  int thread = 0, peers = 1;

  int threads() const { return static_cast<int>(scratch.size()); }
  std::byte* at(const Address& address) const {
    return buffers[address.buffer] + sizes[address.byte_offset];
  }
  template <class Function>
  Function kernel(KernelId id) const {
    return reinterpret_cast<Function>(const_cast<void*>(kernels[id]));
  }
};

}  // namespace pliant::runtime
