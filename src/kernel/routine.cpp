#include "kernel/routine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kernel/lower.h"
#include "support/overloaded.h"

namespace pliant::kernel {
namespace {

std::string print_steps(const Routine::Steps& steps) {
  const Overloaded describe{
      [](const Routine::Invoke& invoke) {
        return fmt::format("on the buffers {} and the sizes from {}, {}", invoke.buffers,
                           invoke.first_size, print(*invoke.kernel));
      },
      [](const Routine::Move& move) {
        return fmt::format("move {} bytes from {} to {}\n", move.bytes, move.from, move.to);
      },
      [](const Routine::Choice& choice) {
        std::string text =
            fmt::format("choose by {} from {}\n", choice.index, choice.branches.size());
        for (const Routine::Steps& branch : choice.branches) text += print_steps(branch) + "end\n";
        return text;
      },
  };
  std::string text;
  for (const Routine::Step& step : steps) text += std::visit(describe, step.action);
  return text;
}

}  // namespace

std::string print(const Routine& routine) {
  std::string text = fmt::format("loop of {} sizes and the buffers", routine.sizes);
  for (const auto& [bytes, is_kept] : routine.buffers) {
    text += bytes == 0 ? " shared" : fmt::format(" {}{}", is_kept ? "kept" : "local", bytes);
  }
  return fmt::format("{}\n{}leave unless {}\n{}", text, print_steps(routine.condition),
                     routine.predicate, print_steps(routine.body));
}

}  // namespace pliant::kernel
