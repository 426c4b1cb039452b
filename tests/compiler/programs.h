#pragma once

#include <gtest/gtest.h>

#include <string_view>
#include <variant>
#include <vector>

#include "compiler/options.h"
#include "ir/ir.h"
#include "program/program.h"
#include "shape/size.h"

/// Compiles IR text, checks it against the interpreter, and looks into the plan.
namespace pliant::compiler::test {

/// Each vector width on each instruction set that this CPU runs.
std::vector<Options> runnable_options();

/// Compiles with `fuse` as the only pass, so that the plan meets the program as it is written.
program::Program compile_as_written(std::string_view text);
program::Program compile_text(std::string_view text);

/// With random schedules at each site: one for small amounts of work, and one for the rest.
program::Program compile_with_random_schedules(ir::Function function, const Options& options,
                                               uint64_t seed);

/// Whether both ways to compile give the interpreter's results and leave the arguments as they
/// were, for several values of the symbol `n`. The arguments are small whole numbers.
testing::AssertionResult matches_interpreter(std::string_view text,
                                             const std::vector<int64_t>& sizes = {0, 1, 2, 5, 18});

/// Whether the code of every runnable target gives the interpreter's results at these sizes, with
/// guard pages at either end of its arrays. Each target has its usual schedules and random ones,
/// and code that uses extensions is also compiled without them.
testing::AssertionResult matches_on_every_target(std::string_view text,
                                                 const std::vector<shape::Bindings>& calls);

/// The steps of one kind, nested ones included.
template <class Action>
std::vector<Action> find_all(const program::Steps& steps) {
  std::vector<Action> found;
  walk(steps, [&](const program::Step& step) {
    if (const auto* action = std::get_if<Action>(&step.action)) found.push_back(*action);
  });
  return found;
}

/// How many copies among the steps have a size that is not a constant.
int count_array_copies(const program::Program& program, const program::Steps& steps);
int64_t arena_bytes(const program::Program& program, const shape::Bindings& sizes);

}  // namespace pliant::compiler::test
