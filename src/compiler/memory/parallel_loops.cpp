#include "compiler/memory/parallel_loops.h"

#include <algorithm>

#include "ir/op_table.h"
#include "kernel/lower.h"

namespace pliant::compiler {
namespace {

using ir::OpCode;

/// Sorts what a loop's body writes into the carried arrays, which the threads share, and the
/// others.
class Writes {
 public:
  explicit Writes(std::span<const StorageId> shared) : shared_(shared) {}

  void visit(const Tasks& tasks) {
    for (const Task& task : tasks) {
      const bool is_flow = task.op != nullptr && ir::is_control_flow(task.op->code);
      const bool is_fusion = task.is(OpCode::Fusion);
      can_share &= task.op == nullptr || is_flow || is_fusion || task.is_matmul() ||
                   task.is(OpCode::Chain) || task.is(OpCode::Assert);
      for (size_t i = 0; i < task.results.size(); ++i)
        write(task.results[i], is_flow || (is_fusion && kernel::updated_operand(*task.op, i)));
      for (const Strip& strip : task.strips) write(strip.storage, false);
      visit(task.double_buffers);
      for (const Tasks& region : task.regions) visit(region);
    }
  }

  void visit(std::span<const DoubleBuffer> double_buffers) {
    for (const auto [target, back] : double_buffers) {
      write(target, false);
      write(back, false);
    }
  }

  /// A shared array may only be updated, in a way that `keeps_the_rest` of its elements.
  void write(StorageId storage, bool keeps_the_rest) {
    if (std::ranges::count(shared_, storage) == 0) {
      others.insert(storage);
    } else {
      can_share &= keeps_the_rest;
    }
  }

  bool can_share = true;
  std::set<StorageId> others;

 private:
  std::span<const StorageId> shared_;
};

}  // namespace

std::optional<std::set<StorageId>> private_storages(const Task& loop,
                                                    std::span<const Storage> storages) {
  if (loop.op->integer("independent") == 0) return std::nullopt;
  Writes writes(std::span(loop.results).subspan(1));
  writes.write(loop.results[0], false);
  writes.visit(loop.double_buffers);
  writes.visit(loop.regions[1]);
  const auto is_temporary = [&](StorageId id) {
    return storages[id].kind == program::Buffer::Kind::Arena;
  };
  if (!writes.can_share || !std::ranges::all_of(writes.others, is_temporary)) return std::nullopt;
  return std::move(writes.others);
}

}  // namespace pliant::compiler
