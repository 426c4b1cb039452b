#pragma once

#include <string>
#include <vector>

#include "kernel/kernel.h"
#include "support/target/target.h"

namespace llvm {
class Value;
}

/// Emits a scheduled loop nest as LLVM IR. The schedule has made every decision, so LLVM's own
/// vectorizer and unroller do not run, which keeps the compile short.
///
/// The code runs any range of work items, which may start and end within a row. For a loop `i` over
/// rows and a loop `j < 40` that takes 16 elements at once, a row has 3 items. A call with
/// `begin = 2` and `end = 5` then runs
///
///     i = 0, j = 32 to 39     in the masked body
///     i = 1, j = 0 to 31      in the fast body, twice
namespace pliant::codegen::cpu {

struct Entry;

/// Gives the machine code of a `runtime::cpu::KernelFunction`, which runs the kernel's work items
/// from `begin` up to `end`. Any number of threads may call this at once.
std::string compile_loops(const kernel::Kernel& kernel, const Target& target);

/// Emits all work items of a kernel into a fused loop, and unrolls its short loops fully. Its
/// parameters are the arguments of `entry` from `first_size` on.
void emit_all_items(const kernel::Kernel& kernel, const Entry& entry,
                    std::vector<llvm::Value*> buffers, size_t first_size);

}  // namespace pliant::codegen::cpu
