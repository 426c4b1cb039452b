#include "compiler/cuda/lower_matmul.h"

#include "compiler/matmul_loops.h"

namespace pliant::compiler::cuda {

program::Matmul lower_matmul(const Task& dot, const Planning& planning) {
  return MatmulLoops(*dot.op, planning.facts).as_step(dot, planning.tables);
}

}  // namespace pliant::compiler::cuda
