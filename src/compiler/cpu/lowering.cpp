#include "compiler/cpu/lowering.h"

#include "codegen/cpu/fused_loop.h"
#include "codegen/cpu/loops.h"
#include "compiler/cpu/chaining.h"
#include "compiler/cpu/fused_loops.h"
#include "compiler/cpu/knobs.h"
#include "compiler/cpu/lower_matmul.h"
#include "compiler/dispatch_steps.h"
#include "compiler/memory/parallel_loops.h"
#include "compiler/memory/strips.h"
#include "compiler/report/launch_cost.h"
#include "compiler/tuning/variants.h"
#include "support/error.h"

namespace pliant::compiler::cpu {

using ir::OpCode;

program::Steps CpuLowering::lower(const Task& task) {
  program::Steps steps;
  append(task, nullptr, steps);
  return steps;
}

void CpuLowering::append(const Task& task, ChainScope* chain, program::Steps& steps) {
  if (task.is(OpCode::Fusion)) {
    for (const auto& call : calls_of(task, chain)) steps.push_back({launch(call, task, chain)});
    calls_.erase(task.op);
  } else if (task.is_matmul()) {
    steps.push_back({matmul(task, chain)});
  } else if (task.is(OpCode::Chain)) {
    steps.push_back({this->chain(task)});
  } else if (task.is(OpCode::Compact)) {
    steps.push_back({compact_step(task, tables_)});
  } else {
    steps.push_back({arg_sort(task)});
  }
}

const Calls& CpuLowering::calls_of(const Task& fusion, const ChainScope* chain) {
  const auto [entry, is_new] = calls_.try_emplace(fusion.op);
  if (!is_new) return entry->second;
  // In a Chain, each work item must be one row.
  size_t item_axes = 0;
  if (chain != nullptr) {
    item_axes = axes_of_rows(fusion.op->result()->shape(), chain->rows).value_or(0);
    if (item_axes == 0) fail("chain: a fusion has other rows");
  }
  for (kernel::Call& call :
       kernel::lower(*fusion.op, planning_.facts, planning_.scheduling.generalizer, item_axes)) {
    entry->second.push_back(kernel::cpu::schedule(std::move(call), planning_.target));
  }
  return entry->second;
}

program::KernelId CpuLowering::request_kernel(const Calls::value_type& call) {
  const auto generate = [call, target = planning_.target] {
    return codegen::cpu::compile_loops(call->kernel, target);
  };
  return tables_.kernel({call->name, kernel::print(call->kernel), generate});
}

TunableStep CpuLowering::describe_step(const auto& work, ChainScope* chain) {
  TunableStep step = tunable_step(work, /*is_in_chain=*/chain != nullptr);
  if (chain != nullptr) chain->members.push_back(step);
  return step;
}

program::Launch CpuLowering::launch(const Calls::value_type& call, const Task& fusion,
                                    ChainScope* chain) {
  const auto describe = [&] { return describe_step(*call, chain); };
  const auto make = [&](const Settings& settings) {
    const LoopChoices choices = loop_choices(settings);
    const auto scheduled = choices.code == kernel::cpu::Choices()
                               ? call
                               : kernel::cpu::schedule(*call, planning_.target, choices.code);
    return program::LaunchSchedule{request_kernel(scheduled), tables_.size(scheduled->items),
                                   tables_.size(scheduled->item_cycles), choices.thread_cycles};
  };
  program::Launch launch{.schedules = choose_schedules(planning_, StepKind::Loops, describe, make)};
  for (const ir::Value* value : call->buffers)
    launch.buffers.push_back(tables_.address(fusion.place_of(value)));
  launch.sizes = tables_.sizes(call->sizes);
  launch.scratch_bytes = tables_.size(call->scratch_bytes);
  launch.cost = cost_of(*call, planning_.facts);
  return launch;
}

program::Matmul CpuLowering::matmul(const Task& task, ChainScope* chain) {
  MatmulLowering matmul(task,
                        chain != nullptr ? loops_in_chain(*task.op, planning_.facts)
                                         : MatmulLoops(*task.op, planning_.facts),
                        planning_, patches_);
  const auto describe = [&] { return describe_step(matmul.loops(), chain); };
  const auto make = [&](const Settings& settings) {
    return matmul.schedule(matmul_choices(settings));
  };
  matmul.step.schedules = choose_schedules(planning_, StepKind::Matmul, describe, make);
  return std::move(matmul.step);
}

program::Chain CpuLowering::chain(const Task& task) {
  ChainScope scope{.rows = task.op->size("rows")};
  program::Chain chain = {.rows = tables_.size(scope.rows),
                          .rows_held = tables_.size(rows_held_by(*task.op))};
  for (const Task& member : task.regions[0]) {
    const size_t first = chain.steps.size();
    append(member, &scope, chain.steps);
    for (program::Step& step : std::span(chain.steps).subspan(first))
      step.location = member.source_lines();
  }
  const auto describe = [&] { return tunable_chain(scope.rows, scope.members); };
  chain.schedules = choose_schedules(planning_, StepKind::Chain, describe, chain_schedule);
  chain.row_bytes_in_place = tables_.size(task.row_bytes_in_place);
  for (const auto& [storage, row_bytes] : task.strips)
    chain.strips.push_back({tables_.buffer(storage), tables_.size(row_bytes)});
  return chain;
}

program::ArgSort CpuLowering::arg_sort(const Task& task) {
  const ir::Op& op = *task.op;
  program::ArgSort sort = arg_sort_step(task, tables_);
  if (!op.regions.empty()) {
    const auto call = kernel::cpu::schedule(
        kernel::lower_comparator(op.regions[0], planning_.facts), planning_.target);
    sort.comparator = request_kernel(call);
    sort.comparator_sizes = tables_.sizes(call->sizes);
  }
  return sort;
}

std::optional<program::Launch> CpuLowering::fuse_loop(const Task& loop) {
  const std::optional<FusedLoopLaunch> fused =
      as_fused_loop(loop, planning_,
                    [&](const Task& fusion) -> const Calls& { return calls_of(fusion, nullptr); });
  if (!fused) return std::nullopt;
  const auto generate = [code = fused->code, target = planning_.target] {
    return codegen::cpu::compile_fused_loop(code, target);
  };
  const program::KernelId kernel =
      tables_.kernel({"rounds of a loop", print(fused->code), generate});
  return program::Launch{
      .schedules = {{.kernel = kernel, .items = tables_.size(1), .item_cycles = tables_.size(0)}},
      .buffers = tables_.addresses(fused->buffers),
      .sizes = tables_.sizes(fused->sizes),
      .scratch_bytes = tables_.size(fused->scratch_bytes),
      .cost = fused->cost,
      .is_fused_loop = true};
}

void CpuLowering::parallelize(const Task& loop, program::While& step) {
  const std::optional<std::set<StorageId>> storages = private_storages(loop, planning_.storages);
  if (!storages) return;
  step.counter = tables_.buffer(loop.results[0]);
  for (const StorageId storage : *storages) step.private_buffers.push_back(tables_.buffer(storage));
}

}  // namespace pliant::compiler::cpu
