#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

namespace pliant::test {

/// Choices that a seed repeats with any standard library, which its distributions do not.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % count); }
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool percent(int chance) { return below(100) < chance; }

  template <class Range>
  auto pick(const Range& items) {
    return *std::next(std::begin(items), below(std::ssize(items)));
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(std::ssize(items))];
  }

  std::vector<int64_t> permutation(int64_t count) {
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = 1; i < count; ++i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

  /// Some of the numbers below `count`, rising.
  std::vector<int64_t> subset(int64_t count, int chance = 50) {
    std::vector<int64_t> chosen;
    for (int64_t i = 0; i < count; ++i) {
      if (percent(chance)) chosen.push_back(i);
    }
    return chosen;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pliant::test
