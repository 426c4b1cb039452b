#include "compiler/pipeline.h"

#include <array>

#include "compiler/backend.h"
#include "compiler/memory/ordering.h"
#include "compiler/memory/rematerialize.h"
#include "passes/decompose/decompose.h"
#include "passes/donate.h"
#include "passes/loops/batch_matmuls.h"
#include "passes/loops/simplify_loops.h"
#include "passes/shrink_matmuls.h"
#include "passes/simplify/simplify.h"
#include "passes/skip_eigenvectors.h"
#include "passes/types/expand_types.h"
#include "support/target/device_traits.h"

namespace pliant::compiler {
namespace {

void donate(ir::Function& function, const Options& options) {
  passes::donate(function, {.drop_results = options.drop_donated_results,
                            .share_passthroughs = options.alias_passthrough_params});
}

/// The loops that this pass makes have no trip count, which would cost a GPU far more than it
/// saves.
void batch_matmuls(ir::Function& function, const Options& options) {
  if (!options.target().traits().is_asynchronous) passes::batch_matmuls(function);
}

void decompose(ir::Function& function, const Options& options) {
  if (!options.target().traits().splits_scans) return passes::decompose(function);
  passes::decompose_without_trees(function);
}

/// These leave a simple function of few kinds of op, whatever the target.
constexpr std::array kFirstPasses = {
    Pass{"donate", donate},
    Pass{"expand_types", plain<passes::expand_types>},
    Pass{"simplify", plain<passes::simplify>, kOptional},
    Pass{"simplify_loops", plain<passes::simplify_loops>, kOptional},
    Pass{"skip_eigenvectors", plain<passes::skip_eigenvectors>, kOptional},
    Pass{"batch_products", batch_matmuls, kOptional},
    Pass{"shrink_products", plain<passes::shrink_matmuls>, kOptional},
    Pass{"decompose", decompose},
    Pass{"simplify", plain<passes::simplify>, kOptional},
};

/// These follow the back end's passes, which end with the ops grouped into kernels.
constexpr std::array kMemoryPasses = {
    Pass{"order", plain<order_readers_first>},
    Pass{"fit_memory", fit_memory},
};

}  // namespace

std::vector<Pass> pipeline(const Options& options) {
  std::vector<Pass> passes(kFirstPasses.begin(), kFirstPasses.end());
  std::ranges::copy(backend_for(options.target()).passes(), std::back_inserter(passes));
  std::ranges::copy(kMemoryPasses, std::back_inserter(passes));
  return passes;
}

}  // namespace pliant::compiler
