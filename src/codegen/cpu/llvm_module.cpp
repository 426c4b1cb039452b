#include "codegen/cpu/llvm_module.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <cstdio>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "codegen/cpu/link.h"
#include "codegen/cpu/masks.h"
#include "codegen/llvm_target.h"
#include "support/error.h"

namespace pliant::codegen::cpu {
namespace {

/// A pass manager that can leave out loop strength reduction. LLVM's own switch for that is global.
class Passes : public llvm::legacy::PassManager {
 public:
  explicit Passes(bool reduces_strength) : reduces_strength_(reduces_strength) {}

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::StringRef name = pass->getPassName();
    const bool is_for_strength =
        name == "Loop Strength Reduction" || name == "Canonicalize Freeze Instructions in Loops";
    if (reduces_strength_ || !is_for_strength) PassManager::add(owned.release());
  }

 private:
  bool reduces_strength_;
};

/// LLVM's passes from IR to an object or to assembly. Setting them up takes about as long as
/// running them on a small kernel, so one pipeline serves many modules.
class Pipeline {
 public:
  Pipeline(const Target& target, Addresses addresses, llvm::CodeGenFileType output)
      : machine_(make_machine(target)),
        passes_(addresses == Addresses::Any || !target.features().has_indexed_addressing) {
    add_cleanup_passes(passes_, *machine_);
    const bool failed = machine_->addPassesToEmitFile(passes_, stream_, nullptr, output);
    internal_check(!failed, "LLVM cannot emit code for this target");
    // At level 0, the call above turns FastISel on. That folds the load of one float into a blend
    // of a whole vector, which reads past the end of the array.
    machine_->setFastISel(false);
  }

  const llvm::TargetMachine& machine() const { return *machine_; }

  std::string run(llvm::Module& module) {
    output_.clear();
    passes_.run(module);
    return std::string(output_);
  }

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::SmallString<0> output_;
  llvm::raw_svector_ostream stream_{output_};
  Passes passes_;
};

Pipeline& pipeline_of_this_thread(const Target& target, Addresses addresses) {
  thread_local std::map<std::tuple<Isa, int, Addresses>, Pipeline> pipelines;
  const std::tuple key(target.isa, target.optimization_level, addresses);
  return pipelines.try_emplace(key, target, addresses, llvm::CodeGenFileType::ObjectFile)
      .first->second;
}

llvm::Function& declare_entry(llvm::Module& module, llvm::FunctionType* type) {
  llvm::Function& function =
      *llvm::Function::Create(type, llvm::Function::ExternalLinkage, "kernel", module);
  function.setDoesNotThrow();
  function.addFnAttr("no-builtins");
  function.addFnAttr("no-jump-tables", "true");
  function.addFnAttr("denormal-fp-math", "preserve-sign,preserve-sign");
  return function;
}

void print_assembly(const llvm::Module& module, const Target& target, Addresses addresses) {
  const std::unique_ptr<llvm::Module> copy = llvm::CloneModule(module);
  std::fputs(Pipeline(target, addresses, llvm::CodeGenFileType::AssemblyFile).run(*copy).c_str(),
             stderr);
}

}  // namespace

std::string compile_function(
    const Target& target, const std::function<llvm::FunctionType*(llvm::LLVMContext&)>& signature,
    const std::function<void(llvm::IRBuilder<>&, llvm::Function&)>& emit, Addresses addresses) {
  const Debugging debug = debugging();
  Pipeline& pipeline = pipeline_of_this_thread(target, addresses);

  llvm::LLVMContext context;
  context.setDiscardValueNames(debug == Debugging::None);
  llvm::Module module("pliant", context);
  module.setTargetTriple(pipeline.machine().getTargetTriple());
  module.setDataLayout(pipeline.machine().createDataLayout());
  llvm::Function& function = declare_entry(module, signature(context));

  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(context, "entry", &function));
  emit(builder, function);
  if (builder.GetInsertBlock()->getTerminator() == nullptr) builder.CreateRetVoid();
  for (llvm::GlobalVariable& table : module.globals()) {
    table.setAlignment(llvm::Align(kCodeAlignment));
  }

  inspect(module, debug);
  lower_masked_accesses(function, target.features());
  if (debug == Debugging::Print) print_assembly(module, target, addresses);
  return link_object(pipeline.run(module));
}

}  // namespace pliant::codegen::cpu
