#pragma once

#include <span>

#include "support/tensor.h"

namespace pliant::tune {

/// Whether two schedules' results differ by no more than the order of sums explains. Floats are
/// judged against the largest of their array, and all else must be equal.
bool agree(std::span<const Tensor> results, std::span<const Tensor> expected);

bool has_nan(std::span<const Tensor> results);

}  // namespace pliant::tune
