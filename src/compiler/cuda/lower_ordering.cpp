#include "compiler/cuda/lower_ordering.h"

#include "compiler/dispatch_steps.h"

namespace pliant::compiler::cuda {

program::ArgSort lower_arg_sort(const Task& sort, const Planning& planning) {
  return arg_sort_step(sort, planning.tables);
}

program::Compact lower_compact(const Task& compact, const Planning& planning) {
  return compact_step(compact, planning.tables);
}

}  // namespace pliant::compiler::cuda
