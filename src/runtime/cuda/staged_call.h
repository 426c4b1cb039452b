#pragma once

#include <memory>
#include <vector>

#include "runtime/call.h"
#include "runtime/cuda/driver/gpu.h"

namespace pliant::runtime::cuda {

/// Stands between a call whose arrays may be on the host and its steps, which need them all on the
/// GPU. For `y = f(w, x)` with `w` on the GPU and `x` on the host:
///
///     the constructor   copies `x` to the GPU, and makes a second Call with `w` and that copy
///     the steps         run in the second call, whose memory is the GPU's
///     deliver           copies `y` to the host, unless the caller keeps it on the GPU
///
/// The steps may always overwrite the copy of an argument. If the caller has donated the original,
/// or has it updated in place, the result is copied back into that.
class StagedCall {
 public:
  StagedCall(const Gpu& gpu, Call& call);

  Call& on_device() { return on_device_; }
  /// It waits for the GPU once if anything goes to the host, and otherwise not at all.
  void deliver();

 private:
  class DeviceMemory final : public MemorySource {
   public:
    DeviceMemory(const Gpu& gpu, Call& call) : gpu_(gpu), call_(call) {}

    std::pmr::memory_resource* tables() override { return call_.memory().tables(); }
    std::shared_ptr<std::byte> result(size_t index, int64_t bytes) override;
    std::shared_ptr<std::byte> workspace(int64_t bytes) override;
    std::shared_ptr<std::byte> temporary(int64_t bytes) override;
    bool separates_arrays() const override { return call_.memory().source().separates_arrays(); }

   private:
    const Gpu& gpu_;
    Call& call_;
  };

  bool is_uploaded(size_t argument) const {
    return call_.arguments[argument].device == DeviceKind::Cpu &&
           call_.prepared.uses_argument[argument];
  }
  std::vector<Tensor> upload_arguments();
  CallContext device_context();
  std::vector<std::shared_ptr<std::byte>> claim();

  const Gpu& gpu_;
  Call& call_;
  DeviceMemory memory_;
  std::vector<Tensor> arguments_;  ///< empty if none is uploaded
  /// For each argument, the caller's own memory if that may hold a result.
  Table<std::shared_ptr<std::byte>> claimed_;
  CallContext context_;
  Call on_device_;
};

}  // namespace pliant::runtime::cuda
