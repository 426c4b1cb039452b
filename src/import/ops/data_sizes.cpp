#include <array>

#include "import/ops/rules.h"
#include "support/error.h"

/// The custom calls in which `pliant.jit` writes sizes, and what it needs for those that depend on
/// data. docs/ir.md describes them.
namespace pliant::importer {
namespace {

using ir::OpCode;

shape::Size read_size(const Site& site, std::string_view text) {
  return site.converter.facts().simplify(
      site.converter.late_sizes().resolve(shape::parse_size(text)));
}

Items convert_size(Site& site) {
  const DType dtype = site.result_dtype();
  if (!is_integer(dtype) || !is_native(dtype)) fail("a size cannot be {}", name(dtype));
  const shape::Size size = read_size(site, site.string("value"));
  const bool may_be_negative = !site.converter.facts().prove_nonnegative(size);
  return {site.converter.scalar(site.converter.scalars().of_size(dtype, size, may_be_negative))};
}

Items convert_define_size(Site& site) {
  site.converter.late_sizes().define(site.builder, site.string("name"), site.array(0));
  return {};
}

Items convert_check_size(Site& site) {
  const auto [lhs, relation, rhs] = shape::parse_constraint(site.string("constraint"));
  const LateSizes& late = site.converter.late_sizes();
  site.converter.require({late.resolve(lhs), relation, late.resolve(rhs)}, site.string("reason"));
  return {};
}

Items convert_compact(Site& site) {
  const ir::Shape shape = shape_from_last_operand(site);
  check_length("the result's shape", shape.size(), 1);
  return {site.builder.apply(OpCode::Compact, {site.array(0)}, {shape[0]})};
}

Items convert_put(Site& site) {
  LateSizes& late = site.converter.late_sizes();
  const std::string_view name = site.string("cell");
  const std::string_view mode = site.string("mode");
  if (mode != "start" && mode != "replace" && mode != "append") fail("`{}` is no mode", mode);
  site.builder.emit(
      OpCode::Put, {site.array(0)},
      {mode == "start" ? late.new_cell(name) : late.cell(name), int64_t{mode == "append" ? 1 : 0}});
  return {};
}

Items convert_get(Site& site) {
  return {site.builder.apply(OpCode::Get, {},
                             {site.converter.late_sizes().cell(site.string("cell")),
                              ir::Types{{site.result_dtype(), shape_from_last_operand(site)}}})};
}

constexpr auto kTargets = std::to_array<Rule>({
    {"pliant.check_size", 0, convert_check_size},
    {"pliant.compact", Rule::kVariadic, convert_compact},
    {"pliant.define_size", 1, convert_define_size},
    {"pliant.get", Rule::kVariadic, convert_get},
    {"pliant.put", 1, convert_put},
    {"pliant.size", 0, convert_size},
});

}  // namespace

ir::Shape shape_from_last_operand(const Site& site) {
  return site.result_type().element_count() ? site.fixed_result_shape()
                                            : site.sizes(site.operand_count() - 1);
}

std::span<const Rule> data_size_targets() { return kTargets; }

}  // namespace pliant::importer
