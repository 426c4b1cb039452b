#include "passes/fusion/groups.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "ir/indexing.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/common/names.h"
#include "passes/fusion/rows.h"

namespace pliant::passes::fusion {
namespace {

/// Bounds a kernel's compile time.
constexpr size_t kMostStages = 12;

size_t long_rank(const Op& op) { return long_axes(op.result()->shape()).size(); }

/// Whether a long reduction runs along the last axes of its input, and so along memory.
bool reduces_last_axes(const Op& op) {
  const Axes axes = long_axes(op.operands[0]->shape());
  return std::ranges::is_partitioned(
      axes, [&](int64_t axis) { return !contains(op.axes("axes"), axis); });
}

/// Whether the stages can run together, one row at a time, without any of them losing its
/// vectorisation or its parallelism.
bool suit_rows(const Group& group, const DeviceTraits& device) {
  if (group.stages.size() > kMostStages) return false;
  const auto is_one_per_row = [&](const Op* stage) { return long_rank(*stage) == group.rows; };
  if (std::ranges::all_of(group.stages, is_one_per_row)) return true;
  if (group.rows == 0) return false;
  // Only rows can go to threads then. That is no loss if some stage reduces each row to one value,
  // as that has only the rows to share anyway.
  bool reduces_rows = false;
  for (const Op* stage : group.stages) {
    Shape rest = stage->result()->shape();
    std::erase(rest, 1);
    const Size rows = shape::element_count(std::span(rest).first(group.rows));
    rest.erase(rest.begin(), rest.begin() + static_cast<ptrdiff_t>(group.rows));
    if (rest.size() > 1 &&
        shape::element_count(rest).constant().value_or(INT64_MAX) > device.longest_nested_row) {
      return false;
    }
    if (!rest.empty() && is_long_reduction(*stage) &&
        rows.constant().value_or(INT64_MAX) < device.least_nested_rows)
      return false;
    if (rest.empty() && is_long_reduction(*stage)) {
      if (!reduces_last_axes(*stage)) return false;
      reduces_rows = true;
    }
  }
  return reduces_rows;
}

/// Whether the op's kernel has loops of a special form, which no other stage can share.
bool stands_alone(const Op& op) {
  return op.code == OpCode::Concatenate || op.code == OpCode::Cumulative ||
         (op.code == OpCode::Reduce && op.integer("lanes") != 0) || updated_operands(op) > 0;
}

class Grouper {
 public:
  Grouper(const Roots& roots, const shape::Facts& facts, const DeviceTraits& device)
      : roots_(roots), facts_(facts), device_(device) {}

  void visit(const Op& op) {
    if (roots_.staged.contains(&op)) {
      add_stage(op);
    } else if (!is_fusible(op)) {
      for (const Value* input : op.operands) {
        while (roots_.is_inlined(input) && !input->op->operands.empty()) {
          input = input->op->operands[0];
        }
        if (const auto group = group_of_.find(input->op); group != group_of_.end()) {
          open_.erase(group->second);
        }
      }
    }
    // A group that moved past an update or a loop would keep the old arrays alive.
    if (updated_operands(op) > 0 || (!is_fusible(op) && !op.regions.empty())) open_.clear();
  }

  std::vector<Group> groups() && {
    std::erase_if(groups_, [](const Group& group) { return group.stages.empty(); });
    return std::move(groups_);
  }

 private:
  /// Starts a group with the stage, and merges into it the open groups that it reads, where they
  /// suit.
  void add_stage(const Op& op) {
    std::map<size_t, size_t, std::greater<>> shared_rows;
    const auto is_inlined = [&](const Value* value) { return roots_.is_inlined(value); };
    for (const auto& [input, rows] : rows_read_by(op, is_inlined, facts_)) {
      if (!roots_.staged.contains(input->op)) continue;
      size_t& least = shared_rows.try_emplace(group_of_.at(input->op), rows).first->second;
      least = std::min(least, rows);
    }
    Group group{.stages = {&op}, .rows = long_rank(op)};
    for (const auto& [index, rows] : shared_rows) {
      if (open_.erase(index) == 0 || stands_alone(op)) continue;
      Group joined{.stages = join(groups_[index].stages, group.stages),
                   .rows = std::min({groups_[index].rows, group.rows, rows})};
      if (!suit_rows(joined, device_)) continue;
      group = std::move(joined);
      groups_[index].stages.clear();
    }
    for (const Op* stage : group.stages) group_of_[stage] = groups_.size();
    if (!stands_alone(op)) open_.insert(groups_.size());
    groups_.push_back(std::move(group));
  }

  const Roots& roots_;
  const shape::Facts& facts_;
  const DeviceTraits& device_;
  std::vector<Group> groups_;
  std::unordered_map<const Op*, size_t> group_of_;
  /// The groups that nothing outside them has read yet, and that may therefore still run later.
  std::set<size_t> open_;
};

}  // namespace

std::vector<Group> group_stages(const Block& block, const Roots& roots, const shape::Facts& facts,
                                const DeviceTraits& device) {
  Grouper grouper(roots, facts, device);
  for (const auto& op : block.ops) grouper.visit(*op);
  return std::move(grouper).groups();
}

}  // namespace pliant::passes::fusion
