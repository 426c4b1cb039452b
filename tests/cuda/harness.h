#pragma once

#include <gtest/gtest.h>

#include <span>
#include <string_view>
#include <vector>

#include "compiler/options.h"
#include "runtime/executable.h"
#include "tests/emulator/emulator.h"
#include "tests/testing/tensors.h"

/// What the tests of the GPU share. They run on the emulator in build/emulator, or with
/// `PLIANT_TEST_GPU=real` on this machine's own driver.
namespace pliant::test {

/// Compiles IR text for the GPU.
program::Program compile_for_gpu(std::string_view text, compiler::Options options = {});

/// Runs with an allocation of its own for each array, so that the emulator sees any overrun.
std::vector<Tensor> run_separately(const runtime::Executable& executable,
                                   std::span<const Tensor> arguments,
                                   const runtime::CallContext& context = {});

/// Whether the GPU gives the interpreter's results at each of these sizes, and leaves the arguments
/// as they were. The arguments are small whole numbers, so that most sums are exact in any order.
testing::AssertionResult matches_on_gpu(std::string_view text,
                                        const std::vector<shape::Bindings>& calls,
                                        Tolerance tolerance = {});
/// The same, for several values of the symbol `n`.
testing::AssertionResult matches_on_gpu_at(std::string_view text,
                                           const std::vector<int64_t>& sizes = {0, 1, 2, 33, 300},
                                           Tolerance tolerance = {});

/// A test that reads the counters must skip itself unless this holds.
bool is_emulated();
/// What the emulator counts in one call, whose arguments and results stay on the GPU.
EmulatorCounters count_call(const runtime::Executable& executable,
                            std::span<const Tensor> arguments);
EmulatorCounters count_call(std::string_view text, const shape::Bindings& sizes);
/// What it has counted since this or `count_call` was last called.
EmulatorCounters take_counters();

}  // namespace pliant::test
