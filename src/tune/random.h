#pragma once

#include <cstddef>
#include <random>
#include <vector>

namespace pliant::tune {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  double fraction() { return std::uniform_real_distribution<double>()(engine_); }
  bool chance(double probability) { return fraction() < probability; }
  size_t below(size_t count) { return engine_() % count; }

  template <class T>
  const T& one_of(const std::vector<T>& items) {
    return items[below(items.size())];
  }

  /// In proportion to each item's `weight`.
  template <class T>
  const T& weighted(const std::vector<T>& items) {
    double left = 0;
    for (const T& item : items) left += item.weight;
    left *= fraction();
    for (const T& item : items) {
      left -= item.weight;
      if (left < 0) return item;
    }
    return items.back();
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pliant::tune
