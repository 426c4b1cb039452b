#pragma once

#include "compiler/plan.h"

namespace pliant::compiler::cuda {

program::ArgSort lower_arg_sort(const Task& sort, const Planning& planning);
program::Compact lower_compact(const Task& compact, const Planning& planning);

}  // namespace pliant::compiler::cuda
