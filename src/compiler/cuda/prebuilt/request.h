#pragma once

#include <string>
#include <string_view>

#include "compiler/program_tables.h"

namespace pliant::compiler::cuda::prebuilt {

/// Puts a module that the build has compiled into the program. Its name must be its alone.
inline program::KernelId request(const std::string& name, std::string_view ptx,
                                 ProgramTables& tables) {
  return tables.kernel({name, name, [ptx] { return std::string(ptx); }});
}

}  // namespace pliant::compiler::cuda::prebuilt
