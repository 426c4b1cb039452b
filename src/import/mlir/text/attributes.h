#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "import/mlir/module.h"
#include "import/mlir/text/cursor.h"

namespace pliant::importer::text {

/// Reads attributes, types and locations at a cursor, and follows their aliases.
class AttributeReader {
 public:
  AttributeReader(Cursor& cursor, mlir::Module& module);

  const mlir::Type* type();
  /// `type, type, ...`
  std::vector<const mlir::Type*> types();
  /// One type, or any number in parentheses.
  std::vector<const mlir::Type*> result_types();

  /// A tensor's elements. Their type is known even if it is not supported.
  struct Elements {
    const mlir::Attribute* value;
    const mlir::Type* type;
  };

  /// The text between quotes, with its escapes resolved.
  std::string_view string();
  /// The name of `@name` or `@"name"`.
  std::string_view symbol();

  const mlir::Attribute* attribute();
  /// `dense<...> : type` or `dense_resource<...> : type`
  Elements elements();
  /// Appends the entries of `{name = value, ...}`, and those of any dimension numbers or dot
  /// algorithm among them.
  void dictionary(mlir::Dictionary& entries);
  /// The same for entries whose opening bracket has been read.
  void entries_until(std::string_view close, mlir::Dictionary& entries);
  /// Appends the axes that `[b, 0, f]x[0, i, o]->[b, 0, f]` names.
  void convolution_axes(mlir::Dictionary& entries);

  /// Reads a `loc(...)` if one comes next, and gives its innermost frame.
  ir::Location optional_location();

  /// Skips the definition of an alias or the file's resources, if either comes next.
  bool skip_definition();

 private:
  struct Alias {
    size_t position = 0;  ///< of what follows the `=`
    const mlir::Attribute* attribute = nullptr;
    const mlir::Type* type = nullptr;
    std::optional<ir::Location> frame;
  };

  bool accept_alias_name();
  Alias* accept_alias();
  template <class Read>
  auto read_at(size_t position, Read read);

  const mlir::Type* tensor_type();
  mlir::Attribute dialect_attribute();
  mlir::Attribute word_attribute();
  Elements dense();
  Elements dense_resource();
  mlir::List list_until(std::string_view close);
  void index_resources();
  ir::Location location();

  Cursor& cursor_;
  mlir::Module& module_;
  /// By name, with the `#` or the `!`.
  std::unordered_map<std::string_view, Alias> aliases_;
  std::unordered_map<std::string_view, const mlir::Type*> tensor_types_;
  std::unordered_map<std::string_view, std::string_view> resources_;
  int depth_ = 0;
};

}  // namespace pliant::importer::text
