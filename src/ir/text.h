#pragma once

#include <string>
#include <string_view>

#include "ir/ir.h"

/// The IR as text. What `print` writes, `parse` reads.
namespace pliant::ir {

std::string print(const Function& function);
/// For the closed region of a group. Equal texts mean the same computation.
std::string print(const Op& group, const Block& region);
/// Throws a UserError with the line of the first mistake.
Function parse(std::string_view text);

}  // namespace pliant::ir
