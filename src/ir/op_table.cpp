#include "ir/op_table.h"

#include <algorithm>

#include "ir/inference.h"
#include "support/error.h"

namespace pliant::ir {
namespace {

AttributeInfo integer(std::string_view name, std::optional<int64_t> usual = {}) {
  return {name, AttributeKind::Integer, usual};
}
AttributeInfo axes(std::string_view name) { return {name, AttributeKind::Axes}; }
AttributeInfo optional_axes(std::string_view name) { return {name, AttributeKind::Axes, 0}; }
AttributeInfo size(std::string_view name) { return {name, AttributeKind::Size}; }
AttributeInfo sizes(std::string_view name, std::optional<int64_t> usual = {}) {
  return {name, AttributeKind::Sizes, usual};
}
AttributeInfo unnamed(AttributeInfo attribute) {
  attribute.prints_name = false;
  return attribute;
}
AttributeInfo dtype() { return unnamed({"dtype", AttributeKind::DType}); }

using Infer = decltype(OpInfo::infer);

OpInfo elementwise(OpCode code, std::string_view name, int operands, TypeSet types, int cost,
                   Infer infer = infer_same_type, std::vector<AttributeInfo> attributes = {}) {
  return {.code = code,
          .name = name,
          .operands = operands,
          .types = types,
          .attributes = std::move(attributes),
          .category = Category::Elementwise,
          .cost = cost,
          .infer = infer};
}

OpInfo commutative(OpCode code, std::string_view name, TypeSet types, int cost,
                   Infer infer = infer_same_type) {
  OpInfo row = elementwise(code, name, 2, types, cost, infer);
  row.commutative = true;
  return row;
}

OpInfo view(OpCode code, std::string_view name, Infer infer,
            std::vector<AttributeInfo> attributes) {
  return {.code = code,
          .name = name,
          .operands = 1,
          .attributes = std::move(attributes),
          .category = Category::View,
          .infer = infer};
}

std::vector<OpInfo> make_table() {
  using enum OpCode;
  using enum TypeSet;
  return {
      {.code = Constant,
       .name = "constant",
       .attributes = {unnamed({"value", AttributeKind::Tensor})},
       .infer = infer_constant},
      {.code = SizeValue,
       .name = "size_value",
       .attributes = {dtype(), unnamed(size("value"))},
       .infer = infer_size_value},
      {.code = Iota,
       .name = "iota",
       .attributes = {dtype(), unnamed(sizes("shape")), integer("axis")},
       .infer = infer_iota},
      {.code = Empty,
       .name = "empty",
       .attributes = {unnamed({"type", AttributeKind::Types})},
       .infer = infer_empty},

      elementwise(Abs, "abs", 1, Number, 1, infer_part),
      elementwise(Neg, "neg", 1, Number, 1),
      elementwise(Sign, "sign", 1, Number, 3),
      elementwise(Not, "not", 1, Bits, 1),
      elementwise(Popcount, "popcount", 1, Integer, 8),
      elementwise(CountLeadingZeros, "count_leading_zeros", 1, Integer, 8),
      elementwise(Floor, "floor", 1, Float, 1),
      elementwise(Ceil, "ceil", 1, Float, 1),
      elementwise(RoundAway, "round_away", 1, Float, 4),
      elementwise(RoundEven, "round_even", 1, Float, 1),
      elementwise(IsFinite, "is_finite", 1, Float, 2, infer_predicate),
      elementwise(Sqrt, "sqrt", 1, Inexact, 10),
      elementwise(Rsqrt, "rsqrt", 1, Inexact, 18),
      elementwise(Cbrt, "cbrt", 1, Inexact, 40),
      elementwise(Exp, "exp", 1, Inexact, 15),
      elementwise(Expm1, "expm1", 1, Inexact, 20),
      elementwise(Log, "log", 1, Inexact, 22),
      elementwise(Log1p, "log1p", 1, Inexact, 30),
      elementwise(Logistic, "logistic", 1, Inexact, 24),
      elementwise(Tanh, "tanh", 1, Inexact, 22),
      elementwise(Erf, "erf", 1, Float, 24),
      elementwise(Erfc, "erfc", 1, Float, 40),
      elementwise(Sin, "sin", 1, Inexact, 25),
      elementwise(Cos, "cos", 1, Inexact, 25),
      elementwise(Tan, "tan", 1, Inexact, 35),
      commutative(Add, "add", Any, 1),
      elementwise(Sub, "sub", 2, Number, 1),
      commutative(Mul, "mul", Any, 1),
      elementwise(Div, "div", 2, Number, 8),
      elementwise(Rem, "rem", 2, Number, 20),
      elementwise(Pow, "pow", 2, Number, 60),
      elementwise(Atan2, "atan2", 2, Inexact, 40),
      commutative(Min, "min", Any, 2),
      commutative(Max, "max", Any, 2),
      commutative(And, "and", Bits, 1),
      commutative(Or, "or", Bits, 1),
      commutative(Xor, "xor", Bits, 1),
      elementwise(ShiftLeft, "shift_left", 2, Integer, 1),
      elementwise(ShiftRightLogical, "shift_right_logical", 2, Integer, 1),
      elementwise(ShiftRightArithmetic, "shift_right_arithmetic", 2, Integer, 1),
      commutative(Eq, "eq", Any, 1, infer_predicate),
      commutative(Ne, "ne", Any, 1, infer_predicate),
      elementwise(Lt, "lt", 2, Any, 1, infer_predicate),
      elementwise(Le, "le", 2, Any, 1, infer_predicate),
      elementwise(Select, "select", 3, Any, 1, infer_select),
      elementwise(Convert, "convert", 1, Any, 1, infer_convert, {dtype()}),
      elementwise(Bitcast, "bitcast", 1, Any, 0, infer_bitcast, {dtype()}),
      elementwise(OrderKey, "order_key", 1, Float, 3, infer_order_key),
      elementwise(Real, "real", 1, Pair, 0, infer_part),
      elementwise(Imag, "imag", 1, Pair, 0, infer_part),
      elementwise(Complex, "complex", 2, Float, 0, infer_complex),

      view(Broadcast, "broadcast", infer_broadcast,
           {unnamed(sizes("shape")), optional_axes("axes")}),
      view(Reshape, "reshape", infer_reshape, {unnamed(sizes("shape"))}),
      view(Transpose, "transpose", infer_transpose, {unnamed(axes("permutation"))}),
      view(Slice, "slice", infer_slice, {sizes("start"), sizes("shape"), sizes("strides", 1)}),
      view(Reverse, "reverse", infer_reverse, {axes("axes")}),
      view(Windows, "windows", infer_windows,
           {axes("axes"), sizes("window"), sizes("strides", 1), sizes("dilations", 1)}),
      view(Margin, "margin", infer_margin, {sizes("low"), sizes("high")}),

      {.code = Pad,
       .name = "pad",
       .operands = 2,
       .attributes = {sizes("low"), sizes("high"), sizes("interior", 0)},
       .infer = infer_pad},
      {.code = Concatenate,
       .name = "concatenate",
       .operands = 1,
       .variadic = true,
       .attributes = {integer("axis")},
       .infer = infer_concatenate},
      {.code = DynamicSlice,
       .name = "dynamic_slice",
       .operands = 1,
       .variadic = true,
       .attributes = {unnamed(sizes("shape"))},
       .infer = infer_dynamic_slice},
      {.code = DynamicUpdateSlice,
       .name = "dynamic_update_slice",
       .operands = 2,
       .variadic = true,
       .infer = infer_dynamic_update_slice},
      {.code = Load,
       .name = "load",
       .operands = 2,
       .variadic = true,
       .attributes = {unnamed(sizes("shape")), optional_axes("before"), optional_axes("beyond")},
       .infer = infer_load},
      {.code = Store,
       .name = "store",
       .operands = 3,
       .variadic = true,
       .attributes = {optional_axes("before"), optional_axes("beyond")},
       .infer = infer_store},
      {.code = Gather,
       .name = "gather",
       .operands = 2,
       .attributes = {optional_axes("offset_axes"), optional_axes("collapsed_axes"),
                      optional_axes("operand_batch_axes"), optional_axes("index_batch_axes"),
                      optional_axes("start_axes"), sizes("slice")},
       .infer = infer_gather},
      {.code = Scatter,
       .name = "scatter",
       .operands = 3,
       .variadic = true,
       .attributes = {optional_axes("window_axes"), optional_axes("inserted_axes"),
                      optional_axes("operand_batch_axes"), optional_axes("index_batch_axes"),
                      optional_axes("start_axes")},
       .regions = Regions::Combiner,
       .infer = infer_scatter},

      {.code = Dot,
       .name = "dot",
       .operands = 2,
       .attributes = {axes("lhs_labels"), axes("rhs_labels"), integer("rank")},
       .infer = infer_dot},
      {.code = Convolution,
       .name = "convolution",
       .operands = 2,
       .attributes = {sizes("strides"), sizes("low", 0), sizes("high", 0),
                      sizes("input_dilations", 1), sizes("filter_dilations", 1),
                      integer("feature_groups", 1), integer("batch_groups", 1)},
       .infer = infer_convolution},
      {.code = Reduce,
       .name = "reduce",
       .operands = 2,
       .variadic = true,
       .attributes = {axes("axes")},
       .regions = Regions::Combiner,
       .infer = infer_reduce},
      {.code = ReduceWindow,
       .name = "reduce_window",
       .operands = 2,
       .variadic = true,
       .attributes = {sizes("window"), sizes("strides", 1), sizes("low", 0), sizes("high", 0),
                      sizes("input_dilations", 1), sizes("window_dilations", 1)},
       .regions = Regions::Combiner,
       .infer = infer_reduce_window},
      {.code = Cumulative,
       .name = "cumulative",
       .operands = 2,
       .variadic = true,
       .attributes = {integer("axis"), integer("reverse", 0)},
       .regions = Regions::Combiner,
       .infer = infer_cumulative},

      {.code = Sort,
       .name = "sort",
       .operands = 1,
       .variadic = true,
       .attributes = {integer("axis")},
       .regions = Regions::Comparator,
       .infer = infer_sort},
      {.code = TopK,
       .name = "top_k",
       .operands = 1,
       .attributes = {size("count")},
       .infer = infer_top_k},
      {.code = ArgSort,
       .name = "arg_sort",
       .operands = 1,
       .variadic = true,
       .attributes = {size("count")},
       .regions = Regions::OptionalComparator,
       .infer = infer_arg_sort},

      {.code = While,
       .name = "while",
       .variadic = true,
       .attributes = {integer("independent", 0), optional_axes("cost")},
       .regions = Regions::Loop,
       .infer = infer_while},
      {.code = Case,
       .name = "case",
       .operands = 1,
       .regions = Regions::Branches,
       .infer = infer_case},

      {.code = CustomCall,
       .name = "custom_call",
       .variadic = true,
       .attributes = {unnamed({"target", AttributeKind::Text}),
                      {"results", AttributeKind::Types, 0},
                      {"declared", AttributeKind::Types, 0},
                      {"config", AttributeKind::Text, 0},
                      optional_axes("aliases"),
                      integer("effects", 0)},
       .infer = infer_custom_call},
      {.code = Assert,
       .name = "assert",
       .operands = 1,
       .variadic = true,
       .attributes = {unnamed({"message", AttributeKind::Text})},
       .infer = infer_assert},

      {.code = DefineSize,
       .name = "define_size",
       .operands = 1,
       .types = Integer,
       .attributes = {size("symbol")},
       .infer = infer_define_size},
      {.code = CheckSize,
       .name = "check_size",
       .attributes = {unnamed({"constraint", AttributeKind::Text}),
                      {"origin", AttributeKind::Text, 0},
                      integer("guard", 0)},
       .infer = infer_check_size},
      {.code = Compact,
       .name = "compact",
       .operands = 1,
       .attributes = {size("count")},
       .infer = infer_compact},
      {.code = Put,
       .name = "put",
       .operands = 1,
       .attributes = {integer("cell"), integer("append", 0)},
       .infer = infer_put},
      {.code = Get,
       .name = "get",
       .attributes = {integer("cell"), {"type", AttributeKind::Types}},
       .infer = infer_get},

      {.code = Reshard,
       .name = "reshard",
       .operands = 1,
       .attributes = {axes("parts"), optional_axes("tiles")},
       .infer = infer_sharding},
      {.code = ToShard,
       .name = "to_shard",
       .operands = 1,
       .attributes = {axes("parts"), optional_axes("tiles"), sizes("shape")},
       .infer = infer_sharding},
      {.code = FromShards,
       .name = "from_shards",
       .operands = 1,
       .attributes = {axes("parts"), optional_axes("tiles"), sizes("shape")},
       .infer = infer_sharding},

      {.code = Fusion,
       .name = "fusion",
       .variadic = true,
       .attributes = {integer("rows")},
       .regions = Regions::Kernel,
       .infer = infer_fusion},
      {.code = Stage, .name = "stage", .operands = 1, .infer = infer_same_type},
      {.code = Chain,
       .name = "chain",
       .variadic = true,
       .attributes = {size("rows")},
       .regions = Regions::Kernel,
       .infer = infer_chain},
  };
}

}  // namespace

bool contains(TypeSet set, DType dtype) {
  switch (set) {
    case TypeSet::Any:
      return true;
    case TypeSet::Number:
      return dtype != DType::Bool;
    case TypeSet::Inexact:
      return is_float(dtype) || is_complex(dtype);
    case TypeSet::Float:
      return is_float(dtype);
    case TypeSet::Pair:
      return is_complex(dtype);
    case TypeSet::Integer:
      return is_integer(dtype);
    case TypeSet::Bits:
      return is_integer(dtype) || dtype == DType::Bool;
  }
  internal_error("unknown set of types");
}

const std::vector<OpInfo>& op_table() {
  static const std::vector<OpInfo> table = make_table();
  return table;
}

std::string_view name(OpCode code) { return info(code).name; }

std::optional<OpCode> opcode_named(std::string_view name) {
  const auto row = std::ranges::find(op_table(), name, &OpInfo::name);
  return row == op_table().end() ? std::nullopt : std::optional(row->code);
}

bool is_elementwise(OpCode code) { return info(code).category == Category::Elementwise; }
bool can_be_in_kernel(OpCode code) {
  switch (code) {
    case OpCode::Constant:
    case OpCode::SizeValue:
    case OpCode::Iota:
    case OpCode::Pad:
    case OpCode::Concatenate:
    case OpCode::DynamicSlice:
    case OpCode::DynamicUpdateSlice:
    case OpCode::Load:
    case OpCode::Store:
    case OpCode::Gather:
    case OpCode::Scatter:
    case OpCode::Reduce:
    case OpCode::Cumulative:
      return true;
    default:
      return is_elementwise(code) || is_view(code);
  }
}

bool is_view(OpCode code) { return info(code).category == Category::View; }
bool is_commutative(OpCode code) { return info(code).commutative; }
int instruction_cost(OpCode code) { return info(code).cost; }

bool has_scalar_regions(OpCode code) {
  const Regions regions = info(code).regions;
  return regions == Regions::Combiner || regions == Regions::Comparator ||
         regions == Regions::OptionalComparator;
}

bool is_update(OpCode code) {
  return code == OpCode::DynamicUpdateSlice || code == OpCode::Store || code == OpCode::Scatter;
}

bool settles_sizes(OpCode code) { return code == OpCode::DefineSize || code == OpCode::CheckSize; }

bool has_effects(const Op& op) {
  if (op.code == OpCode::CustomCall) return op.integer("effects") != 0;
  if (settles_sizes(op.code) || op.code == OpCode::Put || op.code == OpCode::Get ||
      op.code == OpCode::Assert)
    return true;
  if (op.code != OpCode::While && op.code != OpCode::Case) return false;
  return std::ranges::any_of(op.regions, [](const Block& region) {
    return std::ranges::any_of(region.ops, [](const auto& inner) { return has_effects(*inner); });
  });
}

std::optional<Attribute> usual_attribute(const Op& op, size_t index) {
  const AttributeInfo& attribute = info(op.code).attributes[index];
  if (!attribute.usual) return std::nullopt;
  if (attribute.kind == AttributeKind::Integer) return Attribute(*attribute.usual);
  if (attribute.kind == AttributeKind::Axes) return Axes();
  if (attribute.kind == AttributeKind::Text) return std::string();
  if (attribute.kind == AttributeKind::Types) return Types();
  const Attribute& first = op.attributes.front();
  const Axes* listed = std::get_if<Axes>(&first);
  return Sizes(listed != nullptr ? listed->size() : std::get<Sizes>(first).size(),
               *attribute.usual);
}

std::vector<Type> region_arguments(const Op& op) {
  std::vector<Type> types;
  switch (info(op.code).regions) {
    case Regions::Combiner: {
      const size_t count = op.operands.size() / 2;
      for (size_t i = 0; i < 2 * count; ++i) types.push_back({op.operands[i % count]->dtype(), {}});
      break;
    }
    case Regions::Comparator:
    case Regions::OptionalComparator:
      for (const Value* operand : op.operands) types.insert(types.end(), 2, {operand->dtype(), {}});
      break;
    case Regions::Loop:
    case Regions::Kernel:
      for (const Value* operand : op.operands) types.push_back(operand->type);
      break;
    case Regions::None:
    case Regions::Branches:
      break;
  }
  return types;
}

}  // namespace pliant::ir
