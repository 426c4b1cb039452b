#include "codegen/cuda/comparator.h"

#include "codegen/control_flow.h"
#include "codegen/cuda/module.h"
#include "codegen/node_emitter.h"

namespace pliant::codegen::cuda {
namespace {

using llvm::Value;

Value* emit_comparator(const Comparator& comparator, const Entry& function) {
  llvm::IRBuilder<>& builder = function.emission.builder;
  const auto argument = [&](llvm::Type* type, size_t i) {
    return builder.CreateLoad(type, builder.CreateConstGEP1_64(type, function.addresses[0], i));
  };

  // The kernel reads each key from memory. A variable serves for one that is in the word, since
  // LLVM then keeps it in a register.
  std::vector<Value*> buffers;
  for (size_t key = 0; key < comparator.keys.size(); ++key) {
    llvm::Type* type = builder.getIntNTy(8 * byte_width(comparator.keys[key]));
    for (Value* word : function.numbers) {
      if (comparator.shifts.empty()) {
        buffers.push_back(builder.CreateGEP(type, argument(builder.getPtrTy(), key), word));
      } else {
        Value* bits = builder.CreateTrunc(builder.CreateLShr(word, comparator.shifts[key]), type);
        buffers.push_back(new_variable(builder, bits));
      }
    }
  }
  llvm::AllocaInst* result = new_variable(builder, builder.getInt8Ty());
  buffers.push_back(result);

  IndexEmitter indices(builder);
  for (size_t i = 0; i < comparator.kernel.parameters; ++i) {
    indices.bind(kernel::parameter_symbol(i),
                 argument(builder.getInt64Ty(), comparator.keys.size() + i));
  }
  NodeEmitter nodes(function.emission, indices, comparator.kernel.graph, buffers, nullptr);
  kernel::walk_nodes(comparator.kernel.body, [&](kernel::NodeId node) { nodes.emit(node); });
  return builder.CreateIsNotNull(load_variable(builder, result));
}

}  // namespace

std::string compile_with_comparator(std::string_view bitcode, const Comparator& comparator,
                                    const Target& target) {
  return complete_module(target, bitcode, "goes_before", [&](const Entry& function) {
    return emit_comparator(comparator, function);
  });
}

}  // namespace pliant::codegen::cuda
