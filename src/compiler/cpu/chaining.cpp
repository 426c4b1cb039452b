#include "compiler/cpu/chaining.h"

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/memory/aliasing.h"
#include "compiler/memory/strips.h"
#include "ir/indexing.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/fusion/rows.h"
#include "support/error.h"

namespace pliant::compiler::cpu {
namespace {

using ir::Op;
using ir::OpCode;
using ir::Size;
using ir::Value;
using Axis = MatmulLoops::Axis;
using ValueSet = std::unordered_set<const Value*>;

/// So few rows are never cut into strips.
constexpr int64_t kFewRows = 4;
/// A kernel whose rows are all shorter needs several of them to fill a vector, so it cannot work
/// row by row.
constexpr int64_t kNarrowRow = 16;

const Value* left_of(const Op& dot, const MatmulLoops& loops) {
  return base_of(dot.operands[loops.swapped ? 1 : 0]);
}

/// Orders the loops to read the rows of the left operand one after another. Returns whether it can.
bool follow_left(MatmulLoops& loops, const Op& dot, const shape::Facts& facts) {
  const std::optional<Size> width = width_of(*left_of(dot, loops), loops.row_count());
  return width && loops.borders.empty() && loops.order_rows_by(&Axis::a, *width, facts);
}

/// The members of a Chain to be. It will run where the last of them is.
struct Group {
  Size rows;
  std::vector<Op*> members;
  /// Whether it can take more members. Once something outside has read it, it cannot run later.
  bool is_open = true;
};

/// Decides the groups of one block.
class Grouper {
 public:
  /// `overwritten` are the values whose memory the block's results should take.
  Grouper(const ir::Block& block, const ValueSet& overwritten, const shape::Facts& facts)
      : overwritten_(overwritten), facts_(facts) {
    for (const Value* result : block.results) ++readers[base_of(result)];
    for (const auto& op : block.ops) {
      for (const Value* input : bases_read_by(*op)) ++readers[input];
    }
    for (const auto& op : block.ops) visit(*op);
  }

  std::vector<std::unique_ptr<Group>> groups;
  std::unordered_map<const Value*, int> readers;

 private:
  Group* open_group_of(const Value* base) const {
    const auto found = group_of_.find(base->op);
    return found != group_of_.end() && found->second->is_open ? found->second : nullptr;
  }

  void visit(Op& op) {
    if (ir::is_view(op.code)) return;
    Group* joined = nullptr;
    if (ir::is_matmul(op.code)) {
      joined = group_for_matmul(op);
    } else if (op.code == OpCode::Fusion) {
      for (const Value* operand : op.operands) {
        Group* group = open_group_of(operand);
        if (joined == nullptr && group != nullptr && can_follow(op, *group)) joined = group;
      }
      movable_.insert(&op);
    }
    for (const Value* input : bases_read_by(op)) {
      if (Group* group = open_group_of(input); group != nullptr && group != joined) {
        group->is_open = false;
      }
    }
    if (joined != nullptr) add(op, *joined);
    // A group that moved past these would keep old arrays alive, or see a cell change.
    const bool updates = !op.results.empty() && starts_as(op.result()) != nullptr;
    if (updates || op.code == OpCode::Case || ir::has_effects(op)) {
      for (; closed_ < groups.size(); ++closed_) groups[closed_]->is_open = false;
      movable_.clear();
    }
  }

  void add(Op& op, Group& group) {
    group.members.push_back(&op);
    group_of_[&op] = &group;
    movable_.erase(&op);
  }

  Group* group_for_matmul(const Op& dot) {
    MatmulLoops loops(dot, facts_);
    const Size rows = loops.row_count();
    if (rows.constant().value_or(INT64_MAX) <= kFewRows) return nullptr;
    const Value* left = left_of(dot, loops);
    // Each strip reads all of the other operands.
    ir::Values others = dot.operands;
    others.erase(others.begin() + (loops.swapped ? 1 : 0));
    const std::vector<const Value*> right = distinct_bases(others);
    Group* group = open_group_of(left);
    const bool is_own_input = movable_.contains(left->op) && std::ranges::count(right, left) == 0 &&
                              left->op->results.size() == 1 && readers.at(left) == 1;
    const auto is_in_group = [&](const Value* value) { return open_group_of(value) == group; };
    const bool may_join = group != nullptr && std::ranges::none_of(right, is_in_group) &&
                          group->rows == rows && !out_of_order_.contains(left);
    if (may_join || (is_own_input && works_by_rows(*left->op, rows))) {
      if (follow_left(loops, dot, facts_)) {
        if (!loops.are_rows_in_order(&Axis::c, loops.columns.extent, facts_)) {
          out_of_order_.insert(dot.result());
        }
        if (may_join) return group;
        add(*left->op, start_group(rows));
        return groups.back().get();
      }
    }
    return loops.order_rows_by(&Axis::c, loops.columns.extent, facts_) ? &start_group(rows)
                                                                       : nullptr;
  }

  Group& start_group(const Size& rows) {
    return *groups.emplace_back(std::make_unique<Group>(Group{.rows = rows}));
  }

  /// Whether each work item of the Fusion's kernels could be one row.
  bool works_by_rows(const Op& fusion, const Size& rows) const {
    const std::optional<size_t> axes = axes_of_rows(fusion.result()->shape(), rows);
    if (!axes || *axes > fusion.integer("rows")) return false;
    bool is_wide = false;
    for (const auto& op : fusion.regions[0].ops) {
      const std::optional<Size> width = width_of(*op->result(), rows);
      is_wide |= width && width->constant().value_or(kNarrowRow) >= kNarrowRow;
      if (op->code == OpCode::Cumulative || !is_whole_row(*op, *axes)) return false;
    }
    return is_wide && starts_as(fusion.result()) == nullptr && !may_replace_input(fusion, fusion);
  }

  /// Whether `reader` reads an array that `fusion` may be meant to replace. On its own, a kernel
  /// can write over such an input. In a Chain it cannot, as other threads may still need those
  /// rows.
  bool may_replace_input(const Op& fusion, const Op& reader) const {
    return std::ranges::any_of(bases_read_by(reader), [&](const Value* input) {
      return overwritten_.contains(input) &&
             std::ranges::any_of(fusion.results,
                                 [&](const auto& result) { return result->type == input->type; });
    });
  }

  /// A concatenation may become a kernel for each part, so its parts must not be different rows.
  static bool is_whole_row(const Op& op, size_t axes) {
    if (op.code != OpCode::Concatenate) return true;
    const ir::Axes along = ir::long_axes(op.result()->shape());
    return along.size() > axes && op.integer("axis") > along[axes - 1];
  }

  bool can_follow(const Op& fusion, const Group& group) const {
    if (!works_by_rows(fusion, group.rows) || may_replace_input(fusion, *group.members.back())) {
      return false;
    }
    const ir::Block& body = fusion.regions[0];
    ValueSet from_group;
    for (size_t i = 0; i < fusion.operands.size(); ++i) {
      if (open_group_of(fusion.operands[i]) != &group) continue;
      if (out_of_order_.contains(fusion.operands[i])) return false;
      from_group.insert(body.arguments[i].get());
    }
    const size_t axes = axes_of_rows(fusion.result()->shape(), group.rows).value_or(0);
    const auto is_inlined = [](const Value* x) {
      return x->op != nullptr && x->op->code != OpCode::Stage;
    };
    for (const auto& op : body.ops) {
      if (op->code != OpCode::Stage) continue;
      for (const auto& [input, shared] : passes::fusion::rows_read_by(*op, is_inlined, facts_)) {
        if (shared < axes && from_group.contains(input)) return false;
      }
    }
    return true;
  }

  const ValueSet& overwritten_;
  const shape::Facts& facts_;
  std::unordered_map<const Op*, Group*> group_of_;
  std::unordered_set<const Op*> movable_;  ///< Fusions in no group that could run later
  ValueSet out_of_order_;                  ///< results that are written in another order of rows
  size_t closed_ = 0;                      ///< All groups before this one are closed.
};

/// The Chain takes over the members' results, so their readers need no change. Gives null if no
/// value would stay within it, as there is then nothing to gain.
std::unique_ptr<Op> make_chain(const Group& group,
                               const std::unordered_map<const Value*, int>& readers) {
  std::unordered_map<const Value*, int> inner_readers;
  for (const Op* member : group.members) {
    for (const Value* input : bases_read_by(*member)) ++inner_readers[input];
  }
  const auto stays = [&](const auto& result) {
    const auto found = inner_readers.find(result.get());
    return found != inner_readers.end() && found->second == readers.at(result.get());
  };
  if (std::ranges::none_of(group.members, [&](const Op* member) {
        return std::ranges::any_of(member->results, stays);
      })) {
    return nullptr;
  }

  auto chain = std::make_unique<Op>(Op{.code = OpCode::Chain, .attributes = {group.rows}});
  ir::Block& body = chain->regions.emplace_back();
  ir::ValueMap inside;
  const std::function<void(Value*)> bring_in = [&](Value* value) {
    if (inside.contains(value)) return;
    if (value == base_of(value)) {
      chain->operands.push_back(value);
      inside[value] = body.add_argument(value->type);
      return;
    }
    bring_in(value->op->operands[0]);
    ir::clone_into(body, *value->op, inside);
  };
  for (Op* member : group.members) {
    std::ranges::for_each(member->operands, bring_in);
    // A Fusion's body uses nothing from outside, so it can move as it is.
    std::vector<ir::Block> regions = std::exchange(member->regions, {});
    ir::clone_into(body, *member, inside).regions = std::move(regions);
    if (chain->location == nullptr) chain->location = member->location;
    for (std::unique_ptr<Value>& result : member->results) {
      if (stays(result)) continue;
      body.results.push_back(inside.at(result.get()));
      result->op = chain.get();
      chain->results.push_back(std::move(result));
    }
  }
  return chain;
}

void chain_block(ir::Block& block, const ValueSet& overwritten, const shape::Facts& facts) {
  for (const auto& op : block.ops) {
    if (!ir::is_control_flow(op->code)) continue;
    for (ir::Block& region : op->regions) {
      ValueSet carried = overwritten;
      for (const auto& argument : region.arguments) carried.insert(argument.get());
      chain_block(region, carried, facts);
    }
  }
  const Grouper grouper(block, overwritten, facts);
  ir::OpReplacements replacements;
  for (const auto& group : grouper.groups) {
    std::unique_ptr<Op> chain = make_chain(*group, grouper.readers);
    if (chain == nullptr) continue;
    for (const Op* member : group->members) replacements[member] = nullptr;
    replacements[group->members.back()] = std::move(chain);
  }
  if (replacements.empty()) return;
  ir::replace_ops(block, std::move(replacements),
                  [](const Op& op) { return ir::is_view(op.code); });
}

}  // namespace

void chain(ir::Function& function) {
  ValueSet donated;
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    if (function.parameters[i].is_overwritten()) donated.insert(function.body.arguments[i].get());
  }
  chain_block(function.body, donated, function.facts);
}

MatmulLoops loops_in_chain(const Op& dot, const shape::Facts& facts) {
  MatmulLoops loops(dot, facts);
  const bool is_ordered = left_of(dot, loops)->op != nullptr
                              ? follow_left(loops, dot, facts)
                              : loops.order_rows_by(&Axis::c, loops.columns.extent, facts);
  if (!is_ordered) fail("chain: a matmul does not go through the rows in order");
  loops.may_be_transposed = false;
  return loops;
}

}  // namespace pliant::compiler::cpu
