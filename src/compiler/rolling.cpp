#include "compiler/rolling.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/chaining.h"
#include "ir/op_table.h"
#include "shape/late.h"

namespace pliant::compiler {
namespace {

using ir::Op;
using ir::OpCode;
using ir::Size;
using ir::Value;

/// Two larger arrays leave the last cache of most CPUs. While they are in it, copying the rows back
/// makes a light stencil 30% slower; once they are not, rolling is a tenth faster.
constexpr int64_t kMostTwinBytes = 8 << 20;
constexpr int64_t kFarthestReach = 16;

/// Row `i` of a result reads the rows from `i + first` to `i + last` of a value.
struct Rows {
  int64_t first = 0, last = 0;
};

std::optional<Rows> moved(Rows rows, const Size& first, const Size& last) {
  const auto is_near = [](const Size& size) {
    return size.is_constant() && size.offset() >= -kFarthestReach &&
           size.offset() <= kFarthestReach;
  };
  if (!is_near(first) || !is_near(last)) return std::nullopt;
  return Rows{rows.first + first.offset(), rows.last + last.offset()};
}

/// Gives nothing if the op may read any row of the operand.
std::optional<Rows> through(const Op& op, const Value& operand, Rows rows) {
  if (ir::is_elementwise(op.code) || op.code == OpCode::Stage) return rows;
  if (operand.rank() == 0 || op.result()->rank() == 0) return std::nullopt;
  const auto kept_if = [&](bool holds) { return holds ? std::optional(rows) : std::nullopt; };
  switch (op.code) {
    case OpCode::Slice:
      if (op.sizes("strides")[0] != 1) return std::nullopt;
      return moved(rows, op.sizes("start")[0], op.sizes("start")[0]);
    case OpCode::Pad:
      if (op.sizes("interior")[0] != 0) return std::nullopt;
      return moved(rows, -op.sizes("low")[0], -op.sizes("low")[0]);
    case OpCode::Windows: {
      const ir::Axes& axes = op.axes("axes");
      if (!ir::contains(axes, 0)) return rows;
      const int64_t i = ir::position(axes, 0);
      if (op.sizes("strides")[i] != 1) return std::nullopt;
      return moved(rows, 0, (op.sizes("window")[i] - 1) * op.sizes("dilations")[i]);
    }
    case OpCode::Reduce:
    case OpCode::Reverse:
      return kept_if(!ir::contains(op.axes("axes"), 0));
    case OpCode::Concatenate:
      return kept_if(op.integer("axis") != 0);
    case OpCode::Reshape:
      return kept_if(operand.shape()[0] == op.result()->shape()[0]);
    default:
      return std::nullopt;
  }
}

/// How far from its own row the Fusion's one stage reads these arguments, if that is bounded.
std::optional<int64_t> reach_into(const ir::Block& body, std::span<const Value* const> arguments) {
  std::unordered_map<const Value*, std::optional<Rows>> read = {{body.results[0], Rows()}};
  for (const auto& op : body.ops | std::views::reverse) {
    if (op->results.size() != 1 || (op->code == OpCode::Stage) != (op->result() == body.results[0]))
      return std::nullopt;
    const std::optional<Rows> above = read[op->result()];
    for (const Value* operand : op->operands) {
      const std::optional<Rows> rows = above ? through(*op, *operand, *above) : std::nullopt;
      std::optional<Rows>& all = read.try_emplace(operand, rows).first->second;
      if (all && rows) {
        all = {std::min(all->first, rows->first), std::max(all->last, rows->last)};
      } else {
        all.reset();
      }
    }
  }
  int64_t reach = 0;
  for (const Value* argument : arguments) {
    const std::optional<Rows> rows = read[argument];
    if (!rows) return std::nullopt;
    reach = std::max({reach, -rows->first, rows->last});
  }
  return reach;
}

bool touches(const Task& task, StorageId storage) {
  return std::ranges::count(task.operands, storage, &Place::storage) > 0 ||
         std::ranges::count(task.results, storage) > 0 ||
         std::ranges::any_of(task.regions | std::views::join,
                             [&](const Task& inner) { return touches(inner, storage); });
}

void roll(Tasks& body, const Twin& pair, std::vector<Storage>& storages,
          const shape::Facts& facts) {
  Size& bytes = storages[pair.twin].bytes;
  if (shape::stage_of(bytes) > 0 || facts.prove_at_most(bytes, kMostTwinBytes)) return;
  const auto writer =
      std::ranges::find_if(body, [&](const Task& task) { return touches(task, pair.twin); });
  const auto is_in_the_way = [&](const Task& task) {
    return touches(task, pair.twin) || touches(task, pair.target);
  };
  if (writer == body.end() || writer->op == nullptr || writer->op->code != OpCode::Fusion ||
      writer->results != std::vector{pair.twin} ||
      std::any_of(writer + 1, body.end(), is_in_the_way)) {
    return;
  }
  const Op& fusion = *writer->op;
  const ir::Type& type = fusion.result()->type;
  if (type.rank() < 2 || type.shape[0] == 1 || fusion.integer("rows") == 0) return;
  // Its parts would have a kernel each.
  if (ir::made_by(fusion.regions[0].results[0]->op->operands[0], OpCode::Concatenate)) return;
  const Size width = shape::element_count(std::span(type.shape).subspan(1));
  if (width.constant().value_or(kNarrowRow) < kNarrowRow) return;
  std::vector<const Value*> arguments;
  for (size_t i = 0; i < fusion.operands.size(); ++i) {
    if (writer->operands[i].storage != pair.target) continue;
    if (fusion.operands[i]->type != type || base_of(fusion.operands[i])->type != type) return;
    arguments.push_back(fusion.regions[0].arguments[i].get());
  }
  const int64_t reach = reach_into(fusion.regions[0], arguments).value_or(0);
  if (reach == 0 || reach > kFarthestReach ||
      !facts.prove_equal(bytes, storages[pair.target].bytes))
    return;
  writer->reach = reach;
  writer->rolls_into = pair.target;
  const Size least = runtime::Rolling::kLeastReaches * reach * width * byte_width(type.dtype);
  bytes = min(bytes, max(least, kMostTwinBytes));
}

void roll_within(Tasks& tasks, std::vector<Storage>& storages, const shape::Facts& facts) {
  for (Task& task : tasks) {
    for (Tasks& region : task.regions) roll_within(region, storages, facts);
    if (task.twins.empty() || task.op->integer("independent") != 0) continue;
    for (const Twin& pair : task.twins) roll(task.regions[1], pair, storages, facts);
  }
}

}  // namespace

void roll_twins(BufferAssignment& assignment, const shape::Facts& facts) {
  roll_within(assignment.tasks, assignment.storages, facts);
}

}  // namespace pliant::compiler
