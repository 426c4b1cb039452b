#include "ptx/parser.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "ptx/lexer.h"
#include "support/error.h"

namespace emulator::ptx {
namespace {

using Kind = Token::Kind;

template <class Number, class... Base>
std::optional<Number> read_whole(std::string_view text, Base... base) {
  Number value{};
  const auto result = std::from_chars(text.begin(), text.end(), value, base...);
  if (result.ec != std::errc() || result.ptr != text.end()) return std::nullopt;
  return value;
}

std::optional<Literal> read_literal(std::string_view text) {
  const auto digits = [&](size_t prefix, int base, std::optional<FloatFormat> format = {}) {
    const auto bits = read_whole<uint64_t>(text.substr(prefix), base);
    return bits ? std::optional(Literal{*bits, format}) : std::nullopt;
  };
  if (text.ends_with('U')) text.remove_suffix(1);
  const char marker = text.size() > 2 && text[0] == '0' ? text[1] : ' ';
  if (marker == 'f' || marker == 'F') return digits(2, 16, kF32);
  if (marker == 'd' || marker == 'D') return digits(2, 16, kF64);
  if (marker == 'x' || marker == 'X') return digits(2, 16);
  if (marker == 'b' || marker == 'B') return digits(2, 2);
  if (text.find_first_of(".eE") == text.npos) return digits(0, text[0] == '0' ? 8 : 10);
  const auto value = read_whole<double>(text);
  return value ? std::optional(Literal{std::bit_cast<uint64_t>(*value), kF64}) : std::nullopt;
}

/// The text from one token to another, on one line and with single spaces.
std::string text_between(const Token& first, const Token& last) {
  std::string text;
  for (const Token* token = &first; token <= &last; ++token) {
    if (token != &first && token[-1].text.end() != token->text.begin()) text += ' ';
    text += token->text;
  }
  return text;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  Module module() {
    Module result;
    header(result);
    while (peek().kind != Kind::End) {
      if (skip_annotation()) continue;
      const bool is_external = accept(".extern");
      if (!accept(".visible")) accept(".weak");
      if (peek().text == ".entry" || peek().text == ".func") {
        if (auto defined = function()) result.functions.push_back(std::move(*defined));
      } else {
        result.variables.push_back(variable());
        result.variables.back().is_external = is_external;
        expect(";");
      }
    }
    return result;
  }

 private:
  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    const Token& token = peek();
    if (token.kind == Kind::Directive) {
      fail(CUDA_ERROR_INVALID_PTX, "line {}: the directive `{}` is not emulated here; expected {}",
           token.line, token.text, wanted);
    }
    fail(CUDA_ERROR_INVALID_PTX, "line {}: expected {}, but found {}", token.line, wanted,
         token.kind == Kind::End ? "the end" : fmt::format("`{}`", token.text));
  }

  bool accept(std::string_view text) {
    if (peek().text != text) return false;
    ++position_;
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text)) unexpected(fmt::format("`{}`", text));
  }

  /// Calls `item` for each entry of a list with commas, up to the token that closes it.
  template <class Item>
  void list_until(std::string_view closing, const Item& item) {
    if (accept(closing)) return;
    do {
      item();
    } while (accept(","));
    expect(closing);
  }

  /// Takes a directive that `find` knows, such as a type or a state space.
  template <class T>
  T directive(std::optional<T> (*find)(std::string_view), std::string_view wanted) {
    const auto found = peek().kind == Kind::Directive ? find(peek().text.substr(1)) : std::nullopt;
    if (!found) unexpected(wanted);
    ++position_;
    return *found;
  }

  std::string name() {
    if (peek().kind != Kind::Word) unexpected("a name");
    return std::string(tokens_[position_++].text);
  }

  Literal literal() {
    const bool negative = accept("-");
    auto value = peek().kind == Kind::Number ? read_literal(peek().text) : std::nullopt;
    if (!value) unexpected("a number");
    ++position_;
    if (negative) value->bits = value->format ? value->bits ^ value->format->sign() : -value->bits;
    return *value;
  }

  uint64_t integer() { return literal().bits; }

  void header(Module& module) {
    expect(".version");
    module.version = std::lround(10 * to_double(kF64, literal().bits));
    expect(".target");
    const std::string_view target = peek().text;
    const auto number =
        target.starts_with("sm_") ? read_whole<int>(target.substr(3)) : std::nullopt;
    if (!number) unexpected("a target such as `sm_80`");
    module.target = *number;
    ++position_;
    expect(".address_size");
    expect("64");
  }

  /// Skips a directive that only serves a debugger or an optimiser.
  bool skip_annotation() {
    if (accept(".pragma")) {
      list_until(";", [&] {
        if (peek().kind != Kind::String) unexpected("a string");
        ++position_;
      });
      return true;
    }
    if (peek().text != ".loc" && peek().text != ".file") return false;
    for (const int line = peek().line; peek().line == line && peek().kind != Kind::End;) {
      ++position_;
    }
    return true;
  }

  Variable variable() {
    Variable result;
    result.space = directive(find_space, "a state space");
    if (accept(".align")) result.alignment = integer();
    result.type = directive(find_type, "a type");
    result.alignment = std::max<uint64_t>({result.alignment, 1, uint64_t(result.type.bytes())});
    if (accept(".ptr")) {
      // These describe what a parameter points to, and not the parameter.
      if (peek().kind == Kind::Directive && peek().text != ".align") {
        directive(find_space, "a state space");
      }
      if (accept(".align")) integer();
    }
    result.name = name();
    uint64_t count = 1;
    while (accept("[")) {
      count *= peek().text == "]" ? 0 : integer();
      expect("]");
    }
    if (accept("=")) {
      const auto value = [&] { result.initial_values.push_back(literal()); };
      accept("{") ? list_until("}", value) : value();
    }
    result.bytes = std::max(count, result.initial_values.size()) * result.type.bytes();
    return result;
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> result;
    if (accept("(")) list_until(")", [&] { result.push_back(variable()); });
    return result;
  }

  std::array<uint32_t, 3> block_shape() {
    std::array<uint32_t, 3> shape = {1, 1, 1};
    for (uint32_t& extent : shape) {
      extent = integer();
      if (!accept(",")) break;
    }
    return shape;
  }

  /// Gives nothing for a declaration without a body.
  std::optional<Function> function() {
    Function result;
    result.is_kernel = accept(".entry");
    if (accept(".func")) result.results = parameters();
    result.name = name();
    result.parameters = parameters();
    while (peek().text != "{") {
      if (accept(";")) return std::nullopt;
      if (accept(".maxntid")) {
        result.largest_block = block_shape();
      } else if (accept(".reqntid")) {
        result.required_block = block_shape();
      } else if (accept(".minnctapersm") || accept(".maxnreg")) {
        integer();
      } else if (!accept(".noreturn") && !skip_annotation()) {
        unexpected("a body");
      }
    }
    result.body = scope();
    return result;
  }

  Scope scope() {
    Scope result;
    expect("{");
    while (!accept("}")) {
      if (skip_annotation()) continue;
      if (peek().text == "{") {
        result.statements.emplace_back(scope());
      } else if (accept(".reg")) {
        registers(result);
      } else if (peek().kind == Kind::Directive) {
        result.variables.push_back(variable());
        expect(";");
      } else if (peek(1).text == ":") {
        label(result);
      } else {
        result.statements.emplace_back(instruction());
      }
    }
    return result;
  }

  void registers(Scope& scope) {
    const Type type = directive(find_type, "a type");
    list_until(";", [&] {
      Registers& declared = scope.registers.emplace_back(Registers{name(), type});
      if (accept("<")) {
        declared.count = integer();
        expect(">");
      }
    });
  }

  void label(Scope& scope) {
    const std::string own_name = name();
    expect(":");
    if (accept(".branchtargets")) {
      BranchTargets& table = scope.tables.emplace_back(BranchTargets{own_name});
      list_until(";", [&] { table.labels.push_back(name()); });
    } else {
      scope.statements.emplace_back(Label{own_name});
    }
  }

  Instruction instruction() {
    const Token& first = peek();
    Instruction result{.line = first.line};
    if (accept("@")) result.guard = term();
    result.opcode = name();
    list_until(";", [&] { result.operands.push_back(operand()); });
    result.text = text_between(first, tokens_[position_ - 2]);
    return result;
  }

  Operand operand() {
    Operand result;
    const auto add_term = [&] { result.terms.push_back(term()); };
    if (accept("{")) {
      result.form = Operand::Form::Vector;
      list_until("}", add_term);
    } else if (accept("(")) {
      result.form = Operand::Form::List;
      list_until(")", add_term);
    } else if (accept("[")) {
      result.form = Operand::Form::Address;
      add_term();
      expect("]");
    } else {
      add_term();
      if (accept("|")) {
        result.form = Operand::Form::Pair;
        add_term();
      }
    }
    return result;
  }

  Term term() {
    Term result{.negated = accept("!")};
    if (peek().kind == Kind::Word) result.name = name();
    if (result.name.empty() || accept("+")) result.literal = literal();
    return result;
  }

  std::vector<Token> tokens_;
  size_t position_ = 0;
};

}  // namespace

Module parse(std::string_view text) {
  Module module = Parser(text).module();
  module.hash = std::hash<std::string_view>()(text);
  return module;
}

}  // namespace emulator::ptx
