// Slices, gathers and scatters.

#include <algorithm>
#include <array>
#include <utility>

#include "import/ops/rules.h"
#include "import/ops/scalar_region.h"
#include "support/error.h"

namespace pliant::importer {
namespace {

using ir::OpCode;
using shape::Constraint;

Item slice(OpContext& context, ir::Sizes start, const ir::Sizes& limit, ir::Sizes strides) {
  const ir::Shape whole = context.operand_type(0).shape;
  ir::Shape shape;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    context.converter.require(Constraint::at_least(strides[axis], 1));
    context.converter.require(Constraint::at_least(limit[axis], start[axis]));
    context.converter.require(Constraint::at_least(whole[axis], limit[axis]));
    shape.push_back(ceildiv(limit[axis] - start[axis], strides[axis]));
  }
  if (const SizeTensor* x = context.operand(0).sizes) {
    if (auto sizes = size_tensors::slice(*x, start, shape, strides)) {
      return context.converter.keep(std::move(*sizes));
    }
  }
  return context.builder.apply(OpCode::Slice, {context.array(0)},
                               {std::move(start), std::move(shape), std::move(strides)});
}

Items convert_slice(OpContext& context) {
  const int rank = context.rank(0);
  return {slice(context, context.sizes("start_indices", rank), context.sizes("limit_indices", rank),
                context.sizes("strides", rank))};
}

/// Whether the two values are the same scalars, packed alike into a vector. It looks at no more
/// than `budget` ops.
bool is_same_vector(const Converter& converter, mlir::ValueId a, mlir::ValueId b, int& budget) {
  if (a == b) return true;
  const SizeTensor* a_sizes = converter.item(a).sizes;
  const SizeTensor* b_sizes = converter.item(b).sizes;
  if (a_sizes != nullptr && b_sizes != nullptr) return a_sizes->elements == b_sizes->elements;
  const mlir::Operation* x = converter.definition(a);
  const mlir::Operation* y = converter.definition(b);
  if (--budget < 0 || x == nullptr || y == nullptr || x->name != y->name) return false;
  const mlir::Type& type = converter.type_of(a);
  const bool only_packs = x->name == "stablehlo.concatenate" || x->name == "stablehlo.reshape" ||
                          x->name == "stablehlo.convert";
  return only_packs && type.dims.size() <= 1 && type.dtype == converter.type_of(b).dtype &&
         std::ranges::equal(x->operands, y->operands, [&](mlir::ValueId p, mlir::ValueId q) {
           return is_same_vector(converter, p, q, budget);
         });
}

/// `extent`, if the limit of a real_dynamic_slice is computed as `start + extent`.
std::optional<ir::Sizes> added_extent(const OpContext& context) {
  const mlir::Operation* sum = context.converter.definition(context.op.operands[2]);
  if (sum == nullptr || sum->name != "stablehlo.add") return std::nullopt;
  for (const size_t side : {0, 1}) {
    const SizeTensor* extent = context.converter.item(sum->operands[1 - side]).sizes;
    int budget = 256;
    if (extent != nullptr &&
        is_same_vector(context.converter, sum->operands[side], context.op.operands[1], budget)) {
      return context.converter.as_sizes(*extent);
    }
  }
  return std::nullopt;
}

/// Whether the item is computed from constants and sizes alone, with no argument of `main`.
bool is_free_of_data(Item item) {
  return item.sizes != nullptr &&
         std::ranges::none_of(item.sizes->elements, &Scalar::uses_argument);
}

/// The starts of a real_dynamic_slice, without the clamp that JAX puts on them if a DynamicSlice
/// of that extent does the same.
mlir::ValueId unclamped_starts(const OpContext& context, const ir::Sizes& extent) {
  Converter& converter = context.converter;
  const mlir::ValueId starts = context.op.operands[1];
  const mlir::Operation* clamp = converter.definition(starts);
  if (clamp == nullptr || clamp->name != "stablehlo.clamp") return starts;
  const SizeTensor* low = converter.item(clamp->operands[0]).sizes;
  const SizeTensor* high = converter.item(clamp->operands[2]).sizes;
  if (low == nullptr || high == nullptr) return starts;
  ir::Sizes room = context.operand_type(0).shape;
  for (size_t axis = 0; axis < room.size(); ++axis) room[axis] = room[axis] - extent[axis];
  const bool is_implied = converter.as_sizes(*low) == ir::Sizes(room.size(), 0) &&
                          converter.facts().prove_equal(converter.as_sizes(*high), room);
  return is_implied ? clamp->operands[1] : starts;
}

/// One element of a vector. If the vector was packed from scalars it is that scalar, so that a loop
/// over an array indexes it with its counter.
ir::Value* element_of(const OpContext& context, mlir::ValueId vector, int64_t index) {
  Converter& converter = context.converter;
  const mlir::Operation* op = converter.definition(vector);
  if (op != nullptr && op->name == "stablehlo.concatenate" &&
      std::ranges::all_of(op->operands, [&](mlir::ValueId part) {
        return converter.type_of(part).element_count() == 1;
      })) {
    vector = op->operands[std::exchange(index, 0)];
  }
  const Item item = converter.item(vector);
  if (item.sizes != nullptr) return converter.array(converter.scalar(item.sizes->elements[index]));
  const ir::Op* reshape = made_by(item.array, OpCode::Reshape);
  if (reshape != nullptr && reshape->operands[0]->rank() == 0) return reshape->operands[0];
  return context.builder.reshape(context.builder.slice(item.array, {index}, {1}), {});
}

/// The op takes starts and limits, but the IR needs the extent as a size. If both are sizes, it is
/// a Slice. If the starts are data, it is a DynamicSlice, whose extent is recovered from the
/// pattern `limit = start + extent` that JAX writes, or from the result's type.
Items convert_real_dynamic_slice(OpContext& context) {
  const int rank = context.rank(0);
  const ir::Sizes strides = context.sizes(3, rank);
  const bool has_sizes = context.operand(1).sizes != nullptr && context.operand(2).sizes != nullptr;
  std::optional<ir::Sizes> extent;
  if (!is_free_of_data(context.operand(1))) extent = added_extent(context);
  if (!extent && has_sizes)
    return {slice(context, context.sizes(1, rank), context.sizes(2, rank), strides)};

  const ir::Sizes ones(rank, 1);
  if (!extent && strides == ones && context.result_type().element_count()) {
    extent = context.fixed_result_shape();
  }
  if (!extent) fail(ErrorKind::Unsupported, "the size of the slice depends on data");
  check_length("limit_indices", extent->size(), rank);
  if (context.operand_type(1).shape != ir::Shape{rank}) {
    fail("`start_indices` is not a vector of {}", rank);
  }
  const mlir::ValueId starts = unclamped_starts(context, *extent);
  ir::Values operands = {context.array(0)};
  ir::Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    operands.push_back(element_of(context, starts, axis));
    context.converter.require(Constraint::at_least(strides[axis], 1));
    shape.push_back(ceildiv((*extent)[axis], strides[axis]));
  }
  ir::Value* window = context.builder.apply(OpCode::DynamicSlice, std::move(operands), {*extent});
  if (strides == ones) return {window};
  return {context.builder.apply(OpCode::Slice, {window}, {ir::Sizes(rank, 0), shape, strides})};
}

Items convert_dynamic_slice(OpContext& context) {
  return {context.builder.apply(OpCode::DynamicSlice, context.arrays(0, context.operand_count()),
                                {context.sizes("slice_sizes", context.rank(0))})};
}

Items convert_dynamic_update_slice(OpContext& context) {
  return {context.builder.apply(OpCode::DynamicUpdateSlice,
                                context.arrays(0, context.operand_count()))};
}

/// The indices of a gather or a scatter, with the index vector as their last axis.
struct Indices {
  ir::Value* array;
  ir::Axes batch_axes;
};

Indices index_vector_last(OpContext& context, size_t operand, std::string_view batch_attribute) {
  ir::Value* indices = context.array(operand);
  const int rank = indices->rank();
  const int64_t vector_axis = context.integer("index_vector_dim", 0);
  check_axes("index_vector_dim", {vector_axis}, rank + 1);
  ir::Axes batch_axes = context.axes(batch_attribute, rank);
  for (int64_t& axis : batch_axes) {
    if (axis == vector_axis) fail("`{}` has the axis of the index vector", batch_attribute);
    if (axis > vector_axis) --axis;
  }
  if (vector_axis == rank) {
    return {context.builder.reshape(indices, ir::join(indices->shape(), {1})),
            std::move(batch_axes)};
  }
  ir::Axes permutation = ir::join(ir::other_axes({vector_axis}, rank), {vector_axis});
  return {context.builder.transpose(indices, std::move(permutation)), std::move(batch_axes)};
}

Items convert_gather(OpContext& context) {
  const int rank = context.rank(0);
  const Indices indices = index_vector_last(context, 1, "start_indices_batching_dims");
  return {context.builder.apply(
      OpCode::Gather, {context.array(0), indices.array},
      {context.integers("offset_dims"), context.axes("collapsed_slice_dims", rank),
       context.axes("operand_batching_dims", rank), indices.batch_axes,
       context.axes("start_index_map", rank),
       context.operand_count() == 3 ? context.sizes(2, rank)
                                    : context.sizes("slice_sizes", rank)})};
}

Items convert_scatter(OpContext& context) {
  const size_t count = context.operand_count() / 2;
  if (count == 0 || context.operand_count() % 2 == 0) {
    fail("it takes inputs, indices and as many updates, not {} operands", context.operand_count());
  }
  const int rank = context.rank(0);
  ir::Block combiner = scalar_region(context.converter, context.region(0));
  const Indices indices = index_vector_last(context, count, "scatter_indices_batching_dims");
  ir::Values operands = context.arrays(0, context.operand_count());
  operands[count] = indices.array;
  promote(context.builder, std::span(operands).first(count), combiner);
  promote(context.builder, std::span(operands).last(count), combiner);
  return results_of(context.builder.emit(
      OpCode::Scatter, std::move(operands),
      {context.integers("update_window_dims"), context.axes("inserted_window_dims", rank),
       context.axes("input_batching_dims", rank), indices.batch_axes,
       context.axes("scatter_dims_to_operand_dims", rank), ir::Axes(),
       context.integer("unique_indices", 0)},
      only_region(std::move(combiner))));
}

constexpr auto kRules = std::to_array<Rule>({
    {"stablehlo.dynamic_gather", 3, convert_gather},
    {"stablehlo.dynamic_slice", Rule::kVariadic, convert_dynamic_slice},
    {"stablehlo.dynamic_update_slice", Rule::kVariadic, convert_dynamic_update_slice},
    {"stablehlo.gather", 2, convert_gather},
    {"stablehlo.real_dynamic_slice", 4, convert_real_dynamic_slice},
    {"stablehlo.scatter", Rule::kVariadic, convert_scatter},
    {"stablehlo.slice", 1, convert_slice},
});

}  // namespace

std::span<const Rule> indexing_rules() { return kRules; }

}  // namespace pliant::importer
