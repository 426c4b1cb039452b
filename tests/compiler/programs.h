#pragma once

#include <gtest/gtest.h>

#include <string_view>
#include <variant>
#include <vector>

#include "compiler/options.h"
#include "runtime/program.h"
#include "shape/size.h"

/// Compiles IR text, checks it against the interpreter, and looks into the plan.
namespace pliant::compiler::test {

/// Each vector width on each instruction set that this CPU runs.
std::vector<Options> runnable_options();

/// Compiles with `fuse` as the only pass, so that the plan meets the program as it is written.
runtime::Program compile_as_written(std::string_view text);
runtime::Program compile_text(std::string_view text);

/// Whether both ways to compile give the interpreter's results and leave the arguments as they
/// were, for several values of the symbol `n`. The arguments are small whole numbers.
testing::AssertionResult matches_interpreter(std::string_view text,
                                             const std::vector<int64_t>& sizes = {0, 1, 2, 5, 18});

/// Whether the code of every runnable target gives the interpreter's results at these sizes, with
/// guard pages at either end of its arrays.
testing::AssertionResult matches_on_every_target(std::string_view text,
                                                 const std::vector<shape::Bindings>& calls);

/// The steps of one kind, nested ones included.
template <class Action>
std::vector<Action> find_all(const runtime::Steps& steps) {
  std::vector<Action> found;
  const auto search = [&](const runtime::Steps& nested) {
    for (const Action& action : find_all<Action>(nested)) found.push_back(action);
  };
  for (const runtime::Step& step : steps) {
    if (const auto* action = std::get_if<Action>(&step.action)) found.push_back(*action);
    if (const auto* loop = std::get_if<runtime::While>(&step.action)) {
      search(loop->condition);
      search(loop->body);
    } else if (const auto* chain = std::get_if<runtime::Chain>(&step.action)) {
      search(chain->steps);
    } else if (const auto* choice = std::get_if<runtime::Case>(&step.action)) {
      for (const runtime::Steps& branch : choice->branches) search(branch);
    }
  }
  return found;
}

/// How many copies among the steps have a size that is not a constant.
int count_array_copies(const runtime::Program& program, const runtime::Steps& steps);
int64_t arena_bytes(const runtime::Program& program, const shape::Bindings& sizes);

}  // namespace pliant::compiler::test
