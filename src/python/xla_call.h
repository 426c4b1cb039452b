#pragma once

#include <cstdint>
#include <memory>

#include "runtime/executable.h"

/// How a program that XLA compiled calls one that Pliant did.
namespace pliant::python {

/// An `XLA_FFI_Handler*` that runs the program which its attribute `id` names, for a platform whose
/// arrays are in the memory of that device. The program itself may be for either.
void* xla_call_handler(DeviceKind platform);
/// A handler for the `cuda` platform that only notes the stream on which XLA calls it.
void* stream_noting_handler();
void* noted_stream();
/// Gives the program an id, for as long as something else keeps it alive. The id is a hash of the
/// program, so a module that calls it is the same in each process, as JAX's persistent cache needs.
int64_t offer_to_xla(const std::shared_ptr<const runtime::Executable>& executable);

}  // namespace pliant::python
