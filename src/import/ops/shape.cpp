#include <algorithm>
#include <array>

#include "import/ops/rules.h"
#include "support/error.h"

namespace pliant::importer {
namespace {

using ir::OpCode;
using shape::Constraint;

/// The shape operand of a dynamic op, which comes last, or else the result's own fixed shape.
ir::Shape target_shape(const Site& site) {
  const bool is_dynamic = site.op.name.starts_with("stablehlo.dynamic_");
  return is_dynamic ? site.sizes(site.operand_count() - 1) : site.fixed_result_shape();
}

Items convert_constant(Site& site) {
  const auto* dense = mlir::get_if<mlir::Dense>(site.attribute("value"));
  if (dense == nullptr) fail(ErrorKind::Unsupported, "its value is not a dense tensor");
  if (auto sizes = size_tensors::constant(site.converter.scalars(), *dense)) {
    return {site.converter.keep(std::move(*sizes))};
  }
  ir::Value* value = site.builder.constant(dense->elements);
  const std::vector<int64_t>& dims = dense->type->dims;
  return {value->rank() == 0 ? site.builder.splat(value, {dims.begin(), dims.end()}) : value};
}

Items convert_iota(Site& site) {
  ir::Shape shape = target_shape(site);
  const int64_t axis = site.axis("iota_dimension", shape.size());
  return {site.builder.iota(site.result_dtype(), std::move(shape), axis)};
}

Items convert_get_dimension_size(Site& site) {
  const ir::Type type = site.converter.array_type(site.item(0));
  const ir::Size size = type.shape[site.axis("dimension", type.rank())];
  return {site.converter.scalar(site.converter.scalars().of_size(DType::I32, size))};
}

Items convert_set_dimension_size(Site& site) {
  ir::Shape shape = site.array(0)->shape();
  shape[site.axis("dimension", site.rank(0))] = site.sizes(1, 1)[0];
  return {site.builder.slice(site.array(0), ir::Sizes(site.rank(0), 0), shape)};
}

Items convert_reshape(Site& site) {
  ir::Shape shape = target_shape(site);
  if (const SizeTensor* x = site.item(0).sizes) {
    if (auto sizes = size_tensors::reshape(*x, shape)) {
      return {site.converter.keep(std::move(*sizes))};
    }
  }
  return {site.builder.reshape(site.array(0), std::move(shape))};
}

/// An operand's size may be 1 or the result's, and a kernel is made for one of the two.
ir::Value* settle_broadcast_sizes(Site& site, const ir::Shape& shape, const ir::Axes& axes) {
  ir::Value* x = site.array(0);
  ir::Shape settled = x->shape();
  for (int axis = 0; axis < x->rank(); ++axis) {
    const ir::Size& size = x->shape()[axis];
    const ir::Size& target = shape[axes[axis]];
    if (size == 1 || size == target) continue;
    const bool expands =
        std::ranges::count(site.integers("known_expanding_dimensions"), axis) > 0 ||
        site.converter.facts().prove_equal(size, 1) ||
        (!size.is_constant() && site.converter.facts().refute(Constraint::equal(size, target)));
    if (expands) settled[axis] = 1;
    site.converter.require(Constraint::equal(size, expands ? 1 : target),
                           size.is_constant() ? "" : "only a size that is always 1 is broadcast");
  }
  return settled == x->shape() ? x : site.builder.apply(OpCode::Reshape, {x}, {settled});
}

Item broadcast(Site& site, ir::Shape shape, ir::Axes axes) {
  if (const SizeTensor* x = site.item(0).sizes) {
    if (auto sizes = size_tensors::broadcast(*x, shape, axes)) {
      return site.converter.keep(std::move(*sizes));
    }
  }
  ir::Value* x = settle_broadcast_sizes(site, shape, axes);
  return site.builder.broadcast(x, std::move(shape), std::move(axes));
}

Items convert_broadcast_in_dim(Site& site) {
  ir::Shape shape = target_shape(site);
  ir::Axes axes = site.axes("broadcast_dimensions", shape.size());
  check_length("broadcast_dimensions", axes.size(), site.rank(0));
  return {broadcast(site, std::move(shape), std::move(axes))};
}

Items convert_broadcast(Site& site) {
  const ir::Axes leading = site.integers("broadcast_sizes");
  ir::Shape shape = site.converter.array_type(site.item(0)).shape;
  shape.insert(shape.begin(), leading.begin(), leading.end());
  return {broadcast(site, shape, axis_range(leading.size(), shape.size()))};
}

Items convert_transpose(Site& site) {
  ir::Axes permutation = site.axes("permutation", site.rank(0));
  check_length("permutation", permutation.size(), site.rank(0));
  return {site.builder.transpose(site.array(0), std::move(permutation))};
}

Items convert_reverse(Site& site) {
  ir::Axes axes = site.axes("dimensions", site.rank(0));
  if (axes.empty()) return {site.item(0)};
  std::ranges::sort(axes);
  return {site.builder.apply(OpCode::Reverse, {site.array(0)}, {std::move(axes)})};
}

Items convert_concatenate(Site& site) {
  const int64_t axis = site.axis("dimension", site.rank(0));
  Items parts = site.items();
  if (parts.size() == 1) return parts;
  if (const auto tensors = Converter::all_sizes(parts); !tensors.empty()) {
    if (auto sizes = size_tensors::concatenate(tensors, axis)) {
      return {site.converter.keep(std::move(*sizes))};
    }
  }
  return {site.builder.apply(OpCode::Concatenate, site.converter.arrays(parts), {axis})};
}

Items convert_pad(Site& site) {
  const int rank = site.rank(0);
  return {site.builder.pad(site.array(0), site.array(1), site.sizes("edge_padding_low", rank),
                           site.sizes("edge_padding_high", rank),
                           site.sizes("interior_padding", rank))};
}

Items convert_dynamic_pad(Site& site) {
  const int rank = site.rank(0);
  return {site.builder.pad(site.array(0), site.array(1), site.sizes(2, rank), site.sizes(3, rank),
                           site.sizes(4, rank))};
}

constexpr auto kRules = std::to_array<Rule>({
    {"sdy.constant", 0, convert_constant},
    {"stablehlo.broadcast", 1, convert_broadcast},
    {"stablehlo.broadcast_in_dim", 1, convert_broadcast_in_dim},
    {"stablehlo.concatenate", Rule::kVariadic, convert_concatenate},
    {"stablehlo.constant", 0, convert_constant},
    {"stablehlo.dynamic_broadcast_in_dim", 2, convert_broadcast_in_dim},
    {"stablehlo.dynamic_iota", 1, convert_iota},
    {"stablehlo.dynamic_pad", 5, convert_dynamic_pad},
    {"stablehlo.dynamic_reshape", 2, convert_reshape},
    {"stablehlo.get_dimension_size", 1, convert_get_dimension_size},
    {"stablehlo.iota", 0, convert_iota},
    {"stablehlo.pad", 2, convert_pad},
    {"stablehlo.reshape", 1, convert_reshape},
    {"stablehlo.reverse", 1, convert_reverse},
    {"stablehlo.set_dimension_size", 2, convert_set_dimension_size},
    {"stablehlo.transpose", 1, convert_transpose},
});

}  // namespace

std::span<const Rule> shape_rules() { return kRules; }

}  // namespace pliant::importer
