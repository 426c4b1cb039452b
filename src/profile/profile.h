#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/executable.h"

/// The profiler behind `pliant bench`. It times each step of a call through the runtime's observer,
/// and counts the step's FLOPs and bytes from the plan. report.h sets those beside the machine's
/// peaks (peaks.h), which shows whether a step is bound by arithmetic, by memory or by neither.
namespace pliant::profile {

/// What one step takes in one call, over all its runs.
struct StepTotals {
  std::string name, location;
  double runs = 0, seconds = 0, flops = 0, bytes = 0;
};

/// One run of a step on one thread, for a timeline.
struct Event {
  size_t step = 0;
  int thread = 0;
  double start = 0, seconds = 0;  ///< from the start of the call
};

struct Profile {
  std::string name;
  int calls = 0;
  double seconds = 0;             ///< of the median call, while nothing is timed within it
  std::vector<StepTotals> steps;  ///< in the order of their first runs
  std::vector<Event> events;      ///< of one call, up to `kMostEvents` for each thread
  DeviceKind device = DeviceKind::Cpu;
};

inline constexpr size_t kMostEvents = 200'000;

/// Calls the program repeatedly for about `seconds`, and at least four times. Observed calls
/// alternate with plain ones, so the time of a whole call has none of the observer's overhead.
/// Nothing is donated. On a GPU, a call starts with its arguments there, and ends when its results
/// are complete there.
Profile measure(const runtime::Executable& executable, std::span<const Tensor> arguments,
                double seconds, runtime::CallContext context = {});

}  // namespace pliant::profile
