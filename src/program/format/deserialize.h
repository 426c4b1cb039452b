#pragma once

#include <string_view>

#include "program/program.h"
#include "support/files.h"

namespace pliant::program {
namespace fb {
struct Program;
}

/// Makes a Program from stored tables that FlatBuffers has verified, and checks it with
/// `find_fault`. Its constants point into `weights`.
Program read_program(const fb::Program& stored, Isa isa, SharedBytes weights);

Extensions read_extensions(const fb::Program& stored);

/// Throws the UserError for a file that has this fault: "a wrong checksum".
[[noreturn]] void fail_damaged(std::string_view fault);

}  // namespace pliant::program
