#include <array>
#include <sstream>

#include "import/ops/rules.h"
#include "support/error.h"

/// The custom calls that Pallas kernels are lowered to. docs/ir.md describes them.
namespace pliant::importer {
namespace {

using ir::OpCode;

/// An attribute such as "0 2".
ir::Axes numbers(const Site& site, std::string_view name) {
  std::istringstream text{std::string(site.string(name))};
  ir::Axes found;
  for (int64_t number = 0; text >> number;) found.push_back(number);
  if (!text.eof()) fail("its attribute `{}` is no list of integers", name);
  return found;
}

Items convert_empty(Site& site) {
  const ir::Type type{site.result_dtype(), shape_from_last_operand(site)};
  if (is_native(type.dtype)) return {site.builder.apply(OpCode::Empty, {}, {ir::Types{type}})};
  return {site.builder.splat(site.builder.constant(Tensor::zeros(type.dtype, {})), type.shape)};
}

Items convert_load(Site& site) {
  const ir::Shape shape = shape_from_last_operand(site);
  ir::Values operands = site.arrays(0, 2 + shape.size());
  const ir::Axes before = numbers(site, "before");
  const ir::Axes beyond = numbers(site, "beyond");
  if (!before.empty() || !beyond.empty())
    return {site.builder.apply(OpCode::Load, std::move(operands), {shape, before, beyond})};
  operands.erase(operands.begin() + 1);
  return {site.builder.apply(OpCode::DynamicSlice, std::move(operands), {shape})};
}

/// The mask, if there is one, is the last operand.
Items convert_store(Site& site) {
  ir::Values operands = site.arrays(0, 2 + site.rank(0));
  const bool has_mask = site.operand_count() > operands.size();
  const ir::Axes before = numbers(site, "before");
  const ir::Axes beyond = numbers(site, "beyond");
  if (!has_mask && before.empty() && beyond.empty())
    return {site.builder.apply(OpCode::DynamicUpdateSlice, std::move(operands))};
  ir::Value* mask =
      has_mask ? site.array(operands.size())
               : site.builder.splat(site.builder.integer(DType::Bool, 1), operands[1]->shape());
  operands.insert(operands.begin() + 2, mask);
  return {site.builder.apply(OpCode::Store, std::move(operands), {before, beyond})};
}

Items convert_assert(Site& site) {
  site.builder.emit(OpCode::Assert, site.arrays(0, site.operand_count()),
                    {std::string(site.string("message"))});
  return {};
}

/// Gives a value of its own, by which the loop that starts from it finds its attributes.
Items convert_grid(Site& site) {
  ir::Value* count =
      site.builder.apply(OpCode::Max, {site.array(0), site.builder.integer(DType::I32, 0)});
  site.converter.loop_attributes[count] = {int64_t{site.string("steps") == "independent" ? 1 : 0},
                                           numbers(site, "cost")};
  return {count};
}

constexpr auto kTargets = std::to_array<Rule>({
    {"pliant.assert", Rule::kVariadic, convert_assert},
    {"pliant.empty", 1, convert_empty},
    {"pliant.grid", 1, convert_grid},
    {"pliant.load", Rule::kVariadic, convert_load},
    {"pliant.store", Rule::kVariadic, convert_store},
});

}  // namespace

std::span<const Rule> ref_targets() { return kTargets; }

}  // namespace pliant::importer
