#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "program/control.h"
#include "program/dispatches.h"
#include "shape/signature.h"
#include "support/target/target.h"
#include "support/tensor.h"

/// A compiled program as plain data: what the compiler makes, a file stores and the runtime runs.
///
/// It is a list of steps over tables of sizes, buffers and kernels. The sizes are expressions in
/// the signature's symbols, so one Program serves every size. For `tanh(x @ w)` with `x: f32[n, 8]`
/// and `w: f32[8, 4]`, in outline:
///
///     sizes     n, 32*n, 16*n, ...
///     buffers   argument 0 of 32*n bytes, argument 1 of 128, result 0 of 16*n, ...
///     steps     a Matmul with n rows, and then a Launch of the kernel for tanh
///
/// control.h has the steps that the runtime carries out itself, dispatches.h those that a device
/// computes, and schedules.h how the CPU computes them.
namespace pliant::program {

/// Position-independent machine code with its constants. It is entered at its first byte, which
/// must be aligned to 64 bytes.
struct Kernel {
  std::string name;  ///< for people: what it computes
  std::string code;
};

struct Buffer {
  enum class Kind : uint8_t {
    Argument,
    Result,
    Constant,
    Arena,
    Cell,
    Packed,  ///< a 4-bit argument in half a byte for each element; see support/nibbles.h
  };

  Kind kind = Kind::Arena;
  /// Which argument, result, constant, slot of the arena or cell. Temporary buffers whose lifetimes
  /// do not overlap share a slot, which is as large as the largest. Their sizes are of one epoch.
  uint32_t index = 0;
  SizeId bytes = 0;
};

struct Step {
  std::variant<Launch, Matmul, ArgSort, Compact, Chain,  // dispatches
               While, Case, Copy, DefineSize, CheckSize, Assert, Put, Get, CustomCall>
      action;
  std::string location;  ///< where the user wrote it, if that is known
};

/// Calls `visit` for each step, after those within it.
template <class Visit>
void walk(const Steps& steps, const Visit& visit) {
  for (const Step& step : steps) {
    if (const auto* chain = std::get_if<Chain>(&step.action)) {
      walk(chain->steps, visit);
    } else if (const auto* loop = std::get_if<While>(&step.action)) {
      walk(loop->condition, visit);
      walk(loop->body, visit);
    } else if (const auto* choice = std::get_if<Case>(&step.action)) {
      for (const Steps& branch : choice->branches) walk(branch, visit);
    }
    visit(step);
  }
}

struct Program {
  std::string name;
  Target target;
  shape::Signature signature;
  /// A call evaluates these once it has solved the signature's symbols and checked its
  /// requirements. A size with data-dependent symbols waits until the last of those is defined.
  std::vector<shape::Size> sizes;
  std::vector<Buffer> buffers;
  std::vector<Tensor> constants;
  std::vector<Kernel> kernels;
  Steps steps;
  /// Kept for the front end, which stores how arguments and results nest.
  std::string metadata;
  /// If positive, a call whose arrays take more bytes than this is refused.
  int64_t memory_limit = 0;
  /// If not empty, this symbol is the size of a batch whose items are independent of each other, so
  /// that a call may run a few at a time.
  std::string batch_symbol;

  /// The arguments that it reads packed.
  std::vector<uint32_t> packed_arguments() const {
    std::vector<uint32_t> arguments;
    for (const Buffer& buffer : buffers) {
      if (buffer.kind == Buffer::Kind::Packed) arguments.push_back(buffer.index);
    }
    return arguments;
  }
};

}  // namespace pliant::program
