#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "compiler/backend.h"
#include "compiler/cpu/patch_cache.h"
#include "kernel/cpu/schedule.h"

namespace pliant::compiler::cpu {

using Calls = std::vector<std::shared_ptr<const kernel::cpu::ScheduledCall>>;

/// Writes the steps that compute on a CPU, and asks for their kernels.
///
///     Fusion     a Launch for each of its loop nests
///     Dot        a Matmul, with the gemm micro-kernels that its sizes can need
///     DotFusion  the same, with kernels of its own
///     Chain      a Chain of those two
///     ArgSort    an ArgSort, with a kernel for its comparator if it has one
///     Compact    a Compact
class CpuLowering : public Lowering {
 public:
  explicit CpuLowering(const Planning& planning) : planning_(planning), tables_(planning.tables) {}

  program::Steps lower(const Task& task) override;
  std::optional<program::Launch> fuse_loop(const Task& loop) override;
  void parallelize(const Task& loop, program::While& step) override;

 private:
  /// The Chain whose members are being lowered.
  struct ChainScope {
    ir::Size rows;
    std::vector<TunableStep> members;  ///< They are described only if there is a chooser.
  };

  /// In these, `chain` is null outside a Chain.
  void append(const Task& task, ChainScope* chain, program::Steps& steps);
  const Calls& calls_of(const Task& fusion, const ChainScope* chain);
  /// Describes a kernel's call or a matmul's loops for the chooser, and adds it to `chain`.
  static TunableStep describe_step(const auto& work, ChainScope* chain);
  program::Launch launch(const Calls::value_type& call, const Task& fusion, ChainScope* chain);
  program::Matmul matmul(const Task& task, ChainScope* chain);

  program::Chain chain(const Task& task);
  program::ArgSort arg_sort(const Task& task);
  program::KernelId request_kernel(const Calls::value_type& call);

  const Planning& planning_;
  ProgramTables& tables_;
  /// A Fusion is lowered once, though `fuse_loop` may look at it and then leave it to `lower`.
  std::unordered_map<const ir::Op*, Calls> calls_;
  PatchCache patches_;
};

}  // namespace pliant::compiler::cpu
