#pragma once

#include <string_view>

#include "runtime/cuda/driver/api.h"

namespace pliant::runtime::cuda {

/// The end of each message about too little memory.
inline constexpr std::string_view kAdviceOnMemory =
    "JAX's own cuda platform takes 75% of it as it starts, unless "
    "XLA_PYTHON_CLIENT_PREALLOCATE=false is set";

/// Lets this thread use the GPU while it lives. There is one GPU, the first that the driver shows,
/// and one stream on it, which all threads share:
///
///     const Gpu gpu;
///     gpu.check(gpu->fill(address, 0, bytes, gpu.stream()), "fill an array");
///     gpu.wait();
///
/// The first one loads the driver. Pliant works in the primary context, as JAX and other libraries
/// do, so their addresses are valid in its kernels. The thread gets its former context back.
class Gpu {
 public:
  /// Throws a UserError that says why this process has no GPU to use. A later try starts afresh.
  Gpu();
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  /// Calls `action(gpu)` for a destructor. If the GPU can no longer be used, as in a forked child
  /// or once the driver has shut down at exit, there is nothing left to release.
  template <class Action>
  static void release(const Action& action) noexcept {
    try {
      const Gpu gpu;
      action(gpu);
    } catch (...) {  // NOLINT(bugprone-empty-catch)
    }
  }

  const api::Driver* operator->() const { return &shared_.driver; }
  api::Stream stream() const { return shared_.stream; }
  api::Pool pool() const { return shared_.pool; }

  /// Unless the result is a success, throws a UserError: "the GPU could not `action`: ...".
  void check(api::Result result, std::string_view action) const {
    if (result != api::Result::Success) [[unlikely]]
      fail_to(action, result);
  }
  /// Waits for all that is in the stream.
  void wait() const { check(shared_.driver.wait_for_stream(stream()), "finish its work"); }

 private:
  struct Shared {
    Shared();

    api::Driver driver;
    api::Context context = nullptr;
    api::Stream stream = nullptr;
    api::Pool pool = nullptr;
  };

  static const Shared& shared();
  [[noreturn]] void fail_to(std::string_view action, api::Result result) const;

  const Shared& shared_;
};

}  // namespace pliant::runtime::cuda
