#include "runtime/cpu/device.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "program/format/weights.h"
#include "runtime/call.h"
#include "runtime/cpu/executor.h"
#include "runtime/cpu/mapped_code.h"
#include "runtime/cpu/matmul/matmul.h"
#include "runtime/cpu/slices.h"
#include "runtime/cpu/sort/arg_sort.h"
#include "runtime/observer.h"
#include "runtime/threads/thread_pool.h"
#include "support/denormals.h"

namespace pliant::runtime::cpu {
namespace {

class CpuProgram : public LoadedProgram {
 public:
  explicit CpuProgram(const PreparedProgram& prepared)
      : prepared_(prepared), code_(prepared.program.kernels) {
    for (const Tensor& constant : prepared.program.constants)
      saved_weights_.insert(weights_of(constant));
    saved_weights_.erase(nullptr);
  }

  std::span<const Tensor> constants() const override {
    for (Weights* weights : saved_weights_) weights->fetch();
    return prepared_.program.constants;
  }

  Table<int64_t> arena_parts(std::span<const int64_t> sizes,
                             std::pmr::memory_resource* tables) const override {
    return arena_parts(sizes, thread_count(), tables);
  }

  void run(Call& call) const override {
    const Observer* observer = call.context.observer;
    const int threads = observer != nullptr ? observer->threads() : thread_count();
    std::pmr::memory_resource* const tables = call.memory().tables();
    Table<int64_t> parts = arena_parts(call.sizes(), threads, tables);
    const std::optional<Slices> slices =
        slice_batch(call, std::span(parts).first(prepared_.slot_count), threads);
    if (slices) {
      std::ranges::transform(arena_parts(slices->sizes, threads, tables),
                             arena_parts(slices->last_sizes, threads, tables), parts.begin(),
                             std::ranges::max);
    }

    const int64_t thread_bytes = parts[prepared_.slot_count];
    const Frame frame{call.allocate(parts), code_.entries(), call.scratch().first(threads)};
    const auto run = [&](const Frame& part) { run_steps(call, part, thread_bytes); };
    const FlushDenormals flush;
    if (slices) {
      run_slices(call, *slices, frame, std::cref(run));
    } else {
      run(frame);
    }
  }

 private:
  /// After the slots come a block of scratch for each thread, and one that they share for sorting.
  Table<int64_t> arena_parts(std::span<const int64_t> sizes, int threads,
                             std::pmr::memory_resource* tables) const {
    Table<int64_t> parts = prepared_.slot_bytes(sizes, threads + 1, tables);
    int64_t each = 0;
    for (const LaunchInfo& info : prepared_.sequence.launches) {
      if (sizes[info.launch->schedules.usual.items] > 0)
        each = std::max(each, sizes[info.launch->scratch_bytes]);
    }
    for (const Matmul* matmul : prepared_.sequence.matmuls)
      each = std::max(each, scratch_bytes(*matmul, sizes));
    std::fill_n(&parts[prepared_.slot_count], threads, each);
    for (const ArgSort* sort : prepared_.sequence.sorts)
      parts.back() = std::max(parts.back(), shared_scratch_bytes(*sort, sizes, threads));
    return parts;
  }

  const PreparedProgram& prepared_;
  MappedCode code_;
  std::set<Weights*> saved_weights_;
};

class Cpu final : public Device {
 public:
  std::optional<std::string> why_it_cannot_run(const Target& target) const override {
    if (host_supports(target)) return std::nullopt;
    return fmt::format("the program was compiled for {}, which this CPU cannot run", target.name());
  }

  std::unique_ptr<const LoadedProgram> load(const PreparedProgram& prepared) const override {
    return std::make_unique<const CpuProgram>(prepared);
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes) const override {
    std::memmove(to, from, bytes);
  }
};

}  // namespace

const Device& device() {
  static constexpr Cpu kCpu;
  return kCpu;
}

}  // namespace pliant::runtime::cpu
