#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "support/dtype.h"
#include "support/target/dot_instructions.h"
#include "support/target/target.h"

/// The gemm micro-kernels, which all programs share. fused_kernels.h has those of one matmul.
///
/// As in BLIS, the runtime cuts `C = A @ B` into blocks that fit the caches, and calls a small
/// kernel for the innermost loops. Sizes and strides are arguments, so no shape needs new code. A
/// tile kernel keeps a part of C in registers, and adds outer products to it:
///
///     for k in range(K):
///         b = B[k, : vectors * lanes]
///         for row in range(rows):                 // unrolled
///             c[row] += broadcast(A[row, k]) * b
///
/// A pack kernel copies a panel of B into the order in which tiles read it. A dots kernel serves
/// matmuls with too few rows to pay for that. runtime/cpu/matmul/abi.h has the arguments of each.
/// Any number of threads may call the functions here at once.
namespace pliant::codegen::cpu {

/// The most accumulators that an untuned tile has. The other registers hold the operands.
inline int most_tile_sums(const Target& target) { return target.vector_registers() * 3 / 4; }
/// The most vectors in one of its rows, each of which needs a register for B.
inline int most_tile_vectors(const Target& target) { return target.vector_registers() / 8; }

struct MicroKernel {
  std::string name;  ///< for people
  std::string key;   ///< tells it from a target's other kernels
  Extensions needs;
  std::function<std::string()> generate;  ///< gives the machine code
};

/// How a kernel multiplies a term of A by one of B, and adds that to a sum.
struct Arithmetic {
  /// The terms have the type of the sums: f32, f64 or i32.
  Arithmetic(DType dtype) : sums(dtype), a(dtype) {}  // NOLINT(google-explicit-constructor)
  /// The terms are words of these types. Throws a UserError if the target cannot multiply those.
  static Arithmetic of_words(DType a, DType b, const Target& target);

  std::string name() const;

  DType sums, a;
  std::optional<DotInstruction> instruction;
};

/// A `runtime::cpu::TileFunction` with `rows` by `vectors` accumulators. Its loop along K is
/// unrolled `unroll` times.
MicroKernel tile_kernel(const Arithmetic& arithmetic, int rows, int vectors, const Target& target,
                        int unroll = 1);

/// A `runtime::cpu::DotFunction`, whose lanes run along K.
MicroKernel dots_kernel(DType dtype, const Target& target);

enum class Packing : uint8_t {
  Copy,       ///< B must be contiguous along the columns
  Transpose,  ///< B has any strides, and is read fastest if it is contiguous along K
};

/// A `runtime::cpu::PackFunction`.
MicroKernel pack_kernel(DType dtype, Packing packing, const Target& target);

}  // namespace pliant::codegen::cpu
