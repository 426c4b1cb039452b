#include "compiler/cuda/lower_fusion.h"

#include "codegen/cuda/loops.h"
#include "compiler/report/launch_cost.h"

namespace pliant::compiler::cuda {
namespace {

using kernel::cuda::Mapping;
using kernel::cuda::ScheduledCall;
using Layout = program::Teams::Layout;

/// Each of a block's 8 warps takes 4 rows of a tile.
constexpr int kTileThreads = 256;

program::Teams teams_of(const ScheduledCall& call, ProgramTables& tables) {
  switch (call.schedule.mapping) {
    case Mapping::Along:
      return {Layout::Along, tables.size(call.team_length)};
    case Mapping::Across:
      return {Layout::Across, tables.size(call.team_length)};
    case Mapping::Tiles:
      return {Layout::Block, tables.size(kTileThreads)};
    default:
      return {Layout::Thread, tables.size(1)};
  }
}

program::LaunchSchedule request(const ScheduledCall& call, const Planning& planning) {
  ProgramTables& tables = planning.tables;
  const auto generate = [call, target = planning.target] {
    return codegen::cuda::compile_loops(call, target);
  };
  return {.kernel = tables.kernel({call.name, call.print(), generate}),
          .items = tables.size(call.items),
          .item_cycles = tables.size(0),
          .teams = teams_of(call, tables)};
}

program::Schedules<program::LaunchSchedule> schedules_of(const ScheduledCall& call,
                                                         const Task& fusion,
                                                         const Planning& planning) {
  std::optional<kernel::cuda::WideVariant> wide;
  if (planning.target.optimization_level >= 2) wide = kernel::cuda::widen(call);
  if (!wide) return {request(call, planning)};

  ir::Sizes remainders;
  for (const ir::Size& size : wide->remainders)
    remainders.push_back(size.substitute(call.parameters()));
  for (const ir::Value* value : call.buffers)
    remainders.push_back(mod(fusion.place_of(value).byte_offset, kernel::cuda::kWideAccessBytes));
  for (ir::Size& remainder : remainders) remainder = planning.facts.simplify(remainder);
  std::erase(remainders, 0);
  // A generalised kernel must have both forms at once, or the next shape would need the other.
  const bool has_both = planning.scheduling.generalizer != nullptr && !wide->remainders.empty();
  if (!has_both && remainders.empty()) return {request(wide->call, planning)};
  if (!has_both && std::ranges::any_of(remainders, &ir::Size::is_constant))
    return {request(call, planning)};

  std::vector<program::SizeRange> where;
  for (const ir::Size& remainder : remainders)
    where.push_back({planning.tables.size(remainder), 0, 0});
  return {request(call, planning),
          {{std::move(where), request(wide->call, planning), "wide accesses"}}};
}

}  // namespace

program::Steps lower_fusion(const Task& fusion, const Planning& planning) {
  ProgramTables& tables = planning.tables;
  program::Steps steps;
  for (kernel::Call& lowered :
       kernel::lower(*fusion.op, planning.facts, planning.scheduling.generalizer)) {
    const ScheduledCall call = kernel::cuda::schedule(std::move(lowered));
    program::Launch launch{.schedules = schedules_of(call, fusion, planning),
                           .sizes = tables.sizes(call.sizes),
                           .scratch_bytes = tables.size(call.scratch_bytes),
                           .cost = cost_of(call, planning.facts)};
    for (const ir::Value* value : call.buffers)
      launch.buffers.push_back(tables.address(fusion.place_of(value)));
    steps.push_back({std::move(launch)});
  }
  return steps;
}

}  // namespace pliant::compiler::cuda
