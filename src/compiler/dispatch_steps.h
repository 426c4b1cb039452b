#pragma once

#include "compiler/program_tables.h"

/// The steps for a sort's and a compaction's task. Each says what is computed, which is the same on
/// every device, and still lacks the back end's kernels. matmul_loops.h does the same for a Dot.
namespace pliant::compiler {

program::ArgSort arg_sort_step(const Task& sort, ProgramTables& tables);
program::Compact compact_step(const Task& compact, ProgramTables& tables);

}  // namespace pliant::compiler
