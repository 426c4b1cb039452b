#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cstdint>
#include <functional>
#include <string>

#include "support/target/target.h"

namespace pliant::codegen::cpu {

/// The form that addresses have in a function's loops.
enum class Addresses : uint8_t {
  Any,
  /// Each is a base, one index and a constant. A target with that addressing mode then needs no
  /// loop strength reduction, which takes a sixth of LLVM's time.
  Indexed,
};

/// Compiles one `void` function to position-independent machine code that starts with its entry and
/// carries its constants. Any number of threads may call this at once.
///
/// `signature` gives the function's type, and `emit` fills in its body through a builder that
/// stands in the entry block. Scalars and vectors that `emit` keeps in allocas are promoted to
/// registers. If `emit` leaves its last block open, the function returns there.
///
/// The code may be loaded at any multiple of 64 bytes. It may call nothing by name, so `emit` must
/// avoid what LLVM turns into library calls: `frem`, `half`, `i128` division, a long `memcpy`.
std::string compile_function(
    const Target& target, const std::function<llvm::FunctionType*(llvm::LLVMContext&)>& signature,
    const std::function<void(llvm::IRBuilder<>&, llvm::Function&)>& emit,
    Addresses addresses = Addresses::Any);

}  // namespace pliant::codegen::cpu
