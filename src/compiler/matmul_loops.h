#pragma once

#include <array>
#include <vector>

#include "compiler/program_tables.h"
#include "ir/matmuls/margins.h"

namespace pliant::compiler {

/// A Dot in the form of a batched gemm, `C[batch, rows, columns] = A[batch, rows, K] * B[batch, K,
/// columns]`.
///
/// Each of the four is a list of loops with a stride for each array, so a transposed operand or the
/// windows of a convolution need no copy (an implicit im2col). Loops that are contiguous in all
/// arrays are merged:
///
///     dot f32[b, n, 64], f32[64, 32]    rows     b*n, with strides A 64, B 0, C 32
///                                       K        64, with strides A 1, B 32, C 0
///                                       columns  32, with strides A 0, B 1, C 1
struct MatmulLoops {
  /// One loop, with the stride of each array along it.
  struct Axis {
    ir::Size extent = 1;
    ir::Size a, b, c;
    std::array<ir::Size, ir::kMostBorders> across;  ///< its stride in each of the `borders`
    ir::Axes labels;  ///< the Dot's that it runs over, outermost first
  };
  using Axes = std::vector<Axis>;
  using Stride = ir::Size Axis::*;

  /// The product of the extents.
  static ir::Size count(const Axes& axes);

  /// For a Dot or a DotFusion, whose operands must have strides. The B of a DotFusion is not in
  /// memory, so its stride is 1 along each loop that it varies in, and K counts words if it has
  /// any.
  MatmulLoops(const ir::Op& matmul, const shape::Facts& facts);

  /// The rows of all matrices of the batch together.
  ir::Size row_count() const;
  /// Orders the batch and the rows so that one array has its rows one after another, each `width`
  /// elements long. Gives false if no order does.
  bool order_rows_by(Stride stride, const ir::Size& width, const shape::Facts& facts);
  bool are_rows_in_order(Stride stride, const ir::Size& width, const shape::Facts& facts) const;

  /// The step for the Dot's task, which still lacks the back end's kernels and schedules.
  program::Matmul as_step(const Task& dot, ProgramTables& tables) const;

  Axes batch, rows, k;
  Axis columns;
  std::vector<ir::Border> borders;  ///< where A is padded with zeros that are not in memory
  bool swapped = false;             ///< whether A is the right operand
  bool is_fused = false;            ///< whether the op is a DotFusion
  DType dtype, a_dtype, b_dtype;
  int word = 1;  ///< the elements of A and B in each term
  /// Whether a call with one column may run it as one row, which rounds differently.
  bool may_be_transposed = true;
};

}  // namespace pliant::compiler
