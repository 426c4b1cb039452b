#include "compiler/cuda/backend.h"

#include <array>

#include "compiler/cuda/lower_fusion.h"
#include "compiler/cuda/lower_matmul.h"
#include "compiler/cuda/lower_ordering.h"
#include "compiler/cuda/routines.h"
#include "passes/arg_extrema.h"
#include "passes/cuda/parallelize_scans.h"
#include "passes/cuda/parallelize_scatters.h"
#include "passes/fusion/fuse.h"
#include "passes/matmuls/imply_padding.h"
#include "passes/matmuls/select_matmuls.h"
#include "passes/simplify/simplify.h"
#include "passes/split_reductions.h"

namespace pliant::compiler::cuda {
namespace {

using ir::OpCode;

constexpr std::array kPasses = {
    Pass{"select_products", for_device<passes::select_matmuls>},
    Pass{"pack_arg_extrema", plain<passes::pack_arg_extrema>, kOptional},
    Pass{"parallelize_scatters", plain<passes::cuda::parallelize_scatters>},
    Pass{"simplify", plain<passes::simplify>, kOptional},
    Pass{"split_reductions", for_device<passes::split_reductions>},
    Pass{"parallelize_scans", plain<passes::cuda::parallelize_scans>},
    Pass{"imply_padding", plain<passes::imply_padding>, kOptional},
    Pass{"fuse", for_device<passes::fuse>},
};

class CudaLowering : public Lowering {
 public:
  explicit CudaLowering(const Planning& planning) : planning_(planning) {}

  program::Steps lower(const Task& task) override {
    if (task.is(OpCode::Fusion)) return lower_fusion(task, planning_);
    if (task.is(OpCode::Dot)) return {{lower_matmul(task, planning_)}};
    if (task.is(OpCode::ArgSort)) return {{lower_arg_sort(task, planning_)}};
    return {{lower_compact(task, planning_)}};
  }

  std::optional<program::Launch> fuse_loop(const Task& loop) override {
    return cuda::fuse_loop(loop, planning_);
  }
  std::optional<program::Launch> fuse_choice(const Task& choice) override {
    return cuda::fuse_choice(choice, planning_);
  }
  /// The host queues the iterations of any other loop one after another.
  void parallelize(const Task& /*loop*/, program::While& /*step*/) override {}

 private:
  const Planning& planning_;
};

class CudaBackend : public Backend {
 public:
  std::span<const Pass> passes() const override { return kPasses; }

  std::unique_ptr<Lowering> start_lowering(const Planning& planning) const override {
    return std::make_unique<CudaLowering>(planning);
  }

  double peak_flops(int /*threads*/) const override { return 0; }
};

}  // namespace

const Backend& backend() {
  // It is never destroyed, since another thread may still compile while the process exits.
  static const auto* const backend = new CudaBackend();
  return *backend;
}

}  // namespace pliant::compiler::cuda
