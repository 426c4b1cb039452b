#pragma once

#include "runtime/handlers.h"
#include "support/call_config.h"

/// Runs handlers that were written for XLA's foreign function interface.
namespace pliant::python {

/// Each is an `XLA_FFI_Handler*`.
struct FfiStages {
  void* instantiate = nullptr;  ///< optional
  void* execute = nullptr;
};

/// As under XLA, `instantiate` makes a state for each call site and each set of shapes.
runtime::Handler make_ffi_handler(FfiStages stages, CallConfig config);

}  // namespace pliant::python
