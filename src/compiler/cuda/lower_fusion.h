#pragma once

#include "compiler/plan.h"

namespace pliant::compiler::cuda {

program::Steps lower_fusion(const Task& fusion, const Planning& planning);

}  // namespace pliant::compiler::cuda
