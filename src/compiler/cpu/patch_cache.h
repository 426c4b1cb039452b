#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>

#include "compiler/matmul_loops.h"
#include "compiler/plan.h"
#include "kernel/cpu/patch.h"

namespace pliant::compiler::cpu {

/// A patch takes milliseconds to build, and the layers of a model have the same ones. So this keeps
/// those of one program, for all its DotFusions that have equal bodies and loops.
class PatchCache {
 public:
  using Shared = std::shared_ptr<const kernel::cpu::Patch>;

  class Entry {
   public:
    Entry(const ir::Op& fusion, kernel::cpu::MatmulLabels labels, const Planning& planning);

    const kernel::cpu::Patcher& patcher() const { return patcher_; }
    /// As the Patcher's functions of these names.
    Shared operand(int64_t columns);
    Shared operand_within(int64_t columns);
    Shared fold(int rows, int vectors);

   private:
    const kernel::cpu::MatmulLabels labels_;
    const kernel::cpu::Patcher patcher_;
    std::map<int64_t, Shared> operands_, operands_within_;
    std::map<std::pair<int, int>, Shared> folds_;
  };

  Entry& entry_for(const ir::Op& fusion, const MatmulLoops& loops, const Planning& planning);

 private:
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace pliant::compiler::cpu
