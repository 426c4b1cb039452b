#include "ir/op_table.h"

#include <algorithm>

#include "ir/ops/rows.h"
#include "support/error.h"

namespace pliant::ir {
namespace {

void check_operands_and_attributes(const Checker& check, const OpInfo& row) {
  const Op& op = check.op();
  const auto count = std::ssize(op.operands);
  const auto [wanted, is_least] = row.operands;
  check.expect(is_least ? count >= wanted : count == wanted, "takes {}{} operands, not {}",
               is_least ? "at least " : "", wanted, count);
  if (count > 0 && !contains(row.types, check.operand(0).dtype)) {
    fail(ErrorKind::Type, "{}: is not defined on {}", row.name, name(check.operand(0).dtype));
  }
  check.expect(op.attributes.size() == row.attributes.size(), "takes {} attributes, not {}",
               row.attributes.size(), op.attributes.size());
  for (size_t i = 0; i < op.attributes.size(); ++i) {
    check.expect(op.attributes[i].index() == static_cast<size_t>(row.attributes[i].kind),
                 "`{}` is the wrong kind of attribute", row.attributes[i].name);
  }
}

bool is_region_count(Regions regions, size_t count) {
  switch (regions) {
    case Regions::None:
      return count == 0;
    case Regions::OptionalComparator:
      return count <= 1;
    case Regions::Loop:
      return count == 2;
    case Regions::Branches:
      return count >= 1;
    default:
      return count == 1;
  }
}

void check_regions(Checker& check, Regions kind) {
  const std::vector<Block>& regions = check.op().regions;
  check.expect(is_region_count(kind, regions.size()), "cannot have {} regions", regions.size());
  if (regions.empty()) return;
  const Types arguments = region_arguments(check.op());
  for (const Block& region : regions) {
    check.same_types(ops::types_of(region.arguments), arguments, "a region's arguments");
  }
  const Types results = ops::types_of(regions.front().results);
  if (kind == Regions::Combiner) {
    check.same_types(results, std::span(arguments).first(arguments.size() / 2),
                     "the combiner's results");
  } else if (kind != Regions::Branches && kind != Regions::Kernel) {
    check.same_types(results, Types{{DType::Bool, {}}}, "the results of a condition");
  }
}

std::vector<OpInfo> make_table() {
  using namespace ops;
  std::vector<OpInfo> table;
  for (const auto rows : {elementwise_rows, view_rows, movement_rows, combining_rows, control_rows})
    table = join(std::move(table), rows());
  return table;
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
bool can_be_in_kernel(OpCode code) { return info(code).category != Category::Other; }
bool is_view(OpCode code) { return info(code).category == Category::View; }
bool is_lookup(OpCode code) { return info(code).category == Category::Lookup; }
bool is_update(OpCode code) { return info(code).category == Category::Update; }
bool is_commutative(OpCode code) { return info(code).commutative; }
int instruction_cost(OpCode code) { return info(code).cost; }

bool has_scalar_regions(OpCode code) {
  const Regions regions = info(code).regions;
  return regions == Regions::Combiner || regions == Regions::Comparator ||
         regions == Regions::OptionalComparator;
}

bool settles_sizes(OpCode code) { return code == OpCode::DefineSize || code == OpCode::CheckSize; }

bool has_effects(const Op& op) {
  if (op.code == OpCode::CustomCall) return op.integer("effects") != 0;
  if (settles_sizes(op.code) || op.code == OpCode::Put || op.code == OpCode::Get ||
      op.code == OpCode::Assert)
    return true;
  if (!is_control_flow(op.code)) return false;
  return std::ranges::any_of(op.regions, [](const Block& region) {
    return std::ranges::any_of(region.ops, [](const auto& inner) { return has_effects(*inner); });
  });
}

std::optional<Attribute> usual_attribute(const Op& op, size_t index) {
  const AttributeInfo& attribute = info(op.code).attributes[index];
  if (!attribute.usual) return std::nullopt;
  if (attribute.kind == AttributeKind::Integer) return Attribute(*attribute.usual);
  if (attribute.kind == AttributeKind::Size) return Size(*attribute.usual);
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

Inference infer(const Op& op, const shape::Facts& facts) {
  const OpInfo& row = info(op.code);
  Checker check(op, facts);
  check_operands_and_attributes(check, row);
  check_regions(check, row.regions);
  Types types = row.infer(check);
  for (Type& type : types) {
    for (Size& size : type.shape) {
      if (!size.is_constant()) size = facts.simplify(size);
    }
  }
  return {std::move(types), check.take_obligations()};
}

}  // namespace pliant::ir
