#pragma once

#include <memory>

#include "codegen/cpu/matmul/micro_kernels.h"
#include "kernel/cpu/patch.h"

/// The gemm micro-kernels of a DotFusion. They have the loops of those in micro_kernels.h, but take
/// B from a patch (kernel/cpu/patch.h) where those load it. For one row times `codes * scales`:
///
///     for k in range(K):
///         b = convert(codes[k, : vectors * lanes]) * scales[: vectors * lanes]     // the patch
///         c += broadcast(A[k]) * b
namespace pliant::codegen::cpu {

/// A patch, and where its sizes start among the arguments of the matmul's fusion.
struct BoundPatch {
  std::shared_ptr<const kernel::cpu::Patch> patch;
  size_t first_size = 0;

  explicit operator bool() const { return patch != nullptr; }
  const kernel::cpu::Patch* operator->() const { return patch.get(); }
};

/// A `runtime::cpu::PackFunction` for sums of this type. A patch that runs along the columns must
/// be as wide as a panel, and one that runs along K as wide as a vector.
MicroKernel fused_pack_kernel(DType dtype, const BoundPatch& b, bool is_along_k,
                              const Target& target);

struct FusedTile {
  int rows = 0, vectors = 0;
  bool has_contiguous_a = false;  ///< along K
  BoundPatch b;                   ///< Without it, the tile reads panels that have been packed.
  BoundPatch fold;                ///< Without it, the sums go to C as they are.
};

/// A `runtime::cpu::TileFunction`, for calls that have one stretch.
MicroKernel fused_tile_kernel(const Arithmetic& arithmetic, const FusedTile& tile,
                              const Target& target);

/// A `runtime::cpu::DotFunction`, from a patch that runs along K and has a group of columns. It
/// computes the first `rows` of each call. K `is_ragged` unless it is whole patches.
MicroKernel fused_dots_kernel(const Arithmetic& arithmetic, int rows, const BoundPatch& b,
                              bool is_ragged, const Target& target);

}  // namespace pliant::codegen::cpu
