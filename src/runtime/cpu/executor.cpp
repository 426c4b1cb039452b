#include "runtime/cpu/executor.h"

#include <algorithm>
#include <cstring>

#include "runtime/cpu/abi.h"
#include "runtime/cpu/chain.h"
#include "runtime/cpu/compact.h"
#include "runtime/cpu/matmul/matmul.h"
#include "runtime/cpu/parallel_loop.h"
#include "runtime/cpu/sort/arg_sort.h"
#include "runtime/step_runner.h"
#include "runtime/threads/thread_pool.h"

namespace pliant::runtime::cpu {
namespace {

/// Small tasks let the threads even out their speeds, but each costs an atomic exchange.
constexpr double kCyclesPerTask = 20'000;
constexpr double kMaxTasksPerThread = 16;
constexpr double kCopiedBytesPerCycle = 16;

/// The scratch of a call with data-dependent sizes, which grows when a step needs more.
class GrowingScratch {
 public:
  GrowingScratch(Call& call, int64_t thread_bytes) : call_(call), thread_bytes_(thread_bytes) {}

  void reserve_for_threads(int64_t bytes) {
    if (bytes <= thread_bytes_) return;
    thread_bytes_ = bytes;
    const std::span<std::byte*> blocks = call_.scratch().first(call_.scratch().size() - 1);
    Table<int64_t> sizes(blocks.size(), bytes, call_.memory().tables());
    call_.memory().divide(of_threads_, sizes, blocks);
  }

  void reserve_shared(int64_t bytes) {
    call_.memory().divide(shared_, {&bytes, 1}, call_.scratch().last(1));
  }

 private:
  Call& call_;
  int64_t thread_bytes_;
  Arena of_threads_, shared_;
};

/// The CPU's DeviceExecutor. It prepares all of its launches as it is made, so that a loop of tiny
/// kernels pays little more for each than an indirect call.
class Executor {
 public:
  /// It can run the launches from `first_launch` up to `end_launch`. `growing` is null if the sizes
  /// will not change.
  Executor(Call& call, const Frame& frame, GrowingScratch* growing, size_t first_launch,
           size_t end_launch)
      : call_(call), frame_(frame), growing_(growing), first_launch_(first_launch) {
    const auto infos =
        std::span(call.prepared.sequence.launches).subspan(first_launch, end_launch - first_launch);
    size_t count = 0;
    for (const LaunchInfo& info : infos) count += info.argument_count;
    arguments_.resize(count);
    launches_.reserve(infos.size());
    int64_t* next = arguments_.data();
    for (const LaunchInfo& info : infos) {
      launches_.push_back(prepare(info, next));
      next += info.argument_count;
    }
  }

  const Frame& frame() const { return frame_; }

  [[gnu::always_inline]] bool launch(const Node& node) {
    PreparedLaunch& launch = launches_[node.launch - first_launch_];
    if (launch.data_dependent != nullptr) [[unlikely]]
      prepare_again(launch);
    for (const auto& [position, address] : launch.moving)
      launch.arguments[position] = argument(address);
    if (launch.threads > 1) {
      launch_on_threads(launch);
    } else if (launch.items > 0) {
      launch.kernel(launch.arguments, 0, launch.items, frame_.scratch[0], imports_);
    }
    return launch.tasks > 1;
  }

  void run(const Matmul& matmul) const {
    if (growing_ != nullptr) growing_->reserve_for_threads(scratch_bytes(matmul, frame_.sizes));
    cpu::run(matmul, frame_);
  }

  void run(const ArgSort& sort) const {
    if (growing_ != nullptr)
      growing_->reserve_shared(shared_scratch_bytes(sort, frame_.sizes, frame_.threads()));
    cpu::run(sort, frame_, call_.scratch().back());
  }

  void run(const Compact& compact) const { cpu::run(compact, frame_); }

  bool try_run(const Chain& chain) const {
    reserve_scratch(chain.steps);
    return run_in_strips(chain, frame_);
  }

  bool try_run(const While& loop, const Node& node, Interrupts::Check check) const;

  void copy(std::byte* to, const std::byte* from, int64_t bytes) const {
    if (bytes <= 0 || to == from) return;
    const int threads = threads_for(bytes / kCopiedBytesPerCycle, frame_.threads());
    if (threads == 1 || (to < from + bytes && from < to + bytes)) {
      std::memmove(to, from, bytes);
      return;
    }
    const int64_t tasks = 4 * threads;
    parallel_for(tasks, threads, [=](int64_t task, int) {
      const auto [begin, end] = part_of(bytes, task, tasks);
      std::memcpy(to + begin, from + begin, end - begin);
    });
  }

  static void read(void* to, const std::byte* from, int64_t bytes) { std::memcpy(to, from, bytes); }

  void call_host(const HostCall& call) const {
    MemorySource& memory = call_.memory().source();
    call.run(call.arrays(frame_, memory), memory);
  }

  void finish(Observer::Timing& timing) const {
    timing.end = Observer::Clock::now();
    timing.thread = frame_.thread;
    timing.threads = frame_.peers;
    const auto* launch = std::get_if<Launch>(&timing.step->action);
    if (launch != nullptr && launch->is_fused_loop)
      timing.work = static_cast<double>(read_integer(DType::I64, frame_.scratch[0]));
  }

 private:
  /// A Launch at this call's sizes.
  struct PreparedLaunch {
    KernelFunction kernel;
    int64_t* arguments;
    std::span<const LaunchInfo::MovingArgument> moving;
    int64_t items;
    int threads;
    int tasks;
    const LaunchInfo* data_dependent;  ///< Unless null, it is prepared again from this each time.
  };

  int64_t argument(const Address& address) const {
    // These are integers, as the offset of a step that does nothing may be outside its buffer.
    return static_cast<int64_t>(reinterpret_cast<uintptr_t>(frame_.buffers[address.buffer]) +
                                frame_.sizes[address.byte_offset]);
  }

  PreparedLaunch prepare(const LaunchInfo& info, int64_t* arguments) const {
    const Launch& launch = *info.launch;
    int64_t* next = arguments;
    for (const Address& address : launch.buffers) *next++ = argument(address);
    for (const SizeId size : launch.sizes) *next++ = frame_.sizes[size];
    const LaunchSchedule& schedule = launch.schedules.at(frame_.sizes);
    const int64_t items = frame_.sizes[schedule.items];
    const double cycles = static_cast<double>(items) * frame_.sizes[schedule.item_cycles];
    const int threads = threads_for(cycles, std::clamp<int64_t>(items, 1, frame_.threads()),
                                    schedule.thread_cycles);
    const auto tasks_per_thread =
        static_cast<int>(std::clamp(cycles / (threads * kCyclesPerTask), 1.0, kMaxTasksPerThread));
    const auto tasks = static_cast<int>(std::clamp<int64_t>(items, 0, threads * tasks_per_thread));
    return {frame_.kernel<KernelFunction>(schedule.kernel),
            arguments,
            info.moving,
            items,
            threads,
            tasks,
            info.is_data_dependent && growing_ != nullptr ? &info : nullptr};
  }

  [[gnu::noinline]] void prepare_again(PreparedLaunch& launch) const {
    const LaunchInfo& info = *launch.data_dependent;
    launch = prepare(info, launch.arguments);
    if (launch.items > 0) growing_->reserve_for_threads(frame_.sizes[info.launch->scratch_bytes]);
  }

  [[gnu::noinline]] void launch_on_threads(const PreparedLaunch& launch) const {
    // The captures are copies, so that a worker finds all that it needs in one place.
    parallel_for(launch.tasks, launch.threads,
                 [launch, scratch = frame_.scratch, imports = imports_](int64_t task, int thread) {
                   const auto [begin, end] = part_of(launch.items, task, launch.tasks);
                   launch.kernel(launch.arguments, begin, end, scratch[thread], imports);
                 });
  }

  /// Grows the scratch for steps that several threads will run, as only this thread may allocate.
  void reserve_scratch(const Steps& steps) const {
    if (growing_ == nullptr) return;
    walk(steps, [&](const Step& step) {
      if (const auto* launch = std::get_if<Launch>(&step.action)) {
        growing_->reserve_for_threads(frame_.sizes[launch->scratch_bytes]);
      } else if (const auto* matmul = std::get_if<Matmul>(&step.action)) {
        growing_->reserve_for_threads(scratch_bytes(*matmul, frame_.sizes));
      }
    });
  }

  Call& call_;
  const Frame frame_;
  GrowingScratch* growing_;
  const void* const* imports_ = import_table();
  size_t first_launch_;
  Table<int64_t> arguments_{call_.memory().tables()};
  Table<PreparedLaunch> launches_{call_.memory().tables()};
};

/// Each thread gets a runner and an executor of its own for the loop's body.
bool Executor::try_run(const While& loop, const Node& node, Interrupts::Check check) const {
  const int threads = threads_for_iterations(loop, frame_);
  if (threads == 1) return false;
  reserve_scratch(loop.body);
  Table<StepRunner<Executor>> runners(call_.memory().tables());
  runners.reserve(threads);
  const auto add_thread = [&](const Frame& frame, Interrupts::Check thread_check) {
    runners.emplace_back(call_, nullptr, thread_check, call_, frame, nullptr, node.launch,
                         node.launch_end);
  };
  const auto run_body = [&](int thread) { runners[thread].run(node.regions[1]); };
  run_parallel_loop(loop, call_, frame_, threads, check,
                    {std::ref(add_thread), std::ref(run_body)});
  return true;
}

}  // namespace

void run_steps(Call& call, const Frame& frame, int64_t scratch_bytes) {
  const Sequence& sequence = call.prepared.sequence;
  const auto run = [&](GrowingScratch* growing) {
    StepRunner<Executor>(call, call.epoch_memory(), call.context.check_interrupt, call, frame,
                         growing, 0, sequence.launches.size())
        .run(sequence.nodes);
  };
  if (call.epoch_memory() == nullptr) return run(nullptr);
  GrowingScratch growing(call, scratch_bytes);
  run(&growing);
}

}  // namespace pliant::runtime::cpu
