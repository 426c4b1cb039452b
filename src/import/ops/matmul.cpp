#include <algorithm>
#include <array>

#include "import/ops/rules.h"
#include "ir/matmuls/precision.h"
#include "support/error.h"

namespace pliant::importer {
namespace {

using ir::Axes;
using ir::OpCode;
using ir::Value;

/// The type to multiply and sum in: the result's, unless it would lose part of a float operand.
DType working_type(const OpContext& context) {
  DType working = context.result_dtype();
  for (const size_t index : {0, 1}) {
    const DType own = context.array(index)->dtype();
    if (own == working) continue;
    if (is_narrow(working)) working = is_float(working) ? DType::F32 : DType::I32;
    if (is_complex(own) || is_complex(working)) {
      const bool is_double = part_type(own) == DType::F64 || part_type(working) == DType::F64;
      working = is_double ? DType::C128 : DType::C64;
    } else if (is_half(own) && is_half(working)) {
      working = DType::F32;
    } else if (is_narrow_float(own) && !is_float(working)) {
      working = DType::F32;
    } else if (is_float(own) && (!is_float(working) || byte_width(own) > byte_width(working))) {
      working = own;
    }
  }
  return working;
}

/// The name of the type that a dot's algorithm rounds an operand to. It is "none" without one.
std::string_view rounded_type(const OpContext& context, std::string_view attribute) {
  const mlir::Attribute* value = context.attribute(attribute);
  if (const auto* word = mlir::get_if<std::string_view>(value)) return *word;
  const auto* type = mlir::get_if<const mlir::Type*>(value);
  if (type == nullptr) return "none";
  return (*type)->kind == mlir::Type::Kind::Element ? name((*type)->dtype) : (*type)->name;
}

/// The op's precision, as in ir/matmuls/precision.h. An algorithm is met by computing at least as
/// exactly.
std::string precision(const OpContext& context, DType working) {
  if (part_type(working) != DType::F32) return "";
  const std::array types = {rounded_type(context, "lhs_precision_type"),
                            rounded_type(context, "rhs_precision_type")};
  if (types[0] != "none") {
    const auto fits_tf32 = [](std::string_view type) {
      return type == "tf32" || type == "bf16" || type == "f16";
    };
    const bool is_one_pass = context.integer("num_primitive_operations", 1) == 1;
    return std::string(is_one_pass && std::ranges::all_of(types, fits_tf32) ? ir::kTf32Precision
                                                                            : "");
  }
  const auto allows_tf32 = [](const mlir::Attribute* operand) {
    const auto* word = mlir::get_if<std::string_view>(operand);
    return word != nullptr && (*word == "DEFAULT" || *word == "HIGH");
  };
  const auto* config = mlir::get_if<mlir::List>(context.attribute("precision_config"));
  return std::string(
      config == nullptr || std::ranges::all_of(*config, allows_tf32) ? ir::kDefaultPrecision : "");
}

/// The axes of one operand of a dot_general.
struct DotSide {
  Axes batch, contracting;
};

Items dot(OpContext& context, const DotSide& lhs, const DotSide& rhs) {
  check_length("rhs_batching_dimensions", rhs.batch.size(), lhs.batch.size());
  check_length("rhs_contracting_dimensions", rhs.contracting.size(), lhs.contracting.size());
  const int64_t batches = std::ssize(lhs.batch);
  const int64_t rank =
      context.rank(0) + context.rank(1) - batches - 2 * std::ssize(lhs.contracting);

  // The result has the batch axes, then the free axes of each operand in turn.
  int64_t next_free = batches;
  const auto label = [&](const DotSide& side, int own_rank) {
    const Axes named = ir::join(side.batch, side.contracting);
    check_axes("dot_dimension_numbers", named, own_rank);
    Axes labels;
    for (int64_t axis = 0; axis < own_rank; ++axis) {
      const int64_t place = ir::position(named, axis);
      labels.push_back(place < batches             ? place
                       : place < std::ssize(named) ? rank + place - batches
                                                   : next_free++);
    }
    return labels;
  };
  Axes lhs_labels = label(lhs, context.rank(0));
  Axes rhs_labels = label(rhs, context.rank(1));

  ir::Builder& builder = context.builder;
  const DType working = working_type(context);
  Value* matmul = builder.apply(
      OpCode::Dot,
      {builder.convert(context.array(0), working), builder.convert(context.array(1), working)},
      {std::move(lhs_labels), std::move(rhs_labels), rank, precision(context, working)});
  return {builder.convert(matmul, context.result_dtype())};
}

Items convert_dot_general(OpContext& context) {
  if (context.operand_count() > 2) {
    fail(ErrorKind::Unsupported, "operands for block scaling or sparsity are not supported");
  }
  return dot(
      context,
      {context.integers("lhs_batching_dimensions"), context.integers("lhs_contracting_dimensions")},
      {context.integers("rhs_batching_dimensions"),
       context.integers("rhs_contracting_dimensions")});
}

Items convert_dot(OpContext& context) {
  return dot(context, {{}, {context.rank(0) - 1}}, {{}, {0}});
}

Axes checked_permutation(Axes axes, int rank) {
  check_length("dimension_numbers", axes.size(), rank);
  check_axes("dimension_numbers", axes, rank);
  return axes;
}

/// The axes of the "input" or the "output" in the order [batch, spatial..., feature].
Axes image_order(const OpContext& context, std::string_view role) {
  Axes order = context.integers(fmt::format("{}_spatial_dimensions", role));
  order.insert(order.begin(), context.integer(fmt::format("{}_batch_dimension", role)));
  order.push_back(context.integer(fmt::format("{}_feature_dimension", role)));
  return checked_permutation(std::move(order), context.rank(0));
}

/// The filter as [spatial..., input, output], reversed where the window is.
Value* canonical_filter(OpContext& context) {
  Axes order = context.integers("kernel_spatial_dimensions");
  const size_t spatial = order.size();
  order.push_back(context.integer("kernel_input_feature_dimension"));
  order.push_back(context.integer("kernel_output_feature_dimension"));
  Value* filter = context.builder.transpose(context.array(1),
                                            checked_permutation(std::move(order), context.rank(1)));
  const ir::Sizes reversal = context.sizes("window_reversal", spatial, 0);
  Axes reversed;
  for (size_t axis = 0; axis < spatial; ++axis) {
    if (reversal[axis] != 0) reversed.push_back(axis);
  }
  return reversed.empty() ? filter : context.builder.apply(OpCode::Reverse, {filter}, {reversed});
}

Items convert_convolution(OpContext& context) {
  ir::Builder& builder = context.builder;
  const DType working = working_type(context);
  Value* x = builder.transpose(context.array(0), image_order(context, "input"));
  const size_t spatial = x->rank() - 2;
  const Padding padding(
      context.operand_count() == 3 ? context.sizes(2) : context.sizes("padding", 2 * spatial, 0),
      spatial);
  Value* result = builder.apply(
      OpCode::Convolution,
      {builder.convert(x, working), builder.convert(canonical_filter(context), working)},
      {context.sizes("window_strides", spatial, 1), padding.low, padding.high,
       context.sizes("lhs_dilation", spatial, 1), context.sizes("rhs_dilation", spatial, 1),
       context.integer("feature_group_count", 1), context.integer("batch_group_count", 1),
       precision(context, working)});

  const Axes order = image_order(context, "output");
  return {builder.transpose(builder.convert(result, context.result_dtype()), ir::inverse(order))};
}

constexpr auto kRules = std::to_array<Rule>({
    {"stablehlo.convolution", 2, convert_convolution},
    {"stablehlo.dot", 2, convert_dot},
    {"stablehlo.dot_general", Rule::kVariadic, convert_dot_general},
    {"stablehlo.dynamic_conv", 3, convert_convolution},
});

}  // namespace

// The operands are `x[m, k]`, `y`, and the first row and the number of rows of each group. A loop
// multiplies views of each group's own rows, so the work does not grow with the number of groups:
//
//     y[g, k, n]:    result[rows] = x[rows] @ y[group]
//     y[m, n]:       result[group] = x[rows].T @ y[rows]
Items convert_ragged_dot(OpContext& context) {
  Converter& converter = context.converter;
  ir::Builder& builder = context.builder;
  const bool sums_rows = context.rank(1) == 2;
  if (context.rank(0) != 2 || (!sums_rows && context.rank(1) != 3) || context.rank(2) != 1)
    fail("it takes a matrix, one or several more, and two vectors");
  const ir::Values operands = context.arrays(0, 4);
  const ir::Shape& x = operands[0]->shape();
  const ir::Size& columns = operands[1]->shape().back();
  const ir::Size& groups = operands[2]->shape()[0];
  const DType working = working_type(context);
  Value* zero = builder.integer(DType::I64, 0);
  Value* zeros =
      builder.splat(builder.integer(context.result_dtype(), 0),
                    sums_rows ? ir::Shape{groups, x[1], columns} : ir::Shape{x[0], columns});

  const auto goes_on = [&](const Items& state) -> ir::Values {
    return {builder.apply(OpCode::Lt, {state[0].array, builder.size_value(DType::I64, groups)})};
  };
  const auto multiply_group = [&](const Items& state) -> ir::Values {
    Value* group = state[0].array;
    const auto as_size = [&](Value* number) {
      return converter.data_sizes().define(builder, number);
    };
    const auto part = [&](Value* array, const ir::Size& first, const ir::Size& count) {
      ir::Sizes start(array->rank(), 0);
      ir::Shape shape = array->shape();
      start[0] = first;
      shape[0] = count;
      return builder.slice(array, start, shape);
    };
    const ir::Size index = as_size(group);
    const auto of_group = [&](Value* list) { return builder.reshape(part(list, index, 1), {}); };
    Value* start = builder.convert(of_group(operands[2]), DType::I64);
    const ir::Size first = as_size(start);
    const ir::Size count = as_size(of_group(operands[3]));
    Value* rows = part(operands[0], first, count);
    Value* other = sums_rows ? part(operands[1], first, count)
                             : builder.reshape(part(operands[1], index, 1), {x[1], columns});
    Value* product = builder.convert(
        builder.apply(OpCode::Dot,
                      {builder.convert(rows, working), builder.convert(other, working)},
                      {sums_rows ? Axes{2, 0} : Axes{0, 2}, Axes{2, 1}, int64_t{2},
                       precision(context, working)}),
        context.result_dtype());
    const ir::Values update =
        sums_rows ? ir::Values{state[1].array,
                               builder.broadcast(product, {min(groups, 1), x[1], columns}, {1, 2}),
                               group, zero, zero}
                  : ir::Values{state[1].array, product, start, zero};
    return {builder.apply(OpCode::Add, {group, builder.integer(DType::I64, 1)}),
            builder.apply(OpCode::DynamicUpdateSlice, update)};
  };
  const std::array types = {zero->type, zeros->type};
  std::vector<ir::Block> regions;
  regions.push_back(converter.make_block(types, goes_on));
  regions.push_back(converter.make_block(types, multiply_group));
  return {builder.emit(OpCode::While, {zero, zeros}, {}, std::move(regions)).result(1)};
}

std::span<const Rule> product_rules() { return kRules; }

}  // namespace pliant::importer
