#include "tests/cuda/harness.h"

#include <cstdlib>

#include <dlfcn.h>

#include "compiler/compiler.h"
#include "compiler/report/explain.h"
#include "ir/reference/interpreter.h"
#include "ir/text.h"
#include "runtime/device.h"
#include "runtime/memory/memory.h"
#include "support/error.h"

namespace pliant::test {

/// All these tests have LLVM check the IR that they make.
const int kVerifying = setenv("PLIANT_DEBUG_LLVM", "verify", 0);
namespace {

decltype(&cuEmulatorTakeCounters) find_counters() {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<decltype(&cuEmulatorTakeCounters)>(
      driver == nullptr ? nullptr : dlsym(driver, "cuEmulatorTakeCounters"));
}

const runtime::Device& gpu() { return runtime::device_for(DeviceKind::Cuda); }

std::vector<Tensor> on_gpu(std::span<const Tensor> tensors) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) copies.push_back(gpu().to_device(tensor));
  return copies;
}

}  // namespace

program::Program compile_for_gpu(std::string_view text, compiler::Options options) {
  options.device = DeviceKind::Cuda;
  return compiler::compile(ir::parse(text), options);
}

std::vector<Tensor> run_separately(const runtime::Executable& executable,
                                   std::span<const Tensor> arguments,
                                   const runtime::CallContext& context) {
  const auto allocator = [](size_t bytes) {
    return runtime::allocate(static_cast<int64_t>(bytes), runtime::Lifetime::Open);
  };
  return executable.run(arguments, allocator, context);
}

testing::AssertionResult matches_on_gpu(std::string_view text,
                                        const std::vector<shape::Bindings>& calls,
                                        Tolerance tolerance) {
  const ir::Function function = ir::parse(text);
  const runtime::Executable executable(compile_for_gpu(text));
  for (const shape::Bindings& sizes : calls) {
    const std::vector<Tensor> arguments = random_arguments(function, sizes);
    const std::vector<Tensor> expected = ir::interpret(function, arguments, sizes);
    testing::AssertionResult match = testing::AssertionSuccess();
    try {
      std::vector<Tensor> given = on_gpu(arguments);
      match = tensors_match(run_separately(executable, given), expected, tolerance);
      for (Tensor& argument : given) argument = gpu().to_host(argument);
      if (match && given != arguments)
        match = testing::AssertionFailure() << "it wrote an argument";
    } catch (const UserError& error) {
      match = testing::AssertionFailure() << error.what();
    }
    if (!match) {
      return match << fmt::format("\nat {} of\n{}\n{}", sizes, text,
                                  compiler::explain(executable.program()));
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_on_gpu_at(std::string_view text, const std::vector<int64_t>& sizes,
                                           Tolerance tolerance) {
  std::vector<shape::Bindings> calls;
  for (const int64_t n : sizes) calls.push_back({{"n", n}});
  return matches_on_gpu(text, calls, tolerance);
}

bool is_emulated() { return find_counters() != nullptr; }

EmulatorCounters take_counters() {
  internal_check(is_emulated(), "only the emulator has counters");
  EmulatorCounters counters{};
  find_counters()(&counters);
  return counters;
}

EmulatorCounters count_call(const runtime::Executable& executable,
                            std::span<const Tensor> arguments) {
  std::vector<Tensor> given = on_gpu(arguments);
  for (size_t i = 0; i < given.size(); ++i) {
    // The host reads an argument that is a size.
    if (executable.program().signature.parameters[i].value) given[i] = arguments[i];
  }
  gpu().record()->wait();
  take_counters();
  executable.run(given, {}, {.keeps_results_on_device = true});
  // The emulator runs and counts the work only when it is waited for.
  gpu().record()->wait();
  EmulatorCounters counters = take_counters();
  --counters.waits;
  return counters;
}

EmulatorCounters count_call(std::string_view text, const shape::Bindings& sizes) {
  return count_call(runtime::Executable(compile_for_gpu(text)),
                    random_arguments(ir::parse(text), sizes));
}

}  // namespace pliant::test
