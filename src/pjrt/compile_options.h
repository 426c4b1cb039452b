#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/options.h"
#include "pjrt/distribution.h"
#include "pjrt/target_config.h"

/// Reads the protobuf messages in which XLA's callers send compile options. docs/plugin.md says
/// what becomes of each field.
namespace pliant::pjrt {

/// One array of a `ShapeProto`, which may be a tuple of several.
struct ShapeWithLayout {
  int primitive_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::vector<int64_t>> minor_to_major;
};

/// What a client or a topology compiles for, unless a program's options say otherwise.
struct DefaultTarget {
  DeviceKind device = DeviceKind::Cpu;
  std::optional<TargetConfig> config;
};

struct CompileOptions {
  compiler::Options compiler;
  /// Tuples are flattened. Either is missing unless the caller gives it.
  std::optional<std::vector<ShapeWithLayout>> argument_layouts, result_layout;
  Distribution distribution;
  bool is_portable = false;
  std::optional<TargetConfig> target_config;
  bool wants_highest_precision = false;  ///< for the operands of all matmuls and convolutions

  /// Reads a `CompileOptionsProto`. Throws a UserError that names a field that cannot be honoured.
  static CompileOptions parse(std::string_view message);

  /// Whether they name a kind of device, or something that implies one.
  bool choose_a_device() const { return compiler.device || compiler.isa || target_config; }
  /// The compiler's options with the device settled. Throws a UserError if it cannot run a program
  /// that is distributed in this way.
  compiler::Options for_target(const DefaultTarget& target) const;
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
