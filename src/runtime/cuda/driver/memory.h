#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/cuda/driver/gpu.h"
#include "runtime/interrupts.h"

/// The GPU's memory, and copies to, from and within it. All of it happens in the stream's order, so
/// an array may be dropped as soon as the work that uses it is queued. A count of bytes may be 0.
namespace pliant::runtime::cuda {

/// Uninitialised memory that any thread may free. It comes from a pool that keeps what is freed, so
/// a repeated call maps none. Throws a UserError if there is too little.
std::shared_ptr<std::byte> allocate(const Gpu& gpu, int64_t bytes);

/// The two ranges may overlap.
void copy_on_device(const Gpu& gpu, std::byte* to, const std::byte* from, int64_t bytes);

/// The host may change or free its memory once this returns.
void upload(const Gpu& gpu, std::byte* to, const std::byte* from, int64_t bytes);

/// Copies to the host that share one wait:
///
///     Downloads downloads(gpu);
///     downloads.add(&sum, sum_on_device, 4);
///     downloads.add(&count, count_on_device, 8);
///     downloads.finish();
///
/// The driver would wait within each copy to ordinary memory. So small ones go to a block of pinned
/// memory first, and are moved on from there.
class Downloads {
 public:
  explicit Downloads(const Gpu& gpu) : gpu_(gpu) {}

  void add(void* to, const std::byte* from, int64_t bytes);
  /// Carries out the copies, unless there are none. If it is interrupted, it has written nothing.
  void finish(Interrupts::Check check_interrupt = nullptr);

 private:
  struct Transfer {
    void* to = nullptr;
    const std::byte* from = nullptr;
    int64_t bytes = 0;
  };

  const Gpu& gpu_;
  std::vector<Transfer> staged_, direct_;
  int64_t staged_bytes_ = 0;
};

}  // namespace pliant::runtime::cuda
