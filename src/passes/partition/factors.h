#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ir/sharding.h"

/// Along which axes the work of each op can be divided.
namespace pliant::passes {

/// As in an einsum, axes with one label are cut alike. A label that the results lack is reduced.
struct Factors {
  static constexpr int64_t kWhole = -1;

  std::vector<ir::Axes> operands;
  ir::Axes results;  ///< empty if all of each result is whole
  ir::OpCode monoid = ir::OpCode::Add;
  /// The operand that a reduction starts from, which must count only once.
  std::optional<size_t> seed;
};

/// Not for a Reshape, nor for control flow.
Factors factors_of(const ir::Op& op);

/// As much of the operand's sharding as survives a reshape, and what it becomes.
std::pair<ir::Sharding, ir::Sharding> through_reshape(ir::Sharding sharding, const ir::Shape& from,
                                                      const ir::Shape& to);

}  // namespace pliant::passes
