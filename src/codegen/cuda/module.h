#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ops/elementwise.h"

namespace pliant::codegen::cuda {

/// No generated kernel has larger blocks, so each thread may use 128 registers.
inline constexpr int kMostThreads = 512;

/// The entry point that is being emitted. Its parameters are addresses, and then i64s.
struct Entry {
  Emission emission;
  std::vector<llvm::Value*> addresses;
  std::vector<llvm::Value*> numbers;
};

/// Gives a module of PTX whose one entry point is called `kernel`. `emit` fills in its body, as for
/// the CPU's `compile_function`. Any number of threads may call this at once.
///
/// A function that `emit` only declares is taken from `bitcode` if that is given, or else from
/// libdevice. Denormals are flushed in f32. PTX cannot do that in f64.
std::string compile_module(const Target& target, size_t addresses, size_t numbers,
                           const std::function<void(const Entry&)>& emit,
                           std::string_view bitcode = {});

/// Gives PTX for the prebuilt kernels in `bitcode`, which call a function `name` that they only
/// declare. `emit` fills in its body and gives its result, and each call is inlined.
std::string complete_module(const Target& target, std::string_view bitcode, std::string_view name,
                            const std::function<llvm::Value*(const Entry&)>& emit);

/// Left to itself, the driver's compiler may spill a few registers in order to fit more threads.
void allow_all_registers(llvm::IRBuilder<>& builder);

/// These read the special registers, as i32s. Blocks and grids have one dimension.
llvm::Value* thread_index(llvm::IRBuilder<>& builder);
llvm::Value* thread_count(llvm::IRBuilder<>& builder);
llvm::Value* block_index(llvm::IRBuilder<>& builder);
llvm::Value* block_count(llvm::IRBuilder<>& builder);

/// Waits for all threads of the block, which must all reach this very instruction.
void emit_barrier(llvm::IRBuilder<>& builder);

/// Gives the generic address of an array in shared memory, aligned to 16 bytes. A name stands for
/// one array in the whole kernel, so each use must ask for as many bytes. With 0 bytes, it is the
/// dynamic shared memory that the launch provides.
llvm::Value* shared_array(llvm::IRBuilder<>& builder, const std::string& name, int64_t bytes);

}  // namespace pliant::codegen::cuda
