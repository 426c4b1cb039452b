#pragma once

#include <string>

#include "support/error.h"

namespace pliant::test {

/// The message of the UserError that the action throws, or "no error".
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const UserError& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace pliant::test
