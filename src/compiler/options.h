#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "support/target/target.h"

namespace pliant::compiler {

/// Which texts a compile writes to files. The patterns are regular expressions.
struct DumpOptions {
  std::string folder;          ///< "-" for standard output
  std::string module_pattern;  ///< only programs whose name has a match; empty for all
  std::string pass_pattern;    ///< also the IR after the passes whose name has a match
  bool as_text = false;        ///< dump even without a folder, to standard output
};

/// docs/options.md describes each.
struct Options {
  std::optional<DeviceKind> device;  ///< that of `isa` by default, or else `default_device()`
  std::optional<Isa> isa;            ///< the device's best by default
  std::optional<int> vector_bits;    ///< the instruction set's own by default
  /// The most that may be used. By default a program gets this CPU's, and a saved file all.
  std::optional<Extensions> extensions;

  /// For callers that compile each shape apart. Once a kernel has been seen with another value for
  /// a fixed size, that size becomes a parameter, so that later shapes generate no code.
  bool adaptive_kernels = false;

  /// For callers that keep a packed copy of each 4-bit argument; see
  /// `runtime::CallContext::packed`. It is no option of the user's, and programs that are saved are
  /// compiled without it.
  bool keeps_packed_arguments = false;

  int optimization_level = 2;      ///< 0 to 3
  int memory_fitting_level = 2;    ///< 0 to 3
  int64_t device_memory_size = 0;  ///< in bytes; 0 for no limit
  bool deduplicate_hlo = false;
  bool alias_passthrough_params = false;
  bool run_backend_only = false;
  bool drop_donated_results = false;
  bool naive_schedules = false;
  DumpOptions dump;

  /// From XLA's options. They apply to one kind of device, which may not be known yet.
  std::optional<Isa> best_x86_isa;
  std::map<DeviceKind, std::string> refusals;

  /// For `tune::generate`.
  bool searches = false;
  std::string fdo_profile;

  /// Sets an option as `compiler_options=` and the command line name it, be it Pliant's or XLA's
  /// (xla_options.h). Throws a UserError for an unknown name or value. A truth value is `true` or
  /// `false`, a level `O0` to `O3`, 0 to 3 or the number that XLA gives it (9, 19, 29, 39; but its
  /// 0, "unknown", must not be passed).
  void set(std::string_view name, std::string_view value);

  /// Throws a UserError if an option does not suit the device.
  Target target() const;
};

/// One row of the table of options.
struct OptionInfo {
  std::string_view name;
  std::string_view help;
  void (*set)(Options& options, std::string_view name, std::string_view value);
};

std::span<const OptionInfo> option_table();

}  // namespace pliant::compiler
