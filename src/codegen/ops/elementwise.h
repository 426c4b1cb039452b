#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "ir/opcode.h"
#include "support/dtype.h"
#include "support/target/isa_features.h"
#include "support/target/target.h"

/// Elementwise ops on LLVM scalars, and on vectors of any width.
///
/// In registers a Bool is an `i1`, and an f16 or bf16 is a `float` that has been rounded to that
/// type. In memory they are an `i8` and an `i16`.
namespace pliant::codegen {

/// What every emitter needs to know about the function that it adds to.
struct Emission {
  llvm::IRBuilder<>& builder;
  const Target& target;
  llvm::Value* imports;  ///< the CPU's import table, or null on a GPU
};

llvm::Type* register_type(llvm::LLVMContext& context, DType dtype);
llvm::Type* memory_type(llvm::LLVMContext& context, DType dtype);
llvm::Value* from_memory(const Emission& emission, DType dtype, llvm::Value* value);
llvm::Value* to_memory(const Emission& emission, DType dtype, llvm::Value* value);

/// The operands all have the same number of lanes. `operand_type` is the last one's type.
///
/// No input traps, so dead (masked-off) lanes may hold anything. A lane's result does not depend on
/// the other lanes or on their number. This may add blocks, and leaves the builder in the last.
llvm::Value* emit_elementwise(const Emission& emission, ir::OpCode code, DType operand_type,
                              DType result_type, std::span<llvm::Value* const> operands);

}  // namespace pliant::codegen
