#include "codegen/cuda/module.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/NVPTXAddrSpace.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <cstdio>

#include "codegen/llvm_target.h"
#include "support/embedded.h"
#include "support/error.h"

namespace pliant::codegen::cuda {

PLIANT_EMBEDDED(libdevice)

namespace {

/// A kernel's parameters may take 4 KiB. PTX 8.1 allows 32,764 bytes, but needs a driver from 2023.
constexpr size_t kMostParametersOfOldPtx = 512;
constexpr size_t kMostParameters = 4095;

llvm::Function& declare_entry(llvm::Module& module, size_t addresses, size_t numbers) {
  if (addresses + numbers > kMostParameters) {
    fail(ErrorKind::Unsupported, "a kernel has {} arguments, and on a GPU it may have at most {}",
         addresses + numbers, kMostParameters);
  }
  llvm::LLVMContext& context = module.getContext();
  std::vector<llvm::Type*> parameters(addresses, llvm::PointerType::getUnqual(context));
  parameters.resize(addresses + numbers, llvm::Type::getInt64Ty(context));
  llvm::Function& function = *llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getVoidTy(context), parameters, false),
      llvm::Function::ExternalLinkage, "kernel", module);
  function.setCallingConv(llvm::CallingConv::PTX_Kernel);
  function.setDoesNotThrow();
  function.setConvergent();
  function.addFnAttr("nvvm.maxntid", std::to_string(kMostThreads));
  function.addFnAttr("no-jump-tables", "true");
  function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
  return function;
}

/// Copies in the functions that the module lacks, and reads no others.
void link_missing(llvm::Module& module, std::string_view bitcode) {
  const auto is_missing = [](const llvm::Function& function) {
    return function.isDeclaration() && !function.isIntrinsic();
  };
  if (bitcode.empty() || std::ranges::none_of(module, is_missing)) return;
  std::unique_ptr<llvm::Module> library = llvm::cantFail(
      llvm::getLazyBitcodeModule(llvm::MemoryBufferRef(bitcode, ""), module.getContext()));
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  const auto hide = [](llvm::Module& linked, const llvm::StringSet<>& names) {
    for (const llvm::StringRef name : names.keys())
      linked.getNamedValue(name)->setLinkage(llvm::GlobalValue::InternalLinkage);
  };
  const bool failed =
      llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded, hide);
  internal_check(!failed, "a library of device functions does not link");
}

/// The passes are made anew for each module, since LLVM's printer of PTX keeps state from the last.
std::string print_ptx(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager passes;
  add_cleanup_passes(passes, machine);
  const bool failed =
      machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
  internal_check(!failed, "LLVM cannot emit PTX");
  passes.run(module);
  return std::string(text);
}

std::string finish(llvm::Module& module, llvm::TargetMachine& machine) {
  link_missing(module, libdevice());
  std::string ptx = print_ptx(module, machine);
  if (debugging() == Debugging::Print) std::fputs(ptx.c_str(), stderr);
  return ptx;
}

Entry entry_of(llvm::Function& function, llvm::IRBuilder<>& builder, const Target& target) {
  Entry entry{{builder, target, nullptr}};
  for (llvm::Argument& argument : function.args())
    (argument.getType()->isPointerTy() ? entry.addresses : entry.numbers).push_back(&argument);
  return entry;
}

llvm::Value* special_register(llvm::IRBuilder<>& builder, llvm::Intrinsic::ID id) {
  return builder.CreateIntrinsic(id, {});
}

}  // namespace

std::string compile_module(const Target& target, size_t addresses, size_t numbers,
                           const std::function<void(const Entry&)>& emit,
                           std::string_view bitcode) {
  const std::unique_ptr<llvm::TargetMachine> machine =
      make_machine(target, addresses + numbers > kMostParametersOfOldPtx ? ",+ptx81" : "");
  llvm::LLVMContext context;
  llvm::Module module("pliant", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  llvm::Function& function = declare_entry(module, addresses, numbers);

  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(context, "entry", &function));
  emit(entry_of(function, builder, target));
  builder.CreateRetVoid();
  inspect(module, debugging());

  link_missing(module, bitcode);
  return finish(module, *machine);
}

std::string complete_module(const Target& target, std::string_view bitcode, std::string_view name,
                            const std::function<llvm::Value*(const Entry&)>& emit) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module =
      llvm::cantFail(llvm::parseBitcodeFile(llvm::MemoryBufferRef(bitcode, ""), context));
  llvm::Function& function = *module->getFunction(name);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(context, "entry", &function));
  builder.CreateRet(emit(entry_of(function, builder, target)));
  while (!function.use_empty()) {
    llvm::InlineFunctionInfo info;
    const llvm::InlineResult result =
        llvm::InlineFunction(*llvm::cast<llvm::CallBase>(function.user_back()), info);
    internal_check(result.isSuccess(), "a function of a prebuilt kernel cannot be inlined");
  }
  function.eraseFromParent();
  inspect(*module, debugging());
  return finish(*module, *make_machine(target));
}

void allow_all_registers(llvm::IRBuilder<>& builder) {
  builder.GetInsertBlock()->getParent()->addFnAttr("nvvm.minctasm", "1");
}

llvm::Value* thread_index(llvm::IRBuilder<>& builder) {
  return special_register(builder, llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x);
}
llvm::Value* thread_count(llvm::IRBuilder<>& builder) {
  return special_register(builder, llvm::Intrinsic::nvvm_read_ptx_sreg_ntid_x);
}
llvm::Value* block_index(llvm::IRBuilder<>& builder) {
  return special_register(builder, llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x);
}
llvm::Value* block_count(llvm::IRBuilder<>& builder) {
  return special_register(builder, llvm::Intrinsic::nvvm_read_ptx_sreg_nctaid_x);
}

void emit_barrier(llvm::IRBuilder<>& builder) {
  builder.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all,
                          {builder.getInt32(0)});
}

llvm::Value* shared_array(llvm::IRBuilder<>& builder, const std::string& name, int64_t bytes) {
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  llvm::Type* type = llvm::ArrayType::get(builder.getInt8Ty(), bytes);
  llvm::Constant* array = module.getOrInsertGlobal(name, type, [&] {
    const bool is_dynamic = bytes == 0;
    auto* made = new llvm::GlobalVariable(
        module, type, false,
        is_dynamic ? llvm::GlobalValue::ExternalLinkage : llvm::GlobalValue::InternalLinkage,
        is_dynamic ? nullptr : llvm::UndefValue::get(type), name, nullptr,
        llvm::GlobalValue::NotThreadLocal, llvm::NVPTXAS::ADDRESS_SPACE_SHARED);
    made->setAlignment(llvm::Align(16));
    return made;
  });
  return builder.CreateAddrSpaceCast(array, builder.getPtrTy());
}

}  // namespace pliant::codegen::cuda
