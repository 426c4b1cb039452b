#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "support/dtype.h"
#include "support/target.h"

/// The kernels that all f32 and f64 matrix products share. Any number of threads may call these
/// functions at once.
namespace pliant::codegen::cpu {

/// Machine code for a `runtime::TileFunction` that keeps `rows` by `vectors` sums in registers,
/// and adds `unroll` terms in each step of its loop.
std::string compile_tile(DType dtype, int rows, int vectors, const Target& target, int unroll = 1);

/// Machine code for a `runtime::DotFunction`.
std::string compile_dots(DType dtype, DType b_dtype, const Target& target);

enum class Packing : uint8_t {
  Copy,       ///< B must be contiguous along the columns
  Transpose,  ///< B has any strides, and is read fastest if it is contiguous along the depth
};

/// Machine code for a `runtime::PackFunction`.
std::string compile_pack(DType dtype, DType b_dtype, Packing packing, const Target& target);

/// One of the above, with the key that names it among a target's kernels.
struct MicroKernel {
  std::string key;
  std::function<std::string()> generate;
};

MicroKernel tile_kernel(DType dtype, int rows, int vectors, const Target& target, int unroll = 1);
MicroKernel dots_kernel(DType dtype, DType b_dtype, const Target& target);
MicroKernel pack_kernel(DType dtype, DType b_dtype, Packing packing, const Target& target);

}  // namespace pliant::codegen::cpu
