#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernel/cuda/schedule.h"

namespace pliant::kernel::cuda {

/// Many small kernels and the control flow around them, as one kernel. A launch takes microseconds,
/// and a barrier some tens of nanoseconds. So one block runs them in turn, with a barrier after
/// each, and with their small arrays in shared memory. A scan over scalars is
///
///     copy the carried arrays to shared memory
///     loop
///         invoke the condition's kernel
///         leave unless the predicate holds
///         invoke the body's kernels
///     copy the carried arrays back
///
/// Each block has a work item of its own, so the iterations of an independent loop can run side by
/// side. The sizes here are in the routine's parameters, and in `kItem`.
struct Routine {
  /// The symbol for a block's work item.
  static constexpr const char* kItem = "$item";

  struct Address {
    int64_t buffer = 0;  ///< an argument, or `kScratch`
    Size byte_offset;
  };

  struct Step;
  using Steps = std::vector<Step>;

  /// Runs all work items of a kernel.
  struct Invoke {
    ScheduledCall call;
    std::vector<Address> buffers;
    ir::Sizes sizes;
    Size items;
    int team_size = 1;
    Address scratch;
    Size scratch_bytes;  ///< for each team
  };
  struct Copy {
    Address from, to;
    Size bytes;
    int unit = 1;  ///< The addresses and `bytes` are multiples of this.
  };
  /// Stores an i32.
  struct Set {
    Address to;
    Size value;
  };
  /// Runs the branch that the i32 at `index` picks, or the last if that is out of range.
  struct Choice {
    Address index;
    std::vector<Steps> branches;
  };
  struct While {
    Steps condition;
    Address predicate;
    Steps body;
    /// If given, it leaves after so many iterations even though the predicate holds.
    std::optional<int64_t> most_iterations;
  };
  struct Step {
    std::variant<Invoke, Copy, Set, Choice, While> action;
  };

  Steps steps;
  Steps after_first_item;  ///< run by one block alone
  size_t buffers = 0;
  size_t parameters = 0;
  /// If this is not 0, the scratch is so much static shared memory. Otherwise the launch gives it.
  int64_t shared_bytes = 0;
};

/// Gives the key for the kernel cache: equal texts mean equal code.
std::string print(const Routine& routine);

}  // namespace pliant::kernel::cuda
