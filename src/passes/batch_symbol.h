#pragma once

#include <string>

#include "ir/ir.h"

namespace pliant::passes {

/// The symbol of a batch whose items never meet, or "" if there is none. It is the first size of
/// every result and of some arguments, and calls on parts of those arguments give the same parts of
/// the results. Such calls repeat no costly work, and must still meet the requirements.
std::string batch_symbol(const ir::Function& function);

}  // namespace pliant::passes
