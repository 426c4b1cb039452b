#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tune/random.h"

namespace pliant::tune {

/// A sum of shallow regression trees, each fitted to what those before it have left.
class CostModel {
 public:
  using Features = std::vector<float>;

  /// Predicts 0 for everything.
  CostModel() = default;
  CostModel(std::span<const Features> rows, std::vector<float> targets, Random& random);

  double predict(const Features& features) const;

 private:
  struct Node {
    int32_t feature = -1;  ///< none for a leaf
    float value = 0;       ///< a leaf's part of the sum, or the most that goes to `left`
    uint32_t left = 0;     ///< The other child follows it.
  };
  class Fitting;

  double mean_ = 0;
  std::vector<uint32_t> roots_;
  std::vector<Node> nodes_;
};

}  // namespace pliant::tune
