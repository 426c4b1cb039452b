#include "compiler/cuda/lower_matmul.h"

#include <limits>

#include "compiler/cuda/prebuilt/matmul/modules.h"
#include "compiler/cuda/prebuilt/request.h"
#include "compiler/matmul_loops.h"
#include "ir/matmuls/precision.h"
#include "runtime/cuda/matmul/plan.h"
#include "support/error.h"

namespace pliant::compiler::cuda {
namespace {

namespace matmul = runtime::cuda::matmul;
using matmul::Module;

/// What is known of the product of some extents.
struct Count {
  Count(const MatmulLoops::Axes& axes, const shape::Facts& facts) {
    const shape::Bounds bounds = facts.bounds(MatmulLoops::count(axes));
    least = static_cast<double>(bounds.low.value_or(0));
    if (bounds.high) most = static_cast<double>(*bounds.high);
  }

  double least, most = std::numeric_limits<double>::infinity();
};

/// The modules that `matmul::plan` may choose at some size.
std::vector<Module> possible_modules(const MatmulLoops& loops, std::string_view precision,
                                     const Planning& planning) {
  const shape::Facts& facts = planning.facts;
  MatmulLoops::Axes batch_axes, column_axes = {loops.columns};
  for (const MatmulLoops::Axis& axis : loops.batch)
    (axis.a == 0 ? column_axes : batch_axes).push_back(axis);
  const Count batch(batch_axes, facts), rows(loops.rows, facts), columns(column_axes, facts),
      k(loops.k, facts);

  std::vector<Module> modules;
  if (loops.borders.empty() && loops.rows.size() <= 1 && loops.k.size() <= 1) {
    constexpr int kFew = matmul::FewRows::kMostRows;
    const bool is_adaptive = planning.scheduling.generalizer != nullptr;
    if (!is_adaptive && rows.most <= kFew) return {Module::FewRows};
    if (is_adaptive || rows.least <= kFew || Count({loops.columns}, facts).least <= kFew)
      modules.push_back(Module::FewRows);
  }
  const bool may_be_large =
      loops.a_dtype != DType::F64 &&
      matmul::may_suit_large_tiles(batch.most, rows.most, columns.most, k.most);
  const auto add_tiles = [&](Module small, Module large) {
    modules.push_back(small);
    if (may_be_large) modules.push_back(large);
  };
  const bool may_be_tf32 = !precision.empty() && batch.most * rows.most * columns.most * k.most >=
                                                     matmul::kLeastTf32Multiplications;
  const bool is_tf32 = precision == ir::kTf32Precision;
  if (!is_tf32) add_tiles(Module::SmallTiles, Module::LargeTiles);
  if (is_tf32 || may_be_tf32) add_tiles(Module::SmallTf32Tiles, Module::LargeTf32Tiles);
  return modules;
}

program::KernelId request(Module module, DType dtype, ProgramTables& tables) {
  const auto [name, ptx] = prebuilt::matmul_module(module, dtype);
  return prebuilt::request(name, ptx, tables);
}

}  // namespace

program::Matmul lower_matmul(const Task& dot, const Planning& planning) {
  const MatmulLoops loops(*dot.op, planning.facts);
  if (loops.a_dtype != loops.b_dtype) internal_error("a GPU multiplies operands of one type");
  const std::string_view precision =
      loops.a_dtype == DType::F32 ? std::string_view(dot.op->text("precision")) : "";

  program::Matmul step = loops.as_step(dot, planning.tables);
  step.may_use_tf32 = !precision.empty();
  step.modules.assign(matmul::kModules, request(Module::AddParts, loops.a_dtype, planning.tables));
  for (const Module module : possible_modules(loops, precision, planning))
    step.modules[static_cast<size_t>(module)] = request(module, loops.a_dtype, planning.tables);
  return step;
}

}  // namespace pliant::compiler::cuda
