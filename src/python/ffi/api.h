#pragma once

#include <memory>
#include <string>

#include "python/ffi/abi.h"
#include "runtime/run.h"

/// The functions that Pliant offers a handler, as XLA's runtime would.
namespace pliant::python::ffi {

struct Error {
  std::string message;
  ErrorCode code;
};

/// What those functions know about one call of a handler.
struct Context {
  const runtime::Run& run;
  std::shared_ptr<void> state;
};

const Api& own_api();

/// Waits for a future that a handler has made, and destroys it. Returns null if all went well.
std::unique_ptr<Error> wait_for(Future* future);

/// Says how to destroy the states of a type; `info` may be null. A type that XLA is not told of
/// `needs_id`, since handlers assert that it has one.
void register_type(TypeId* id, const TypeInfo* info, bool needs_id);

}  // namespace pliant::python::ffi
