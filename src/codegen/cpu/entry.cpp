#include "codegen/cpu/entry.h"

#include "codegen/control_flow.h"

namespace pliant::codegen::cpu {
namespace {

llvm::FunctionType* kernel_type(llvm::LLVMContext& context) {
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  llvm::Type* i64 = llvm::Type::getInt64Ty(context);
  return llvm::FunctionType::get(llvm::Type::getVoidTy(context),
                                 {pointer, i64, i64, pointer, pointer}, false);
}

llvm::Value* argument(const Entry& entry, llvm::Type* type, size_t position) {
  llvm::IRBuilder<>& builder = entry.emission.builder;
  llvm::LoadInst* load = builder.CreateLoad(
      type, builder.CreateConstGEP1_64(builder.getInt64Ty(), entry.function.getArg(0), position));
  mark_invariant(load);
  return load;
}

}  // namespace

std::vector<llvm::Value*> Entry::buffers(size_t count) const {
  std::vector<llvm::Value*> addresses;
  addresses.reserve(count);
  for (size_t i = 0; i < count; ++i)
    addresses.push_back(argument(*this, emission.builder.getPtrTy(), i));
  return addresses;
}

llvm::Value* Entry::size(size_t position) const {
  return argument(*this, emission.builder.getInt64Ty(), position);
}

std::string compile_entry(const Target& target, Addresses addresses,
                          const std::function<void(const Entry&)>& emit) {
  return compile_function(
      target, kernel_type,
      [&](llvm::IRBuilder<>& builder, llvm::Function& function) {
        emit({{builder, target, function.getArg(4)}, function});
      },
      addresses);
}

}  // namespace pliant::codegen::cpu
