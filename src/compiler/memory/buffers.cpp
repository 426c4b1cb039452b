#include "compiler/memory/buffers.h"

#include <algorithm>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/memory/storage_map.h"
#include "compiler/memory/strips.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "kernel/lower.h"
#include "kernel/overwrite.h"
#include "support/error.h"

namespace pliant::compiler {
namespace {

using ir::Op;
using ir::OpCode;
using ir::Value;
using Kind = program::Buffer::Kind;

/// The values from outside a Case that one of its results is made from: unchanged, by updates, or
/// with `through_kernels` also by kernels that could overwrite them.
std::vector<const Value*> sources_of(const Value* result, const StorageMap& memory,
                                     bool through_kernels) {
  std::vector<const Value*> sources;
  std::vector<const Value*> pending = {result};
  std::unordered_set<const Value*> seen;
  while (!pending.empty()) {
    const Value* value = base_of(pending.back());
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (memory.holds(value)) {
      sources.push_back(value);
      continue;
    }
    const Op& op = *value->op;
    const size_t index = result_index(value);
    if (op.code == OpCode::Case) {
      for (const ir::Block& branch : op.regions) pending.push_back(branch.results[index]);
    } else if (const Value* earlier = starts_as(value)) {
      pending.push_back(earlier);
    } else if (op.code == OpCode::Fusion && through_kernels) {
      const std::vector<bool> allowed = kernel::overwritable_operands(op, index);
      for (size_t i = 0; i < allowed.size(); ++i) {
        if (allowed[i]) pending.push_back(op.operands[i]);
      }
    }
  }
  return sources;
}

/// Turns one block into tasks. Time is the position of an op in the block, and the block's results
/// count as used after the last op.
class BlockPlanner {
 public:
  /// The block may overwrite the storages of the `reusable_inputs`, once it has no more use for
  /// them. `targets` has a storage for each result of the block.
  BlockPlanner(StorageMap& memory, const ir::Block& block,
               std::span<const Value* const> reusable_inputs = {},
               std::span<const StorageId> targets = {})
      : memory_(memory), block_(block), targets_(targets) {
    find_last_uses();
    for (const Value* reusable : reusable_inputs)
      owned_[memory_.storage(reusable)].last_use = last_use(reusable);
    for (const auto& op : block.ops) {
      ++now_;
      plan(*op);
    }
    ++now_;
  }

  /// Gets each result of the block into its target, or else into a double buffer for the target.
  /// Where it can, it renames the storage that the result was made in, and so needs no copy.
  std::vector<DoubleBuffer> deliver(const ir::Location& location) {
    std::vector<DoubleBuffer> double_buffers;
    for (size_t i = 0; i < targets_.size(); ++i) {
      const Value* value = block_.results[i];
      const StorageId source = memory_.storage(value);
      const bool whole = memory_.is_whole(value);
      if (whole && source == targets_[i]) continue;

      const bool can_move = whole && life(source).birth != kBeforeBlock &&
                            memory_.have_same_epoch(source, targets_[i]);
      StorageId target = targets_[i];
      if (!is_vacant(target, can_move ? life(source) : Life{.birth = now_})) {
        target = memory_.add(value->type);
        double_buffers.push_back({targets_[i], target});
      }
      if (can_move) {
        memory_.merge(source, target);
        // If the value is returned twice, the second is a copy.
        owned_[source].birth = kBeforeBlock;
      } else {
        copy(memory_.place(value), target, location);
      }
    }
    return double_buffers;
  }

  void copy(Place from, StorageId to, const ir::Location& location) {
    tasks_.push_back({.operands = {std::move(from)}, .results = {to}, .location = location});
  }

  Tasks take_tasks() { return std::move(tasks_); }

 private:
  static constexpr int kBeforeBlock = -1;

  struct Life {
    int birth = kBeforeBlock;
    int last_use = kBeforeBlock;
    const Value* computed = nullptr;  ///< its first value, if that is a whole result of a Fusion
  };

  /// The storages that an op cannot take over, since it reads them or has taken them already.
  using Busy = std::unordered_set<StorageId>;

  void find_last_uses() {
    const int end = static_cast<int>(block_.ops.size());
    for (int time = 0; time < end; ++time) {
      if (ir::is_view(block_.ops[time]->code)) continue;
      for (const Value* input : ir::inputs_of(*block_.ops[time])) last_uses_[base_of(input)] = time;
    }
    for (const Value* result : block_.results) last_uses_[base_of(result)] = end;
  }

  int last_use(const Value* base) const {
    const auto found = last_uses_.find(base);
    return found == last_uses_.end() ? now_ : found->second;
  }

  Life life(StorageId storage) const {
    const auto found = owned_.find(storage);
    return found == owned_.end() ? Life{} : found->second;
  }

  /// Whether `target` is free in time for a value that is made when `guest` begins. It may be in
  /// use until that very op, if the op is a kernel that reads each element before it writes it.
  bool is_vacant(StorageId target, const Life& guest) const {
    const int last_use = life(target).last_use;
    if (last_use != guest.birth || guest.computed == nullptr) return last_use < guest.birth;
    const Op& fusion = *guest.computed->op;
    const std::vector<bool> allowed =
        kernel::overwritable_operands(fusion, result_index(guest.computed));
    for (size_t i = 0; i < allowed.size(); ++i) {
      const Value* operand = fusion.operands[i];
      if (memory_.storage(operand) == target && !(allowed[i] && memory_.is_whole(operand)))
        return false;
    }
    return true;
  }

  /// The values whose storages a result of a Case could take, the best first.
  std::vector<const Value*> reusable_inputs_for(const Value* result) const {
    std::vector<const Value*> reusable_inputs;
    for (size_t i = 0; i < targets_.size(); ++i) {
      if (base_of(block_.results[i]) != result) continue;
      for (const Value* source : sources_of(result, memory_, true)) {
        if (memory_.storage(source) == targets_[i]) reusable_inputs.push_back(source);
      }
    }
    std::ranges::copy(sources_of(result, memory_, false), std::back_inserter(reusable_inputs));
    return reusable_inputs;
  }

  StorageId fresh(const Value* value) {
    const StorageId storage = memory_.add(value->type);
    owned_[storage] = {now_, now_};
    return storage;
  }

  bool try_to_take(const Value* value, Busy& busy) const {
    const StorageId storage = memory_.storage(value);
    return life(storage).last_use == now_ && memory_.is_whole(value) && busy.insert(storage).second;
  }

  /// A storage that holds `value` and that `op` may overwrite: its own if it is dead afterwards,
  /// and else a copy.
  StorageId take_or_copy(const Value* value, const Op& op, Busy& busy) {
    if (try_to_take(value, busy)) return memory_.storage(value);
    const StorageId storage = fresh(value);
    copy(memory_.place(value), storage, op.location);
    return storage;
  }

  void plan(const Op& op) {
    if (ir::is_view(op.code)) return;
    Task task = {.op = &op, .location = op.location};
    switch (op.code) {
      case OpCode::Constant:
        memory_.put_constant(op);
        return;
      case OpCode::PackNibbles:
        memory_.put_packed(op);
        return;
      case OpCode::Empty:
        memory_.put(op.result(), fresh(op.result()));
        owned_[memory_.storage(op.result())].last_use = last_use(op.result());
        return;
      case OpCode::Dot:
      case OpCode::DotFusion:
      case OpCode::ArgSort:
      case OpCode::Compact:
        task.results = {fresh(op.result())};
        break;
      case OpCode::Assert:
      case OpCode::DefineSize:
      case OpCode::CheckSize:
      case OpCode::Put:
        break;
      case OpCode::Get:  // The block does not own a cell, so nothing overwrites it.
        task.results = {memory_.add(op.result()->type, Kind::Cell, op.integer("cell"))};
        memory_.put(op.result(), task.results[0]);
        tasks_.push_back(std::move(task));
        return;
      case OpCode::Fusion:
        plan_fusion(op, task);
        break;
      case OpCode::Chain:
        plan_chain(op, task);
        break;
      case OpCode::While:
        plan_while(op, task);
        break;
      case OpCode::Case:
        plan_case(op, task);
        break;
      case OpCode::CustomCall:
        plan_call(op, task);
        break;
      default:
        internal_error(fmt::format("a {} is outside any Fusion", ir::name(op.code)));
    }
    if (op.code != OpCode::While) {
      for (const Value* operand : op.operands) task.operands.push_back(memory_.place(operand));
    }
    for (size_t i = 0; i < op.results.size(); ++i) {
      memory_.put(op.result(i), task.results[i]);
      owned_[task.results[i]].last_use = last_use(op.result(i));
    }
    tasks_.push_back(std::move(task));
  }

  void plan_fusion(const Op& op, Task& task) {
    std::vector<std::optional<size_t>> updated;
    std::vector<bool> is_read(op.operands.size(), true);
    for (size_t i = 0; i < op.results.size(); ++i) {
      updated.push_back(kernel::updated_operand(op, i));
      if (const auto operand = updated.back()) is_read[*operand] = false;
    }
    Busy busy;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (is_read[i]) busy.insert(memory_.storage(op.operands[i]));
    }
    for (size_t i = 0; i < op.results.size(); ++i) {
      const std::optional<size_t> operand = updated[i];
      task.results.push_back(operand ? take_or_copy(op.operands[*operand], op, busy)
                                     : fresh(op.result(i)));
      if (!operand) owned_[task.results.back()].computed = op.result(i);
    }
  }

  void plan_chain(const Op& op, Task& task) {
    const ir::Block& body = op.regions[0];
    for (size_t i = 0; i < op.operands.size(); ++i) {
      memory_.put(body.arguments[i].get(), memory_.storage(op.operands[i]));
    }
    for (size_t i = 0; i < op.results.size(); ++i) {
      task.results.push_back(replace_or_add(op, i, task.results));
      memory_.put(body.results[i], task.results[i]);
    }
    plan_members(task, memory_);
  }

  /// A storage for a result of a Chain. In `x + f(x)`, the kernel that adds can write over `x` if
  /// no other member reads it and it is dead afterwards. A result of the block gets a new storage
  /// instead, so that `deliver` can rename that to its target.
  StorageId replace_or_add(const Op& chain, size_t index, std::span<const StorageId> taken) {
    const Value* result = chain.result(index);
    const ir::Block& body = chain.regions[0];
    const Op& writer = *body.results[index]->op;
    if (writer.code != OpCode::Fusion || has_data_dependent_shape(result) ||
        last_use(result) == std::ssize(block_.ops))
      return fresh(result);
    const std::vector<bool> allowed =
        kernel::overwritable_operands(writer, result_index(body.results[index]));
    for (size_t i = 0; i < allowed.size(); ++i) {
      const Value* input = writer.operands[i];
      if (!allowed[i] || input->op != nullptr || has_data_dependent_shape(input) ||
          !memory_.have_same_size(input, result))
        continue;
      const StorageId storage = memory_.storage(input);
      const auto is_there = [&](const Value* x) { return memory_.is_in(x, storage); };
      int64_t reads = 0;
      for (const auto& member : body.ops)
        reads += std::ranges::count_if(member->operands, is_there);
      if (reads == 1 && life(storage).last_use == now_ && life(storage).birth != kBeforeBlock &&
          std::ranges::count(taken, storage) == 0) {
        return storage;
      }
    }
    return fresh(result);
  }

  void plan_call(const Op& op, Task& task) {
    Busy busy;
    for (int64_t i = 0; i < std::ssize(op.operands); ++i) {
      if (std::ranges::count(op.axes("aliases"), i) > 0) continue;
      busy.insert(memory_.storage(op.operands[i]));
    }
    for (const auto& result : op.results) {
      const Value* start = starts_as(result.get());
      task.results.push_back(start != nullptr ? take_or_copy(start, op, busy)
                                              : fresh(result.get()));
    }
  }

  void plan_while(const Op& op, Task& task) {
    const ir::Block& condition = op.regions[0];
    const ir::Block& body = op.regions[1];
    Busy busy;
    for (const ir::Block& region : op.regions) {
      for (const auto& [used, count] : ir::count_uses(region)) {
        if (memory_.holds(used)) busy.insert(memory_.storage(used));
      }
    }
    std::vector<const Value*> carried;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      task.results.push_back(take_or_copy(op.operands[i], op, busy));
      memory_.put(condition.arguments[i].get(), task.results[i]);
      memory_.put(body.arguments[i].get(), task.results[i]);
      carried.push_back(body.arguments[i].get());
    }

    task.regions.push_back(BlockPlanner(memory_, condition).take_tasks());
    task.operands = {memory_.place(condition.results[0])};
    BlockPlanner step(memory_, body, carried, task.results);
    task.double_buffers = step.deliver(op.location);
    task.regions.push_back(step.take_tasks());
  }

  void plan_case(const Op& op, Task& task) {
    Busy busy;
    std::vector<const Value*> reusable_inputs;
    for (const auto& result : op.results) {
      const std::vector<const Value*> sources = reusable_inputs_for(result.get());
      const auto reusable = std::ranges::find_if(sources, [&](const Value* source) {
        return memory_.have_same_size(source, result.get()) && try_to_take(source, busy);
      });
      if (reusable != sources.end()) reusable_inputs.push_back(*reusable);
      task.results.push_back(reusable != sources.end() ? memory_.storage(*reusable)
                                                       : fresh(result.get()));
    }
    for (const ir::Block& block : op.regions) {
      BlockPlanner branch(memory_, block, reusable_inputs, task.results);
      for (const auto [target, back] : branch.deliver(op.location)) {
        branch.copy({back, 0}, target, op.location);
      }
      task.regions.push_back(branch.take_tasks());
    }
  }

  StorageMap& memory_;
  const ir::Block& block_;
  std::span<const StorageId> targets_;
  int now_ = kBeforeBlock;
  std::unordered_map<const Value*, int> last_uses_;  ///< A use of a view counts for its base.
  std::unordered_map<StorageId, Life> owned_;        ///< the storages that this block may write
  Tasks tasks_;
};

}  // namespace

BufferAssignment assign_buffers(const ir::Function& function) {
  BufferAssignment assignment;
  StorageMap memory(function.facts, assignment);
  const ir::Block& body = function.body;
  std::vector<const Value*> reusable_inputs;
  std::unordered_map<size_t, StorageId> aliased_arguments;  // by result
  for (size_t i = 0; i < body.arguments.size(); ++i) {
    const Value* argument = body.arguments[i].get();
    const shape::Parameter& parameter = function.parameters[i];
    memory.put(argument, memory.add(argument->type, Kind::Argument, i));
    if (parameter.is_overwritten()) reusable_inputs.push_back(argument);
    if (!parameter.holds_result()) continue;
    // A result that shares a read-only argument is that argument, even if a pass has rewritten it.
    // What is computed for it then goes to a storage that nobody reads.
    const bool is_written =
        parameter.is_overwritten() || body.results[parameter.result] == argument;
    aliased_arguments[parameter.result] =
        is_written ? memory.storage(argument) : memory.add(argument->type);
  }
  std::vector<StorageId> results;
  results.reserve(body.results.size());
  for (size_t i = 0; i < body.results.size(); ++i) {
    results.push_back(aliased_arguments.contains(i)
                          ? aliased_arguments[i]
                          : memory.add(body.results[i]->type, Kind::Result, i));
  }

  BlockPlanner planner(memory, body, reusable_inputs, results);
  for (const auto [target, back] : planner.deliver(nullptr))
    planner.copy({back, 0}, target, nullptr);
  assignment.tasks = planner.take_tasks();
  memory.apply_merges(assignment.tasks);
  return assignment;
}

}  // namespace pliant::compiler
