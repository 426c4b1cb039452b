#include "codegen/llvm_target.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Transforms/Scalar.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>

#include "support/error.h"
#include "support/target/isa_features.h"

namespace pliant::codegen {
namespace {

void register_architecture(const llvm::Triple& triple) {
  if (triple.isAArch64()) {
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  } else if (triple.isNVPTX()) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  } else {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  }
}

}  // namespace

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target,
                                                  const std::string& more_features) {
  // Only the architectures in use are registered, so that the code of the others is never paged in.
  // LLVM's registry has no lock of its own.
  static std::mutex registry;
  static auto* const registered = new std::set<llvm::Triple::ArchType>();
  const IsaFeatures& features = target.features();
  const llvm::Triple triple{llvm::StringRef(features.llvm_triple)};
  const std::scoped_lock lock(registry);
  if (registered->insert(triple.getArch()).second) register_architecture(triple);

  std::string error;
  const llvm::Target* architecture = llvm::TargetRegistry::lookupTarget(triple, error);
  internal_check(architecture != nullptr, error);

  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  // AArch64's small code model addresses constants by page, so code could not move within a page.
  return std::unique_ptr<llvm::TargetMachine>(architecture->createTargetMachine(
      triple, features.llvm_cpu, std::string(features.llvm_features) + more_features, options,
      llvm::Reloc::PIC_, triple.isAArch64() ? llvm::CodeModel::Tiny : llvm::CodeModel::Small,
      static_cast<llvm::CodeGenOptLevel>(target.optimization_level)));
}

void add_cleanup_passes(llvm::legacy::PassManager& passes, const llvm::TargetMachine& machine) {
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
}

Debugging debugging() {
  const char* value = std::getenv("PLIANT_DEBUG_LLVM");
  if (value == nullptr || *value == '\0') return Debugging::None;
  return std::string_view(value) == "print" ? Debugging::Print : Debugging::Verify;
}

void inspect(const llvm::Module& module, Debugging debug) {
  if (debug == Debugging::None) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (debug == Debugging::Print) {
    stream << module;
    std::fputs(std::exchange(text, {}).c_str(), stderr);
  }
  if (llvm::verifyModule(module, &stream)) internal_error(text);
}

}  // namespace pliant::codegen
