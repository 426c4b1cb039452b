#pragma once

#include "compiler/compiler.h"

/// The last step of a compile at every front door. It lies in this layer because two compiler
/// options involve the tuner.
namespace pliant::tune {

/// Generates the program with the tuning results in the cache. With the option `searches`, it first
/// tunes briefly if a large step has no result. With `fdo_profile`, it keeps only the variants that
/// the recorded calls take. Throws a UserError for a profile that is damaged or of another program.
/// A GPU's program has nothing to tune, so none of this applies to it.
program::Program generate(const compiler::Compilation& compilation);
/// Generates a program for each of the `targets`, but reuses `ready` for the target that it has.
std::vector<program::Program> generate(const compiler::Compilation& compilation,
                                       std::span<const Isa> targets,
                                       const program::Program* ready = nullptr);

}  // namespace pliant::tune
