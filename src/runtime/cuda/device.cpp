#include "runtime/cuda/device.h"

#include <atomic>
#include <mutex>

#include "program/format/weights.h"
#include "runtime/cuda/driver/event.h"
#include "runtime/cuda/driver/memory.h"
#include "runtime/cuda/executor.h"
#include "runtime/cuda/staged_call.h"
#include "support/error.h"
#include "support/exchange_call.h"

namespace pliant::runtime::cuda {
namespace {

void refuse_collectives(const Program& program) {
  walk(program.steps, [](const Step& step) {
    const auto* call = std::get_if<CustomCall>(&step.action);
    if (call == nullptr || call->target != kExchangeTarget) return;
    fail(ErrorKind::Unsupported,
         "the program has a collective{}{}, but Pliant cannot run one program on several GPUs",
         step.location.empty() ? "" : " at ", step.location);
  });
}

class CudaProgram : public LoadedProgram {
 public:
  explicit CudaProgram(const Program& program) : program_(program) {
    try {
      modules();
    } catch (const UserError&) {  // NOLINT(bugprone-empty-catch)
      // The program can still be explained and saved. Each call tries again, and reports the cause.
    }
  }

  std::span<const Tensor> constants() const override {
    return once(constants_, [&] {
      std::vector<Tensor> on_device;
      for (const Tensor& constant : program_.constants) {
        if (Weights* weights = weights_of(constant)) weights->fetch();
        on_device.push_back(device().to_device(constant));
      }
      return on_device;
    });
  }

  /// A call asks its caller for no arena, since that is in the GPU's memory.
  Table<int64_t> arena_parts(std::span<const int64_t> /*sizes*/,
                             std::pmr::memory_resource* tables) const override {
    return Table<int64_t>(tables);
  }

  void run(Call& call) const override {
    if (const std::optional<Run>& run = call.context.run;
        run && run->replicas * run->partitions > 1) {
      fail(ErrorKind::Unsupported,
           "the program is for {} devices, but Pliant cannot run one program on several GPUs",
           run->replicas * run->partitions);
    }
    const Gpu gpu;
    const Modules& loaded = modules();
    StagedCall staged(gpu, call);
    run_steps(gpu, loaded, staged.on_device(), call.memory().source());
    staged.deliver();
  }

 private:
  /// What is made when it is first needed. Unlike `std::call_once`, whose exceptions hang some
  /// builds of libstdc++, it can be tried again after a failure.
  template <class T>
  struct Lazy {
    std::atomic<bool> is_made = false;
    T value;
  };

  template <class T, class Make>
  const T& once(Lazy<T>& lazy, const Make& make) const {
    if (lazy.is_made) return lazy.value;
    const Gpu gpu;  // In a forked child, this throws before the lock is touched.
    const std::scoped_lock lock(mutex_);
    if (!lazy.is_made) lazy.value = make();
    lazy.is_made = true;
    return lazy.value;
  }

  const Modules& modules() const {
    return once(modules_, [&] {
      refuse_collectives(program_);
      return load_modules(program_.kernels);
    });
  }

  const Program& program_;
  mutable std::mutex mutex_;
  mutable Lazy<Modules> modules_;
  mutable Lazy<std::vector<Tensor>> constants_;
};

class Cuda final : public Device {
 public:
  std::optional<std::string> why_it_cannot_run(const Target& /*target*/) const override {
    try {
      const Gpu gpu;
    } catch (const UserError& error) {
      // Memory may be free again by the first call.
      if (error.kind() != ErrorKind::Memory) return error.what();
    }
    return std::nullopt;
  }

  std::unique_ptr<const LoadedProgram> load(const PreparedProgram& prepared) const override {
    return std::make_unique<const CudaProgram>(prepared.program);
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes) const override {
    copy_on_device(Gpu(), to, from, bytes);
  }

  Tensor to_device(const Tensor& tensor) const override {
    if (tensor.device == DeviceKind::Cuda) return tensor;
    const Gpu gpu;
    const int64_t bytes = tensor.byte_count();
    Tensor copy{tensor.dtype, tensor.dims, allocate(gpu, bytes), DeviceKind::Cuda};
    upload(gpu, copy.data.get(), tensor.data.get(), bytes);
    return copy;
  }

  Tensor to_host(const Tensor& tensor) const override {
    if (tensor.device == DeviceKind::Cpu) return tensor;
    const Gpu gpu;
    const int64_t bytes = tensor.byte_count();
    Tensor copy{tensor.dtype, tensor.dims, runtime::allocate(bytes, Lifetime::Open)};
    if (copy.data == nullptr)
      fail(ErrorKind::Memory, "cannot allocate {} bytes on the host for an array", bytes);
    Downloads downloads(gpu);
    downloads.add(copy.data.get(), tensor.data.get(), bytes);
    downloads.finish();
    return copy;
  }

  std::unique_ptr<const Event> record() const override {
    return std::make_unique<const StreamEvent>();
  }

  int64_t queued_launches() const override { return launch_count(); }

  std::optional<MemoryUsage> memory_usage() const override {
    const Gpu gpu;
    const auto bytes = [&](api::PoolAttribute which) {
      int64_t count = 0;
      gpu.check(gpu->pool_attribute(gpu.pool(), which, &count), "count its memory");
      return count;
    };
    size_t free = 0, total = 0;
    gpu.check(gpu->memory_info(&free, &total), "count its memory");
    return MemoryUsage{.in_use = bytes(api::PoolAttribute::Used),
                       .peak_in_use = bytes(api::PoolAttribute::PeakUsed),
                       .pooled = bytes(api::PoolAttribute::Reserved),
                       .total = static_cast<int64_t>(total)};
  }

  void* stream() const override { return Gpu().stream(); }

  void order_streams(void* first, void* then) const override {
    if (first == then) return;
    StreamEvent(/*is_timed=*/false, static_cast<api::Stream>(first))
        .hold_back(static_cast<api::Stream>(then));
  }

  void wait_for_all_streams() const override {
    const Gpu gpu;
    gpu.check(gpu->wait_for_context(), "finish its work");
  }
};

}  // namespace

const Device& device() {
  static constexpr Cuda kCuda;
  return kCuda;
}

}  // namespace pliant::runtime::cuda
