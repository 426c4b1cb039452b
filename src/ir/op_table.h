#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/ir.h"

namespace pliant::ir {

class Checker;
struct AxisMap;

/// The element types that an op's first operand may have.
enum class TypeSet : uint8_t {
  Any,
  Number,   ///< all but Bool
  Inexact,  ///< floats and complex numbers
  Float,
  Pair,  ///< complex numbers
  Integer,
  Bits,  ///< integers and Bool
};
bool contains(TypeSet set, DType dtype);

/// In the order of `Attribute`'s alternatives.
enum class AttributeKind : uint8_t { Integer, Axes, Size, Sizes, DType, Tensor, Text, Types };

struct AttributeInfo {
  std::string_view name;
  AttributeKind kind = AttributeKind::Integer;
  /// The default, if text may leave the attribute out. An integer has this value. Axes, Text and
  /// Types are empty. Sizes all have this value, and are as many as the entries of the op's first
  /// attribute.
  std::optional<int64_t> usual;
  bool prints_name = true;
};

enum class Regions : uint8_t {
  None,
  Combiner,            ///< one scalar region `(a0, a1, ..., b0, b1, ...)`
  Comparator,          ///< one scalar region `(a0, b0, a1, b1, ...)`
  OptionalComparator,  ///< a Comparator or none
  Loop,                ///< two that take the operands
  Branches,            ///< one or more that take nothing
  Kernel,              ///< one that takes the operands and is closed
};

/// How a kernel computes an element of the op.
enum class Category : uint8_t {
  Elementwise,  ///< from the elements of its operands at the same index
  View,         ///< as one element of its operand, found from the index alone
  Lookup,       ///< as an element of its first operand, at an index that the other operands give
  Update,       ///< each result is the operand of its position, with some elements replaced
  Fusible,      ///< by a rule of the op's own
  Other,        ///< no kernel holds such an op
};

/// How many operands an op takes.
struct Arity {
  Arity(int count, bool is_least = false)
      : count(count), is_least(is_least) {}  // NOLINT(google-explicit-constructor)

  int count;
  bool is_least;
};

using InferRule = Types (*)(Checker&);
using MapRule = AxisMap (*)(const Op&, const shape::Facts&);

/// An op's row in the table, which drives parsing, printing, checking and what passes know of the
/// op. The rows and their rules are in the folder `ops`.
struct OpInfo {
  OpCode code;
  std::string_view name;
  Category category;
  Arity operands;
  InferRule infer;
  MapRule map;  ///< may be null
  std::vector<AttributeInfo> attributes;
  Regions regions = Regions::None;
  // For an elementwise op.
  TypeSet types = TypeSet::Any;
  bool commutative = false;
  int cost = 0;
};

/// Every row, in the order of `OpCode`.
const std::vector<OpInfo>& op_table();
inline const OpInfo& info(OpCode code) { return op_table()[static_cast<size_t>(code)]; }

std::string_view name(OpCode code);
std::optional<OpCode> opcode_named(std::string_view name);

// The traits of an op.
bool is_elementwise(OpCode code);
bool is_view(OpCode code);
inline bool is_view(const Value* value) { return value->op != nullptr && is_view(value->op->code); }
bool is_lookup(OpCode code);
bool is_update(OpCode code);
bool can_be_in_kernel(OpCode code);
bool is_commutative(OpCode code);
bool has_scalar_regions(OpCode code);
inline bool is_control_flow(OpCode code) { return code == OpCode::While || code == OpCode::Case; }
/// Whether the op's region takes all that it uses as arguments, and runs once.
inline bool is_group(OpCode code) {
  return code == OpCode::Fusion || code == OpCode::DotFusion || code == OpCode::Chain;
}
inline bool is_matmul(OpCode code) { return code == OpCode::Dot || code == OpCode::DotFusion; }
/// Whether the op defines or checks a size, so that no later op may move before it.
bool settles_sizes(OpCode code);
/// Whether the op, or one in its regions, settles sizes, uses a cell, or is an Assert or a
/// CustomCall with effects. No pass may drop, merge, repeat or reorder such ops.
bool has_effects(const Op& op);
/// Roughly the vector instructions that an elementwise op takes: 1 for Add, about 15 for Exp.
int instruction_cost(OpCode code);

/// The default of the attribute at `index`, given those before it, if it has one.
std::optional<Attribute> usual_attribute(const Op& op, size_t index);

/// The types that each region of the op takes, given its operands.
std::vector<Type> region_arguments(const Op& op);

/// The types of an op's results, and what its sizes must satisfy for it to be valid and to stay
/// within its operands.
struct Inference {
  std::vector<Type> types;
  std::vector<shape::Constraint> obligations;
};

/// Checks all of an op that does not depend on the values of sizes, and throws a UserError that
/// says what is wrong. Does not read `op.results`. The types are simplified with `facts`.
Inference infer(const Op& op, const shape::Facts& facts);

}  // namespace pliant::ir
