#include "codegen/ops/imports.h"

#include <llvm/IR/Module.h>

#include <array>

#include "codegen/control_flow.h"

namespace pliant::codegen {
namespace {

/// The lanes are few, and a loop over them would need memory.
Lanes call_libdevice(Import function, std::initializer_list<Lanes> operands) {
  // In the order of Import.
  constexpr std::array kNames = {"__nv_sin", "__nv_cos",   "__nv_tan",  "__nv_cbrt",
                                 "__nv_pow", "__nv_atan2", "__nv_fmod", "__nv_erf"};
  const Lanes model = *operands.begin();
  llvm::IRBuilder<>& builder = model.builder();
  const llvm::SmallVector<llvm::Type*> parameters(operands.size(), builder.getDoubleTy());
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      kNames[static_cast<size_t>(function)],
      llvm::FunctionType::get(builder.getDoubleTy(), parameters, false));
  const bool is_vector = model.type()->isVectorTy();
  llvm::Value* results = llvm::PoisonValue::get(model.floats(64));
  for (int lane = 0; lane < model.count(); ++lane) {
    llvm::SmallVector<llvm::Value*> arguments;
    for (const Lanes& operand : operands) {
      llvm::Value* wide = operand.to_float(64).value();
      arguments.push_back(is_vector ? builder.CreateExtractElement(wide, lane) : wide);
    }
    llvm::Value* result = builder.CreateCall(callee, arguments);
    results = is_vector ? builder.CreateInsertElement(results, result, lane) : result;
  }
  return model.with(results).to_float(model.bits());
}

}  // namespace

Lanes call_import(Import function, std::initializer_list<Lanes> operands) {
  const Lanes model = *operands.begin();
  if (model.emission().imports == nullptr) return call_libdevice(function, operands);
  llvm::IRBuilder<>& builder = model.builder();
  llvm::Type* element = model.type()->getScalarType();
  llvm::Value* slot = builder.CreateConstGEP1_32(builder.getPtrTy(), model.emission().imports,
                                                 static_cast<unsigned>(function));
  const llvm::SmallVector<llvm::Type*> parameters(operands.size(), builder.getDoubleTy());
  const llvm::FunctionCallee callee(
      llvm::FunctionType::get(builder.getDoubleTy(), parameters, false),
      builder.CreateLoad(builder.getPtrTy(), slot));
  llvm::SmallVector<llvm::Value*> arrays;
  for (const Lanes& operand : operands) arrays.push_back(new_variable(builder, operand.value()));

  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* loop = new_block(builder, "import");
  llvm::BasicBlock* after = new_block(builder, "imported");
  builder.CreateBr(loop);
  builder.SetInsertPoint(loop);
  llvm::PHINode* lane = builder.CreatePHI(builder.getInt64Ty(), 2);
  llvm::SmallVector<llvm::Value*> arguments;
  for (llvm::Value* array : arrays) {
    llvm::Value* argument = builder.CreateLoad(element, builder.CreateGEP(element, array, lane));
    // The library reads bits as well as values, and goes wrong on a denormal that compares as 0.
    argument = builder.CreateUnaryIntrinsic(llvm::Intrinsic::canonicalize, argument);
    arguments.push_back(builder.CreateFPCast(argument, builder.getDoubleTy()));
  }
  // Each result takes the place of its first argument.
  llvm::Value* result = builder.CreateFPCast(builder.CreateCall(callee, arguments), element);
  builder.CreateStore(result, builder.CreateGEP(element, arrays[0], lane));
  llvm::Value* next = builder.CreateAdd(lane, builder.getInt64(1));
  lane->addIncoming(builder.getInt64(0), before);
  lane->addIncoming(next, loop);
  builder.CreateCondBr(builder.CreateICmpEQ(next, builder.getInt64(model.count())), after, loop);

  builder.SetInsertPoint(after);
  return model.with(builder.CreateLoad(model.type(), arrays[0]));
}

Lanes call_import_where(Lanes rare, Import function, std::initializer_list<Lanes> operands,
                        Lanes usual) {
  llvm::IRBuilder<>& builder = usual.builder();
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* slow_end = nullptr;
  llvm::Value* patched = nullptr;
  emit_if_unlikely(builder, any(rare), [&] {
    patched = select(rare, call_import(function, operands), usual).value();
    slow_end = builder.GetInsertBlock();
  });
  llvm::PHINode* result = builder.CreatePHI(usual.type(), 2);
  result->addIncoming(usual.value(), before);
  result->addIncoming(patched, slow_end);
  return usual.with(result);
}

}  // namespace pliant::codegen
