#pragma once

#include <string_view>

/// Defines `std::string_view name()`, which gives the file that `pliant_embed` in cmake/Ptx.cmake
/// has put into the library as `pliant_<name>`. It must stand in a named namespace.
// NOLINTBEGIN(modernize-avoid-c-arrays)
#define PLIANT_EMBEDDED(name)                                           \
  extern "C" const char pliant_##name##_begin[], pliant_##name##_end[]; \
  inline std::string_view name() { return {pliant_##name##_begin, pliant_##name##_end}; }
// NOLINTEND(modernize-avoid-c-arrays)
