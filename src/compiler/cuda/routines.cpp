#include "compiler/cuda/routines.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "codegen/cuda/routine.h"
#include "compiler/memory/parallel_loops.h"
#include "compiler/report/launch_cost.h"
#include "ir/op_table.h"
#include "passes/loops/trip_count.h"

namespace pliant::compiler::cuda {
namespace {

using ir::OpCode;
using ir::Size;
using kernel::cuda::kWarpSize;
using kernel::cuda::Mapping;
using kernel::cuda::Routine;
using kernel::cuda::ScheduledCall;

/// One block does about so many operations and accesses in the time of a launch.
constexpr int64_t kSmallKernel = 1 << 16;
/// A grid of fewer iterations would leave most of the device idle, where its steps can use it all.
constexpr int64_t kLeastBlocks = 16;
/// These bound the time to compile, and keep the launch's parameters within 4 KiB.
constexpr size_t kMostTasks = 200;
constexpr size_t kMostArguments = 500;
/// A loop without a trip count returns to the host after so many iterations.
constexpr int64_t kMostIterations = 1 << 16;
constexpr int64_t kMostCopiedBytes = 2 << 10;
constexpr int64_t kMostSharedBytes = 32 << 10;
constexpr int64_t kAlignment = 16;
constexpr int kMostThreads = 256;

int power_of_two(int64_t wanted) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, kMostThreads))));
}

/// Appends all tasks within `task`. Gives false unless a routine can have each of them.
bool collect_tasks(const Task& task, std::vector<const Task*>& found) {
  for (const Tasks& region : task.regions) {
    for (const Task& inner : region) {
      found.push_back(&inner);
      // The threads of a copy would race if its two ranges overlapped.
      const bool suits = inner.op == nullptr
                             ? inner.operands[0].storage != inner.results[0]
                             : inner.is(OpCode::Fusion) || ir::is_control_flow(inner.op->code);
      if (!suits || found.size() > kMostTasks || !collect_tasks(inner, found)) return false;
    }
  }
  return true;
}

/// Whether the task is a loop that may have enough independent iterations to fill the device.
bool is_large_grid(const Task& task, const Planning& planning) {
  if (!task.is(OpCode::While) || !private_storages(task, planning.storages)) return false;
  const std::optional<Size> count = passes::trip_count(*task.op, planning.facts);
  return count && !planning.facts.prove_at_most(*count, kLeastBlocks - 1);
}

/// What the tasks within a While or a Case compute and touch.
struct Survey {
  Survey(const Task& outer, std::span<const Task* const> tasks, const Planning& planning)
      : planning(planning) {
    note_double_buffers(outer);
    for (const Task* task : tasks) {
      for (const Place& operand : task->operands) used.insert(operand.storage);
      used.insert(task->results.begin(), task->results.end());
      written.insert(task->results.begin(), task->results.end());
      note_double_buffers(*task);
      if (task->op == nullptr)
        add({.bytes_accessed = 2 * planning.storages[task->results[0]].bytes});
      if (task->is(OpCode::Fusion)) lower(*task);
    }
  }

  void add(const program::Cost& step) {
    cost = cost + step;
    const Size work = step.flops + 8 * step.transcendentals + floordiv(step.bytes_accessed, 4);
    most_work = std::max(most_work, planning.facts.bounds(work).high.value_or(INT64_MAX));
  }

  /// Whether one block does each step in no more time than so many launches take.
  bool are_steps_small(int64_t launches = 1) const { return most_work <= launches * kSmallKernel; }

  void note_double_buffers(const Task& task) {
    for (const auto [target, back] : task.double_buffers) {
      used.insert({target, back});
      written.insert({target, back});
      add({.bytes_accessed = 2 * planning.storages[target].bytes});
    }
  }

  void lower(const Task& fusion) {
    std::vector<ScheduledCall>& scheduled = calls[fusion.op];
    for (kernel::Call& call :
         kernel::lower(*fusion.op, planning.facts, planning.scheduling.generalizer)) {
      add(cost_of(call, planning.facts));
      for (const ir::Value* value : call.buffers) {
        const StorageId id = fusion.place_of(value).storage;
        if (serves_other_sizes(call, *value, id)) may_be_resized.insert(id);
      }
      scheduled.push_back(kernel::cuda::schedule(std::move(call), kernel::cuda::Tiling::Never));
    }
  }

  bool serves_other_sizes(const kernel::Call& call, const ir::Value& buffer, StorageId id) const {
    const ir::Sizes& extents = call.kernel.graph.extents;
    if (!std::ranges::all_of(extents, &Size::is_constant)) return true;
    // A kernel that takes one row of a scan's array is the same for any number of rows.
    const Size most_touched = shape::element_count(extents) * byte_width(buffer.dtype());
    return planning.scheduling.generalizer != nullptr &&
           !planning.facts.prove_at_most(planning.storages[id].bytes, most_touched);
  }

  const Planning& planning;
  std::unordered_map<const ir::Op*, std::vector<ScheduledCall>> calls;
  std::set<StorageId> used, written;
  /// Those of kernels that serve other sizes too. The routine should then serve those as well.
  std::set<StorageId> may_be_resized;
  program::Cost cost;     ///< of one iteration
  int64_t most_work = 0;  ///< of one step
};

class RoutineWriter {
 public:
  RoutineWriter(const Survey& survey, const Planning& planning)
      : survey_(survey), planning_(planning), storages_(planning.storages) {}

  /// A block takes each iteration, and has the `private_storages` in its scratch.
  void write_grid(const Task& loop, const Size& count,
                  const std::set<StorageId>& private_storages) {
    const Routine::Address counter = address({loop.results[0]});
    // Storages that take turns in a slot of the arena go on sharing their memory.
    std::map<uint32_t, std::vector<StorageId>> slots;
    for (const StorageId id : private_storages) slots[storages_[id].index].push_back(id);
    for (const auto& [slot, sharers] : slots) keep_in_scratch(sharers);
    routine_.steps = {{Routine::Set{address({loop.results[0]}),
                                    parameter(count) - Size::symbol(Routine::kItem)}}};
    write_body(loop, routine_.steps);
    routine_.after_first_item = {{Routine::Set{counter, 0}}};
  }

  /// One block runs the loop, on copies of its small arrays.
  void write_loop(const Task& loop, std::optional<int64_t> most_iterations) {
    Routine::Steps copies_back;
    for (const StorageId id : survey_.used) {
      if (!is_fixed(id) || storages_[id].bytes.offset() > kMostCopiedBytes ||
          scratch_bytes_.offset() > kMostSharedBytes / 2) {
        continue;
      }
      const bool is_written = survey_.written.contains(id);
      const bool is_carried = std::ranges::count(loop.results, id) > 0;
      const bool is_read_first = is_carried || !is_written;
      const bool is_read_afterwards = is_written && (is_carried || id == loop.operands[0].storage);
      const Routine::Address outside =
          is_read_first || is_read_afterwards ? address({id}) : Routine::Address();
      keep_in_scratch({&id, 1});
      if (is_read_first) routine_.steps.push_back(copy(outside, address({id}), id));
      if (is_read_afterwards) copies_back.push_back(copy(address({id}), outside, id));
    }
    Routine::While written = write_while(loop);
    written.most_iterations = most_iterations;
    routine_.steps.push_back({std::move(written)});
    std::ranges::move(copies_back, std::back_inserter(routine_.steps));
  }

  /// One block runs the branch, on the arrays where they are.
  void write_choice(const Task& choice) { routine_.steps = {{choice_of(choice)}}; }

  std::optional<program::Launch> finish(const char* name, const Size& items) && {
    if (buffers_.size() + sizes_.size() > kMostArguments) return std::nullopt;
    routine_.buffers = buffers_.size();
    routine_.parameters = sizes_.size();
    Size scratch_bytes = scratch_bytes_ + kernel_scratch_bytes_;
    if (scratch_bytes.constant().value_or(INT64_MAX) <= kMostSharedBytes) {
      routine_.shared_bytes = std::exchange(scratch_bytes, 0).offset();
    }
    ProgramTables& tables = planning_.tables;
    const auto generate = [routine = routine_, target = planning_.target] {
      return codegen::cuda::compile_routine(routine, target);
    };
    const program::LaunchSchedule schedule{
        .kernel = tables.kernel({name, print(routine_), generate}),
        .items = tables.size(items),
        .item_cycles = tables.size(0),
        .teams = {{program::Teams::Layout::Block, tables.size(threads_)}}};
    return program::Launch{
        .schedules = {schedule},
        .buffers = tables.addresses(buffers_),
        .sizes = tables.sizes(sizes_),
        .scratch_bytes =
            tables.size(scratch_bytes.substitute(kernel::Call{.sizes = sizes_}.parameters()))};
  }

 private:
  Size parameter(const Size& value) {
    // Which constants are equal may change with the next shape, and the kernel must not.
    const size_t position =
        value.is_constant() ? sizes_.size() : std::ranges::find(sizes_, value) - sizes_.begin();
    if (position == sizes_.size()) sizes_.push_back(value);
    return Size::symbol(kernel::parameter_symbol(position));
  }
  Size number(const Size& value, bool is_fixed) {
    return is_fixed && value.is_constant() ? value : parameter(value);
  }
  bool is_fixed(StorageId id) const {
    return storages_[id].bytes.is_constant() && !survey_.may_be_resized.contains(id);
  }
  Size bytes_of(StorageId id) { return number(storages_[id].bytes, is_fixed(id)); }

  void keep_in_scratch(std::span<const StorageId> sharers) {
    Size bytes = 0;
    for (const StorageId id : sharers) {
      offsets_[id] = scratch_bytes_;
      bytes = max(bytes, bytes_of(id));
    }
    scratch_bytes_ += ceildiv(bytes, kAlignment) * kAlignment;
  }

  Routine::Address address(const Place& place) {
    if (const auto local = offsets_.find(place.storage); local != offsets_.end())
      return {kernel::kScratch,
              local->second +
                  number(place.byte_offset, is_fixed(place.storage) || place.byte_offset == 0)};
    const auto found = std::ranges::find_if(buffers_, [&](const Place& other) {
      return other.storage == place.storage && other.byte_offset == place.byte_offset;
    });
    const int64_t position = found - buffers_.begin();
    if (found == buffers_.end()) buffers_.push_back(place);
    return {position};
  }

  /// Copies as many bytes as the storage has. `from` lies `offset` bytes into its own.
  Routine::Step copy(const Routine::Address& from, const Routine::Address& to, StorageId storage,
                     const Size& offset = 0) {
    constexpr int kWord = 4;
    const Size& bytes = storages_[storage].bytes;
    const int unit = divide_exactly(bytes, kWord) && divide_exactly(offset, kWord) ? kWord : 1;
    threads_ =
        std::max(threads_, power_of_two(bytes.constant().value_or(INT32_MAX) / kWord / unit));
    return {Routine::Copy{from, to, bytes_of(storage), unit}};
  }

  void write(const Tasks& tasks, Routine::Steps& steps) {
    for (const Task& task : tasks) {
      if (task.op == nullptr) {
        const Routine::Address from = address(task.operands[0]);
        steps.push_back(
            copy(from, address({task.results[0]}), task.results[0], task.operands[0].byte_offset));
      } else if (task.is(OpCode::Fusion)) {
        for (const ScheduledCall& call : survey_.calls.at(task.op))
          steps.push_back({invoke(call, task)});
      } else if (task.is(OpCode::While)) {
        steps.push_back({write_while(task)});
      } else {
        steps.push_back({choice_of(task)});
      }
    }
  }

  Routine::Choice choice_of(const Task& task) {
    Routine::Choice choice{.index = address(task.operands[0])};
    for (const Tasks& branch : task.regions) write(branch, choice.branches.emplace_back());
    return choice;
  }

  void write_body(const Task& loop, Routine::Steps& steps) {
    write(loop.regions[1], steps);
    for (const auto [target, back] : loop.double_buffers) {
      const Routine::Address from = address({back});
      steps.push_back(copy(from, address({target}), target));
    }
  }

  Routine::While write_while(const Task& loop) {
    Routine::While written{.predicate = address(loop.operands[0])};
    write(loop.regions[0], written.condition);
    write_body(loop, written.body);
    return written;
  }

  /// Where the sizes are fixed, a team is as large as helps to keep the block's threads busy.
  static int team_size(const ScheduledCall& call, bool is_fixed) {
    const Mapping mapping = call.schedule.mapping;
    if (mapping == Mapping::Thread) return 1;
    const int least = mapping == Mapping::Along ? kWarpSize : 1;
    if (!is_fixed) return least;
    const int spare = kMostThreads / power_of_two(call.items.offset());
    return std::min(power_of_two(call.team_length.offset()), std::max(least, spare));
  }

  Routine::Invoke invoke(const ScheduledCall& call, const Task& fusion) {
    const bool is_fixed = std::ranges::all_of(call.kernel.graph.extents, &Size::is_constant);
    Routine::Invoke invoke{
        .call = call,
        .items = number(call.items, is_fixed),
        .team_size = team_size(call, is_fixed),
        .scratch = {kernel::kScratch, scratch_bytes_},
        .scratch_bytes = number(call.scratch_bytes, is_fixed || call.scratch_bytes == 0)};
    for (const ir::Value* value : call.buffers)
      invoke.buffers.push_back(address(fusion.place_of(value)));
    for (const Size& size : call.sizes) invoke.sizes.push_back(parameter(size));
    const int64_t items =
        std::min<int64_t>(call.items.constant().value_or(kMostThreads), kMostThreads);
    threads_ = std::max(threads_, power_of_two(std::max<int64_t>(items, 1) * invoke.team_size));
    kernel_scratch_bytes_ =
        max(kernel_scratch_bytes_, invoke.scratch_bytes * (kMostThreads / invoke.team_size));
    return invoke;
  }

  const Survey& survey_;
  const Planning& planning_;
  std::span<const Storage> storages_;
  Routine routine_;
  std::vector<Place> buffers_;
  ir::Sizes sizes_;
  int threads_ = kWarpSize;
  /// The rest are in the routine's parameters. The kernels' own scratch follows the arrays.
  std::map<StorageId, Size> offsets_;
  Size scratch_bytes_, kernel_scratch_bytes_;
};

}  // namespace

std::optional<program::Launch> fuse_loop(const Task& loop, const Planning& planning) {
  std::vector<const Task*> tasks;
  if (!collect_tasks(loop, tasks)) return std::nullopt;
  const bool is_large = is_large_grid(loop, planning);
  // Within another routine, all steps of a grid would fall to one block.
  const auto needs_own_launch = [&](const Task* task) { return is_large_grid(*task, planning); };
  if (!is_large && std::ranges::any_of(tasks, needs_own_launch)) return std::nullopt;
  const Survey survey(loop, tasks, planning);
  const std::optional<Size> count = passes::trip_count(*loop.op, planning.facts);
  const auto private_ones = private_storages(loop, planning.storages);
  const bool is_grid = count && private_ones;
  if (!is_large) {
    // The blocks of a grid run side by side, where the host would launch each step once for each.
    const int64_t launches = is_grid ? planning.facts.bounds(*count).high.value_or(1) : 1;
    if (!survey.are_steps_small(launches)) return std::nullopt;
  }

  RoutineWriter writer(survey, planning);
  if (is_grid) {
    writer.write_grid(loop, *count, *private_ones);
  } else {
    writer.write_loop(loop, count ? std::nullopt : std::optional(kMostIterations));
  }
  std::optional<program::Launch> launch = is_grid
                                              ? std::move(writer).finish("steps of a grid", *count)
                                              : std::move(writer).finish("rounds of a loop", 1);
  if (!launch) return std::nullopt;
  const Size times = count.value_or(1);
  const auto& [flops, transcendentals, bytes] = survey.cost;
  launch->cost = {flops * times, transcendentals * times, bytes * times};
  launch->is_fused_loop = !count;
  return launch;
}

std::optional<program::Launch> fuse_choice(const Task& choice, const Planning& planning) {
  std::vector<const Task*> tasks;
  if (!collect_tasks(choice, tasks)) return std::nullopt;
  // A loop does better as a routine of its own, which has shared memory and can be interrupted.
  if (std::ranges::any_of(tasks, [](const Task* task) { return task->is(OpCode::While); }))
    return std::nullopt;
  const Survey survey(choice, tasks, planning);
  if (!survey.are_steps_small()) return std::nullopt;
  RoutineWriter writer(survey, planning);
  writer.write_choice(choice);
  std::optional<program::Launch> launch = std::move(writer).finish("branches", 1);
  if (launch) launch->cost = survey.cost;
  return launch;
}

}  // namespace pliant::compiler::cuda
