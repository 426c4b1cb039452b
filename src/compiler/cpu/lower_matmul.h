#pragma once

#include <optional>

#include "codegen/cpu/matmul/fused_kernels.h"
#include "compiler/cpu/knobs.h"
#include "compiler/cpu/patch_cache.h"
#include "compiler/matmul_loops.h"
#include "compiler/plan.h"

/// Which gemm micro-kernels a matmul gets.
///
/// The runtime cuts a matmul into register tiles at each call, but can only use those that were
/// generated. So this asks for as few as serve all the sizes that the facts allow. With AVX-512:
///
///     f32[n, k] by f32[k, m]      tiles of 6, 4 and 2 rows by 4 vectors, 1 by 8, and 6 by 1
///     f32[512, k] by f32[k, 32]   one tile of 8 rows by 2 vectors
///
/// A DotFusion gets the same tiles, but kernels of its own to pack B, to stream it past a few rows
/// and to fold groups.
namespace pliant::compiler::cpu {

class MatmulLowering {
 public:
  /// Makes the step, with the kernels that all of its schedules use.
  MatmulLowering(const Task& task, MatmulLoops loops, const Planning& planning,
                 PatchCache& patches);

  /// For a DotFusion, B has the type and the layout of the largest array behind it.
  const MatmulLoops& loops() const { return loops_; }
  /// Where kernels are generalised, the tiles are those that other shapes are likely to need too.
  program::MatmulSchedule schedule(const MatmulChoices& choices);

  program::Matmul step;

 private:
  void add_fusion(const Task& task);
  void add_streams();
  void add_fused_dots();
  /// Adds the patch's sizes to the arguments of the step's fusion.
  codegen::cpu::BoundPatch bind(PatchCache::Shared patch);
  codegen::cpu::BoundPatch bind_fold(int rows, int vectors);
  program::Tile tile(int rows, int vectors, int unroll);
  program::KernelId request(const codegen::cpu::MicroKernel& kernel) const;
  /// The least and the most rows that the kernels should serve.
  shape::Bounds expected_rows() const;

  MatmulLoops loops_;
  const Planning& planning_;
  const Target& target_;
  const codegen::cpu::Arithmetic arithmetic_;
  const int lanes_;
  PatchCache::Entry* patches_ = nullptr;  ///< null unless it is a DotFusion
};

}  // namespace pliant::compiler::cpu
