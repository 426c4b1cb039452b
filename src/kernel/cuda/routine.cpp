#include "kernel/cuda/routine.h"

#include "support/overloaded.h"

namespace pliant::kernel::cuda {
namespace {

std::string print(const Routine::Address& address) {
  if (address.buffer == kScratch) return fmt::format("scratch + {}", address.byte_offset);
  return fmt::format("buffer{} + {}", address.buffer, address.byte_offset);
}

std::string print(const Routine::Steps& steps) {
  const Overloaded describe{
      [](const Routine::Invoke& invoke) {
        std::string text = "invoke on ";
        for (const Routine::Address& buffer : invoke.buffers) text += print(buffer) + ", ";
        return text +
               fmt::format("with the sizes {}, {} items, teams of {} and {} bytes each from {}: {}",
                           invoke.sizes, invoke.items, invoke.team_size, invoke.scratch_bytes,
                           print(invoke.scratch), invoke.call.print());
      },
      [](const Routine::Copy& copy) {
        return fmt::format("copy {} bytes in units of {} from {} to {}\n", copy.bytes, copy.unit,
                           print(copy.from), print(copy.to));
      },
      [](const Routine::Set& set) {
        return fmt::format("set {} to {}\n", print(set.to), set.value);
      },
      [](const Routine::Choice& choice) {
        std::string text =
            fmt::format("choose by {} from {}\n", print(choice.index), choice.branches.size());
        for (const Routine::Steps& branch : choice.branches) text += print(branch);
        return text;
      },
      [](const Routine::While& loop) {
        return fmt::format(
            "loop{}\n{}leave unless {}\n{}",
            loop.most_iterations ? fmt::format(" up to {} times", *loop.most_iterations) : "",
            print(loop.condition), print(loop.predicate), print(loop.body));
      },
  };
  std::string text;
  for (const Routine::Step& step : steps) text += std::visit(describe, step.action);
  return text + "end\n";
}

}  // namespace

std::string print(const Routine& routine) {
  return fmt::format("routine of {} buffers, {} sizes and {} shared bytes\n{}{}", routine.buffers,
                     routine.parameters, routine.shared_bytes, print(routine.steps),
                     print(routine.after_first_item));
}

}  // namespace pliant::kernel::cuda
