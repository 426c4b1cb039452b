// Control flow, calls, data-dependent sizes, shardings, and the groups that passes make.

#include "ir/data_sizes.h"
#include "ir/ops/rows.h"
#include "ir/spmd/sharding.h"
#include "support/nibbles.h"

namespace pliant::ir::ops {
namespace {

constexpr int64_t kMaxCells = 1 << 20;

Types infer_while(Checker& check) {
  const Op& loop = check.op();
  const bool has_counter = !loop.operands.empty() && check.operand(0) == Type{DType::I32, {}};
  check.expect(loop.integer("independent") == 0 || has_counter,
               "independent steps need an i32 counter first");
  check.expect(loop.axes("cost").empty() || loop.axes("cost").size() == 3,
               "a cost is three numbers");
  Types carried = types_of(check.op().operands);
  check.same_types(types_of(check.op().regions[1].results), carried, "the body's results");
  return carried;
}

Types infer_case(Checker& check) {
  check.same_type(check.operand(0), {DType::I32, {}});
  Types types = types_of(check.op().regions.front().results);
  for (const Block& branch : check.op().regions) {
    check.same_types(types_of(branch.results), types, "a branch's results");
  }
  return types;
}

Types infer_custom_call(Checker& check) {
  const Op& op = check.op();
  const Types& results = op.types("results");
  const Types stored = join(types_of(op.operands), results);
  const Types& declared = op.types("declared");
  check.expect(declared.empty() || declared.size() == stored.size(),
               "`declared` needs {} types, but has {}", stored.size(), declared.size());
  for (size_t i = 0; i < declared.size(); ++i) {
    check.equal(declared[i].byte_count(), stored[i].byte_count(), "a declared type's byte count");
  }
  for (const Type& result : results) {
    for (const Size& size : result.shape) check.at_least(size, 0, "a result's size");
  }
  const Axes& aliases = op.axes("aliases");
  check.expect(aliases.empty() || aliases.size() == results.size(),
               "`aliases` needs {} entries, but has {}", results.size(), aliases.size());
  for (size_t i = 0; i < aliases.size(); ++i) {
    if (aliases[i] == -1) continue;
    check.expect(aliases[i] >= 0 && aliases[i] < std::ssize(op.operands) &&
                     std::ranges::count(aliases, aliases[i]) == 1,
                 "result {} cannot alias operand {}", i, aliases[i]);
    check.same_type(check.operand(aliases[i]), results[i]);
  }
  return results;
}

Types infer_assert(Checker& check) {
  check.same_type(check.operand(0), {DType::Bool, {}});
  for (size_t i = 1; i < check.op().operands.size(); ++i)
    check.same_type(check.operand(i), {DType::I32, {}});
  return {};
}

Types infer_define_size(Checker& check) {
  if (const DType dtype = check.operand(0).dtype; !is_integer(dtype))
    fail(ErrorKind::Type, "define_size: is not defined on {}", name(dtype));
  check.scalar(check.operand(0), "the count");
  const Size& symbol = check.op().size("symbol");
  const shape::Epoch epoch = shape::epoch_of(symbol);
  check.expect(epoch > 0 && symbol == shape::data_symbol(epoch),
               "`{}` is not a data-dependent symbol", symbol);
  return {};
}

Types infer_check_size(Checker& check) {
  constraint_of(check.op());
  return {};
}

Types infer_compact(Checker& check) {
  const Type& mask = check.operand(0);
  check.expect(mask.dtype == DType::Bool && mask.rank() == 1,
               "the mask must be a vector of booleans, but is {}", to_string(mask));
  check.at_least(check.op().size("count"), 0, "the count");
  return {{DType::I32, {check.op().size("count")}}};
}

void check_cell(const Checker& check) {
  const int64_t cell = check.op().integer("cell");
  check.expect(cell >= 0 && cell < kMaxCells, "cell={} is out of range", cell);
}

Types infer_put(Checker& check) {
  check_cell(check);
  return {};
}

Types infer_get(Checker& check) {
  check_cell(check);
  const Types& types = check.op().types("type");
  check.expect(types.size() == 1, "it gives one array, not {}", types.size());
  for (const Size& size : types[0].shape) check.at_least(size, 0, "a size");
  return types;
}

Types infer_sharding(Checker& check) {
  const Op& op = check.op();
  const Type& x = check.operand(0);
  const Axes& parts = op.axes("parts");
  const Axes& tiles = op.axes("tiles");
  check.expect(parts.size() == x.shape.size(), "a sharding of {} axes does not fit {}",
               parts.size(), to_string(x));
  int64_t count = 1;
  for (const int64_t cut : parts) {
    check.expect(cut == 1 || (cut > 1 && cut <= std::ssize(tiles) / count),
                 "there are more tiles than devices");
    count *= cut;
  }
  check.expect(
      std::ranges::all_of(tiles, [&](int64_t tile) { return 0 <= tile && tile < count; }) &&
          Split(count, tiles).is_complete(),
      "each tile needs a device, and each device a tile");
  if (op.code == OpCode::Reshard) return {x};

  const Sizes& shape = check.sizes_at_least("shape", parts.size(), 0);
  const auto [whole, block] =
      op.code == OpCode::ToShard ? std::pair(x.shape, shape) : std::pair(shape, x.shape);
  for (size_t axis = 0; axis < parts.size(); ++axis) {
    const int64_t large = whole[axis].constant().value_or(0);
    const int64_t small = block[axis].constant().value_or(0);
    check.expect(
        whole[axis] == block[axis] ||
            (large > 0 && small > 0 && large % small == 0 && parts[axis] % (large / small) == 0),
        "{} parts of {} do not lie in blocks of {}", parts[axis], whole[axis], block[axis]);
  }
  return {{x.dtype, shape}};
}

Types infer_fusion(Checker& check) {
  check.expect(check.op().integer("rows") >= 0, "`rows` must not be negative");
  return types_of(check.op().regions.front().results);
}

Types infer_dot_fusion(Checker& check) {
  const Block& body = check.op().regions.front();
  const int64_t dense = check.op().integer("dense");
  check.expect(dense >= 0 && dense <= check.operand(0).rank(), "dense={} is out of range", dense);
  int dots = 0;
  for (const auto& op : body.ops) {
    if (op->code == OpCode::Dot) {
      ++dots;
      check.expect(op->operands[0] == body.arguments[0].get(),
                   "the dot's left operand must be the first argument");
    } else {
      check.expect(can_be_in_kernel(op->code), "cannot hold {}", name(op->code));
    }
  }
  check.expect(dots == 1 && body.results.size() == 1, "needs one dot and one result");
  return types_of(body.results);
}

Types infer_pack_nibbles(Checker& check) {
  Type type = check.operand(0);
  check.expect(type.dtype == DType::U8 && type.rank() > 0 && check.op().operands[0]->op == nullptr,
               "takes a parameter that is an array of bytes");
  check.equal(mod(type.shape.back(), kNibbleBlock), 0, "the last size modulo a block");
  type.shape.back() = floordiv(type.shape.back(), 2);
  return {type};
}

Types infer_chain(Checker& check) {
  const Block& body = check.op().regions.front();
  for (const auto& op : body.ops) {
    check.expect(is_matmul(op->code) || op->code == OpCode::Fusion || is_view(op->code),
                 "cannot hold {}", name(op->code));
  }
  return types_of(body.results);
}

}  // namespace

std::vector<OpInfo> control_rows() {
  using enum OpCode;
  using enum Category;
  return {
      row(While, "while", Other, at_least(0), infer_while, nullptr,
          {integer("independent", 0), optional(axes("cost"))}, Regions::Loop),
      row(Case, "case", Other, 1, infer_case, nullptr, {}, Regions::Branches),

      row(CustomCall, "custom_call", Other, at_least(0), infer_custom_call, nullptr,
          {unnamed(text("target")), optional(types("results")), optional(types("declared")),
           optional(text("config")), optional(axes("aliases")), integer("effects", 0)}),
      row(Assert, "assert", Other, at_least(1), infer_assert, nullptr, {unnamed(text("message"))}),

      row(DefineSize, "define_size", Other, 1, infer_define_size, nullptr, {size("symbol")}),
      row(CheckSize, "check_size", Other, 0, infer_check_size, nullptr,
          {unnamed(text("constraint")), optional(text("origin")), integer("guard", 0)}),
      row(Compact, "compact", Other, 1, infer_compact, nullptr, {size("count")}),
      row(Put, "put", Other, 1, infer_put, nullptr, {integer("cell"), integer("append", 0)}),
      row(Get, "get", Other, 0, infer_get, nullptr, {integer("cell"), types("type")}),

      row(Reshard, "reshard", Other, 1, infer_sharding, nullptr,
          {axes("parts"), optional(axes("tiles"))}),
      row(ToShard, "to_shard", Other, 1, infer_sharding, nullptr,
          {axes("parts"), optional(axes("tiles")), sizes("shape")}),
      row(FromShards, "from_shards", Other, 1, infer_sharding, nullptr,
          {axes("parts"), optional(axes("tiles")), sizes("shape")}),

      row(Fusion, "fusion", Other, at_least(0), infer_fusion, nullptr, {integer("rows")},
          Regions::Kernel),
      row(Stage, "stage", Other, 1, infer_same_type, map_elementwise),
      row(DotFusion, "dot_fusion", Other, at_least(1), infer_dot_fusion, nullptr,
          {integer("dense", 0)}, Regions::Kernel),
      row(PackNibbles, "pack_nibbles", Other, 1, infer_pack_nibbles, nullptr),
      row(Chain, "chain", Other, at_least(0), infer_chain, nullptr, {size("rows")},
          Regions::Kernel),
  };
}

}  // namespace pliant::ir::ops
