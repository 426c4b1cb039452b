// Reductions, windowed reductions and sorts: the ops that have a scalar region.

#include <algorithm>
#include <array>

#include "import/ops/rules.h"
#include "import/ops/scalar_region.h"
#include "support/error.h"

namespace pliant::importer {
namespace {

using ir::OpCode;
using ir::Value;

/// Emits a Reduce or a ReduceWindow. The first `count` operands are its inputs and as many initial
/// values.
Items reduction(OpContext& context, OpCode code, size_t count,
                std::vector<ir::Attribute> attributes, const mlir::Region& region) {
  if (count == 0 || count % 2 != 0) fail("it takes inputs and as many initial values");
  ir::Block combiner = scalar_region(context.converter, region);
  ir::Values operands = context.arrays(0, count);
  promote(context.builder, std::span(operands).first(count / 2), combiner);
  promote(context.builder, std::span(operands).last(count / 2), combiner);
  return results_of(context.builder.emit(code, std::move(operands), std::move(attributes),
                                         only_region(std::move(combiner))));
}

Items convert_reduce(OpContext& context) {
  ir::Axes axes = context.axes("dimensions", context.rank(0));
  std::ranges::sort(axes);
  return reduction(context, OpCode::Reduce, context.operand_count(), {std::move(axes)},
                   context.region(0));
}

/// The attributes of a ReduceWindow.
std::vector<ir::Attribute> fixed_window(const OpContext& context) {
  const int rank = context.rank(0);
  const Padding padding(context.sizes("padding", 2 * rank, 0), rank);
  return {context.sizes("window_dimensions", rank),
          context.sizes("window_strides", rank, 1),
          padding.low,
          padding.high,
          context.sizes("base_dilations", rank, 1),
          context.sizes("window_dilations", rank, 1)};
}

Items convert_reduce_window(OpContext& context) {
  return reduction(context, OpCode::ReduceWindow, context.operand_count(), fixed_window(context),
                   context.region(0));
}

/// Picks between two elements and their positions. `select` sees the earlier one first, whatever
/// the order of the reduction. Padding has the position -1 and never wins.
ir::Block pick_region(OpContext& context, DType dtype) {
  Converter& converter = context.converter;
  return scalar_region(converter, {dtype, DType::I64, dtype, DType::I64}, [&](const Items& pair) {
    const auto choose = [&](Item condition, const Items& from) -> Items {
      return {converter.apply(OpCode::Select, {condition, from[0], from[2]}),
              converter.apply(OpCode::Select, {condition, from[1], from[3]})};
    };
    const Item in_order = converter.apply(OpCode::Lt, {pair[1], pair[3]});
    const Items early = choose(in_order, pair);
    const Items late = choose(in_order, {pair[2], pair[3], pair[0], pair[1]});
    const Items selected = converter.inline_region(context.region(0), {early[0], late[0]});
    if (selected.size() != 1) fail("its `select` region must give one value");
    const Item is_element =
        converter.apply(OpCode::Le, {context.builder.integer(DType::I64, 0), early[1]});
    return choose(converter.apply(OpCode::And, {is_element, selected[0]}),
                  {early[0], early[1], late[0], late[1]});
  });
}

/// Gives for each axis the least distance at which two windows cannot overlap, if that is fixed.
ir::Axes reach_of_windows(const ir::Op& reduce_window) {
  ir::Axes reach;
  for (int axis = 0; axis < reduce_window.result()->rank(); ++axis) {
    const ir::Size last =
        (reduce_window.sizes("window")[axis] - 1) * reduce_window.sizes("window_dilations")[axis];
    const std::optional<int64_t> windows =
        (floordiv(last, reduce_window.sizes("strides")[axis]) + 1).constant();
    if (windows.value_or(0) < 1) return {};
    reach.push_back(*windows);
  }
  return reach;
}

/// Finds the position that each window selects, and scatters the source to those positions.
Items convert_select_and_scatter(OpContext& context) {
  ir::Builder& builder = context.builder;
  Value* x = context.array(0);
  const ir::Shape flat = {element_count(x->shape())};
  Value* positions = builder.reshape(builder.iota(DType::I64, flat, 0), x->shape());
  const ir::Op& picked =
      builder.emit(OpCode::ReduceWindow,
                   {x, positions, builder.integer(x->dtype(), 0), builder.integer(DType::I64, -1)},
                   fixed_window(context), only_region(pick_region(context, x->dtype())));
  ir::Shape index_shape = ir::join(picked.result(1)->shape(), {1});

  ir::Block combiner = scalar_region(context.converter, context.region(1));
  ir::Values operands = {builder.splat(context.array(2), flat),
                         builder.reshape(picked.result(1), std::move(index_shape)),
                         context.array(1)};
  promote(builder, std::span(operands).first(1), combiner);
  promote(builder, std::span(operands).last(1), combiner);
  const ir::Op& scattered = builder.emit(
      OpCode::Scatter, std::move(operands),
      {ir::Axes(), ir::Axes{0}, ir::Axes(), ir::Axes(), ir::Axes{0}, reach_of_windows(picked)},
      only_region(std::move(combiner)));
  return {builder.reshape(scattered.result(), x->shape())};
}

Items convert_sort(OpContext& context) {
  int64_t axis = context.integer("dimension", -1);
  if (axis < 0) axis += context.rank(0);
  check_axes("dimension", {axis}, context.rank(0));
  ir::Block comparator = scalar_region(context.converter, context.region(0));
  return results_of(context.builder.emit(OpCode::Sort, context.arrays(0, context.operand_count()),
                                         {axis}, only_region(std::move(comparator))));
}

Items top_k(OpContext& context, ir::Size count) {
  return results_of(context.builder.emit(OpCode::TopK, {context.array(0)}, {std::move(count)}));
}

/// The body of the function that a custom call has in place of a region.
const mlir::Region& called_region(const OpContext& context) {
  const auto* called = mlir::get_if<mlir::List>(context.attribute("called_computations"));
  const auto* name = called != nullptr && called->size() == 1
                         ? mlir::get_if<std::string_view>(called->front())
                         : nullptr;
  if (name == nullptr) fail("`called_computations` must name one function");
  return context.converter.function_named(*name).regions[0];
}

constexpr auto kRules = std::to_array<Rule>({
    {"chlo.top_k", 1, convert_top_k},
    {"stablehlo.reduce", Rule::kVariadic, convert_reduce},
    {"stablehlo.reduce_window", Rule::kVariadic, convert_reduce_window},
    {"stablehlo.select_and_scatter", 3, convert_select_and_scatter},
    {"stablehlo.sort", Rule::kVariadic, convert_sort},
});

}  // namespace

Items convert_top_k(OpContext& context) {
  if (context.integer("largest", 1) == 0) fail(ErrorKind::Unsupported, "`largest` must be true");
  return top_k(context, context.integer("k"));
}

Items convert_dynamic_top_k(OpContext& context) { return top_k(context, context.sizes(1, 1)[0]); }

/// Gives the exact answer, as XLA does on a CPU. The first operands are the values and their
/// indices, and the last is the results' shape if that is not fixed.
Items convert_approx_top_k(OpContext& context) {
  const int rank = context.rank(0);
  const int64_t axis = context.axis("reduction_dim", rank);
  const ir::Shape shape = context.result_shape();
  ir::Block comparator = scalar_region(context.converter, called_region(context));
  const ir::Op& sorted = context.builder.emit(OpCode::Sort, context.arrays(0, 2), {axis},
                                              only_region(std::move(comparator)));
  return {context.builder.slice(sorted.result(0), ir::Sizes(rank, 0), shape),
          context.builder.slice(sorted.result(1), ir::Sizes(rank, 0), shape)};
}

/// After the inputs and initial values come the window, its strides, the two dilations and the
/// padding.
Items convert_dynamic_reduce_window(OpContext& context) {
  const size_t count = 2 * context.op.results.size();
  const int rank = context.rank(0);
  Padding padding(context.sizes(count + 4), rank);
  ir::Sizes window = context.sizes(count, rank);
  // JAX writes a running reduction with a window as long as the axis, which may be empty.
  for (int axis = 0; axis < rank; ++axis) {
    for (ir::Size* padded : {&padding.low[axis], &padding.high[axis]}) {
      if (window[axis].is_constant() || *padded != window[axis] - 1) continue;
      if (context.converter.facts().prove_at_most(1, window[axis])) continue;
      window[axis] = max(window[axis], 1);
      *padded = window[axis] - 1;
    }
  }
  return reduction(context, OpCode::ReduceWindow, count,
                   {window, context.sizes(count + 1, rank), padding.low, padding.high,
                    context.sizes(count + 2, rank), context.sizes(count + 3, rank)},
                   called_region(context));
}

std::span<const Rule> reduction_rules() { return kRules; }

}  // namespace pliant::importer
