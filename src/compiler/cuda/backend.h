#pragma once

#include "compiler/backend.h"

namespace pliant::compiler::cuda {

/// The back end for NVIDIA's GPUs. docs/architecture.md has an outline of it.
const Backend& backend();

}  // namespace pliant::compiler::cuda
