#include "kernel/lower.h"

#include <algorithm>

#include "ir/indexing.h"
#include "ir/op_table.h"
#include "kernel/builder.h"
#include "kernel/join.h"
#include "kernel/parameters.h"
#include "kernel/place.h"

namespace pliant::kernel {
namespace {

using ir::OpCode;
using Substitution = std::map<std::string, Size, std::less<>>;

/// Each pass of loop splitting removes the divisions of one more level of nested reshapes.
constexpr int kSplitPasses = 4;

/// Names a kernel after the distinct ops in it that compute or move something.
std::string describe(const ir::Block& body) {
  std::vector<std::string_view> names;
  for (const auto& op : body.ops) {
    if (op->operands.empty() || ir::is_view(op->code) || op->code == OpCode::Stage) continue;
    if (std::ranges::count(names, ir::name(op->code)) == 0) names.push_back(ir::name(op->code));
  }
  return names.empty() ? "copy" : fmt::format("{}", fmt::join(names, " "));
}

/// Drops the loops that `merge_loops` has left with one iteration and no accumulators.
void drop_unit_loops(Body& skeleton, const Graph& graph) {
  Body kept;
  for (Statement& statement : skeleton) {
    auto* loop = std::get_if<Loop>(&statement.action);
    if (loop != nullptr) drop_unit_loops(loop->body, graph);
    if (loop != nullptr && graph.extents[loop->id] == 1 && loop->accumulators.empty()) {
      std::ranges::move(loop->body, std::back_inserter(kept));
    } else {
      kept.push_back(std::move(statement));
    }
  }
  skeleton = std::move(kept);
}

class Lowering {
 public:
  Lowering(const ir::Op* fusion, const shape::Facts& facts, Generalizer* generalizer,
           size_t item_axes = 0)
      : fusion_(fusion), facts_(facts), generalizer_(generalizer), item_axes_(item_axes) {}

  /// Adds a call of the kernel that `define` builds, unless it stores nothing.
  void add_call(const std::function<void(KernelBuilder&)>& define) {
    LoopPlanner planner;
    std::optional<KernelBuilder> builder;
    const auto build = [&]() -> Graph& {
      planner.restart();
      builder.emplace(fusion_, planner, facts_, item_axes_);
      builder->elements().keeps_lower_bounds = generalizer_ != nullptr;
      define(*builder);
      return builder->kernel.graph;
    };
    build();
    for (int i = 0; i < kSplitPasses && planner.split_loops(builder->kernel.graph); ++i) build();
    planner.merge_loops(builder->kernel.graph);
    if (planner.unroll_loops(builder->kernel.graph)) planner.merge_loops(build());

    Kernel& kernel = builder->kernel;
    if (kernel.skeleton.empty()) return;
    drop_unit_loops(kernel.skeleton, kernel.graph);
    join_reductions(kernel.skeleton, kernel.graph);
    Call call{.name = fusion_ != nullptr ? describe(fusion_->regions[0]) : "comparator",
              .buffers = builder->buffers,
              .sizes = extract_parameters(kernel, generalizer_),
              .scratch_bytes = builder->scratch_bytes};
    kernel.dependence = Dependence(kernel.graph);
    kernel.body = place_nodes(kernel.skeleton, kernel.graph, kernel.dependence);
    call.kernel = std::move(kernel);
    calls.push_back(std::move(call));
  }

  /// Writes each part of nested Concatenates with a call of its own, which then needs no test of
  /// which part an index is in.
  void add_parts(const ir::Value* value, Size offset, const ir::Sizes& strides) {
    if (const ir::Op* op = ir::made_by(value, OpCode::Concatenate)) {
      const int64_t axis = op->integer("axis");
      for (const ir::Value* part : op->operands) {
        add_parts(part, offset, strides);
        offset += part->shape()[axis] * strides[axis];
      }
    } else if (value->op != nullptr && ir::changes_only_unit_axes(*value->op)) {
      const ir::Value* operand = value->op->operands[0];
      const ir::Axes from = ir::long_axes(operand->shape());
      const ir::Axes to = ir::long_axes(value->shape());
      ir::Sizes operand_strides(operand->rank(), 0);
      for (size_t i = 0; i < from.size(); ++i) operand_strides[from[i]] = strides[to[i]];
      add_parts(operand, offset, operand_strides);
    } else {
      // The offset is a parameter, so that equal parts share a kernel.
      const Size start = Size::symbol("$offset");
      const size_t before = calls.size();
      add_call([&](KernelBuilder& builder) { builder.part(value, start, strides); });
      if (calls.size() > before) std::ranges::replace(calls.back().sizes, start, offset);
    }
  }

  std::vector<Call> calls;

 private:
  const ir::Op* fusion_;
  const shape::Facts& facts_;
  Generalizer* generalizer_;
  size_t item_axes_;
};

/// Each result of a Fusion is a Stage. Gives the op that computes its operand, or null if that is
/// an argument.
const ir::Op* staged_op(const ir::Op& fusion, size_t result) {
  return fusion.regions[0].results[result]->op->operands[0]->op;
}

}  // namespace

Substitution Call::parameters() const {
  Substitution values;
  for (size_t i = 0; i < sizes.size(); ++i) values[parameter_symbol(i)] = sizes[i];
  return values;
}

std::vector<Call> lower(const ir::Op& fusion, const shape::Facts& facts, Generalizer* generalizer,
                        size_t item_axes) {
  Lowering lowering(&fusion, facts, generalizer, item_axes);
  const ir::Op* op = staged_op(fusion, 0);
  const OpCode code = op != nullptr ? op->code : OpCode::Stage;
  const auto stages = std::ranges::count_if(
      fusion.regions[0].ops, [](const auto& inner) { return inner->code == OpCode::Stage; });
  if (code == OpCode::Concatenate && stages == 1) {
    lowering.add_parts(op->result(), 0, shape::dense_strides(op->result()->shape()));
  } else {
    lowering.add_call([&](KernelBuilder& builder) {
      switch (code) {
        case OpCode::DynamicUpdateSlice:
          return builder.dynamic_update_slice(*op);
        case OpCode::Store:
          return builder.store(*op);
        case OpCode::Scatter:
          return builder.scatter(*op);
        case OpCode::Cumulative:
          return op->integer("lanes") != 0 ? builder.scan_in_lanes(*op) : builder.cumulative(*op);
        case OpCode::Reduce:
          return op->integer("lanes") != 0 ? builder.scan_in_lanes(*op) : builder.stages();
        default:
          return builder.stages();
      }
    });
  }
  return std::move(lowering.calls);
}

std::optional<size_t> updated_operand(const ir::Op& fusion, size_t result) {
  const ir::Op* op = staged_op(fusion, result);
  if (op == nullptr || !ir::is_update(op->code)) return std::nullopt;
  const auto& arguments = fusion.regions[0].arguments;
  return std::ranges::find(arguments, op->operands[result], &std::unique_ptr<ir::Value>::get) -
         arguments.begin();
}

Call lower_comparator(const ir::Block& comparator, const shape::Facts& facts) {
  Lowering lowering(nullptr, facts, nullptr);
  lowering.add_call([&](KernelBuilder& builder) { builder.comparator(comparator); });
  return std::move(lowering.calls[0]);
}

}  // namespace pliant::kernel
