#include "passes/partition/factors.h"

#include <functional>
#include <numeric>

#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/axes.h"

namespace pliant::passes {
namespace {

using ir::Axes;
using ir::Op;
using ir::OpCode;

constexpr int64_t kWhole = Factors::kWhole;

Factors all_whole(const Op& op) {
  Factors factors;
  for (const ir::Value* operand : op.operands)
    factors.operands.emplace_back(operand->rank(), kWhole);
  return factors;
}

/// For an op whose arrays have the same axes, or none.
Factors along(const Op& op, const std::function<bool(int64_t axis)>& is_free) {
  Factors factors;
  for (int64_t axis = 0; axis < op.result()->rank(); ++axis)
    factors.results.push_back(is_free(axis) ? axis : kWhole);
  for (const ir::Value* operand : op.operands)
    factors.operands.push_back(operand->rank() == 0 ? Axes() : factors.results);
  return factors;
}

Factors along_all_but(const Op& op, const Axes& axes) {
  return along(op, [&](int64_t axis) { return !contains(axes, axis); });
}

/// The axes along which `part` is all of the first operand, and these attributes have that value.
Factors along_untouched(const Op& op, const ir::Value* part,
                        std::initializer_list<std::pair<std::string_view, int64_t>> usual = {}) {
  return along(op, [&](int64_t axis) {
    return part->shape()[axis] == op.operands[0]->shape()[axis] &&
           std::ranges::all_of(usual, [&](const auto& entry) {
             return op.sizes(entry.first)[axis] == entry.second;
           });
  });
}

/// Gives whether devices can each combine a part, with `seed` as the operand to start from.
bool set_reduction(const Op& op, size_t seed, Factors& factors) {
  const std::optional<OpCode> monoid = ir::as_monoid(op.regions[0]);
  if (!monoid || !is_native(op.result()->dtype())) return false;
  factors.monoid = *monoid;
  factors.seed = seed;
  return true;
}

Factors of_broadcast(const Op& op) {
  Factors factors{{op.axes("axes")}, axis_range(0, op.result()->rank())};
  for (int axis = 0; axis < op.operands[0]->rank(); ++axis) {
    if (is_unit(op.operands[0]->shape()[axis])) factors.operands[0][axis] = kWhole;
  }
  return factors;
}

Factors of_reduce(const Op& op) {
  Factors factors = all_whole(op);
  Axes labels = axis_range(0, op.operands[0]->rank());
  factors.results = other_axes(op.axes("axes"), std::ssize(labels));
  if (!set_reduction(op, 1, factors)) {
    for (const int64_t axis : op.axes("axes")) labels[axis] = kWhole;
  }
  std::fill_n(factors.operands.begin(), op.results.size(), labels);
  return factors;
}

Factors of_convolution(const Op& op) {
  enum : int64_t { kBatch, kInput, kOutput };
  Factors factors = all_whole(op);
  factors.results = factors.operands[0];
  Axes& x = factors.operands[0];
  Axes& filter = factors.operands[1];
  const bool has_feature_groups = op.integer("feature_groups") > 1;
  const bool has_batch_groups = op.integer("batch_groups") > 1;
  if (!has_batch_groups) x.front() = factors.results.front() = kBatch;
  if (!has_feature_groups) x.back() = filter.end()[-2] = kInput;
  if (!has_feature_groups && !has_batch_groups) filter.back() = factors.results.back() = kOutput;
  return factors;
}

/// A Gather or a Scatter. The labels are the axes of `windows`: the result, or the updates.
struct Indexing {
  Indexing(const Op& op, const ir::Value* windows, const Axes& window_axes, const Axes& dropped)
      : table(op.operands[0]->rank(), kWhole),
        indices(join(other_axes(window_axes, windows->rank()), {kWhole})),
        windows(axis_range(0, windows->rank())) {
    const Axes& batch = op.axes("operand_batch_axes");
    for (size_t i = 0; i < batch.size(); ++i)
      table[batch[i]] = indices[op.axes("index_batch_axes")[i]];
    const Axes kept = other_axes(join(dropped, batch), std::ssize(table));
    for (size_t i = 0; i < kept.size(); ++i) {
      const bool is_all = windows->shape()[window_axes[i]] == op.operands[0]->shape()[kept[i]] &&
                          !contains(op.axes("start_axes"), kept[i]);
      table[kept[i]] = this->windows[window_axes[i]] = is_all ? window_axes[i] : kWhole;
    }
  }

  Axes table, indices, windows;
};

Factors of_scatter(const Op& op) {
  Indexing labels(op, op.operands.back(), op.axes("window_axes"), op.axes("inserted_axes"));
  Factors factors{.results = labels.table};
  if (!set_reduction(op, 0, factors)) {
    for (Axes* axes : {&labels.indices, &labels.windows}) {
      std::ranges::replace_if(
          *axes, [&](int64_t label) { return !contains(labels.table, label); }, kWhole);
    }
  }
  factors.operands.assign(op.results.size(), labels.table);
  factors.operands.push_back(labels.indices);
  factors.operands.insert(factors.operands.end(), op.results.size(), labels.windows);
  return factors;
}

}  // namespace

Factors factors_of(const Op& op) {
  if (ir::is_elementwise(op.code)) return along_all_but(op, {});
  switch (op.code) {
    case OpCode::Broadcast:
      return of_broadcast(op);
    case OpCode::Transpose:
      return {{axis_range(0, op.result()->rank())}, op.axes("permutation")};
    case OpCode::Iota:
    case OpCode::Concatenate:
    case OpCode::Cumulative:
    case OpCode::Sort:
      return along_all_but(op, {op.integer("axis")});
    case OpCode::TopK:
      return along_all_but(op, {op.result()->rank() - 1});
    case OpCode::Reverse:
      return along_all_but(op, op.axes("axes"));
    case OpCode::Slice:
    case OpCode::DynamicSlice:
      return along_untouched(op, op.result());
    case OpCode::DynamicUpdateSlice:
      return along_untouched(op, op.operands[1]);
    case OpCode::Pad:
      return along_untouched(op, op.result(), {{"low", 0}, {"interior", 0}});
    case OpCode::ReduceWindow:
      return along_untouched(op, op.result(),
                             {{"window", 1}, {"strides", 1}, {"low", 0}, {"input_dilations", 1}});
    case OpCode::Reduce:
      return of_reduce(op);
    case OpCode::Dot:
      return {{op.axes("lhs_labels"), op.axes("rhs_labels")}, axis_range(0, op.integer("rank"))};
    case OpCode::Convolution:
      return of_convolution(op);
    case OpCode::Gather: {
      const Indexing labels(op, op.result(), op.axes("offset_axes"), op.axes("collapsed_axes"));
      return {{labels.table, labels.indices}, labels.windows};
    }
    case OpCode::Scatter:
      return of_scatter(op);
    default:
      return all_whole(op);
  }
}

/// A split is some digits of an element's position. It can go to the axis whose next digits those
/// are, and on to the following ones as each is used up.
std::pair<ir::Sharding, ir::Sharding> through_reshape(ir::Sharding sharding, const ir::Shape& from,
                                                      const ir::Shape& to) {
  ir::Sharding result(to.size());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    ir::Split rest = std::exchange(sharding[axis], {});
    for (size_t target = 0; target < to.size() && !rest.is_whole(); ++target) {
      const ir::Size start = shape::element_count(std::span(from).first(axis));
      const ir::Size next = shape::element_count(std::span(to).first(target));
      if (start * sharding[axis].parts() != next * result[target].parts()) continue;
      const int64_t room = to[target].constant().value_or(0) / result[target].parts();
      const ir::Split taken = rest.outer(room == 0 ? 1 : std::gcd(rest.parts(), room));
      rest = rest.inner(rest.parts() / taken.parts());
      sharding[axis] = sharding[axis] * taken;
      result[target] = result[target] * taken;
    }
  }
  return {std::move(sharding), std::move(result)};
}

}  // namespace pliant::passes
