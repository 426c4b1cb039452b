#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "runtime/frame.h"
#include "runtime/product_axes.h"
#include "runtime/product_plan.h"
#include "runtime/program.h"

/// The driver of matrix products: blocking, packing and threads around generated micro-kernels.
namespace pliant::runtime {

/// Gives nothing if there is nothing to multiply.
std::optional<ProductShape> shape_of(const Product& product, std::span<const int64_t> sizes);
/// The scratch that each thread needs for the product at these sizes.
int64_t scratch_bytes(const Product& product, std::span<const int64_t> sizes);
/// Whether it is sure to add its terms in the same order at two sizes that have the same depth.
bool rounds_alike(const Product& product, std::span<const int64_t> a, std::span<const int64_t> b);

/// The product with its operands swapped, which may be faster for one column; or null if it cannot.
std::unique_ptr<const Product> transposed(const Product& original);
void run(const Product& product, const Product* transposed, const Frame& frame);
/// Computes some rows, counted through the whole batch, on this thread alone. `addresses` replace
/// the product's own.
void run_rows(const Product& product, const Frame& frame, const Offsets& addresses, Range rows,
              int thread);

}  // namespace pliant::runtime
