#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "support/target/target.h"

/// XLA's own compiler options, which programs that were written for JAX pass. Most of them tune
/// XLA or permit it something, as `xla_cpu_enable_fast_math` does, and Pliant ignores those. A few
/// demand something, as `xla_cpu_ftz=false` demands that denormal numbers be kept.
namespace pliant::compiler {

struct XlaOption {
  std::string_view name;
  bool is_truth = false;
};

/// Those of all versions of XLA that Pliant is tested with.
std::span<const XlaOption> xla_options();

/// What an option demands, and Pliant cannot give.
struct UnmetDemand {
  std::optional<DeviceKind> device;  ///< the only kind that the option applies to, if any
  std::string_view reason;
};

/// Gives nothing if Pliant may ignore this setting. A truth value is `true` or `false`.
std::optional<UnmetDemand> unmet_demand(std::string_view name, std::string_view value);

}  // namespace pliant::compiler
