#include "compiler/plan.h"

#include <map>
#include <unordered_map>
#include <utility>

#include "compiler/backend.h"
#include "compiler/memory/buffers.h"
#include "compiler/memory/lifetimes.h"
#include "compiler/memory/slots.h"
#include "ir/data_sizes.h"
#include "passes/common/scalar_sizes.h"
#include "passes/loops/trip_count.h"
#include "support/error.h"
#include "support/target/device_traits.h"

namespace pliant::compiler {
namespace {

using ir::OpCode;
using program::Address;
using program::Steps;
using Action = decltype(program::Step::action);

/// Turns tasks into steps.
class StepWriter {
 public:
  StepWriter(const BufferAssignment& assignment, const Planning& planning)
      : is_asynchronous_(planning.target.traits().is_asynchronous),
        facts_(planning.facts),
        storages_(planning.storages),
        tables_(planning.tables),
        lowering_(backend_for(planning.target).start_lowering(planning)) {
    const std::vector<Lifetime> epochs = find_epoch_lifetimes(assignment);
    const std::vector<uint32_t> arenas = assign_slots(epochs, planning.facts);
    for (size_t i = 0; i < epochs.size(); ++i) arenas_[epochs[i].storage] = arenas[i];
  }

  Steps write(const Tasks& tasks) {
    Steps steps;
    for (const Task& task : tasks) {
      const std::string lines = task.source_lines();
      if (task.is(OpCode::Fusion) || task.is_matmul() || task.is(OpCode::Chain) ||
          task.is(OpCode::ArgSort) || task.is(OpCode::Compact)) {
        for (program::Step& step : lowering_->lower(task))
          steps.push_back({std::move(step.action), lines});
      } else {
        steps.push_back({action_of(task), lines});
      }
    }
    return steps;
  }

 private:
  /// For a task that is the same on every back end.
  Action action_of(const Task& task) {
    if (task.op == nullptr) return copy(task);
    switch (task.op->code) {
      case OpCode::While:
        return loop(task);
      case OpCode::Case:
        return choice(task);
      case OpCode::CustomCall:
        return custom_call(task);
      case OpCode::Assert:
        return program::Assert{tables_.addresses(task.operands), task.op->text("message")};
      case OpCode::DefineSize:
        return define_size(task);
      case OpCode::CheckSize:
        return check_size(*task.op);
      case OpCode::Put:
        return put(task);
      case OpCode::Get:
        return program::Get{tables_.buffer(task.results[0])};
      default:
        internal_error("a task has no step");
    }
  }

  program::Copy copy(const Task& task) {
    const StorageId to = task.results[0];
    return {tables_.address(task.operands[0]), tables_.address(to),
            tables_.size(storages_[to].bytes)};
  }

  program::CustomCall custom_call(const Task& task) {
    const ir::Op& op = *task.op;
    const ir::Types& declared = op.types("declared");
    const auto array = [&](size_t position, const ir::Value* value, Address at) {
      const ir::Type& type = declared.empty() ? value->type : declared[position];
      return program::CustomCall::Array{type.dtype, tables_.sizes(type.shape), at};
    };
    program::CustomCall call = {.target = op.text("target"), .config = op.text("config")};
    for (size_t i = 0; i < op.operands.size(); ++i) {
      call.operands.push_back(array(i, op.operands[i], tables_.address(task.operands[i])));
    }
    const ir::Axes& aliases = op.axes("aliases");
    for (size_t i = 0; i < op.results.size(); ++i) {
      const Address at = tables_.address(task.results[i]);
      call.results.push_back(array(op.operands.size() + i, op.result(i), at));
      if (i < aliases.size() && aliases[i] >= 0) call.operands[aliases[i]].address = at;
    }
    return call;
  }

  program::DefineSize define_size(const Task& task) {
    const ir::Size& symbol = task.op->size("symbol");
    return {.symbol = tables_.size(symbol),
            .dtype = task.op->operands[0]->dtype(),
            .count = tables_.address(task.operands[0]),
            .arena = arenas_.at(shape::epoch_of(symbol))};
  }

  program::CheckSize check_size(const ir::Op& op) {
    const auto [lhs, relation, rhs] = ir::constraint_of(op);
    return {tables_.size(lhs), relation, tables_.size(rhs), op.text("origin"),
            op.integer("guard") != 0};
  }

  program::Put put(const Task& task) {
    return {.from = tables_.address(task.operands[0]),
            .bytes = tables_.size(task.op->operands[0]->type.byte_count()),
            .cell = static_cast<uint32_t>(task.op->integer("cell")),
            .appends = task.op->integer("append") != 0};
  }

  Action loop(const Task& task) {
    program::While loop;
    if (const ir::Axes& cost = task.op->axes("cost"); !cost.empty())
      loop.estimate = {cost[0], cost[1], cost[2]};
    if (std::optional<program::Launch> launch = lowering_->fuse_loop(task)) {
      if (!launch->is_fused_loop) {
        launch->cost = loop.estimate.value_or(launch->cost);
        return *std::move(launch);
      }
      loop.condition.push_back({*std::move(launch), task.source_lines()});
      loop.predicate = tables_.address(task.operands[0]);
    } else {
      if (const std::optional<ir::Size> trips = trip_count(task)) {
        loop.trip_count = tables_.size(*trips);
      } else {
        loop.condition = write(task.regions[0]);
      }
      loop.predicate = tables_.address(task.operands[0]);
      loop.body = write(task.regions[1]);
      for (const auto [target, back] : task.double_buffers)
        loop.double_buffers.push_back({tables_.buffer(target), tables_.buffer(back)});
      lowering_->parallelize(task, loop);
    }
    return loop;
  }

  /// A device that reads a predicate for free is left to run the condition.
  std::optional<ir::Size> trip_count(const Task& loop) const {
    return is_asynchronous_ ? passes::trip_count(*loop.op, facts_) : std::nullopt;
  }

  Action choice(const Task& task) {
    const std::optional<ir::Size> index =
        is_asynchronous_ ? passes::ScalarSizes(facts_).size_of(task.op->operands[0]) : std::nullopt;
    if (!index) {
      if (std::optional<program::Launch> launch = lowering_->fuse_choice(task))
        return *std::move(launch);
    }
    program::Case choice = {.index = tables_.address(task.operands[0])};
    for (const Tasks& branch : task.regions) choice.branches.push_back(write(branch));
    if (index) choice.known_index = tables_.size(facts_.simplify(*index));
    return choice;
  }

  bool is_asynchronous_;
  const shape::Facts& facts_;
  std::span<const Storage> storages_;
  ProgramTables& tables_;
  std::unique_ptr<Lowering> lowering_;
  std::unordered_map<shape::Epoch, uint32_t> arenas_;
};

/// Numbers the slots without gaps. An empty array has a slot, but there may be no step that uses
/// it.
std::vector<program::Buffer> without_unused_slots(std::vector<program::Buffer> buffers) {
  std::map<uint32_t, std::vector<program::Buffer*>> slots;
  for (program::Buffer& buffer : buffers) {
    if (buffer.kind == program::Buffer::Kind::Arena) slots[buffer.index].push_back(&buffer);
  }
  for (uint32_t index = 0; const auto& [old_index, users] : slots) {
    for (program::Buffer* buffer : users) buffer->index = index;
    ++index;
  }
  return buffers;
}

}  // namespace

program::Program plan(const ir::Function& function, const Target& target, const KernelSink& sink,
                      const Scheduling& scheduling) {
  BufferAssignment assignment = assign_buffers(function);
  const std::vector<Lifetime> lifetimes = find_lifetimes(assignment);
  const std::vector<uint32_t> slots = assign_slots(lifetimes, function.facts);
  for (size_t i = 0; i < slots.size(); ++i) {
    assignment.storages[lifetimes[i].storage].index = slots[i];
  }

  ProgramTables tables(assignment.storages, sink);
  const Planning planning{target, function.facts, assignment.storages, scheduling, tables};
  Steps steps = StepWriter(assignment, planning).write(assignment.tasks);
  Target used = target;
  used.extensions = tables.all_extensions();
  return {.name = function.name,
          .target = used,
          .signature = function.signature(),
          .sizes = tables.all_sizes(),
          .buffers = without_unused_slots(tables.all_buffers()),
          .constants = std::move(assignment.constants),
          .steps = std::move(steps)};
}

}  // namespace pliant::compiler
