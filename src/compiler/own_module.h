#pragma once

#include <string_view>

namespace pliant::compiler {

/// The ELF build id of the library or program that holds Pliant. It changes with any of its code,
/// LLVM's included.
std::string_view build_id();

/// Unmaps the pages of LLVM's code and tables, some 20 MiB. The system's file cache keeps them
/// while it has room, and each comes back when it is next used, without any debugger's breakpoints.
void release_compiler_pages();
/// Those, which LLVM's static constructors have mapped, and the tables that the loader has read.
void release_startup_pages();

}  // namespace pliant::compiler
