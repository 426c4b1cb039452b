#pragma once

#include <cstddef>
#include <vector>

#include "runtime/cuda/matmul/abi.h"
#include "runtime/frame.h"

namespace pliant::runtime::cuda::matmul {

/// A Matmul step at the sizes of one call, without its axes of length 1.
struct Gemm {
  using Axes = std::vector<Axis>;
  struct Border {
    int64_t offset = 0, limit = 0;
  };

  Gemm(const Matmul& matmul, const Frame& frame);

  /// The product of the extents.
  static int64_t count(const Axes& axes);
  /// Of C, which is dense.
  int64_t elements() const { return count(batch) * count(rows) * count(columns); }
  double multiplications() const {
    return static_cast<double>(elements()) * static_cast<double>(count(k));
  }
  int sum_bytes() const { return byte_width(is_half(result_dtype) ? DType::F32 : result_dtype); }
  /// Whether A and B are batches of plain matrices, with one stride for each of their two axes.
  bool is_plain() const {
    return rows.size() <= 1 && columns.size() <= 1 && k.size() <= 1 && borders.empty();
  }

  /// Exchanges A with B and the rows with the columns, which gives the same C. It has no borders.
  void transpose();
  /// Makes columns of the batch axes along which only B varies, so that they can fill a tile.
  void widen_columns();
  /// Orders the axes of each group so that the innermost are those along which A and B are
  /// contiguous.
  void order_axes();

  /// The kernels' parameter for the whole of K. `width` is the elements that they load at once.
  Call as_call(int width) const;

  const std::byte *a, *b;
  std::byte* c;
  DType operand_dtype, result_dtype;
  Axes batch, rows, columns, k;
  std::vector<Border> borders;
};

}  // namespace pliant::runtime::cuda::matmul
