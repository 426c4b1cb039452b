#include "tests/compiler/programs.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "compiler/cache/kernel_cache.h"
#include "compiler/compiler.h"
#include "compiler/plan.h"
#include "compiler/report/explain.h"
#include "ir/reference/interpreter.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/fusion/fuse.h"
#include "runtime/executable.h"
#include "support/hash.h"
#include "tests/compiler/guarded_memory.h"
#include "tests/testing/random.h"
#include "tests/testing/tensors.h"

namespace pliant::compiler::test {

using pliant::test::Flush;
using pliant::test::random_arguments;
using pliant::test::tensors_match;

std::vector<Options> runnable_options() {
  std::vector<Options> all;
  if (host_supports(Isa::Sse2)) all.push_back({.isa = Isa::Sse2, .vector_bits = 128});
  for (const Isa isa : {Isa::Avx2, Isa::Avx512, Isa::Neon}) {
    for (const int bits : {128, 256, 512}) {
      if (host_supports(isa)) all.push_back({.isa = isa, .vector_bits = bits});
    }
  }
  return all;
}

program::Program compile_as_written(std::string_view text) {
  static KernelCache cache(size_t{1} << 26);
  ir::Function function = ir::parse(text);
  ir::verify(function);
  const Target target = Options().target();
  passes::fuse(function, target.traits());
  ir::verify(function);
  KernelCache::Batch kernels(cache, target, "");
  program::Program program =
      plan(function, target, [&](const KernelRequest& request) { kernels.add(request); });
  program.kernels = std::move(kernels).collect();
  return program;
}

program::Program compile_text(std::string_view text) { return compile(ir::parse(text)); }

program::Program compile_with_random_schedules(ir::Function function, const Options& options,
                                               uint64_t seed) {
  pliant::test::Random random(seed);
  const auto draw = [&](StepKind kind) {
    Settings settings;
    for (const Knob& knob : knobs_of(kind))
      settings.push_back(random.percent(25) ? 0 : random.pick(knob.values));
    return settings;
  };
  return Compilation(std::move(function), options).generate_trial([&](const TunableStep& tunable) {
    return std::vector<Choice>{
        {{{tunable.sizes.back(), 0, 1 << random.below(16)}}, draw(tunable.kind)},
        {{}, draw(tunable.kind)}};
  });
}

testing::AssertionResult matches_interpreter(std::string_view text,
                                             const std::vector<int64_t>& sizes) {
  const ir::Function function = ir::parse(text);
  for (const auto compiler : {compile_as_written, compile_text}) {
    const runtime::Executable executable(compiler(text));
    for (const int64_t n : sizes) {
      const shape::Bindings bindings = {{"n", n}};
      const std::vector<Tensor> arguments = random_arguments(function, bindings, n);
      const std::vector<Tensor> expected = ir::interpret(function, arguments, bindings);
      testing::AssertionResult match = tensors_match(executable.run(arguments), expected);
      // A second run shows whether the first wrote to a constant.
      if (match) match = tensors_match(executable.run(arguments), expected);
      if (match) match = tensors_match(arguments, random_arguments(function, bindings, n));
      if (!match) {
        return match << fmt::format("\nat n={} of\n{}\n{}", n, text, explain(executable.program()));
      }
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_on_every_target(std::string_view text,
                                                 const std::vector<shape::Bindings>& calls) {
  const ir::Function function = ir::parse(text);
  std::deque<runtime::Executable> executables;
  for (Options options : runnable_options()) {
    executables.emplace_back(compile(ir::parse(text), options));
    executables.emplace_back(compile_with_random_schedules(ir::parse(text), options,
                                                           hash_bytes(text) + executables.size()));
    if (executables.back().program().target.extensions.empty()) continue;
    options.extensions = Extensions();
    executables.emplace_back(compile(ir::parse(text), options));
  }
  for (const shape::Bindings& sizes : calls) {
    const std::vector<Tensor> arguments = random_arguments(function, sizes);
    const std::vector<Tensor> expected = ir::interpret(function, arguments, sizes);
    for (const runtime::Executable& executable : executables) {
      for (const Flush flush : {Flush::End, Flush::Start}) {
        const std::vector<Tensor> actual = run_guarded(executable, arguments, flush);
        if (actual == expected) continue;
        testing::AssertionResult match = tensors_match(actual, expected);
        if (match) continue;
        const Target& target = executable.program().target;
        return match << fmt::format("\non {} at {} bits, at {} of\n{}\n{}", name(target.isa),
                                    target.vector_bits, sizes, text,
                                    explain_variants(executable.program()));
      }
    }
  }
  return testing::AssertionSuccess();
}

int count_array_copies(const program::Program& program, const program::Steps& steps) {
  int count = 0;
  for (const program::Copy& copy : find_all<program::Copy>(steps)) {
    if (!program.sizes[copy.bytes].is_constant()) ++count;
  }
  return count;
}

int64_t arena_bytes(const program::Program& program, const shape::Bindings& sizes) {
  std::map<uint32_t, int64_t> slots;
  for (const program::Buffer& buffer : program.buffers) {
    if (buffer.kind != program::Buffer::Kind::Arena) continue;
    int64_t& slot = slots[buffer.index];
    slot = std::max(slot, evaluate(program.sizes[buffer.bytes], sizes));
  }
  int64_t total = 0;
  for (const auto& [index, bytes] : slots) total += bytes;
  return total;
}

}  // namespace pliant::compiler::test
