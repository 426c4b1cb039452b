#include "passes/shrink_matmuls.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/common/axes.h"
#include "passes/common/emit_if_proved.h"
#include "passes/common/regions.h"

namespace pliant::passes {
namespace {

/// A shorter row is multiplied in about the time that it takes to gather a row of the result.
constexpr int64_t kLeastWidth = 16;
constexpr size_t kMostParts = 4;

Value* matmul_of_slices(Builder& builder, const Op& slice, const Op& dot) {
  return builder.apply(
      OpCode::Dot, {slice_operand(builder, dot, 0, slice), slice_operand(builder, dot, 1, slice)},
      dot.attributes);
}

bool gathers_rows(const Value* value) {
  const Op* gather = ir::made_by(value, OpCode::Gather);
  if (gather == nullptr || gather->operands[0]->rank() != 2) return false;
  const Size& width = gather->operands[0]->shape()[1];
  return gather->sizes("slice") == Sizes{1, width} && gather->axes("start_axes") == Axes{0} &&
         gather->axes("collapsed_axes") == Axes{0} &&
         gather->axes("offset_axes") == Axes{value->rank() - 1} &&
         width.constant().value_or(kLeastWidth) >= kLeastWidth;
}

/// A matmul of a matrix with rows that are, in whole or in part, gathered from tables.
class GatheredMatmul {
 public:
  explicit GatheredMatmul(const Op& dot)
      : dot_(dot), parts_{dot.operands[0]}, last_(dot.operands[0]->rank() - 1) {
    const Op* joined = ir::made_by(parts_[0], OpCode::Concatenate);
    if (joined != nullptr && joined->integer("axis") == last_) parts_ = joined->operands;
  }

  bool matches() const {
    if (last_ < 1 || parts_.size() > kMostParts || std::ranges::none_of(parts_, gathers_rows)) {
      return false;
    }
    const Axes& matrix = dot_.axes("rhs_labels");
    const DType dtype = dot_.result()->dtype();
    return (dtype == DType::F32 || dtype == DType::F64) && dot_.integer("rank") == last_ + 1 &&
           dot_.axes("lhs_labels") == join(axis_range(0, last_), {last_ + 1}) &&
           matrix.size() == 2 && contains(matrix, last_);
  }

  /// Gives null if the tables are known to be too long.
  Value* emit(Builder& builder) const {
    const Size rows = shape::element_count(pick(parts_[0]->shape(), axis_range(0, last_)));
    Size longest = 1;
    for (const Value* part : parts_) {
      if (gathers_rows(part)) longest = max(longest, part->op->operands[0]->shape()[0]);
    }
    if (builder.facts().prove_at_most(rows, 2 * longest - 1)) return nullptr;
    if (builder.facts().prove_at_most(2 * longest, rows)) return tables_first(builder, longest);

    std::vector<Block> branches(2);
    Builder as_written = builder.in(branches[0]);
    branches[0].results = {rows_first(as_written)};
    // Memory is planned for both branches, so this one must not grow with a table that it refuses.
    Builder swapped = builder.in(branches[1]);
    branches[1].results = {tables_first(swapped, max(rows, 1))};
    Value* choice = builder.size_value(DType::I32, min(floordiv(rows, 2 * longest), 1));
    return builder.emit(OpCode::Case, {choice}, {}, std::move(branches)).result();
  }

 private:
  Value* rows_first(Builder& builder) const {
    Values parts;
    for (Value* part : parts_) {
      parts.push_back(gathers_rows(part)
                          ? builder.apply(OpCode::Gather, part->op->operands, part->op->attributes)
                          : part);
    }
    Value* rows = builder.apply(OpCode::Concatenate, parts, {last_});
    return builder.apply(OpCode::Dot, {rows, dot_.operands[1]}, dot_.attributes);
  }

  Value* tables_first(Builder& builder, const Size& most_rows) const {
    Value* matrix = dot_.operands[1];
    if (dot_.axes("rhs_labels")[0] == last_) matrix = builder.transpose(matrix, {1, 0});
    const Size columns = matrix->shape()[1];
    const auto multiply = [&](Value* x, const Size& first_term) {
      const int64_t rank = x->rank();
      Value* terms = builder.slice(matrix, {first_term, 0}, {x->shape().back(), columns});
      return builder.apply(OpCode::Dot, {x, terms},
                           {join(axis_range(0, rank - 1), {rank}), Axes{rank, rank - 1}, rank,
                            dot_.text("precision")});
    };

    Value* sum = nullptr;
    Size first_term = 0;
    for (Value* part : parts_) {
      Value* matmul = nullptr;
      if (gathers_rows(part)) {
        Value* table = part->op->operands[0];
        table =
            builder.slice(table, {0, 0}, {min(table->shape()[0], most_rows), table->shape()[1]});
        matmul = builder.apply(OpCode::Gather, {multiply(table, first_term), part->op->operands[1]},
                               {Axes{last_}, Axes{0}, Axes{}, Axes{}, Axes{0}, Sizes{1, columns}});
      } else {
        matmul = multiply(part, first_term);
      }
      sum = sum == nullptr ? matmul : builder.apply(OpCode::Add, {sum, matmul});
      first_term += part->shape().back();
    }
    return sum;
  }

  const Op& dot_;
  Values parts_;
  int64_t last_;  ///< the axis K of the left operand
};

void find_candidates(const Block& block, std::unordered_set<const Op*>& candidates) {
  // A Dot outside a loop must not move to a Slice inside it.
  std::unordered_set<const Op*> dots;
  for (const auto& op : block.ops) {
    if (op->code == OpCode::Dot) dots.insert(op.get());
    if (op->code == OpCode::Slice ? dots.contains(op->operands[0]->op)
                                  : op->code == OpCode::Dot && GatheredMatmul(*op).matches()) {
      candidates.insert(op.get());
    }
    if (!ir::is_control_flow(op->code)) continue;
    for (const Block& region : op->regions) find_candidates(region, candidates);
  }
}

}  // namespace

void shrink_matmuls(ir::Function& function) {
  std::unordered_set<const Op*> candidates;
  find_candidates(function.body, candidates);
  if (candidates.empty()) return;
  const auto uses = ir::count_uses(function.body);
  std::erase_if(candidates, [&](const Op* op) {
    return op->code == OpCode::Slice && uses.at(op->operands[0]) > 1;
  });
  ir::rewrite(function, [&](Builder& builder, Op& op) -> std::optional<Values> {
    if (!candidates.contains(&op)) return std::nullopt;
    Value* value = emit_if_proved(builder, [&](Builder& tentative) {
      if (op.code == OpCode::Dot) return GatheredMatmul(op).emit(tentative);
      const Op* dot = ir::made_by(op.operands[0], OpCode::Dot);
      return dot != nullptr ? matmul_of_slices(tentative, op, *dot) : nullptr;
    });
    return replacement(value);
  });
}

}  // namespace pliant::passes
