#pragma once

#include "compiler/compiler.h"

namespace pliant::tune {

/// The program with the cache's tuning results, as the options `fdo_profile` and `searches` ask.
/// Throws a UserError for a profile that is damaged or of another program.
runtime::Program generate(const compiler::Compilation& compilation);

}  // namespace pliant::tune
