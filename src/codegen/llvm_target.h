#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include <cstdint>
#include <memory>

#include "support/target/target.h"

namespace llvm::legacy {
class PassManager;
}

/// What all back ends ask of LLVM, beside its builder.
namespace pliant::codegen {

/// It never fuses a multiply with an add that the IR keeps apart. `more_features` is in LLVM's
/// form, with a comma first.
std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target,
                                                  const std::string& more_features = "");

/// Adds the few passes that emitted IR needs before instruction selection. They promote variables
/// to registers, and tidy up.
void add_cleanup_passes(llvm::legacy::PassManager& passes, const llvm::TargetMachine& machine);

/// What PLIANT_DEBUG_LLVM asks for: `verify` checks each function's IR, and `print` also writes the
/// IR and the assembly to stderr.
enum class Debugging : uint8_t { None, Verify, Print };

Debugging debugging();
/// Prints and verifies a module, as far as `debug` says.
void inspect(const llvm::Module& module, Debugging debug);

}  // namespace pliant::codegen
