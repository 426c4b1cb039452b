#include "compiler/compiler.h"

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "compiler/chaining.h"
#include "compiler/disk_cache.h"
#include "compiler/dump.h"
#include "compiler/explain.h"
#include "compiler/fitting.h"
#include "compiler/kernel_cache.h"
#include "compiler/ordering.h"
#include "compiler/plan.h"
#include "ir/rewrite.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "kernel/generalize.h"
#include "library/targets.h"
#include "passes/donate.h"
#include "passes/passes.h"
#include "support/error.h"

namespace pliant::compiler {
namespace {

/// A pass that has no options.
template <void (*pass)(ir::Function&)>
void plain(ir::Function& function, const Options& /*options*/) {
  pass(function);
}

void donate(ir::Function& function, const Options& options) {
  passes::donate(function, {.drop_results = options.drop_donated_results,
                            .share_passthroughs = options.alias_passthrough_params});
}

constexpr bool kOptional = true;

constexpr std::array kPipeline = {
    Pass{"donate", donate},
    Pass{"expand_types", plain<passes::expand_types>},
    Pass{"simplify", plain<passes::simplify>, kOptional},
    Pass{"simplify_loops", plain<passes::simplify_loops>, kOptional},
    Pass{"batch_products", plain<passes::batch_products>, kOptional},
    Pass{"shrink_products", plain<passes::shrink_products>, kOptional},
    Pass{"decompose", plain<passes::decompose>},
    Pass{"simplify", plain<passes::simplify>, kOptional},
    Pass{"select_products", plain<passes::select_products>},
    Pass{"simplify", plain<passes::simplify>, kOptional},
    Pass{"fuse", plain<passes::fuse>},
    Pass{"chain", plain<chain>, kOptional},
    Pass{"order", plain<order_readers_first>},
    Pass{"fit_memory", fit_memory},
};

constexpr size_t kKernelCacheBytes = size_t{64} << 20;

KernelCache& kernel_cache() {
  // Never destroyed, since another thread may still compile while the process exits.
  static auto* const cache = new KernelCache(kKernelCacheBytes);
  return *cache;
}

kernel::Generalizer* generalizer() {
  static auto* const generalizer = new kernel::Generalizer();
  return generalizer;
}

/// The values of `PLIANT_DEBUG`. Each does all that those before it do.
enum class Debug : uint8_t {
  Off,
  Times,    ///< prints the time of each phase, and verifies the IR after each pass
  Ir,       ///< prints the IR before and after each pass, and the plan
  Kernels,  ///< prints each kernel
};

Debug debug_level() {
  const char* value = std::getenv("PLIANT_DEBUG");
  const std::string_view text = value == nullptr || *value == '\0' ? "0" : value;
  if (text.size() != 1 || text < "0" || text > "3") {
    fail("PLIANT_DEBUG is 0, 1, 2 or 3, not {:?}", text);
  }
  return static_cast<Debug>(text[0] - '0');
}

template <class Work>
void run_phase(std::string_view name, Debug debug, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  if (debug >= Debug::Times) fmt::print(stderr, "pliant: {:<16}{:9.2f} ms\n", name, time.count());
}

void check_call_targets(const ir::Function& function) {
  ir::walk(function.body, [](const ir::Op& op) {
    if (op.code != ir::OpCode::CustomCall || library::has_target(op.text("target"))) return;
    fail(ErrorKind::Unsupported,
         "the custom call {:?}{} is not supported: no typed FFI handler has that name",
         op.text("target"), op.location != nullptr ? " at " + *op.location : "");
  });
}

void verify_after(const Pass& pass, const ir::Function& function) {
  try {
    ir::verify(function);
  } catch (const UserError& error) {
    internal_error(fmt::format("the pass {} left invalid IR: {}", pass.name, error.what()));
  }
}

}  // namespace

std::span<const Pass> pipeline() { return kPipeline; }

runtime::Program compile(ir::Function function, const Options& options) {
  const Debug debug = debug_level();
  const Target target = options.target();

  run_phase("verify", debug, [&] { ir::verify(function); });
  check_call_targets(function);
  if (debug >= Debug::Ir) fmt::print(stderr, "{}\n", ir::print(function));
  const Dump dump(options.dump, function.name);
  const auto text = [&] { return ir::print(function); };
  dump.write("before_optimizations", text);
  for (size_t position = 0; position < kPipeline.size(); ++position) {
    const Pass& pass = kPipeline[position];
    if (pass.is_optional && options.run_backend_only) continue;
    run_phase(pass.name, debug, [&] { pass.run(function, options); });
    dump.write_after_pass(position, pass.name, text);
    if (debug >= Debug::Ir) fmt::print(stderr, "{}\n", ir::print(function));
    if (debug >= Debug::Times) verify_after(pass, function);
  }
  dump.write("after_optimizations", text);

  Plan planned;
  run_phase("plan", debug, [&] {
    planned = plan(function, target, options.adaptive_kernels ? generalizer() : nullptr);
  });
  if (options.deduplicate_hlo) merge_equal_constants(planned.program);
  limit_memory(planned.program, options);
  if (debug >= Debug::Kernels) {
    for (size_t i = 0; i < planned.kernels.size(); ++i) {
      fmt::print(stderr, "kernel{} {}\n{}\n", i, planned.kernels[i].name, planned.kernels[i].key);
    }
  }

  run_phase("generate", debug, [&] {
    planned.program.kernels = kernel_cache().get(planned.kernels, target, cache_directory());
  });
  if (debug >= Debug::Ir) fmt::print(stderr, "{}\n", explain(planned.program));
  dump.write("plan", [&] { return explain(planned.program); });
  return std::move(planned.program);
}

Stats stats() { return kernel_cache().stats(); }

}  // namespace pliant::compiler
