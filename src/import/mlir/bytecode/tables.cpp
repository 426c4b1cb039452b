#include "import/mlir/bytecode/tables.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "ir/element.h"

namespace pliant::importer::bytecode {
namespace {

using mlir::Attribute;
using mlir::Type;

/// The codes of MLIR's BuiltinDialectBytecode.td.
enum class BuiltinAttribute : uint64_t {
  Array = 0,
  Dictionary = 1,
  String = 2,
  FlatSymbol = 4,
  Integer = 8,
  Float = 9,
  CallSite = 10,
  FileLine = 11,
  Fused = 12,
  FusedWithMetadata = 13,
  Name = 14,
  Dense = 18,
  FileRange = 22,
};

enum class BuiltinType : uint64_t {
  Integer = 0,
  Index = 1,
  Function = 2,
  BF16 = 3,
  F16 = 4,
  F32 = 5,
  F64 = 6,
  Complex = 9,
  Tensor = 13,
  EncodedTensor = 14,
  Tuple = 15,
};

/// The codes of StableHLO's VhloBytecode.cpp.
enum class VhloAttribute : uint64_t {
  Array = 1,
  Boolean = 2,
  ComparisonDirection = 3,
  ComparisonType = 4,
  Dictionary = 6,
  FftType = 7,
  Float = 8,
  Integer = 9,
  OutputOperandAlias = 10,
  Precision = 11,
  RngAlgorithm = 12,
  RngDistribution = 13,
  String = 14,
  Tensor = 15,
  Transpose = 16,
  Type = 17,
  ResultAccuracyMode = 19,
  ResultAccuracy = 20,
};

enum class VhloType : uint64_t {
  Complex = 1,
  Function = 8,
  Tensor = 20,
  EncodedTensor = 21,
  Tuple = 23
};

std::string complex_name(const Type& part) {
  return fmt::format("complex<{}>", part.kind == Type::Kind::Element ? name(part.dtype) : "?");
}

/// A builtin type that has no code, such as an 8-bit float, is written as its text.
std::string_view name_in_text(std::string_view bytes) {
  return bytes.ends_with('\0') && bytes.starts_with('f') ? bytes.substr(0, bytes.size() - 1)
                                                         : "unknown";
}

/// The names of VHLO's types, by code.
constexpr auto kVhloTypes = std::to_array<std::string_view>(
    {"i1",        "complex",   "bf16",     "f16",        "f32",        "f64",
     "f8E4M3FN",  "f8E5M2",    "function", "index",      "i4",         "i8",
     "i16",       "i32",       "i64",      "ui4",        "ui8",        "ui16",
     "ui32",      "ui64",      "tensor",   "tensor",     "token",      "tuple",
     "quantized", "tensor<*>", "witness",  "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E4M3B11FNUZ",
     "quantized", "i2",        "ui2",      "none",       "tf32",       "f8E4M3",
     "f8E3M4",    "f4E2M1FN",  "f6E2M3FN", "f6E3M2FN",   "f8E8M0FNU",  "buffer",
     "future"});
constexpr auto kFftTypes = std::to_array<std::string_view>({"FFT", "IFFT", "RFFT", "IRFFT"});
constexpr auto kTransposes =
    std::to_array<std::string_view>({"TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"});
constexpr auto kDirections = std::to_array<std::string_view>({"EQ", "NE", "GE", "GT", "LE", "LT"});
constexpr auto kComparisonTypes =
    std::to_array<std::string_view>({"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"});
constexpr auto kRngDistributions = std::to_array<std::string_view>({"", "UNIFORM", "NORMAL"});
constexpr auto kAccuracyModes =
    std::to_array<std::string_view>({"DEFAULT", "HIGHEST", "TOLERANCE"});
constexpr auto kPrecisions = std::to_array<std::string_view>({"DEFAULT", "HIGH", "HIGHEST"});
constexpr auto kRngAlgorithms = std::to_array<std::string_view>({"DEFAULT", "THREE_FRY", "PHILOX"});

}  // namespace

Tables::Tables(mlir::Module& module, std::span<const std::string_view> strings,
               std::span<const std::string_view> dialects, Cursor offsets, Cursor data)
    : module_(module), strings_(strings) {
  const size_t attribute_count = offsets.count();
  const size_t type_count = offsets.count();
  const auto read = [&](std::vector<Entry>& entries, size_t count) {
    entries.reserve(count);
    while (entries.size() < count) {
      const std::string_view dialect = entry(dialects, offsets.number(), "dialect");
      const Encoding encoding = dialect == "vhlo"      ? Encoding::Vhlo
                                : dialect == "builtin" ? Encoding::Builtin
                                                       : Encoding::Other;
      for (size_t left = offsets.count(); left > 0; --left) {
        const auto [size, is_binary] = offsets.flagged();
        entries.push_back({is_binary ? encoding : Encoding::Other, data.bytes(size)});
      }
    }
  };
  read(attributes_, attribute_count);
  read(types_, type_count);
}

const Attribute* Tables::attribute(uint64_t index) {
  Entry& found = entry(attributes_, index, "attribute");
  if (found.attribute == nullptr) {
    const mlir::Nesting nesting(depth_);
    Cursor cursor(found.bytes);
    found.attribute = module_.add(found.encoding == Encoding::Vhlo      ? vhlo_attribute(cursor)
                                  : found.encoding == Encoding::Builtin ? builtin_attribute(cursor)
                                                                        : Attribute());
  }
  return found.attribute;
}

const Type* Tables::type(uint64_t index) {
  Entry& found = entry(types_, index, "type");
  if (found.type == nullptr) {
    const mlir::Nesting nesting(depth_);
    Cursor cursor(found.bytes);
    found.type = found.encoding == Encoding::Vhlo ? vhlo_type(cursor)
                 : found.encoding == Encoding::Builtin
                     ? builtin_type(cursor)
                     : module_.element_type(name_in_text(found.bytes));
  }
  return found.type;
}

ir::Location Tables::frame(uint64_t index) {
  Entry& found = entry(attributes_, index, "location");
  if (!found.frame) {
    found.frame = nullptr;
    // A long chain of frames without a line is no reason to refuse a module.
    if (found.encoding == Encoding::Builtin && depth_ < mlir::kMaxNesting / 2) {
      const mlir::Nesting nesting(depth_);
      Cursor cursor(found.bytes);
      found.frame = builtin_frame(cursor);
    }
  }
  return *found.frame;
}

Attribute Tables::builtin_attribute(Cursor& cursor) {
  switch (BuiltinAttribute{cursor.number()}) {
    case BuiltinAttribute::Array:
      return list(cursor);
    case BuiltinAttribute::Dictionary:
      return dictionary(cursor);
    case BuiltinAttribute::String:
      return {entry(strings_, cursor.number(), "string")};
    case BuiltinAttribute::FlatSymbol:
      return {string_attribute(cursor)};
    case BuiltinAttribute::Integer:
    case BuiltinAttribute::Float:
      return number(cursor);
    case BuiltinAttribute::Dense:
      return dense(cursor);
    default:
      return {};
  }
}

Attribute Tables::vhlo_attribute(Cursor& cursor) {
  switch (VhloAttribute{cursor.number()}) {
    case VhloAttribute::Array:
      return list(cursor);
    case VhloAttribute::Boolean:
      return {static_cast<int64_t>(cursor.number()), DType::Bool};
    case VhloAttribute::ComparisonDirection:
      return {entry(kDirections, cursor.number(), "comparison")};
    case VhloAttribute::ComparisonType:
      return {entry(kComparisonTypes, cursor.number(), "comparison type")};
    case VhloAttribute::Dictionary:
      return dictionary(cursor);
    case VhloAttribute::FftType:
      return {entry(kFftTypes, cursor.number(), "kind of FFT")};
    case VhloAttribute::OutputOperandAlias:
      return alias(cursor);
    case VhloAttribute::Float:
    case VhloAttribute::Integer:
      return number(cursor);
    case VhloAttribute::Precision:
      return {entry(kPrecisions, cursor.number(), "precision")};
    case VhloAttribute::ResultAccuracy:
      return accuracy(cursor);
    case VhloAttribute::ResultAccuracyMode:
      return {entry(kAccuracyModes, cursor.number(), "mode of accuracy")};
    case VhloAttribute::RngAlgorithm:
      return {entry(kRngAlgorithms, cursor.number(), "random algorithm")};
    case VhloAttribute::RngDistribution:
      return {entry(kRngDistributions, cursor.number(), "distribution")};
    case VhloAttribute::String:
      return {entry(strings_, cursor.number(), "string")};
    case VhloAttribute::Tensor:
      return dense(cursor);
    case VhloAttribute::Transpose:
      return {entry(kTransposes, cursor.number(), "transpose")};
    case VhloAttribute::Type:
      return {type(cursor.number())};
    default:
      return {};
  }
}

const Type* Tables::builtin_type(Cursor& cursor) {
  switch (BuiltinType{cursor.number()}) {
    case BuiltinType::Integer: {
      const uint64_t bits = cursor.number();  // The width, over two bits of signedness.
      return module_.element_type(fmt::format("{}i{}", bits % 4 == 2 ? "u" : "", bits / 4));
    }
    case BuiltinType::Index:
      return module_.element_type("index");
    case BuiltinType::Function:
      return function(cursor);
    case BuiltinType::BF16:
      return module_.element_type("bf16");
    case BuiltinType::F16:
      return module_.element_type("f16");
    case BuiltinType::F32:
      return module_.element_type("f32");
    case BuiltinType::F64:
      return module_.element_type("f64");
    case BuiltinType::Complex:
      return module_.element_type(complex_name(*type(cursor.number())));
    case BuiltinType::EncodedTensor:
      cursor.number();
      [[fallthrough]];
    case BuiltinType::Tensor:
      return tensor(cursor);
    case BuiltinType::Tuple:
      return module_.tuple_type(types(cursor));
    default:
      return module_.unsupported_type("unknown");
  }
}

const Type* Tables::vhlo_type(Cursor& cursor) {
  const uint64_t code = cursor.number();
  switch (VhloType{code}) {
    case VhloType::Complex:
      return module_.element_type(complex_name(*type(cursor.number())));
    case VhloType::Function:
      return function(cursor);
    case VhloType::EncodedTensor:  // The encoding holds upper bounds, which nothing needs.
      cursor.number();
      [[fallthrough]];
    case VhloType::Tensor:
      return tensor(cursor);
    case VhloType::Tuple:
      return module_.tuple_type(types(cursor));
    default:
      return module_.element_type(code < kVhloTypes.size() ? kVhloTypes[code] : "unknown");
  }
}

ir::Location Tables::builtin_frame(Cursor& cursor) {
  const auto first_of = [&](size_t count) {
    ir::Location found;
    for (; count > 0 && found == nullptr; --count) found = frame(cursor.number());
    return found;
  };
  const BuiltinAttribute code{cursor.number()};
  switch (code) {
    case BuiltinAttribute::CallSite:
      return first_of(2);
    case BuiltinAttribute::Fused:
    case BuiltinAttribute::FusedWithMetadata:
      return first_of(cursor.count());
    case BuiltinAttribute::Name:
      cursor.number();
      return first_of(1);
    case BuiltinAttribute::FileLine:
    case BuiltinAttribute::FileRange: {
      const std::string_view path = string_attribute(cursor);
      if (code == BuiltinAttribute::FileRange && cursor.count() == 0) return nullptr;
      return mlir::frame_location(path, cursor.number());
    }
    default:
      return nullptr;
  }
}

std::string_view Tables::string_attribute(Cursor& cursor) {
  const auto* text = mlir::get_if<std::string_view>(attribute(cursor.number()));
  if (text == nullptr) fail("a name is not a string");
  return *text;
}

Attribute Tables::list(Cursor& cursor) {
  mlir::List items(cursor.count());
  for (const Attribute*& item : items) item = attribute(cursor.number());
  return {std::move(items)};
}

Attribute Tables::dictionary(Cursor& cursor) {
  mlir::Dictionary items(cursor.count());
  for (mlir::NamedAttribute& item : items) {
    item = {string_attribute(cursor), attribute(cursor.number())};
  }
  return {std::move(items)};
}

Attribute Tables::alias(Cursor& cursor) {
  mlir::List output(cursor.count());
  for (const Attribute*& index : output) index = module_.add({cursor.signed_number()});
  return {mlir::Dictionary{{"output_tuple_indices", module_.add({std::move(output)})},
                           {"operand_index", module_.add({cursor.signed_number()})}}};
}

Attribute Tables::accuracy(Cursor& cursor) {
  const auto real = [&] { return module_.add({std::bit_cast<double>(cursor.signed_number())}); };
  return {mlir::Dictionary{{"atol", real()},
                           {"rtol", real()},
                           {"ulps", module_.add({cursor.signed_number()})},
                           {"mode", attribute(cursor.number())}}};
}

Attribute Tables::number(Cursor& cursor) {
  const Type* of = type(cursor.number());
  if (of->kind != Type::Kind::Element || is_complex(of->dtype)) return {};
  // Narrow values are written without their sign extended.
  const int64_t bits = byte_width(of->dtype) == 1 ? cursor.byte() : cursor.signed_number();
  if (is_float(of->dtype)) return {ir::Element::from_bits(of->dtype, bits).as_real(), of->dtype};
  return {mlir::integer_at(Tensor::borrow(of->dtype, {}, &bits), 0), of->dtype};
}

Attribute Tables::dense(Cursor& cursor) {
  const Type* of = type(cursor.number());
  const std::string_view blob = cursor.blob();
  Tensor bytes = Tensor::zeros(DType::U8, {std::ssize(blob)});
  std::ranges::copy(blob, bytes.elements<char>().data());
  return mlir::dense_from_bytes(of, std::move(bytes));
}

std::vector<const Type*> Tables::types(Cursor& cursor) {
  std::vector<const Type*> items(cursor.count());
  for (const Type*& item : items) item = type(cursor.number());
  return items;
}

const Type* Tables::tensor(Cursor& cursor) {
  std::vector<int64_t> dims(cursor.count());
  for (int64_t& dim : dims) {
    dim = cursor.signed_number();
    if (dim == std::numeric_limits<int64_t>::min()) {
      dim = mlir::kDynamic;
    } else if (dim < 0) {
      fail("a tensor type has the size {}", dim);
    }
  }
  return module_.tensor_type(std::move(dims), type(cursor.number()));
}

const Type* Tables::function(Cursor& cursor) {
  std::vector<const Type*> inputs = types(cursor);
  return module_.function_type(std::move(inputs), types(cursor));
}

}  // namespace pliant::importer::bytecode
