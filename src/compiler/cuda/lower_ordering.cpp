#include "compiler/cuda/lower_ordering.h"

#include <fmt/ranges.h>

#include "codegen/cuda/comparator.h"
#include "compiler/cuda/prebuilt/request.h"
#include "compiler/dispatch_steps.h"
#include "kernel/lower.h"
#include "runtime/cuda/arg_sort.h"
#include "support/embedded.h"
#include "support/error.h"

namespace pliant::compiler::cuda {

PLIANT_EMBEDDED(sort_tiles_32)
PLIANT_EMBEDDED(sort_tiles_64)
PLIANT_EMBEDDED(sort_tiles_bitcode)
PLIANT_EMBEDDED(merge_runs_32)
PLIANT_EMBEDDED(merge_runs_64)
PLIANT_EMBEDDED(merge_runs_bitcode)
PLIANT_EMBEDDED(compact)

namespace {

namespace ordering = runtime::cuda::ordering;

/// One kernel of a sort, in each form that the build has made of it.
struct SortKernel {
  std::string_view name;
  std::string_view ptx_32, ptx_64;
  std::string_view bitcode;  ///< It lacks a comparator.
};

/// In the order of `ArgSort::modules`. The merges are left out if no call can need them.
std::vector<SortKernel> kernels_of(const ir::Op& sort, const program::ArgSort& step,
                                   const shape::Facts& facts) {
  std::vector<SortKernel> kernels = {
      {"sort of tiles", sort_tiles_32(), sort_tiles_64(), sort_tiles_bitcode()}};
  const bool is_short = facts.prove_at_most(sort.operands[0]->shape().back(), ordering::kTile);
  // Of the sorts by several words, all but the last keep whole rows.
  const bool is_one_sort = !sort.regions.empty() || runtime::cuda::fit_in_word(step.keys);
  const bool keeps_few =
      is_one_sort && facts.prove_at_most(sort.size("count"), runtime::cuda::kLargestSmallCount);
  if (!is_short && !keeps_few)
    kernels.push_back({"merge of runs", merge_runs_32(), merge_runs_64(), merge_runs_bitcode()});
  return kernels;
}

void add_integer_kernels(program::ArgSort& step, std::span<const SortKernel> kernels,
                         ProgramTables& tables) {
  const int bits = 8 * runtime::cuda::word_bytes(step);
  for (const SortKernel& kernel : kernels) {
    step.modules.push_back(prebuilt::request(fmt::format("{} of {} bits", kernel.name, bits),
                                             bits == 32 ? kernel.ptx_32 : kernel.ptx_64, tables));
  }
}

void add_comparator_kernels(program::ArgSort& step, std::span<const SortKernel> kernels,
                            const ir::Block& region, const Planning& planning) {
  const kernel::Call call = kernel::lower_comparator(region, planning.facts);
  if (step.keys.size() + call.sizes.size() > ordering::ComparatorArguments::kCapacity) {
    fail(ErrorKind::Unsupported,
         "a sort's comparator reads {} arrays and sizes, and on a GPU it may read at most {}",
         step.keys.size() + call.sizes.size(), ordering::ComparatorArguments::kCapacity);
  }
  codegen::cuda::Comparator comparator = {.kernel = call.kernel,
                                          .shifts = runtime::cuda::shifts_in_word(step.keys)};
  std::string key = print(call.kernel);
  for (const program::ArgSort::Key& sort_key : step.keys) {
    comparator.keys.push_back(sort_key.dtype);
    key += fmt::format(" {}", name(sort_key.dtype));
  }
  for (const SortKernel& kernel : kernels) {
    const std::string name = fmt::format("{} by a comparator", kernel.name);
    const auto generate = [bitcode = kernel.bitcode, comparator, target = planning.target] {
      return codegen::cuda::compile_with_comparator(bitcode, comparator, target);
    };
    step.modules.push_back(planning.tables.kernel({name, name + key, generate}));
  }
  step.comparator = step.modules.front();
  step.comparator_sizes = planning.tables.sizes(call.sizes);
}

}  // namespace

program::ArgSort lower_arg_sort(const Task& sort, const Planning& planning) {
  const ir::Op& op = *sort.op;
  program::ArgSort step = arg_sort_step(sort, planning.tables);
  const std::vector<SortKernel> kernels = kernels_of(op, step, planning.facts);
  if (op.regions.empty()) {
    add_integer_kernels(step, kernels, planning.tables);
  } else {
    add_comparator_kernels(step, kernels, op.regions[0], planning);
  }
  return step;
}

program::Compact lower_compact(const Task& compaction, const Planning& planning) {
  program::Compact step = compact_step(compaction, planning.tables);
  step.modules = {prebuilt::request("compaction", compact(), planning.tables)};
  return step;
}

}  // namespace pliant::compiler::cuda
