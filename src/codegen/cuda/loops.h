#pragma once

#include <functional>
#include <span>
#include <string>

#include "kernel/cuda/schedule.h"
#include "support/target/target.h"

namespace llvm {
class Value;
}

namespace pliant::codegen {
struct Emission;
}

/// Emits a loop nest that has a schedule for a GPU. The sums of a matrix's rows become
///
///     for first in range(block * teams, items, blocks * teams):
///         i = min(first + team, items - 1)
///         sum = 0
///         for j in range(member, m if i == first + team else 0, team_size):
///             sum += x[m * i + j]
///         sum = combine(sum)
///         if member == 0 and i == first + team: r[i] = sum
///
/// Every thread of a block takes the same path outside the shared loops, so that all reach each
/// barrier. A team past the last item therefore repeats that item, but stores nothing.
namespace pliant::codegen::cuda {

/// The arguments of a kernel, and which of its items a block runs. The numbers are i64s.
struct Invocation {
  std::vector<llvm::Value*> buffers;
  std::span<llvm::Value* const> sizes;
  llvm::Value* items = nullptr;
  llvm::Value* team_size = nullptr;
  llvm::Value* block = nullptr;          ///< this block's position among those that share the items
  llvm::Value* blocks = nullptr;         ///< their number
  llvm::Value* scratch = nullptr;        ///< of this block
  llvm::Value* scratch_bytes = nullptr;  ///< for each team
};

/// Emits the loop over a block's items. There is no barrier before or after it.
void emit_items(const Emission& emission, const kernel::cuda::ScheduledCall& call,
                const Invocation& invocation);

/// Gives PTX for a `program::Launch`. Its parameters are the buffers, the address of scratch
/// memory, the sizes, the number of items, the size of a team, and the bytes of scratch for each
/// team. If that address is null, the scratch is the block's dynamic shared memory.
std::string compile_launch(const Target& target, size_t buffers, size_t sizes, bool has_scratch,
                           const std::function<void(const Emission&, const Invocation&)>& emit);
/// The same for one loop nest.
std::string compile_loops(const kernel::cuda::ScheduledCall& call, const Target& target);

}  // namespace pliant::codegen::cuda
