#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <vector>

/// Comparing speeds on a noisy machine.
namespace pliant::tune {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Time = std::chrono::time_point<Clock, Seconds>;

inline double seconds_since(Time start) { return Seconds(Clock::now() - start).count(); }

/// The logarithm of one time over another, and its standard error.
struct Ratio {
  double log = 0, error = 0;
};

/// Even one round shows that an entry with this logarithm has lost.
inline constexpr double kHopeless = 0.3;

/// Runs an entry once, and gives the seconds of each of its parts.
using Timer = std::function<std::vector<double>(size_t entry)>;

/// Runs the entries in turn, forwards and backwards, until each is clearly slower than the leader
/// or level with it in all parts that matter. Entry 0 is the incumbent, and is in each round. No
/// round but the first starts after `end`.
///
/// Gives each entry's time over the incumbent's, by part and then by entry.
std::vector<std::vector<Ratio>> race(size_t entries, const std::vector<bool>& part_matters,
                                     const Timer& time, Time end);

double median(std::vector<double> values);
/// Of ratios that are independent of each other.
Ratio mean(std::span<const double> logs);

}  // namespace pliant::tune
