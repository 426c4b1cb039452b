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
/// Generates the programs of a file: for each of the `targets`, one for each level of extensions
/// that changes the code, from the fullest down. `ready` is what `generate` gave for `compilation`,
/// and is reused where it serves.
std::vector<program::Program> generate(const compiler::Compilation& compilation,
                                       std::span<const Isa> targets,
                                       const program::Program* ready = nullptr);

}  // namespace pliant::tune
