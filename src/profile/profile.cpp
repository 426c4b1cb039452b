#include "profile/profile.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "compiler/report/analysis.h"
#include "compiler/report/explain.h"
#include "runtime/device.h"
#include "runtime/observer.h"
#include "runtime/sizes/size_solver.h"

namespace pliant::profile {
namespace {

using Clock = runtime::Observer::Clock;
using program::Step;

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

/// Collects the timings of steps. Each thread has a log of its own, so none takes a lock.
class Recorder : public runtime::Observer {
 public:
  struct alignas(128) Log {
    std::unordered_map<const Step*, StepTotals> totals;
    std::vector<Timing> timings;
  };

  Recorder(const program::Program& program, shape::Bindings symbols)
      : logs(threads()), program_(program), symbols_(std::move(symbols)) {}

  void record(const Timing& timing, std::span<const int64_t> sizes) override {
    if (std::holds_alternative<program::Chain>(timing.step->action)) return;
    Log& log = logs[timing.thread];
    StepTotals& totals = log.totals[timing.step];
    if (!is_counting) {
      totals.seconds += seconds_between(timing.start, timing.end) / timing.threads;
      if (log.timings.size() < kMostEvents) log.timings.push_back(timing);
      return;
    }
    if (const auto* definition = std::get_if<program::DefineSize>(&timing.step->action)) {
      symbols_[to_string(program_.sizes[definition->symbol])] = sizes[definition->symbol];
    }
    const program::Cost cost = compiler::cost_of(*timing.step, program_);
    const auto work = [&](const shape::Size& size) {
      return timing.work * static_cast<double>(evaluate(size, symbols_));
    };
    totals.runs += timing.work;
    totals.flops += work(cost.flops) + work(cost.transcendentals);
    totals.bytes += work(cost.bytes_accessed);
  }

  /// Counting the work takes long enough to disturb the caches, so it has a call of its own.
  bool is_counting = true;
  std::vector<Log> logs;

 private:
  const program::Program& program_;
  shape::Bindings symbols_;
};

/// The arguments in the device's memory, so that no call is charged for copying them there. Those
/// that are sizes stay on the host, which reads them.
std::vector<Tensor> placed_on(const runtime::Device& device, const shape::Signature& signature,
                              std::span<const Tensor> arguments) {
  std::vector<Tensor> placed;
  for (const Tensor& argument : arguments) {
    const bool is_size = signature.parameters[placed.size()].value.has_value();
    placed.push_back(is_size ? argument : device.to_device(argument));
  }
  return placed;
}

}  // namespace

Profile measure(const runtime::Executable& executable, std::span<const Tensor> arguments,
                double seconds, runtime::CallContext context) {
  const program::Program& program = executable.program();
  const shape::Bindings symbols = runtime::symbols_of_call(program.signature, arguments);
  const runtime::Device& device = runtime::device_for(program.target.device());
  const std::vector<Tensor> placed = placed_on(device, program.signature, arguments);
  Recorder recorder(program, symbols);
  context.keeps_results_on_device = true;
  Clock::time_point start;
  const auto call = [&](runtime::Observer* observer) {
    if (context.check_interrupt != nullptr) context.check_interrupt();
    context.observer = observer;
    start = Clock::now();
    executable.run(placed, {}, context);
    if (const auto end = device.record()) end->wait();
    return seconds_between(start, Clock::now());
  };
  call(nullptr);
  call(&recorder);
  recorder.is_counting = false;

  std::vector<double> times;
  for (double spent = 0; times.empty() || spent < seconds;) {
    spent += times.emplace_back(call(nullptr));
    for (Recorder::Log& log : recorder.logs) log.timings.clear();
    spent += call(&recorder);
  }
  std::ranges::sort(times);

  Profile profile{program.name, static_cast<int>(times.size()), times[times.size() / 2]};
  profile.device = program.target.device();
  std::unordered_map<const Step*, size_t> positions;
  const auto position_of = [&](const Step* step) {
    const auto [entry, is_new] = positions.try_emplace(step, profile.steps.size());
    if (is_new)
      profile.steps.push_back({compiler::title_of(*step, program, symbols), step->location});
    return entry->second;
  };
  for (const Recorder::Log& log : recorder.logs) {
    for (const runtime::Observer::Timing& timing : log.timings) {
      profile.events.push_back({position_of(timing.step), timing.thread,
                                seconds_between(start, timing.start),
                                seconds_between(timing.start, timing.end)});
    }
    for (const auto& [step, part] : log.totals) {
      const size_t position = position_of(step);
      StepTotals& totals = profile.steps[position];
      totals.runs += part.runs;
      totals.seconds += part.seconds / profile.calls;
      totals.flops += part.flops;
      totals.bytes += part.bytes;
    }
  }
  return profile;
}

}  // namespace pliant::profile
