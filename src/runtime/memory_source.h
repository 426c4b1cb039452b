#pragma once

#include <memory>
#include <memory_resource>

#include "runtime/memory.h"

namespace pliant::runtime {

/// Where a call gets its memory; this one takes it from the process's pool. Only the thread that
/// makes the call asks. Null is a refusal.
class MemorySource {
 public:
  MemorySource() = default;
  MemorySource(const MemorySource&) = delete;
  MemorySource& operator=(const MemorySource&) = delete;
  virtual ~MemorySource() = default;

  /// For the call's own lists of sizes and addresses.
  virtual std::pmr::memory_resource* tables() { return std::pmr::new_delete_resource(); }
  virtual std::shared_ptr<std::byte> result(size_t /*index*/, int64_t bytes) {
    return allocate(bytes, Lifetime::Open);
  }
  /// For all temporary arrays whose sizes follow from those of the arguments.
  virtual std::shared_ptr<std::byte> workspace(int64_t bytes) { return temporary(bytes); }
  virtual std::shared_ptr<std::byte> temporary(int64_t bytes) {
    return allocate(bytes, Lifetime::Call);
  }
  /// Whether each array is to be a `temporary` of its own, so that tests can guard its ends.
  virtual bool separates_arrays() const { return false; }
};

template <class T>
using Table = std::pmr::vector<T>;

}  // namespace pliant::runtime
