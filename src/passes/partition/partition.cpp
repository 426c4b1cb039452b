#include "passes/partition/partition.h"

#include <map>
#include <unordered_map>
#include <utility>

#include "ir/axis_map.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/common/axes.h"
#include "passes/partition/shard.h"
#include "support/call_config.h"
#include "support/error.h"

namespace pliant::passes {
namespace {

using ir::AxisMap;
using ir::Sharding;
using ir::Split;

/// The sharding without the splits that would leave unequal parts.
Sharding evenly(Sharding sharding, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!sharding[axis].divides(shape[axis])) sharding[axis] = {};
  }
  return sharding;
}

void check_is_even(const Sharding& sharding, const Value* value, std::string_view name) {
  if (sharding.size() == value->shape().size() && evenly(sharding, value->shape()) == sharding)
    return;
  fail("{}, which is {}, cannot be cut into [{}] equal parts", name, to_string(value->type),
       fmt::join(std::get<Axes>(ir::attributes_of(sharding)[0]), ", "));
}

/// The splits that the user has named. A reshape may cut one of them up, but JAX cannot describe a
/// result that is split along only a part of a mesh's axis.
class NamedSplits {
 public:
  NamedSplits(const Block& body, std::span<const Sharding> arguments) {
    for (const Sharding& sharding : arguments) add(sharding);
    ir::walk(body, [&](const Op& op) {
      if (op.code == OpCode::Reshard || op.code == OpCode::FromShards) add(ir::sharding_of(op));
    });
  }

  /// Whether the split is a product of named ones.
  bool can_form(const Split& split) const {
    return split.is_whole() || std::ranges::any_of(splits_, [&](const Split& first) {
             return split.parts() % first.parts() == 0 && split.outer(first.parts()) == first &&
                    can_form(split.inner(split.parts() / first.parts()));
           });
  }

 private:
  void add(const Sharding& sharding) {
    for (const Split& split : sharding) {
      if (!can_form(split)) splits_.push_back(split);
    }
  }

  std::vector<Split> splits_;
};

/// The op that joins the devices' partial results, if they can each reduce a part.
std::optional<OpCode> monoid_of(const Op& op) {
  if (op.regions.empty()) return OpCode::Add;
  return is_native(op.result()->dtype()) ? ir::as_monoid(op.regions[0]) : std::nullopt;
}

bool is_called_on_tiles(const Op& op) {
  if (op.code != OpCode::CustomCall || !op.results.empty()) return false;
  const CallConfig config = decode_config(op.text("config"));
  return std::ranges::find(config, kOnTilesAttribute, &CallAttribute::name) != config.end();
}

/// The op's axis map, with labels only on the axes along which devices can divide the work.
AxisMap divisible_axes(const Op& op) {
  AxisMap map = ir::axis_map(op);
  if (monoid_of(op)) return map;
  const auto is_reduced = [&](int64_t label) { return !contains(map.results, label); };
  for (Axes& labels : map.operands) std::ranges::replace_if(labels, is_reduced, AxisMap::kWhole);
  return map;
}

/// How an op's work is divided: a split for some labels of its axis map. The first offer for a
/// label wins, unless it leaves a combination of parts that no device holds.
class Division {
 public:
  void offer(int64_t label, const Split& split) {
    if (label == AxisMap::kWhole || split.is_whole() || splits_.contains(label)) return;
    if (!(all_ * split).is_complete()) return;
    all_ = all_ * split;
    splits_[label] = split;
  }

  Sharding of(const Axes& labels) const {
    Sharding sharding;
    for (const int64_t label : labels)
      sharding.push_back(splits_.contains(label) ? splits_.at(label) : Split());
    return sharding;
  }

  Split of_all_but(const Axes& labels) const {
    Split others;
    for (const auto& [label, split] : splits_) {
      if (!contains(labels, label)) others = others * split;
    }
    return others;
  }

 private:
  std::map<int64_t, Split> splits_;
  Split all_;
};

class Partitioner {
 public:
  Partitioner(const ir::Function& function, int64_t devices)
      : facts_(function.facts), devices_(devices) {
    ir::walk(function.body, [&](const Op& op) {
      for (const Value* operand : op.operands) first_readers_.try_emplace(operand, &op);
    });
  }

  /// Partitions the block's arguments and ops. `set_results` completes it.
  Block partition(const Block& block, std::span<const Sharding> arguments) {
    Block local;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Value* argument = block.arguments[i].get();
      const ir::Type type{argument->dtype(), ir::local_shape(argument->shape(), arguments[i])};
      shards_[argument] = {local.add_argument(type, argument->name), arguments[i]};
    }
    Builder builder(facts_, local);
    for (const auto& op : block.ops) {
      builder.location = op->location;
      partition(builder, *op);
    }
    return local;
  }

  std::vector<Sharding> shardings_of(const Values& values) const {
    std::vector<Sharding> shardings;
    for (const Value* value : values) shardings.push_back(shards_.at(value).sharding);
    return shardings;
  }

  void set_results(Block& local, const Block& block, std::span<const Sharding> shardings) {
    Builder builder(facts_, local);
    for (size_t i = 0; i < shardings.size(); ++i)
      local.results.push_back(tile(builder, block.results[i], shardings[i]));
  }

 private:
  /// This device's tile of the value in the sharding `to`.
  Value* tile(Builder& builder, const Value* value, const Sharding& to,
              std::string_view reason = {}) {
    Shard& shard = shards_.at(value);
    Value* local = reshard(builder, shard, to, devices_, reason);
    if (shard.sharding == to) shard = {local, to};  // Its terms are added up only once.
    return local;
  }

  void partition(Builder& builder, const Op& op) {
    if (ir::is_control_flow(op.code)) {
      for (const Value* input : ir::inputs_of(op)) tile(builder, input, shards_.at(input).sharding);
    }
    switch (op.code) {
      case OpCode::Reshard:
        return obey(builder, op);
      case OpCode::ToShard:
      case OpCode::FromShards:
        return change_view(builder, op);
      case OpCode::Reshape:
        return reshape(builder, op);
      case OpCode::While:
        return loop(builder, op);
      case OpCode::Case:
        return branch(builder, op);
      default:
        return is_called_on_tiles(op) ? call_on_tiles(builder, op) : divide(builder, op);
    }
  }

  /// Says why, if `reader` needs all of an axis of `value` that `sharding` cuts. Otherwise it is
  /// empty.
  static std::string obstacle(const Op& reader, const Value* value, const Sharding& sharding) {
    if (ir::is_control_flow(reader.code) || ir::is_view(reader.code) ||
        reader.code == OpCode::ToShard || reader.code == OpCode::FromShards) {
      return "";
    }
    const size_t operand = std::ranges::find(reader.operands, value) - reader.operands.begin();
    const Axes labels = divisible_axes(reader).operands[operand];
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (labels[axis] != AxisMap::kWhole || sharding[axis].is_whole()) continue;
      return fmt::format(
          "{} cannot be divided along axis {}",
          reader.code == OpCode::CustomCall ? reader.text("target") : ir::name(reader.code), axis);
    }
    return "";
  }

  /// Partitions a Reshard. If the sharding is right already, a partial sum waits for its reader,
  /// which may need only a part of the total.
  void obey(Builder& builder, const Op& op) {
    const Shard shard = shards_.at(op.operands[0]);
    const Sharding to = evenly(ir::sharding_of(op), op.result()->shape());
    if (shard.sharding == to) {
      shards_[op.result()] = shard;
      return;
    }
    const Value* read = op.result();
    const Op* reader = first_reader(read);
    for (; reader != nullptr && reader->code == OpCode::Reshard; reader = first_reader(read))
      read = reader->result();
    const std::string reason = reader != nullptr ? obstacle(*reader, read, shard.sharding) : "";
    shards_[op.result()] = {tile(builder, op.operands[0], to, reason), to};
  }

  /// Partitions a ToShard or a FromShards, the ends of a `shard_map`. The outer part of each split
  /// picks the device's block, and the inner part still cuts that block.
  void change_view(Builder& builder, const Op& op) {
    const bool enters = op.code == OpCode::ToShard;
    const Shape& whole = (enters ? op.operands[0] : op.result())->shape();
    const Shape& block = (enters ? op.result() : op.operands[0])->shape();
    Sharding outside = ir::sharding_of(op);
    Sharding inside;
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      const int64_t blocks =
          whole[axis] == block[axis] ? 1 : whole[axis].offset() / block[axis].offset();
      if (!outside[axis].divides(whole[axis])) outside[axis] = outside[axis].outer(blocks);
      inside.push_back(outside[axis].inner(outside[axis].parts() / blocks));
    }
    shards_[op.result()] = {tile(builder, op.operands[0], enters ? outside : inside),
                            enters ? inside : outside};
  }

  void call_on_tiles(Builder& builder, const Op& op) {
    Values tiles;
    for (const Value* operand : op.operands)
      tiles.push_back(tile(builder, operand, shards_.at(operand).sharding));
    std::vector<ir::Attribute> attributes = op.attributes;
    ir::Types declared;
    for (const Value* tile : tiles) declared.push_back(tile->type);
    attributes[&op.attribute("declared") - op.attributes.data()] = std::move(declared);
    builder.emit(op.code, std::move(tiles), std::move(attributes));
  }

  void reshape(Builder& builder, const Op& op) {
    Shard shard = shards_.at(op.operands[0]);
    const auto [before, after] =
        through_reshape(shard.sharding, op.operands[0]->shape(), op.result()->shape());
    if (before != shard.sharding)
      shard = {tile(builder, op.operands[0], before, "a reshape mixes its parts")};
    shards_[op.result()] = {
        builder.reshape(shard.local, ir::local_shape(op.result()->shape(), after)), after,
        shard.terms};
  }

  void loop(Builder& builder, const Op& op) {
    const Block& body = op.regions[1];
    std::vector<Sharding> carried = shardings_of(op.operands);
    std::vector<Block> regions(2);
    // A value that starts whole, such as zeros, is better carried in the sharding that the body
    // gives it.
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      regions[1] = partition(body, carried);
      const std::vector<Sharding> left = shardings_of(body.results);
      for (size_t i = 0; i < carried.size(); ++i) {
        if (!ir::tiles_of(carried[i]).is_whole() || carried[i] == left[i]) continue;
        carried[i] = left[i];
        has_changed = true;
      }
    }
    set_results(regions[1], body, carried);
    regions[0] = partition(op.regions[0], carried);
    set_results(regions[0], op.regions[0], std::vector<Sharding>(1));
    Values inits;
    for (size_t i = 0; i < carried.size(); ++i)
      inits.push_back(tile(builder, op.operands[i], carried[i]));
    adopt(op, builder.emit(op.code, std::move(inits), op.attributes, std::move(regions)), carried);
  }

  void branch(Builder& builder, const Op& op) {
    std::vector<Block> regions;
    std::vector<Sharding> results;
    for (const Block& region : op.regions) {
      regions.push_back(partition(region, {}));
      if (regions.size() == 1) results = shardings_of(region.results);
      set_results(regions.back(), region, results);
    }
    Value* index = shards_.at(op.operands[0]).local;
    adopt(op, builder.emit(op.code, {index}, {}, std::move(regions)), results);
  }

  void adopt(const Op& op, const Op& local, std::span<const Sharding> shardings) {
    for (size_t i = 0; i < shardings.size(); ++i)
      shards_[op.result(i)] = {local.result(i), shardings[i]};
  }

  /// The splits of the results' axes are offered first, as they need no sum across devices.
  Division choose_division(const Op& op, const AxisMap& map) const {
    Division division;
    for (const bool reaches_results : {true, false}) {
      for (size_t i = 0; i < op.operands.size(); ++i) {
        for (size_t axis = 0; axis < map.operands[i].size(); ++axis) {
          const int64_t label = map.operands[i][axis];
          if (contains(map.results, label) == reaches_results)
            division.offer(label, shards_.at(op.operands[i]).sharding[axis]);
        }
      }
    }
    const Op* reader = map.results.empty() ? nullptr : first_reader(op.result());
    if (reader != nullptr && reader->code == OpCode::Reshard) {
      const Sharding wanted = evenly(ir::sharding_of(*reader), op.result()->shape());
      for (size_t axis = 0; axis < wanted.size(); ++axis)
        division.offer(map.results[axis], wanted[axis]);
    }
    return division;
  }

  /// Partitions an op by its axis map.
  void divide(Builder& builder, const Op& op) {
    const AxisMap map = divisible_axes(op);
    const Division division = choose_division(op, map);
    const Sharding sharding = division.of(map.results);
    Split terms = division.of_all_but(map.results);
    Values operands;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const Shard& shard = shards_.at(op.operands[i]);
      const Sharding to = division.of(map.operands[i]);
      if (op.code == OpCode::Transpose && to == shard.sharding) {
        terms = shard.terms;
        operands.push_back(shard.local);
        continue;
      }
      const std::string reason =
          to == shard.sharding ? "" : obstacle(op, op.operands[i], shard.sharding);
      operands.push_back(tile(builder, op.operands[i], to, reason));
    }
    const OpCode monoid = monoid_of(op).value_or(OpCode::Add);
    if (!op.regions.empty() && !terms.is_whole()) {
      // A Scatter starts from its target and a Reduce from its init, which must count only once.
      Value*& seed = operands[ir::is_update(op.code) ? 0 : 1];
      seed = in_first_term(builder, seed, terms, monoid);
    }

    const Op& local = emit_local(builder, op, std::move(operands), sharding);
    for (size_t i = 0; i < op.results.size(); ++i) {
      Shard& shard = shards_[op.result(i)] = {local.result(i), sharding, terms};
      shard.sharding.resize(op.result(i)->rank());
      if (terms.is_whole() || monoid == OpCode::Add) continue;
      shard.local =
          ir::all_reduce(builder, shard.local, groups_of_terms(shard, devices_), op.regions[0]);
      shard.terms = {};
    }
  }

  /// Gives `seed` on the devices that compute the first term, and the monoid's identity on the
  /// others.
  static Value* in_first_term(Builder& builder, Value* seed, const Split& terms, OpCode monoid) {
    const Tensor identity = ir::identity_of(monoid, seed->dtype());
    const Op* splat = ir::made_by(seed, OpCode::Broadcast);
    const Op* constant =
        ir::made_by(splat != nullptr ? splat->operands[0] : seed, OpCode::Constant);
    if (constant != nullptr && constant->tensor("value") == identity) return seed;
    Value* is_later = ir::by_device(builder, DType::Bool, terms.by_device());
    return builder.apply(OpCode::Select,
                         {builder.splat(is_later, seed->shape()),
                          builder.splat(builder.constant(identity), seed->shape()), seed});
  }

  /// Emits the op for one device, with the sizes in its attributes cut down to the tile.
  static const Op& emit_local(Builder& builder, const Op& op, Values operands,
                              const Sharding& sharding) {
    std::vector<ir::Attribute> attributes = op.attributes;
    for (size_t i = 0; i < attributes.size() && !sharding.empty(); ++i) {
      const std::string_view name = ir::info(op.code).attributes[i].name;
      if (name == "shape") attributes[i] = ir::local_shape(op.result()->shape(), sharding);
      if (name != "slice") continue;
      auto& slice = std::get<Sizes>(attributes[i]);
      for (size_t axis = 0; axis < slice.size(); ++axis)
        slice[axis] = min(slice[axis], operands[0]->shape()[axis]);
    }
    std::vector<Block> regions;
    for (const Block& region : op.regions) regions.push_back(ir::clone(region));
    return builder.emit(op.code, std::move(operands), std::move(attributes), std::move(regions));
  }

  const Op* first_reader(const Value* value) const {
    const auto found = first_readers_.find(value);
    return found == first_readers_.end() ? nullptr : found->second;
  }

  const shape::Facts& facts_;
  int64_t devices_;
  std::unordered_map<const Value*, const Op*> first_readers_;
  std::unordered_map<const Value*, Shard> shards_;
};

}  // namespace

void partition(ir::Function& function, int64_t devices, Shardings& shardings) {
  const Block& body = function.body;
  for (size_t i = 0; i < body.arguments.size(); ++i)
    check_is_even(shardings.arguments[i], body.arguments[i].get(), fmt::format("argument {}", i));
  Partitioner partitioner(function, devices);
  Block local = partitioner.partition(body, shardings.arguments);

  std::vector<Sharding> results = partitioner.shardings_of(body.results);
  const NamedSplits named(body, shardings.arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    std::ranges::replace_if(
        results[i], [&](const Split& split) { return !named.can_form(split); }, Split());
    shardings.results[i] = results[i] = shardings.results[i].value_or(results[i]);
    check_is_even(results[i], body.results[i], fmt::format("result {}", i));
  }
  partitioner.set_results(local, body, results);
  for (size_t i = 0; i < local.arguments.size(); ++i)
    function.parameters[i].type = local.arguments[i]->type;
  function.body = std::move(local);
  ir::remove_dead_ops(function.body);
}

}  // namespace pliant::passes
