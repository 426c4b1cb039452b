#include "compiler/compiler.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <unordered_map>
#include <utility>

#include "compiler/cache/disk_cache.h"
#include "compiler/cache/kernel_cache.h"
#include "compiler/dump.h"
#include "compiler/memory/rematerialize.h"
#include "compiler/plan.h"
#include "compiler/report/explain.h"
#include "ir/rewrite.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "kernel/generalize.h"
#include "library/targets.h"
#include "passes/batch_symbol.h"
#include "support/error.h"
#include "support/target/dot_instructions.h"

namespace pliant::compiler {
namespace {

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

Options retargeted(Options options, Isa isa, Extensions extensions) {
  options.isa = isa;
  options.extensions = extensions;
  options.device.reset();
  options.keeps_packed_arguments = false;
  options.searches = options.searches && host_supports(options.target());
  return options;
}

/// Whether the function has a value that is narrower than a word. No other gets a dot instruction.
bool has_narrow_values(const ir::Function& function) {
  const auto is_narrow_number = [](const auto& value) {
    return value->dtype() != DType::Bool && byte_width(value->dtype()) < kWordBytes;
  };
  bool found = std::ranges::any_of(function.body.arguments, is_narrow_number);
  ir::walk(function.body,
           [&](const ir::Op& op) { found |= std::ranges::any_of(op.results, is_narrow_number); });
  return found;
}

/// Stores constants that have the same bytes only once.
void merge_equal_constants(program::Program& program) {
  const std::vector<Tensor> constants = std::exchange(program.constants, {});
  std::unordered_map<std::string_view, uint32_t> indices;
  for (program::Buffer& buffer : program.buffers) {
    if (buffer.kind != program::Buffer::Kind::Constant) continue;
    const Tensor& constant = constants[buffer.index];
    const std::string_view bytes(reinterpret_cast<const char*>(constant.data.get()),
                                 constant.byte_count());
    const auto [entry, is_new] = indices.try_emplace(bytes, program.constants.size());
    if (is_new) program.constants.push_back(constant);
    buffer.index = entry->second;
  }
}

void verify_after(const Pass& pass, const ir::Function& function) {
  try {
    ir::verify(function);
  } catch (const UserError& error) {
    internal_error(fmt::format("the pass {} left invalid IR: {}", pass.name, error.what()));
  }
}

}  // namespace

Compilation::Compilation(ir::Function function, Options options)
    : options_(std::move(options)),
      target_(options_.target()),
      function_(std::move(function)),
      dump_(options_.dump, function_.name) {
  const Debug debug = debug_level();
  run_phase("verify", debug, [&] { ir::verify(function_); });
  check_call_targets(function_);
  run_phase("batch_symbol", debug, [&] { batch_symbol_ = passes::batch_symbol(function_); });
  run_phase("keep_source", debug, [&] { source_ = ir::clone(function_); });
  run_passes();
}

void Compilation::run_passes() {
  const Debug debug = debug_level();
  if (debug >= Debug::Ir) fmt::print(stderr, "{}\n", ir::print(function_));
  const auto text = [&] { return ir::print(function_); };
  dump_.write("before_optimizations", text);
  const std::vector<Pass> passes = pipeline(options_);
  for (size_t position = 0; position < passes.size(); ++position) {
    const Pass& pass = passes[position];
    if (pass.is_optional && options_.run_backend_only) continue;
    run_phase(pass.name, debug, [&] { pass.run(function_, options_); });
    dump_.write_after_pass(position, pass.name, text);
    if (debug >= Debug::Ir) fmt::print(stderr, "{}\n", ir::print(function_));
    if (debug >= Debug::Times) verify_after(pass, function_);
  }
  dump_.write("after_optimizations", text);
}

Compilation::Compilation(const Compilation& other, Isa isa, Extensions extensions)
    : options_(retargeted(other.options_, isa, extensions)),
      target_(options_.target()),
      batch_symbol_(other.batch_symbol_),
      dump_(options_.dump, other.function_.name) {
  const std::scoped_lock lock(other.mutex_);
  source_ = ir::clone(other.source_);
  const bool has_same_passes =
      target_.device() == other.target_.device() && !has_narrow_values(source_);
  function_ = ir::clone(has_same_passes ? other.function_ : source_);
  if (!has_same_passes) run_passes();
}

ResultKey Compilation::key_of(const TunableStep& tunable) const {
  return {machine_name(target_) + (options_.naive_schedules ? "/naive" : ""), tunable.kind,
          tunable.structure};
}

Chooser Compilation::choices_from(const Results& results) const {
  return [this, &results](const TunableStep& tunable) {
    const auto found = results.find(key_of(tunable));
    return found == results.end() ? std::vector<Choice>() : choices_of(found->second, tunable);
  };
}

Chooser Compilation::cached_choices() const {
  std::shared_ptr<const Results> results = cached_results(cache_directory());
  if (!results || options_.optimization_level < 2) return {};
  return [this, results = std::move(results)](const TunableStep& tunable) {
    return choices_from(*results)(tunable);
  };
}

program::Program Compilation::generate(const Chooser& chooser) const {
  program::Program program = generate(chooser, cache_directory());
  if (debug_level() >= Debug::Ir) fmt::print(stderr, "{}\n", explain(program));
  dump_.write("plan", [&] { return explain(program); });
  return program;
}

program::Program Compilation::generate_trial(const Chooser& chooser) const {
  return generate(chooser, {});
}

program::Program Compilation::generate(const Chooser& chooser,
                                       const std::filesystem::path& cache) const {
  const std::scoped_lock lock(mutex_);
  const Debug debug = debug_level();
  const Scheduling scheduling{options_.adaptive_kernels ? generalizer() : nullptr, chooser,
                              options_.naive_schedules};
  KernelCache::Batch kernels(kernel_cache(), target_, cache);
  const auto order = [&, id = 0](const KernelRequest& request) mutable {
    if (debug >= Debug::Kernels)
      fmt::print(stderr, "kernel{} {}\n{}\n", id++, request.name, request.key);
    kernels.add(request);
  };
  program::Program program;
  run_phase("plan", debug, [&] { program = plan(function_, target_, order, scheduling); });
  if (options_.deduplicate_hlo) merge_equal_constants(program);
  limit_memory(program, options_);
  // The signature is asked again, since the passes may have paired an argument with a result.
  if (!batch_symbol_.empty() && program.signature.is_divided_by(batch_symbol_))
    program.batch_symbol = batch_symbol_;
  run_phase("generate", debug, [&] { program.kernels = std::move(kernels).collect(); });
  return program;
}

program::Program compile(ir::Function function, const Options& options) {
  const Compilation compilation(std::move(function), options);
  return compilation.generate(compilation.cached_choices());
}

Stats stats() { return kernel_cache().stats(); }

}  // namespace pliant::compiler
