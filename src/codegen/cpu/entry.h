#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <string>
#include <vector>

#include "codegen/cpu/llvm_module.h"
#include "codegen/ops/elementwise.h"

namespace pliant::codegen::cpu {

/// A `runtime::cpu::KernelFunction` that is being emitted, with access to its arguments.
struct Entry {
  Emission emission;
  llvm::Function& function;

  /// Loads the first `count` entries of the argument array, which are addresses.
  std::vector<llvm::Value*> buffers(size_t count) const;
  /// Loads a size from the argument array. `position` counts the buffers too.
  llvm::Value* size(size_t position) const;
  llvm::Value* begin() const { return function.getArg(1); }
  llvm::Value* end() const { return function.getArg(2); }
  llvm::Value* scratch() const { return function.getArg(3); }
};

/// As `compile_function`, for a `runtime::cpu::KernelFunction`.
std::string compile_entry(const Target& target, Addresses addresses,
                          const std::function<void(const Entry&)>& emit);

}  // namespace pliant::codegen::cpu
