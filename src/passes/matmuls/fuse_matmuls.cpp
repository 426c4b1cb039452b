#include "passes/matmuls/fuse_matmuls.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ir/indexing.h"
#include "ir/matmuls/dot_fusion.h"
#include "ir/matmuls/margins.h"
#include "ir/op_table.h"
#include "passes/common/known_values.h"
#include "passes/matmuls/narrow_operands.h"
#include "passes/matmuls/producers.h"

namespace pliant::passes {
namespace {

using Reach = Producer::Reach;

/// A tall matmul packs B once for every few hundred rows, which hides this many instructions.
constexpr int kMostInstructions = 32;
/// A group's sum is one running sum, so it may be no longer than a segment of the driver's.
constexpr int64_t kLongestGroup = 512;
/// A smaller matrix is copied too quickly to repay the compile of kernels of its own.
constexpr double kLeastLayer = 1 << 15;

/// A Dot's operands, of which `b` alone has the result's last long axis.
struct Sides {
  Operand a, b;
};

std::optional<Sides> sides_of(const Op& dot) {
  Sides sides{{dot.operands[0], dot.axes("lhs_labels")}, {dot.operands[1], dot.axes("rhs_labels")}};
  const Axes axes = long_axes(dot.result()->shape());
  if (axes.empty()) return std::nullopt;
  if (contains(sides.a.labels, axes.back())) std::swap(sides.a, sides.b);
  if (contains(sides.a.labels, axes.back())) return std::nullopt;
  return sides;
}

/// The ops from a Dot's result to a sum over its groups, which is the last of them.
using Fold = std::vector<const Op*>;

class Fuser {
 public:
  explicit Fuser(const ir::Function& function) : uses_(ir::count_uses(function.body)) {
    for (const auto& argument : function.body.arguments) arguments_.insert(argument.get());
    survey(function.body);
    for (const Op* dot : dots_) {
      if (std::optional<Fold> fold = find_fold(*dot); fold && !folds_.contains(fold->back())) {
        folded_.insert(dot);
        folds_[fold->back()] = {dot, *fold};
      }
    }
  }

  bool has_dots() const { return !dots_.empty(); }

  /// Gives the DotFusion that replaces a Dot or the end of a fold, or null.
  Value* fuse(Builder& builder, const Op& op) const {
    if (const auto found = folds_.find(&op); found != folds_.end())
      return emit(builder, *found->second.first, found->second.second);
    return op.code == OpCode::Dot && !folded_.contains(&op) ? emit(builder, op, {}) : nullptr;
  }

 private:
  void survey(const Block& block) {
    for (const auto& op : block.ops) {
      block_of_[op.get()] = &block;
      if (op->code == OpCode::Dot) dots_.push_back(op.get());
      for (const Value* operand : op->operands) last_reader_[operand] = op.get();
      if (!ir::is_control_flow(op->code)) continue;
      for (const Block& region : op->regions) survey(region);
    }
  }

  bool is_beside(const Op& op, const Op& dot) const {
    const auto found = block_of_.find(&op);
    return found != block_of_.end() && found->second == block_of_.at(&dot);
  }

  std::optional<Fold> find_fold(const Op& dot) const {
    Fold fold;
    for (const Value* value = dot.result(); fold.empty() || fold.back()->code != OpCode::Reduce;
         value = fold.back()->result()) {
      const auto reader = last_reader_.find(value);
      if (reader == last_reader_.end() || uses_.at(value) != 1) return std::nullopt;
      const Op& op = *reader->second;
      const bool keeps_axes =
          (ir::is_elementwise(op.code) && can_be_in_matmul(op)) || ir::changes_only_unit_axes(op);
      if (!is_beside(op, dot) || !(keeps_axes || op.code == OpCode::Reduce)) return std::nullopt;
      fold.push_back(&op);
    }
    const bool suits =
        sums_groups(dot, *fold.back()) && std::ssize(fold) <= kMostInstructions && fold.size() > 1;
    return suits ? std::optional(fold) : std::nullopt;
  }

  static bool sums_groups(const Op& dot, const Op& sum) {
    const std::optional<Sides> sides = sides_of(dot);
    const DType dtype = sum.result()->dtype();
    if (!sides || ir::margin_below(sides->a.value) != nullptr ||
        ir::as_monoid(sum.regions[0]) != OpCode::Add || splat_number(sum.operands[1]) != 0 ||
        sum.axes("axes").size() != 1 || sum.operands[0]->shape()[sum.axes("axes")[0]] == 1 ||
        is_unsigned(dtype) || dtype == DType::I64 ||
        byte_width(dtype) != byte_width(dot.result()->dtype())) {
      return false;
    }
    Size length = 1;
    for (size_t axis = 0; axis < sides->a.labels.size(); ++axis) {
      if (sides->a.labels[axis] >= dot.result()->rank()) length *= sides->a.value->shape()[axis];
    }
    const int64_t group = ir::group_label(dot, sum);
    return contains(sides->a.labels, group) && contains(sides->b.labels, group) &&
           length.constant().value_or(0) > 0 && length.offset() <= kLongestGroup;
  }

  /// Whether the producer works on the function's own arrays, and only for this Dot. A narrow
  /// operand is cheap to make for each of several, as in the passes of mixed-precision training.
  bool prepares_weights(const Producer& producer, const Op& dot) const {
    const auto is_own = [&](const Value* source) {
      return arguments_.contains(source) || ir::made_by(source, OpCode::Constant) != nullptr;
    };
    const auto computes = [](const Op* op) { return ir::is_elementwise(op->code); };
    const auto is_shared = [&](const Op* op) {
      const auto uses = uses_.find(op->result());
      return !is_beside(*op, dot) ||
             (dot.integer("words") == 0 && (uses == uses_.end() || uses->second > 1));
    };
    return producer.is_cheap(kMostInstructions) && std::ranges::all_of(producer.sources, is_own) &&
           std::ranges::any_of(producer.ops, computes) &&
           std::ranges::none_of(producer.ops,
                                [&](const Op* op) { return computes(op) && is_shared(op); });
  }

  /// Whether the producer takes a large part of an argument, as a scan over layers does. A copy of
  /// that would take longer than a matmul of few rows. Other stacks, such as a gradient's
  /// residuals, grow with the batch, and would need new kernels on the plugin as they become large.
  bool takes_a_layer(const Producer& producer, const Op& dot) const {
    const auto is_layer = [&](const Op* op) {
      return op->code == OpCode::DynamicSlice && is_beside(*op, dot) &&
             arguments_.contains(op->operands[0]) &&
             volume_of(op->result()->shape()) >= kLeastLayer;
    };
    return std::ranges::any_of(producer.ops, is_layer);
  }

  /// Gives nothing if the operand had better be computed beforehand.
  std::optional<Producer> choose_producer(Value* b, const Op& dot) const {
    const auto decompresses = [&](const Producer& producer) {
      // A Put between the producer and the Dot may replace what a Get has given.
      const auto is_cell = [](const Value* x) { return ir::made_by(x, OpCode::Get) != nullptr; };
      return producer.is_cheap(kMostDecodingInstructions) &&
             producer.is_compressed(b, dot.result()->dtype()) &&
             std::ranges::none_of(producer.sources, is_cell);
    };
    Producer whole(b, Reach::Whole), decoding(b, Reach::Decoding);
    if (prepares_weights(whole, dot)) return whole;
    if (decompresses(whole) && whole.bytes_read() < decoding.bytes_read()) return whole;
    if (decompresses(decoding)) return decoding;
    Producer slices(b, Reach::Slices);
    return takes_a_layer(slices, dot) ? std::optional(slices) : std::nullopt;
  }

  /// Gives A with the groups and K as its last axes, in that order, and says how many those are.
  static std::pair<Operand, int64_t> with_groups_last(Builder& builder, const Operand& a,
                                                      const Op& dot, const Op& sum) {
    Axes last = {position(a.labels, ir::group_label(dot, sum))};
    for (int64_t axis = 0; axis < a.value->rank(); ++axis) {
      if (a.labels[axis] >= dot.result()->rank()) last.push_back(axis);
    }
    const Axes order = join(other_axes(last, a.value->rank()), last);
    return {{builder.transpose(a.value, order), pick(a.labels, order)}, std::ssize(last)};
  }

  Value* emit(Builder& builder, const Op& dot, const Fold& fold) const {
    const std::optional<Sides> sides = sides_of(dot);
    if (!sides) return nullptr;
    auto [a, b] = *sides;
    int64_t dense = dot.integer("words");
    std::optional<Producer> producer = choose_producer(b.value, dot);
    if (!producer && dense == 0 && fold.empty()) return nullptr;
    if (!producer) producer = Producer(b.value, Reach::Views);
    if (!fold.empty()) std::tie(a, dense) = with_groups_last(builder, a, dot, *fold.back());
    const Value* previous = dot.result();
    for (const Op* op : fold) {
      for (Value* operand : op->operands) {
        if (operand != previous) producer->add(operand, Reach::Whole);
      }
      previous = op->result();
    }

    std::vector<Block> regions(1);
    Block& body = regions[0];
    ValueMap inside;
    Value* lhs = body.add_argument(a.value->type);
    for (const Value* source : producer->sources) inside[source] = body.add_argument(source->type);
    for (const Op* op : producer->ops) ir::clone_into(body, *op, inside);
    builder.location = dot.location;
    std::vector<ir::Attribute> attributes = dot.attributes;
    attributes[0] = a.labels;
    attributes[1] = b.labels;
    inside[dot.result()] =
        builder.in(body).apply(OpCode::Dot, {lhs, inside.at(b.value)}, std::move(attributes));
    for (const Op* op : fold) ir::clone_into(body, *op, inside);
    body.results = {inside.at(previous)};
    return builder
        .emit(OpCode::DotFusion, join({a.value}, producer->sources), {dense}, std::move(regions))
        .result();
  }

  const std::unordered_map<const Value*, int> uses_;
  std::unordered_set<const Value*> arguments_;
  std::unordered_map<const Op*, const Block*> block_of_;
  std::unordered_map<const Value*, const Op*> last_reader_;
  std::vector<const Op*> dots_;
  std::unordered_set<const Op*> folded_;
  std::unordered_map<const Op*, std::pair<const Op*, Fold>> folds_;  ///< with their Dots, by sum
};

}  // namespace

void fuse_matmuls(ir::Function& function) {
  const Fuser fuser(function);
  if (!fuser.has_dots()) return;
  ir::rewrite(function, [&](Builder& builder, Op& op) -> std::optional<Values> {
    Value* fused = fuser.fuse(builder, op);
    return fused != nullptr ? std::optional(Values{fused}) : std::nullopt;
  });
}

}  // namespace pliant::passes
