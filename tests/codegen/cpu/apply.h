#pragma once

#include <string>
#include <vector>

#include "ir/opcode.h"
#include "support/target/target.h"
#include "support/tensor.h"
#include "tests/codegen/machine/machine.h"

namespace pliant::test {

/// The lane count that stands for LLVM's scalars rather than its vectors of one lane.
inline constexpr int kScalar = 0;
/// Each lane count of the tests divides this, and so must the length of their arrays.
inline constexpr int64_t kWholeVectors = 192;

/// One elementwise op on arrays of one length.
struct Application {
  ir::OpCode code;
  std::vector<Tensor> operands;
  DType result_type;
  /// Whether the last operand is the same everywhere, and goes into the code as a constant.
  bool last_is_constant = false;
};

/// Compiles a loop over vectors of `lanes` lanes, and runs it.
Tensor apply(const Application& application, Machine& machine, int lanes);

}  // namespace pliant::test
