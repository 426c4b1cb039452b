#pragma once

#include <span>
#include <string>
#include <vector>

#include "shape/signature.h"
#include "support/tensor.h"

namespace pliant::cli {

/// Arguments to time a program with: f32 and f64 are random in [0, 1), and all else is 0. `sizes`
/// are texts like `n=100`, and a symbol that has none is 256.
std::vector<Tensor> sample_arguments(const shape::Signature& signature,
                                     std::span<const std::string> sizes);

}  // namespace pliant::cli
