#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/matmul/gemm.h"

/// Which kernel a matmul gets on a GPU, and into how many parts K is split. That depends on the
/// sizes alone, so the bits of a result do too.
///
///     f32[1, 4096] by [4096, 4096]       the kernel for few rows, in 4 parts
///     f32[256, 1024] by [1024, 256]      16 small tiles, in 8 parts
///     bf16[4096, 4096] by [4096, 4096]   1,024 large tiles
namespace pliant::runtime::cuda::matmul {

/// The places in `Matmul::modules`. The compiler leaves out the kernels that no size can need, and
/// repeats the first module in their places.
enum class Module : uint8_t {
  AddParts,
  FewRows,
  SmallTiles,
  LargeTiles,
  SmallTf32Tiles,
  LargeTf32Tiles
};
inline constexpr size_t kModules = 6;

inline KernelId id_of(Module module, const Matmul& matmul) {
  return matmul.modules.at(static_cast<size_t>(module));
}

/// A product of default precision uses tf32 from this many multiplications on. A smaller one takes
/// at most 50 us by FMA on an H100, so the exact result costs little.
inline constexpr double kLeastTf32Multiplications = 1 << 30;

/// Whether large tiles can be faster than small ones, for so many rows, columns and terms or fewer.
bool may_suit_large_tiles(double matrices, double rows, double columns, double terms);

/// Whether the product's f32 operands are rounded to tf32.
bool uses_tf32(const Matmul& matmul, const Gemm& gemm);

struct Plan {
  Module module = Module::SmallTiles;
  int threads = 0, shared_bytes = 0;  ///< of a block
  int width = 0;                      ///< the elements that a thread loads at once, if it can
  int64_t tiles = 0;                  ///< of all matrices together
  int64_t parts = 0, part_terms = 0;
};

/// Also arranges the axes of `gemm` to suit the kernel. None of its extents may be 0.
Plan plan(const Matmul& matmul, Gemm& gemm);

}  // namespace pliant::runtime::cuda::matmul
