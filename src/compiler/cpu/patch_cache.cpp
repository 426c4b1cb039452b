#include "compiler/cpu/patch_cache.h"

#include <fmt/ranges.h>

#include "ir/text.h"

namespace pliant::compiler::cpu {
namespace {

ir::Axes labels_of(std::span<const MatmulLoops::Axis> axes) {
  ir::Axes labels;
  for (const MatmulLoops::Axis& axis : axes) labels = ir::join(std::move(labels), axis.labels);
  return labels;
}

template <class Make>
PatchCache::Shared kept_in(PatchCache::Shared& place, const Make& make) {
  if (!place) place = std::make_shared<kernel::cpu::Patch>(make());
  return place;
}

}  // namespace

PatchCache::Entry::Entry(const ir::Op& fusion, kernel::cpu::MatmulLabels labels,
                         const Planning& planning)
    : labels_(std::move(labels)),
      patcher_(fusion, labels_,
               planning.target.vector_bytes() / byte_width(fusion.result()->dtype()),
               planning.facts, planning.scheduling.generalizer) {}

PatchCache::Shared PatchCache::Entry::operand(int64_t columns) {
  return kept_in(operands_[columns], [&] { return patcher_.operand(columns); });
}

PatchCache::Shared PatchCache::Entry::operand_within(int64_t columns) {
  return kept_in(operands_within_[columns], [&] { return patcher_.operand_within(columns); });
}

PatchCache::Shared PatchCache::Entry::fold(int rows, int vectors) {
  return kept_in(folds_[{rows, vectors}], [&] { return patcher_.fold(rows, vectors); });
}

PatchCache::Entry& PatchCache::entry_for(const ir::Op& fusion, const MatmulLoops& loops,
                                         const Planning& planning) {
  const size_t taps = loops.k.empty() ? 0 : loops.k.size() - 1;
  const kernel::cpu::MatmulLabels labels{.batch = labels_of(loops.batch),
                                         .rows = labels_of(loops.rows),
                                         .taps = labels_of(std::span(loops.k).first(taps)),
                                         .k = labels_of(std::span(loops.k).subspan(taps)),
                                         .columns = loops.columns.labels};
  const std::string key =
      fmt::format("{} {} {} {} {} {}", labels.batch, labels.rows, labels.taps, labels.k,
                  labels.columns, ir::print(fusion, fusion.regions[0]));
  return entries_.try_emplace(key, fusion, labels, planning).first->second;
}

}  // namespace pliant::compiler::cpu
