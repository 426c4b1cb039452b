#include "import/mlir/text/attributes.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "import/mlir/text/dense.h"
#include "ir/element.h"
#include "support/error.h"

namespace pliant::importer::text {
namespace {

using mlir::Attribute;
using mlir::Type;

constexpr size_t kNone = std::string_view::npos;

/// The attributes that are written `#name<key = value, ...>`, and that a conversion reads.
constexpr auto kRecords = std::to_array<std::string_view>(
    {"stablehlo.channel_handle", "stablehlo.dot", "stablehlo.dot_algorithm", "stablehlo.gather",
     "stablehlo.output_operand_alias", "stablehlo.result_accuracy", "stablehlo.scatter"});

/// A number of the type `of`, or without one an i64 or an f64. A float may be written as its bits.
Attribute typed_number(std::string_view digits, const Type* of) {
  const std::optional<uint64_t> bits = integer_bits(digits);
  const bool is_typed = of != nullptr && of->kind == Type::Kind::Element;
  const DType dtype = is_typed ? of->dtype : (bits ? DType::I64 : DType::F64);
  if (!is_float(dtype)) return bits ? Attribute{static_cast<int64_t>(*bits), dtype} : Attribute();
  if (bits && digits.starts_with("0x")) {
    return {ir::Element::from_bits(dtype, *bits).as_real(), dtype};
  }
  double value = 0;
  const auto read = std::from_chars(digits.begin(), digits.end(), value);
  return read == std::from_chars_result{digits.end(), {}} ? Attribute{value, dtype} : Attribute();
}

/// A string's escapes resolved: `\n`, `\t`, `\"`, `\\` and two hexadecimal digits.
std::string unescape(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\') {
      plain += text[i];
    } else if (const auto code = integer_bits(fmt::format("0x{}", text.substr(++i, 2)))) {
      plain += static_cast<char>(*code);
      ++i;
    } else {
      plain += text[i] == 'n' ? '\n' : text[i] == 't' ? '\t' : text[i];
    }
  }
  return plain;
}

/// The place of the first `>` from `start` on that is not in a comment.
size_t end_of_elements(std::string_view source, size_t start) {
  size_t end = source.find('>', start);
  while (end != kNone) {
    const size_t slash = source.substr(0, end).find('/', start);
    if (slash == kNone) break;
    start = source.find('\n', slash);
    if (start > end) end = source.find('>', start);
  }
  return end;
}

/// How one of a convolution's three arrays names its axes.
struct ConvolutionLayout {
  std::string_view before;
  std::array<std::string_view, 2> letters;
  std::array<std::string_view, 2> attributes;
  std::string_view spatial_attribute;
};

constexpr auto kConvolutionLayouts = std::to_array<ConvolutionLayout>({
    {"",
     {"b", "f"},
     {"input_batch_dimension", "input_feature_dimension"},
     "input_spatial_dimensions"},
    {"x",
     {"i", "o"},
     {"kernel_input_feature_dimension", "kernel_output_feature_dimension"},
     "kernel_spatial_dimensions"},
    {"->",
     {"b", "f"},
     {"output_batch_dimension", "output_feature_dimension"},
     "output_spatial_dimensions"},
});

}  // namespace

/// Locations are used before their aliases are defined, so the definitions are found first.
AttributeReader::AttributeReader(Cursor& cursor, mlir::Module& module)
    : cursor_(cursor), module_(module) {
  const std::string_view source = cursor.source();
  for (size_t at = source.find_first_not_of(" \t\r\n"); at != kNone;
       at = source.find_first_not_of(" \t\r\n", source.find('\n', at))) {
    if (source[at] != '#' && source[at] != '!') continue;
    cursor_.seek(at);
    accept_alias_name();
  }
  cursor_.seek(0);
}

/// Reads `#name =` or `!name =`, and notes where the alias is defined.
bool AttributeReader::accept_alias_name() {
  const size_t start = cursor_.position();
  const std::string_view name =
      cursor_.source().substr(start, 1 + cursor_.name_after(cursor_.peek()).size());
  if (!cursor_.accept("=")) return false;
  aliases_.try_emplace(name, Alias{.position = cursor_.position()});
  return true;
}

AttributeReader::Alias* AttributeReader::accept_alias() {
  const char sigil = cursor_.peek();
  const size_t start = cursor_.position();
  const auto found =
      aliases_.find(cursor_.source().substr(start, 1 + cursor_.name_after(sigil).size()));
  if (found != aliases_.end()) return &found->second;
  cursor_.seek(start);
  return nullptr;
}

template <class Read>
auto AttributeReader::read_at(size_t position, Read read) {
  const size_t back = cursor_.position();
  cursor_.seek(position);
  auto result = read();
  cursor_.seek(back);
  return result;
}

bool AttributeReader::skip_definition() {
  if (cursor_.at("{-#")) {
    cursor_.skip_brackets();
    return true;
  }
  const char sigil = cursor_.peek();
  if (sigil != '#' && sigil != '!') return false;
  if (!accept_alias_name()) cursor_.fail_expecting("`=`");
  if (sigil == '!') {
    type();
  } else {
    attribute();
  }
  return true;
}

const Type* AttributeReader::type() {
  const mlir::Nesting nesting(depth_);
  if (cursor_.at("tensor<")) return tensor_type();
  if (cursor_.at("(")) {
    std::vector<const Type*> inputs = result_types();
    cursor_.expect("->");
    return module_.function_type(std::move(inputs), result_types());
  }
  if (cursor_.accept("tuple<")) {
    std::vector<const Type*> members;
    cursor_.list_until(">", [&] { members.push_back(type()); });
    return module_.tuple_type(std::move(members));
  }
  if (cursor_.accept("complex<")) {
    const std::string_view part = cursor_.word();
    cursor_.expect(">");
    return module_.element_type(fmt::format("complex<{}>", part));
  }
  const bool has_dialect = cursor_.at("!");
  if (Alias* alias = has_dialect ? accept_alias() : nullptr) {
    if (alias->type == nullptr) alias->type = read_at(alias->position, [&] { return type(); });
    return alias->type;
  }
  if (!has_dialect && cursor_.peek_word().empty()) cursor_.fail_expecting("a type");
  const std::string_view name = has_dialect ? cursor_.name_after('!') : cursor_.word();
  if (!cursor_.at("<")) return module_.element_type(name);
  cursor_.skip_brackets();
  return module_.unsupported_type(name);
}

const Type* AttributeReader::tensor_type() {
  // A module spells the same few types over and over.
  const std::string_view rest = cursor_.source().substr(cursor_.position());
  const std::string_view spelling = rest.substr(0, rest.find('>') + 1);
  if (const auto known = tensor_types_.find(spelling); known != tensor_types_.end()) {
    cursor_.seek(cursor_.position() + spelling.size());
    return known->second;
  }
  const size_t end = cursor_.position() + spelling.size();
  cursor_.expect("tensor<");
  const bool is_unranked = cursor_.accept("*x");
  std::vector<int64_t> dims;
  while (cursor_.at("?") || is_digit(cursor_.peek())) {
    dims.push_back(cursor_.accept("?") ? mlir::kDynamic : cursor_.integer());
    cursor_.expect("x");
  }
  const Type* element = type();
  if (cursor_.accept(",")) attribute();  // Upper bounds, which nothing needs.
  cursor_.expect(">");
  const Type* tensor = is_unranked ? module_.unsupported_type("tensor<*>")
                                   : module_.tensor_type(std::move(dims), element);
  if (cursor_.position() == end) tensor_types_[spelling] = tensor;
  return tensor;
}

std::vector<const Type*> AttributeReader::types() {
  std::vector<const Type*> list;
  do {
    list.push_back(type());
  } while (cursor_.accept(","));
  return list;
}

std::vector<const Type*> AttributeReader::result_types() {
  if (!cursor_.accept("(")) return {type()};
  std::vector<const Type*> list;
  cursor_.list_until(")", [&] { list.push_back(type()); });
  return list;
}

std::string_view AttributeReader::string() {
  const std::string_view text = cursor_.quoted();
  return text.find('\\') == kNone ? text : module_.keep(unescape(text));
}

std::string_view AttributeReader::symbol() {
  if (!cursor_.accept("@\"")) return cursor_.name_after('@');
  cursor_.seek(cursor_.position() - 1);
  return string();
}

const Attribute* AttributeReader::attribute() {
  const mlir::Nesting nesting(depth_);
  const char next = cursor_.peek();
  if (Alias* alias = next == '#' ? accept_alias() : nullptr) {
    if (alias->attribute == nullptr) {
      alias->attribute = read_at(alias->position, [&] { return attribute(); });
    }
    return alias->attribute;
  }
  if (cursor_.at("dense<") || cursor_.at("dense_resource<")) return elements().value;
  Attribute read;
  if (next == '#') {
    read = dialect_attribute();
  } else if (next == '"') {
    read.value = string();
  } else if (next == '@') {
    read.value = symbol();
  } else if (cursor_.accept("[")) {
    read.value = list_until("]");
  } else if (next == '{') {
    dictionary(read.value.emplace<mlir::Dictionary>());
  } else if (next == '(' || next == '!') {
    read.value = type();
  } else if (next == '-' || is_digit(next)) {
    const std::string_view digits = cursor_.number();
    read = typed_number(digits, cursor_.accept(":") ? type() : nullptr);
  } else {
    read = word_attribute();
  }
  return module_.add(std::move(read));
}

Attribute AttributeReader::word_attribute() {
  if (cursor_.at("tensor<") || cursor_.at("tuple<")) return {type()};
  if (cursor_.peek_word().empty()) cursor_.fail_expecting("an attribute");
  const std::string_view word = cursor_.word();
  if (word == "true" || word == "false") return {int64_t{word == "true" ? 1 : 0}, DType::Bool};
  if (word == "array") {
    cursor_.expect("<");
    const Type* of = type();
    cursor_.accept(":");
    return {list_until(">"), of->kind == Type::Kind::Element ? of->dtype : std::optional<DType>()};
  }
  if (!cursor_.at("<") && !cursor_.at("(")) return {word};
  cursor_.skip_brackets();
  if (cursor_.accept(":")) type();
  return {};
}

Attribute AttributeReader::dialect_attribute() {
  const std::string_view name = cursor_.name_after('#');
  const bool names_axes = name.starts_with("sdy.") || name == "stablehlo.replica_group_mesh_axes";
  if (names_axes && cursor_.at("<")) {  // Kept as text, for import/shardings.h.
    const size_t start = cursor_.position();
    cursor_.skip_brackets();
    return {cursor_.source().substr(start, cursor_.position() - start)};
  }
  mlir::Dictionary entries;
  // An enum: `#stablehlo<comparison_direction LT>`, or `#stablehlo.result_accuracy_mode<HIGHEST>`.
  if (name == "stablehlo" || name == "stablehlo.result_accuracy_mode") {
    cursor_.expect("<");
    if (name == "stablehlo") cursor_.word();
    const std::string_view value = cursor_.word();
    cursor_.expect(">");
    return {value};
  }
  if (name == "stablehlo.conv" && cursor_.accept("<")) {
    if (!cursor_.accept_word("raw")) convolution_axes(entries);
  } else if (std::ranges::count(kRecords, name) > 0) {
    cursor_.expect("<");
  } else {
    if (cursor_.at("<")) cursor_.skip_brackets();
    return {};
  }
  entries_until(">", entries);
  return {std::move(entries)};
}

AttributeReader::Elements AttributeReader::elements() {
  if (cursor_.accept_word("dense_resource")) return dense_resource();
  cursor_.expect_word("dense");
  return dense();
}

/// The type comes after the elements, but says how to read them.
AttributeReader::Elements AttributeReader::dense() {
  cursor_.expect("<");
  const size_t start = cursor_.position();
  const size_t end = end_of_elements(cursor_.source(), start);
  if (end == kNone) fail("a constant is not closed");
  cursor_.seek(end + 1);
  cursor_.expect(":");
  const Type* of = type();
  if (of->kind != Type::Kind::Tensor) return {module_.add({}), of};
  return read_at(start, [&] {
    const Attribute* value = module_.add(read_dense(cursor_, end - start, of));
    cursor_.expect(">");
    return Elements{value, of};
  });
}

AttributeReader::Elements AttributeReader::dense_resource() {
  constexpr size_t kAlignmentBytes = 4;
  cursor_.expect("<");
  const std::string_view key = cursor_.at("\"") ? cursor_.quoted() : cursor_.word();
  cursor_.expect(">");
  cursor_.expect(":");
  const Type* of = type();
  if (resources_.empty()) index_resources();
  const auto found = resources_.find(key);
  if (found == resources_.end()) fail("the module does not hold the resource `{}`", key);
  return {module_.add(mlir::dense_from_bytes(of, hex_bytes(found->second, kAlignmentBytes))), of};
}

/// Notes each `key: "string"` between `{-#` and `#-}`, at whatever depth.
void AttributeReader::index_resources() {
  const size_t start = cursor_.source().rfind("{-#");
  if (start == kNone) return;
  const size_t back = cursor_.position();
  cursor_.seek(start + 3);
  while (!cursor_.accept("#-}")) {
    if (cursor_.accept("{") || cursor_.accept("}") || cursor_.accept(",")) continue;
    const std::string_view key = cursor_.at("\"") ? cursor_.quoted() : cursor_.word();
    if (cursor_.accept(":") && cursor_.at("\"")) resources_[key] = cursor_.quoted();
  }
  cursor_.seek(back);
}

mlir::List AttributeReader::list_until(std::string_view close) {
  mlir::List items;
  cursor_.list_until(close, [&] { items.push_back(attribute()); });
  return items;
}

void AttributeReader::dictionary(mlir::Dictionary& entries) {
  cursor_.expect("{");
  entries_until("}", entries);
}

void AttributeReader::entries_until(std::string_view close, mlir::Dictionary& entries) {
  constexpr size_t kMaxDimensionNumbers = 16;
  cursor_.list_until(close, [&] {
    if (cursor_.at(close)) return;  // StableHLO allows a last comma.
    const std::string_view name = cursor_.at("\"") ? cursor_.quoted() : cursor_.word();
    const Attribute* value = cursor_.accept("=") ? attribute() : module_.add({});
    const auto* parts = mlir::get_if<mlir::Dictionary>(value);
    const bool is_spread = name.ends_with("dimension_numbers") || name == "algorithm";
    if (parts != nullptr && is_spread && parts->size() <= kMaxDimensionNumbers) {
      entries.insert(entries.end(), parts->begin(), parts->end());
    } else {
      entries.push_back({name, value});
    }
  });
}

void AttributeReader::convolution_axes(mlir::Dictionary& entries) {
  for (const ConvolutionLayout& layout : kConvolutionLayouts) {
    if (!layout.before.empty()) cursor_.expect(layout.before);
    cursor_.expect("[");
    std::map<int64_t, const Attribute*> spatial;
    int64_t axis = 0;
    cursor_.list_until("]", [&] {
      const Attribute* place = module_.add({axis++});
      for (const size_t i : {0, 1}) {
        if (cursor_.accept_word(layout.letters[i])) {
          entries.push_back({layout.attributes[i], place});
          return;
        }
      }
      spatial[cursor_.integer()] = place;
    });
    mlir::List places;
    for (const auto& [number, place] : spatial) places.push_back(place);
    entries.push_back({layout.spatial_attribute, module_.add({std::move(places)})});
  }
}

ir::Location AttributeReader::optional_location() {
  if (!cursor_.accept_word("loc")) return nullptr;
  cursor_.expect("(");
  ir::Location frame = location();
  cursor_.expect(")");
  return frame;
}

ir::Location AttributeReader::location() {
  const mlir::Nesting nesting(depth_);
  ir::Location frame;
  // Of the locations within another, the first that has a frame counts.
  const auto inner = [&] {
    if (frame == nullptr) {
      frame = location();
    } else if (cursor_.at("#")) {
      cursor_.name_after('#');
    } else {
      location();
    }
  };
  if (cursor_.at("#")) {
    Alias* alias = accept_alias();
    if (alias == nullptr) {
      cursor_.name_after('#');
      return nullptr;
    }
    if (!alias->frame) alias->frame = read_at(alias->position, [&] { return optional_location(); });
    return *alias->frame;
  }
  if (cursor_.accept_word("callsite")) {
    cursor_.expect("(");
    inner();
    cursor_.expect_word("at");
    inner();
    cursor_.expect(")");
  } else if (cursor_.accept_word("fused")) {
    if (cursor_.at("<")) cursor_.skip_brackets();
    cursor_.expect("[");
    cursor_.list_until("]", inner);
  } else if (!cursor_.accept_word("unknown")) {
    const std::string_view name = string();
    if (cursor_.accept("(")) {
      inner();
      cursor_.expect(")");
    } else if (cursor_.accept(":")) {
      frame = mlir::frame_location(name, cursor_.integer());
      // The column, and the end of a range.
      while (cursor_.accept(":") || cursor_.accept_word("to")) {
        if (!cursor_.at(":")) cursor_.integer();
      }
    }
  }
  return frame;
}

}  // namespace pliant::importer::text
