#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <iterator>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/element.h"
#include "ir/op_table.h"
#include "ir/text.h"
#include "support/overloaded.h"

namespace pliant::ir {
namespace {

std::string in_quotes(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

/// The name itself if it is an identifier, and else in quotes.
std::string spell(std::string_view name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (!name.empty() && std::ranges::all_of(name, is_plain)) return std::string(name);
  return in_quotes(name);
}

/// The op of a region that is only `(a, b) -> op(a, b)`, which is printed as the op's name.
const Op* as_binary_op(const Block& region) {
  if (region.arguments.size() != 2 || region.ops.size() != 1) return nullptr;
  const Op& op = *region.ops.front();
  const bool is_plain = is_elementwise(op.code) && region.results == Values{op.result()} &&
                        op.operands == Values{region.arguments[0].get(), region.arguments[1].get()};
  return is_plain ? &op : nullptr;
}

class Printer {
 public:
  std::string print(const Function& function) && {
    write("func @{}(", spell(function.name));
    std::unordered_set<std::string_view> taken;
    for (size_t i = 0; i < function.body.arguments.size(); ++i) {
      const Value& argument = *function.body.arguments[i];
      const shape::Parameter& parameter = function.parameters.at(i);
      const bool is_number = parameter.name.find_first_not_of("0123456789") == std::string::npos;
      if (!is_number && taken.insert(parameter.name).second)
        names_[&argument] = spell(parameter.name);
      const bool is_stored = argument.dtype() != parameter.type.dtype;
      write("{}%{}: {}", i == 0 ? "" : ", ", name_of(&argument),
            to_string(is_stored ? memory_form(parameter.type) : parameter.type));
      if (is_stored) write(" as {}", name(parameter.type.dtype));
      if (parameter.value) write(" = {}", *parameter.value);
      if (parameter.aliasing != shape::Aliasing::None) {
        constexpr std::array kWords = {"", "donor", "donated", "updated", "shared"};
        write(" {}", kWords.at(static_cast<size_t>(parameter.aliasing)));
        if (parameter.holds_result()) write("={}", parameter.result);
      }
    }
    text_ += ')';
    if (!function.result_dtypes.empty()) text_ += " -> ";
    print_list(function.result_dtypes, [&](DType dtype) { text_ += name(dtype); });
    for (size_t i = 0; i < function.requirements.size(); ++i) {
      write("{} {}", i == 0 ? " where" : ",", to_string(function.requirements[i].constraint));
    }
    print_body(function.body, 0);
    return std::move(text_) + '\n';
  }

  std::string print(const Op& group, const Block& region) && {
    print_region(group, region, 0);
    return std::move(text_);
  }

 private:
  template <class... Args>
  void write(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }

  /// A value is numbered when it first appears.
  const std::string& name_of(const Value* value) {
    const auto [entry, is_new] = names_.try_emplace(value);
    if (is_new) entry->second = fmt::to_string(next_number_++);
    return entry->second;
  }

  template <class Range, class Print>
  void print_list(const Range& items, const Print& print_item) {
    std::string_view separator;
    for (const auto& item : items) {
      text_ += std::exchange(separator, ", ");
      print_item(item);
    }
  }

  void print_uses(const Values& values) {
    if (!values.empty()) text_ += ' ';
    print_list(values, [&](const Value* value) { write("%{}", name_of(value)); });
  }

  void print_body(const Block& block, int indent) {
    text_ += " {\n";
    for (const auto& op : block.ops) print_op(*op, indent + 2);
    text_.append(indent + 2, ' ') += "return";
    print_uses(block.results);
    (text_ += '\n').append(indent, ' ') += '}';
  }

  void print_op(const Op& op, int indent) {
    text_.append(indent, ' ');
    print_list(op.results, [&](const auto& result) { write("%{}", name_of(result.get())); });
    write("{}{}", op.results.empty() ? "" : " = ", name(op.code));
    print_uses(op.operands);
    for (size_t i = 0; i < op.attributes.size(); ++i) {
      if (op.attributes[i] == usual_attribute(op, i)) continue;
      const AttributeInfo& attribute = info(op.code).attributes[i];
      text_ += ' ';
      if (attribute.prints_name) write("{}=", attribute.name);
      print_attribute(op.attributes[i]);
    }
    for (const Block& region : op.regions) print_region(op, region, indent);
    if (op.code != OpCode::Constant && !op.results.empty()) {
      text_ += " : ";
      print_list(op.results, [&](const auto& result) { text_ += to_string(result->type); });
    }
    text_ += '\n';
  }

  void print_region(const Op& owner, const Block& region, int indent) {
    if (const Op* op = as_binary_op(region); op != nullptr && has_scalar_regions(owner.code)) {
      write(" {}", name(op->code));
      return;
    }
    if (!region.arguments.empty()) {
      text_ += " (";
      print_list(region.arguments, [&](const auto& argument) {
        write("%{}: {}", name_of(argument.get()), to_string(argument->type));
      });
      text_ += ')';
    }
    print_body(region, indent);
  }

  void print_attribute(const Attribute& attribute) {
    std::visit(Overloaded{
                   [&](int64_t value) { write("{}", value); },
                   [&](const Size& size) { text_ += to_string(size); },
                   [&](DType dtype) { text_ += name(dtype); },
                   [&](const Tensor& tensor) { print_tensor(tensor); },
                   [&](const std::string& text) { text_ += in_quotes(text); },
                   [&](const Types& types) {
                     text_ += '(';
                     print_list(types, [&](const Type& type) { text_ += to_string(type); });
                     text_ += ')';
                   },
                   [&](const auto& list) { write("[{}]", fmt::join(list, ", ")); },
               },
               attribute);
  }

  void print_tensor(const Tensor& tensor) {
    if (tensor.dims.empty() && !is_complex(tensor.dtype)) {
      write("{} {}", name(tensor.dtype), to_string(load(tensor)));
      return;
    }
    write("{}[{}] [", name(tensor.dtype), fmt::join(tensor.dims, ", "));
    const int64_t count = tensor.element_count() * (is_complex(tensor.dtype) ? 2 : 1);
    for (int64_t i = 0; i < count; ++i)
      write("{}{}", i == 0 ? "" : ", ", to_string(load(tensor, i)));
    text_ += ']';
  }

  std::string text_;
  std::unordered_map<const Value*, std::string> names_;
  int64_t next_number_ = 0;
};

}  // namespace

std::string print(const Function& function) { return Printer().print(function); }

std::string print(const Op& group, const Block& region) { return Printer().print(group, region); }

}  // namespace pliant::ir
