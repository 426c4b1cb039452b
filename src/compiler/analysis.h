#pragma once

#include <cstdint>
#include <map>

#include "runtime/program.h"

/// What a compiled program costs, as expressions over its symbols.
namespace pliant::compiler {

/// The work of one step. A loop counts as one round, as in XLA, since the number of rounds depends
/// on data, unless its author has given an estimate. A choice counts as its costliest branch.
runtime::Cost cost_of(const runtime::Step& step, const runtime::Program& program);
runtime::Cost cost_of(const runtime::Program& program);

/// Bytes, without the threads' scratch.
struct MemoryUse {
  shape::Size arguments;
  shape::Size results;
  shape::Size aliased;  ///< the part of `results` that is the memory of arguments
  shape::Size arena;
  int64_t constants = 0;
  int64_t code = 0;

  /// All the arrays of one call.
  shape::Size total() const { return arguments + results - aliased + arena + constants; }
};

MemoryUse memory_of(const runtime::Program& program);
/// The bytes of each slot of the arena.
std::map<uint32_t, shape::Size> slot_sizes(const runtime::Program& program);

}  // namespace pliant::compiler
