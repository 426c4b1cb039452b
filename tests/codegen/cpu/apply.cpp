#include "tests/codegen/cpu/apply.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "codegen/cpu/llvm_module.h"
#include "codegen/ops/elementwise.h"
#include "support/error.h"

namespace pliant::test {
namespace {

using namespace codegen;
using namespace codegen::cpu;

/// All tests of this layer have LLVM check the IR that they make.
const int kVerifying = setenv("PLIANT_DEBUG_LLVM", "verify", 0);

/// `(imports, count, result, operands...)`
llvm::FunctionType* signature(llvm::LLVMContext& context) {
  llvm::Type* pointer = llvm::PointerType::get(context, 0);
  llvm::Type* count = llvm::Type::getInt64Ty(context);
  return llvm::FunctionType::get(llvm::Type::getVoidTy(context),
                                 {pointer, count, pointer, pointer, pointer, pointer}, false);
}

llvm::Value* first_element(llvm::IRBuilder<>& builder, const Tensor& tensor, llvm::Type* type) {
  uint64_t bits = 0;
  std::memcpy(&bits, tensor.data.get(), byte_width(tensor.dtype));
  llvm::Type* integers = type->getWithNewType(builder.getIntNTy(bit_width(tensor.dtype)));
  return builder.CreateBitCast(llvm::ConstantInt::get(integers, bits), type);
}

void emit_loop(const Application& application, const Emission& emission, llvm::Function& function,
               int lanes) {
  llvm::IRBuilder<>& builder = emission.builder;
  llvm::BasicBlock* entry = builder.GetInsertBlock();
  auto* loop = llvm::BasicBlock::Create(builder.getContext(), "loop", &function);
  auto* done = llvm::BasicBlock::Create(builder.getContext(), "done", &function);
  builder.CreateBr(loop);
  builder.SetInsertPoint(loop);
  llvm::PHINode* index = builder.CreatePHI(builder.getInt64Ty(), 2);
  const auto address = [&](size_t argument, DType dtype) {
    return builder.CreateGEP(memory_type(builder.getContext(), dtype), function.getArg(argument),
                             index);
  };

  std::vector<llvm::Value*> operands;
  for (const Tensor& operand : application.operands) {
    llvm::Type* type = memory_type(builder.getContext(), operand.dtype);
    if (lanes != kScalar) type = llvm::FixedVectorType::get(type, lanes);
    const bool constant = application.last_is_constant && &operand == &application.operands.back();
    llvm::Value* stored =
        constant ? first_element(builder, operand, type)
                 : builder.CreateAlignedLoad(type, address(3 + operands.size(), operand.dtype),
                                             llvm::Align(1));
    operands.push_back(from_memory(emission, operand.dtype, stored));
  }
  const DType result_type = application.result_type;
  llvm::Value* result = emit_elementwise(emission, application.code,
                                         application.operands.back().dtype, result_type, operands);
  builder.CreateAlignedStore(to_memory(emission, result_type, result), address(2, result_type),
                             llvm::Align(1));

  llvm::Value* next = builder.CreateAdd(index, builder.getInt64(std::max(lanes, 1)));
  index->addIncoming(builder.getInt64(0), entry);
  index->addIncoming(next, builder.GetInsertBlock());
  builder.CreateCondBr(builder.CreateICmpSLT(next, function.getArg(1)), loop, done);
  builder.SetInsertPoint(done);
}

}  // namespace

Tensor apply(const Application& application, Machine& machine, int lanes) {
  const Target target = Target::native(machine.isa());
  const std::string code = compile_function(
      target, signature, [&](llvm::IRBuilder<>& builder, llvm::Function& function) {
        emit_loop(application, {builder, target, function.getArg(0)}, function, lanes);
      });

  const int64_t count = application.operands[0].element_count();
  internal_check(count % kWholeVectors == 0, "the arrays do not hold whole vectors");
  Tensor result = Tensor::zeros(application.result_type, {count});
  machine.clear();
  const std::span<std::byte> output = machine.allocate(result.byte_count());
  std::vector<int64_t> arguments = {machine.imports(), count, address_of(output)};
  for (const Tensor& operand : application.operands) {
    arguments.push_back(address_of(machine.place(operand.bytes())));
  }
  machine.call(code, arguments);
  std::ranges::copy(output, result.data.get());
  return result;
}

}  // namespace pliant::test
