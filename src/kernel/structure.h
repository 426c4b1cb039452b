#pragma once

#include <string>

#include "kernel/lower.h"

namespace pliant::kernel {

/// What decides which schedule suits a call. It is the same for fixed and for symbolic sizes.
struct Structure {
  std::string digest;  ///< of the loops, the ways through memory and the costly ops
  ir::Sizes extents;   ///< of each loop
  ir::Size steps;      ///< of all innermost loops together
};

/// For a call with its usual schedule.
Structure structure_of(const Call& call);

}  // namespace pliant::kernel
