#pragma once

#include <cstdint>
#include <memory>

#include "runtime/executable.h"

/// How a program that XLA compiled calls one that Pliant did.
namespace pliant::python {

/// An `XLA_FFI_Handler*` that runs the program which its attribute `id` names.
void* xla_call_handler();
/// Gives the program an id, for as long as something else keeps it alive.
int64_t offer_to_xla(const std::shared_ptr<const runtime::Executable>& executable);

}  // namespace pliant::python
