#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/executable.h"

/// Where the time of a call goes, beside what the machine can do.
namespace pliant::profile {

/// What one step takes in one call, over all its runs.
struct StepTotals {
  std::string name, location;
  double runs = 0, seconds = 0, flops = 0, bytes = 0;
};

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
};

inline constexpr size_t kMostEvents = 200'000;

/// Calls the program again and again for about `seconds`, and at least four times. Nothing is
/// donated.
Profile measure(const runtime::Executable& executable, std::span<const Tensor> arguments,
                double seconds, void (*check_interrupt)() = nullptr);

}  // namespace pliant::profile
