#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/options.h"
#include "pjrt/distribution.h"

/// XLA's messages of options. docs/plugin.md says what becomes of each field.
namespace pliant::pjrt {

/// An array of a `ShapeProto`.
struct ShapeWithLayout {
  int primitive_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::vector<int64_t>> minor_to_major;
};

struct CompileOptions {
  compiler::Options compiler;
  /// With tuples flattened. Missing unless the caller gives them.
  std::optional<std::vector<ShapeWithLayout>> argument_layouts, result_layout;
  Distribution distribution;
  bool is_portable = false;

  /// Reads a `CompileOptionsProto`. Throws a UserError that names a field that cannot be honoured.
  static CompileOptions parse(std::string_view message);
};

/// An `ExecutableAndOptionsProto` of Pliant's client. It views the message.
struct ExecutableAndOptions {
  std::string_view executable;
  std::string_view options;

  /// Throws a UserError for a damaged message, or one from another client.
  static ExecutableAndOptions parse(std::string_view message);
  std::string serialize() const;
};

}  // namespace pliant::pjrt
