#include "runtime/cuda/executor.h"

#include <algorithm>
#include <optional>

#include "runtime/cuda/arg_sort.h"
#include "runtime/cuda/compact.h"
#include "runtime/cuda/driver/event.h"
#include "runtime/cuda/driver/memory.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/matmul/matmul.h"
#include "runtime/step_runner.h"
#include "support/denormals.h"

namespace pliant::runtime::cuda {
namespace {

/// The GPU's DeviceExecutor, and the Queue that it hands to each dispatch.
class Executor final : public Queue {
 public:
  Executor(const Gpu& gpu, const Modules& modules, Call& call, const Frame& frame,
           MemorySource& host)
      : gpu_(gpu), modules_(modules), call_(call), frame_(frame), host_(host) {}

  const Frame& frame() const override { return frame_; }

  /// Any launch may take long, since the driver makes the host wait while the stream is full.
  bool launch(const Node& node) {
    run(std::get<Launch>(node.step->action));
    return true;
  }
  void run(const auto& dispatch) { cuda::run(dispatch, *this); }
  static bool try_run(const auto&... /*step*/) { return false; }

  void copy(std::byte* to, const std::byte* from, int64_t bytes) {
    start_timing();
    copy_on_device(gpu_, to, from, bytes);
  }

  void read(void* to, const std::byte* from, int64_t bytes) const {
    Downloads downloads(gpu_);
    downloads.add(to, from, bytes);
    downloads.finish(call_.context.check_interrupt);
  }

  void call_host(const HostCall& call) const;

  /// A step that has queued work took as long as the GPU needed for that, and any other as long as
  /// the host did.
  void finish(Observer::Timing& timing) {
    timing.end = Observer::Clock::now();
    if (!start_) return;
    const StreamEvent end(/*is_timed=*/true);
    end.wait();
    timing.end = timing.start + end.time_since(*start_);
    start_.reset();
  }

 private:
  void launch_with(const Entry& entry, const Grid& grid, std::span<void*> parameters) override {
    if (std::ranges::count(grid.blocks, 0) > 0) return;
    start_timing();
    modules_[entry.module]->launch(gpu_, entry.name, grid, parameters.data());
  }

  std::shared_ptr<std::byte> temporary(int64_t bytes) override {
    return call_.memory().temporary(bytes);
  }

  void fill_with_zeros(std::byte* to, int64_t bytes) override {
    if (bytes <= 0) return;
    start_timing();
    gpu_.check(gpu_->fill(to, 0, bytes, gpu_.stream()), "fill an array");
  }

  void* stream() const override {
    start_timing();
    return gpu_.stream();
  }

  /// Marks where the work of an observed step begins.
  void start_timing() const {
    if (frame_.observer != nullptr && !start_) start_.emplace(/*is_timed=*/true);
  }

  const Gpu& gpu_;
  const Modules& modules_;
  Call& call_;
  const Frame frame_;
  MemorySource& host_;
  mutable std::optional<StreamEvent> start_;
};

/// Copies the operands to the host, calls the handler there, and copies its results back.
void Executor::call_host(const HostCall& call) const {
  const std::span<Tensor> arrays = call.arrays(frame_, host_);
  const size_t operands = call.operand_count();
  std::vector<std::byte*> on_device;
  std::vector<std::shared_ptr<std::byte>> on_host;
  Downloads downloads(gpu_);
  for (size_t i = 0; i < arrays.size(); ++i) {
    std::byte* const address = arrays[i].data.get();
    const int64_t bytes = arrays[i].byte_count();
    // A result that aliases an operand must be in the same memory on the host too.
    size_t same = 0;
    while (same < i && (on_device[same] != address || arrays[same].byte_count() != bytes)) ++same;
    on_device.push_back(address);
    on_host.push_back(same < i ? on_host[same] : host_.temporary(bytes));
    if (on_host[i] == nullptr && bytes > 0)
      fail(ErrorKind::Memory, "cannot allocate {} bytes on the host for a custom call", bytes);
    arrays[i].data = borrowed(on_host[i].get());
    if (i < operands && same == i) downloads.add(on_host[i].get(), address, bytes);
  }
  downloads.finish(call_.context.check_interrupt);
  {
    const FlushDenormals flush;
    call.run(arrays, host_);
  }
  for (size_t i = operands; i < arrays.size(); ++i)
    upload(gpu_, on_device[i], on_host[i].get(), arrays[i].byte_count());
}

}  // namespace

void run_steps(const Gpu& gpu, const Modules& modules, Call& call, MemorySource& host) {
  Table<int64_t> parts = call.prepared.slot_bytes(call.sizes(), 0, call.memory().tables());
  const Frame frame = call.allocate(parts);
  StepRunner<Executor>(call, call.epoch_memory(), call.context.check_interrupt, gpu, modules, call,
                       frame, host)
      .run(call.prepared.sequence.nodes);
  call.finish();
}

}  // namespace pliant::runtime::cuda
