#include "compiler/dispatch_steps.h"

namespace pliant::compiler {

program::ArgSort arg_sort_step(const Task& sort, ProgramTables& tables) {
  const ir::Op& op = *sort.op;
  const std::span<const ir::Size> shape = op.operands[0]->shape();
  program::ArgSort step = {.indices = tables.address(sort.results[0]),
                           .rows = tables.size(shape::element_count(shape.first(shape.size() - 1))),
                           .length = tables.size(shape.back()),
                           .count = tables.size(op.size("count"))};
  for (size_t i = 0; i < op.operands.size(); ++i)
    step.keys.push_back({op.operands[i]->dtype(), tables.address(sort.operands[i])});
  return step;
}

program::Compact compact_step(const Task& compact, ProgramTables& tables) {
  return {.mask = tables.address(compact.operands[0]),
          .indices = tables.address(compact.results[0]),
          .length = tables.size(compact.op->operands[0]->shape()[0]),
          .count = tables.size(compact.op->size("count"))};
}

}  // namespace pliant::compiler
