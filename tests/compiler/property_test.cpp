// Compiles random programs, and compares their results with the interpreter's.
//
// PLIANT_TEST_SEED is the first seed, and PLIANT_TEST_PROGRAMS the number of programs.

#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <regex>
#include <set>

#include "compiler/compiler.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "runtime/executable.h"
#include "support/error.h"
#include "tests/compiler/guarded_memory.h"
#include "tests/compiler/programs.h"
#include "tests/compiler/random_program.h"
#include "tests/compiler/random_sum.h"
#include "tests/compiler/shrink.h"
#include "tests/testing/tensors.h"

namespace pliant::test {
namespace {

constexpr uint64_t kPrograms = 200, kProgramsOnTheGpu = 25;
constexpr int kMostFailures = 5;
constexpr int kSecondsBeforeHang = 60;

/// All tests of this layer have LLVM check the IR of their kernels.
const int kVerifying = setenv("PLIANT_DEBUG_LLVM", "verify", 0);

uint64_t setting(const char* variable, uint64_t usual) {
  const char* value = std::getenv(variable);
  return value == nullptr ? usual : std::stoull(value);
}

/// The GPU, or any width on any instruction set that this CPU runs, with the options that change
/// the code. For the GPU, the width only decides whether arguments are donated.
compiler::Options options_for(uint64_t seed, DeviceKind device = DeviceKind::Cpu) {
  Random random(seed << 32);
  compiler::Options options = random.pick(compiler::test::runnable_options());
  if (device != DeviceKind::Cpu) options.isa = default_isa(device);
  options.optimization_level = random.pick({2, 2, 2, 2, 0, 1, 3});
  options.run_backend_only = random.percent(10);
  if (random.percent(20)) options.memory_fitting_level = 3;
  return options;
}

/// Some units in the last place; for a half, the one that rounding may add.
Tolerance transcendental_error(DType dtype) {
  if (dtype == DType::BF16) return {.relative = 0x1p-7};
  if (dtype == DType::F16) return {.relative = 0x1p-10, .absolute = 0x1p-24};
  return {.relative = dtype == DType::F32 ? 8 * 0x1p-23 : 8 * 0x1p-52};
}

struct WrongResult {
  std::string what;
};

void compare(const RandomProgram& program, const ir::Function& function,
             std::span<const Tensor> actual, std::span<const Tensor> expected) {
  if (actual.size() != expected.size()) throw WrongResult{"the number of results differs"};
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i]) continue;
    const auto found = program.matches.find(function.body.results[i]->name);
    const Match match = found == program.matches.end() ? Match::Value : found->second;
    Tolerance tolerance =
        match == Match::Nearly ? transcendental_error(expected[i].dtype) : Tolerance();
    tolerance.signed_zeros = match == Match::Bits;
    const testing::AssertionResult same = tensors_match(actual[i], expected[i], tolerance);
    if (!same) throw WrongResult{fmt::format("result {}: {}", i, same.message())};
  }
}

enum class Verdict : uint8_t { Passed, Wrong, Threw, Died };

struct Outcome {
  Verdict verdict = Verdict::Passed;
  size_t call = 0;  ///< the last one that was started
  std::array<char, 64> phase{};
  std::array<char, 2048> message{};
};

template <size_t Length>
void write_text(std::array<char, Length>& text, std::string_view contents) {
  *fmt::format_to_n(text.begin(), Length - 1, "{}", contents).out = '\0';
}

/// Runs `check` in a child process, so that a fault or a hang is an outcome that can be shrunk.
Outcome isolate(const std::function<void(Outcome& progress)>& check) {
  void* shared =
      mmap(nullptr, sizeof(Outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  internal_check(shared != MAP_FAILED, "cannot share memory with a child");
  Outcome& progress = *new (shared) Outcome{.verdict = Verdict::Died};
  const pid_t child = fork();
  internal_check(child >= 0, "cannot start a child");
  if (child == 0) {
    alarm(kSecondsBeforeHang);
    setenv("PLIANT_CACHE_DIR", "", 1);  // Kernels that are used once are not worth a file.
    try {
      check(progress);
      progress.verdict = Verdict::Passed;
    } catch (const WrongResult& wrong) {
      progress.verdict = Verdict::Wrong;
      write_text(progress.message, wrong.what);
    } catch (const std::exception& error) {
      progress.verdict = Verdict::Threw;
      write_text(progress.message, error.what());
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  Outcome outcome = progress;
  munmap(shared, sizeof(Outcome));
  if (WIFSIGNALED(status)) write_text(outcome.message, strsignal(WTERMSIG(status)));
  return outcome;
}

/// Verifies the function after each pass, and interprets it on each of the calls.
void check_passes(const RandomProgram& program, const ir::Function& function,
                  std::span<const Call> calls, Isa isa, Outcome& progress) {
  ir::Function passed = clone(function);
  for (const compiler::Pass& pass : compiler::pipeline({.isa = isa})) {
    write_text(progress.phase, fmt::format("the pass {}", pass.name));
    pass.run(passed, {.isa = isa});
    verify(passed);
    for (const Call& call : calls) {
      compare(program, function, reference_results(passed, call),
              reference_results(function, call));
    }
  }
}

void check_compiled(const RandomProgram& program, const ir::Function& function,
                    std::span<const Call> calls, const compiler::Options& options,
                    Outcome& progress) {
  write_text(progress.phase, "compiling");
  ir::Function compiled = clone(function);
  if (options.vector_bits == 256) {
    for (shape::Parameter& given : compiled.parameters) given.aliasing = shape::Aliasing::Donor;
  }
  const runtime::Executable executable(compiler::compile(std::move(compiled), options));
  if (options.isa == Isa::Avx2 && options.vector_bits == 128) {
    // Much that could be wrong with code that this CPU cannot run stops the compiler.
    for (const Isa isa : {Isa::Neon, Isa::Avx512}) {
      write_text(progress.phase, fmt::format("compiling for {}", name(isa)));
      if (!host_supports(isa)) compiler::compile(clone(function), {.isa = isa});
    }
  }
  for (const Call& call : calls) {
    progress.call = &call - calls.data();
    write_text(progress.phase, "interpreting");
    const std::vector<Tensor> expected = reference_results(function, call);
    for (const Flush flush : {Flush::End, Flush::Start}) {
      // The GPU's emulator watches both ends of each array at once.
      if (flush == Flush::Start && options.target().device() != DeviceKind::Cpu) continue;
      write_text(progress.phase,
                 flush == Flush::End ? "a run guarded at the end" : "a run guarded at the start");
      compare(program, function, run_guarded(executable, call.arguments, flush), expected);
    }
    write_text(progress.phase, "a run in the arena");
    compare(program, function, executable.run(call.arguments), expected);
  }
}

/// Shrinks a failure, and says what is left of it.
std::string report(const RandomProgram& program, const Call& call, const compiler::Options& options,
                   Outcome outcome) {
  const auto fails_alike = [&](const Example& example) {
    const Outcome next = isolate([&](Outcome& progress) {
      check_passes(program, example.function, {&example.call, 1}, *options.isa, progress);
      check_compiled(program, example.function, {&example.call, 1}, options, progress);
    });
    if (next.verdict != outcome.verdict) return false;
    outcome = next;
    return true;
  };
  const Example example = shrink(program, call, fails_alike);
  std::string text = fmt::format("{} at {} bits, sizes {}, in {}: {}\n{}", name(*options.isa),
                                 *options.vector_bits, call.sizes, outcome.phase.data(),
                                 outcome.message.data(), print(example.function));
  for (size_t i = 0; i < example.call.arguments.size(); ++i) {
    text += fmt::format("%{} = {}\n", example.function.parameters[i].name,
                        describe(example.call.arguments[i]));
  }
  return text;
}

void check_random_programs(DeviceKind device, uint64_t usual_count) {
  const uint64_t first = setting("PLIANT_TEST_SEED", 0);
  const uint64_t end = first + setting("PLIANT_TEST_PROGRAMS", usual_count);
  int failures = 0;
  for (uint64_t seed = first; seed < end && failures < kMostFailures; ++seed) {
    const RandomProgram program = random_program(seed);
    const std::vector<Call> calls = random_calls(program, seed);
    const compiler::Options options = options_for(seed, device);
    const Outcome outcome = isolate([&](Outcome& progress) {
      check_passes(program, program.function, {}, *options.isa, progress);
      check_compiled(program, program.function, calls, options, progress);
    });
    if (outcome.verdict == Verdict::Passed) continue;
    ++failures;
    ADD_FAILURE() << "PLIANT_TEST_SEED=" << seed << ": "
                  << report(program, calls[outcome.call], options, outcome);
  }
}

TEST(RandomPrograms, CompiledResultsMatchTheInterpreters) {
  check_random_programs(DeviceKind::Cpu, kPrograms);
}

TEST(RandomPrograms, MatchOnTheGpu) { check_random_programs(DeviceKind::Cuda, kProgramsOnTheGpu); }

ir::Function with_fixed_sizes(const ir::Function& function, const shape::Bindings& sizes) {
  std::string text = print(function);
  for (const auto& [symbol, value] : sizes) {
    const std::regex use(fmt::format(R"(([^%\w]){}\b)", symbol));
    text = std::regex_replace(text, use, fmt::format("$01{}", value));
  }
  return ir::parse(text);
}

TEST(RandomPrograms, MatchWhenEachShapeIsCompiledWithAdaptiveKernels) {
  const uint64_t first = setting("PLIANT_TEST_SEED", 0);
  const uint64_t end = first + (setting("PLIANT_TEST_PROGRAMS", kPrograms) + 9) / 10;
  for (uint64_t seed = first; seed < end; ++seed) {
    const RandomProgram program = random_program(seed);
    compiler::Options options = options_for(seed);
    options.adaptive_kernels = true;
    const std::vector<Call> calls = random_calls(program, seed);
    const Outcome outcome = isolate([&](Outcome& progress) {
      for (const Call& call : calls) {
        progress.call = &call - calls.data();
        const runtime::Executable executable(
            compiler::compile(with_fixed_sizes(program.function, call.sizes), options));
        compare(program, program.function, run_guarded(executable, call.arguments, Flush::End),
                reference_results(program.function, call));
      }
    });
    EXPECT_EQ(outcome.verdict, Verdict::Passed)
        << fmt::format("PLIANT_TEST_SEED={}, sizes {}: {}\n{}", seed, calls[outcome.call].sizes,
                       outcome.message.data(), print(program.function));
  }
}

TEST(RandomPrograms, MatchUnderAnySchedules) {
  const uint64_t first = setting("PLIANT_TEST_SEED", 0);
  const uint64_t end = first + (setting("PLIANT_TEST_PROGRAMS", kPrograms) + 2) / 3;
  for (uint64_t seed = first; seed < end; ++seed) {
    const RandomProgram program = random_program(seed);
    const std::vector<Call> calls = random_calls(program, seed);
    const Outcome outcome = isolate([&](Outcome& progress) {
      const runtime::Executable executable(compiler::test::compile_with_random_schedules(
          clone(program.function), options_for(seed), seed));
      for (const Call& call : calls) {
        progress.call = &call - calls.data();
        compare(program, program.function, run_guarded(executable, call.arguments, Flush::End),
                reference_results(program.function, call));
      }
    });
    EXPECT_EQ(outcome.verdict, Verdict::Passed)
        << fmt::format("PLIANT_TEST_SEED={}, sizes {}: {}\n{}", seed, calls[outcome.call].sizes,
                       outcome.message.data(), print(program.function));
  }
}

TEST(RandomPrograms, WithLongAxesAreCloseToTheirResultsInF64) {
  const uint64_t first = setting("PLIANT_TEST_SEED", 0);
  const uint64_t end = first + setting("PLIANT_TEST_PROGRAMS", kPrograms / 5);
  for (uint64_t seed = first; seed < end; ++seed) {
    const RandomSum sum = random_sum(seed);
    const Outcome outcome = isolate([&](Outcome& progress) {
      ir::Function function = ir::parse(sum.text);
      if (seed % 3 == 0) function = with_fixed_sizes(function, sum.call.sizes);
      check_passes({}, function, {}, host_isa(), progress);
      const runtime::Executable executable(
          seed % 2 == 0 ? compiler::compile(std::move(function), options_for(seed))
                        : compiler::test::compile_with_random_schedules(std::move(function),
                                                                        options_for(seed), seed));
      const double error =
          sum.error_of(run_guarded(executable, sum.call.arguments, Flush::End).at(0));
      if (error <= sum.most_error) return;
      throw WrongResult{fmt::format("an error of {} epsilons", error)};
    });
    EXPECT_EQ(outcome.verdict, Verdict::Passed)
        << fmt::format("PLIANT_TEST_SEED={}, sizes {}: {}\n{}", seed, sum.call.sizes,
                       outcome.message.data(), sum.text);
  }
}

TEST(RandomPrograms, AreValidAndUseEveryOp) {
  std::set<ir::OpCode> seen = {ir::OpCode::ArgSort, ir::OpCode::Fusion, ir::OpCode::Stage,
                               ir::OpCode::Chain, ir::OpCode::Margin};  // Passes make these.
  seen.insert({ir::OpCode::DotFusion, ir::OpCode::PackNibbles});        // And these.
  seen.insert(ir::OpCode::CustomCall);                   // The interpreter cannot run one.
  seen.insert({ir::OpCode::Empty, ir::OpCode::Assert});  // shared_loops_test.cpp has these.
  // partition_test.cpp has these.
  seen.insert({ir::OpCode::Reshard, ir::OpCode::ToShard, ir::OpCode::FromShards});
  // late_sizes_test.cpp has these.
  seen.insert({ir::OpCode::CheckSize, ir::OpCode::Put, ir::OpCode::Get});
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    const RandomProgram program = random_program(seed);
    const std::string text = print(program.function);
    ASSERT_NO_THROW(verify(program.function)) << text;
    ASSERT_EQ(print(ir::parse(text)), text);
    walk(program.function.body, [&](const ir::Op& op) { seen.insert(op.code); });
  }
  for (const ir::OpInfo& row : ir::op_table()) EXPECT_TRUE(seen.contains(row.code)) << row.name;
}

}  // namespace
}  // namespace pliant::test
