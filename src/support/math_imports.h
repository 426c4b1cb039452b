#pragma once

#include <cstdint>

namespace pliant {

/// The functions that generated code takes from a maths library: the C library on a CPU, and
/// libdevice on a GPU. All take and give doubles. Saved programs hold these numbers, as indices
/// into the CPU's import table: only ever append.
enum class Import : uint8_t { Sin, Cos, Tan, Cbrt, Pow, Atan2, Fmod, Erf };

}  // namespace pliant
