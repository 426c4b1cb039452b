#pragma once

#include "compiler/plan.h"

namespace pliant::compiler::cuda {

program::Matmul lower_matmul(const Task& dot, const Planning& planning);

}  // namespace pliant::compiler::cuda
