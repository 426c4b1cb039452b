// A module of PTX as it is written. No name is resolved yet, and no instruction has a meaning.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ptx/types.h"

namespace emulator::ptx {

struct Literal {
  uint64_t bits = 0;
  /// An integer has none.
  std::optional<FloatFormat> format;

  /// The bits that stand for this literal where a value of `type` is expected.
  uint64_t as(const Type& type) const {
    if (!format || !type.is_float() || type.format.sign() == format->sign()) return bits;
    return to_bits(type.format, to_double(*format, bits));
  }
};

/// One of `%r1`, `!%p1`, `table+8` and `0f3F800000`.
struct Term {
  /// Empty for a literal.
  std::string name;
  /// Beside a name, this is the offset from it.
  Literal literal;
  bool negated = false;
};

struct Operand {
  /// These are written `a`, `a|b`, `{a, b}`, `[a]` and `(a, b)`.
  enum class Form { Single, Pair, Vector, Address, List };

  Form form = Form::Single;
  std::vector<Term> terms;
};

struct Instruction {
  int line = 0;
  std::string text;
  std::optional<Term> guard;
  /// With its modifiers, as in `ld.global.f32`.
  std::string opcode;
  std::vector<Operand> operands;
};

struct Variable {
  std::string name;
  Space space = Space::Global;
  Type type = {};
  uint64_t bytes = 0, alignment = 0;
  bool is_external = false;
  std::vector<Literal> initial_values;
};

/// Either one register, or with a count, `%r<3>` for `%r0`, `%r1` and `%r2`.
struct Registers {
  std::string name;
  Type type = {};
  std::optional<uint64_t> count;
};

struct Label {
  std::string name;
};

/// The table of an indexed branch.
struct BranchTargets {
  std::string name;
  std::vector<std::string> labels;
};

/// What stands between a pair of braces.
struct Scope {
  std::vector<Registers> registers;
  std::vector<Variable> variables;
  std::vector<BranchTargets> tables;
  std::vector<std::variant<Instruction, Label, Scope>> statements;
};

struct Function {
  std::string name;
  bool is_kernel = false;
  std::vector<Variable> results, parameters;
  /// What `.maxntid` and `.reqntid` say.
  std::optional<std::array<uint32_t, 3>> largest_block, required_block;
  Scope body;
};

struct Module {
  /// PTX 7.8 for `sm_80` has 78 and 80.
  int version = 0, target = 0;
  /// That of the text, by which a trace names the module.
  uint64_t hash = 0;
  std::vector<Variable> variables;
  /// Only those that have a body.
  std::vector<Function> functions;
};

}  // namespace emulator::ptx
