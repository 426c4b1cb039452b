// Shardy's and GSPMD's annotations, which become the ops that the `partition` pass reads.

#include <array>
#include <utility>

#include "import/ops/rules.h"
#include "ir/collectives.h"
#include "support/error.h"

namespace pliant::importer {
namespace {

using ir::OpCode;
using ir::Value;

/// Scalars and vectors of sizes stay whole, and so stay sizes.
Item resharded(Site& site, Item item, const Annotation& annotation) {
  if (item.array == nullptr || item.array->rank() == 0) return item;
  return site.builder.apply(OpCode::Reshard, {item.array},
                            ir::attributes_of(annotation.at_rank(item.array->rank())));
}

/// A ToShard or a FromShards that gives `type`.
Item change_view(Site& site, OpCode code, Item item, const mlir::Type& type,
                 const std::vector<Annotation>& annotations, size_t index) {
  if (index >= annotations.size()) fail("it lacks a sharding");
  annotations[index].check_is_reduced();
  if (type.dims.empty()) return item;
  if (!type.element_count()) fail(ErrorKind::Unsupported, "the sizes of a shard must be fixed");
  Value* x = site.converter.array(item);
  std::vector<ir::Attribute> attributes = ir::attributes_of(annotations[index].at_rank(x->rank()));
  attributes.emplace_back(ir::Sizes(type.dims.begin(), type.dims.end()));
  return site.builder.apply(code, {x}, std::move(attributes));
}

Items convert_manual_computation(Site& site) {
  Converter& converter = site.converter;
  const mlir::Region& body = site.region(0);
  Items items = site.items();
  ShardingReader* reader = converter.shardings();
  if (reader == nullptr) return converter.inline_region(body, items);

  const auto change_views = [&](OpCode code, std::string_view attribute,
                                const std::vector<mlir::ValueId>& values) {
    const std::vector<Annotation> annotations = reader->read_shardy(site.attribute(attribute));
    check_length(attribute, items.size(), values.size());
    for (size_t i = 0; i < items.size(); ++i)
      items[i] = change_view(site, code, items[i], converter.type_of(values[i]), annotations, i);
  };
  change_views(OpCode::ToShard, "in_shardings", body.arguments);
  items = converter.inline_region(body, items);
  change_views(OpCode::FromShards, "out_shardings", site.op.results);
  return items;
}

/// In GSPMD, the sharding is on the op that gives the whole array.
template <OpCode kCode>
Items convert_manual_border(Site& site) {
  ShardingReader* reader = site.converter.shardings();
  if (reader == nullptr) return site.items();
  const mlir::Operation* whole =
      kCode == OpCode::ToShard ? site.converter.definition(site.op.operands[0]) : &site.op;
  if (whole == nullptr) fail("its operand lacks a sharding");
  return {change_view(site, kCode, site.item(0), site.result_type(),
                      reader->find(whole->attributes), 0)};
}

Items convert_named_computation(Site& site) {
  return site.converter.inline_region(site.region(0), site.items());
}

Items convert_nothing(Site& /*site*/) { return {}; }

/// Such as a callback: one partition makes the call, and passes the results on.
Items convert_on_one_partition(Site& site, int64_t partition) {
  Converter& converter = site.converter;
  // All devices must take part in gathering the operands, so that stays outside the branch.
  const Items operands = site.items();
  for (size_t i = 0; i < operands.size(); ++i)
    converter.set_item(site.op.operands[i], resharded(site, operands[i], {}));
  std::vector<ir::Block> branches;
  branches.push_back(
      converter.make_block({}, [&](const Items&) { return converter.arrays(site.convert()); }));
  branches.push_back(converter.make_block({}, [&](const Items&) {
    ir::Values blanks;
    for (const Value* result : branches[0].results) {
      Value* zero = site.builder.constant(Tensor::zeros(result->dtype(), {}));
      blanks.push_back(site.builder.splat(zero, result->shape()));
    }
    return blanks;
  }));
  for (size_t i = 0; i < operands.size(); ++i) converter.set_item(site.op.operands[i], operands[i]);

  const ir::Devices& devices = converter.devices();
  ir::Axes sources;
  ir::Axes is_idle;
  for (int64_t device = 0; device < devices.count(); ++device) {
    sources.push_back(device - device % devices.partitions + partition);
    is_idle.push_back(sources.back() == device ? 0 : 1);
  }
  Value* index = ir::by_device(site.builder, DType::I32, is_idle);
  Items results = results_of(site.builder.emit(OpCode::Case, {index}, {}, std::move(branches)));
  for (Item& result : results)
    result = ir::permute(site.builder, result.array, sources, "broadcast");
  return results;
}

/// Shardy's collectives do not change the whole array: their `out_sharding` says it all.
constexpr auto kRules = std::to_array<Rule>({
    {"sdy.all_gather", 1, convert_identity},
    {"sdy.all_reduce", 1, convert_identity},
    {"sdy.all_slice", 1, convert_identity},
    {"sdy.all_to_all", 1, convert_identity},
    {"sdy.collective_permute", 1, convert_identity},
    {"sdy.manual_computation", Rule::kVariadic, convert_manual_computation},
    {"sdy.named_computation", Rule::kVariadic, convert_named_computation},
    {"sdy.propagation_barrier", 1, convert_identity},
    {"sdy.reduce_scatter", 1, convert_identity},
    {"sdy.replicated_to_unreduced", 1, convert_identity},
    {"sdy.reshard", 1, convert_identity},
    {"sdy.sharded_to_unreduced", 1, convert_identity},
    {"sdy.sharding_constraint", 1, convert_identity},
    {"sdy.sharding_group", 1, convert_nothing},
});

constexpr auto kTargets = std::to_array<Rule>({
    {"SPMDFullToShardShape", 1, convert_manual_border<OpCode::ToShard>},
    {"SPMDShardToFullShape", 1, convert_manual_border<OpCode::FromShards>},
});

}  // namespace

Items convert_annotated(Site& site) {
  const std::vector<Annotation> annotations = site.converter.shardings()->find(site.op.attributes);
  if (site.op.name == "stablehlo.custom_call" && !annotations.empty() && annotations[0].only_on &&
      site.string("call_target_name") != "Sharding") {
    return convert_on_one_partition(site, *annotations[0].only_on);
  }
  Items results = site.convert();
  if (annotations.size() != results.size()) return results;
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = resharded(site, results[i], annotations[i]);
  return results;
}

std::span<const Rule> sharding_rules() { return kRules; }
std::span<const Rule> sharding_targets() { return kTargets; }

}  // namespace pliant::importer
