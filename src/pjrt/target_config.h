#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "compiler/options.h"

namespace pliant::pjrt {

/// XLA's description of a GPU, a `GpuTargetConfigProto`, for a compile without that GPU:
///
///     gpu_device_info {
///       cuda_compute_capability { major: 9 }
///       device_memory_size: 84942979072
///     }
///     platform_name: "CUDA"
///
/// One text of PTX serves every GPU that Pliant supports. So the description decides only whether
/// this one is among them, and how much memory a call may take.
struct TargetConfig {
  int64_t memory_bytes = 0;  ///< 0 if it is not given

  /// From protobuf's binary form and from its text form. Both throw a UserError if the message is
  /// damaged, or if Pliant's kernels cannot run on that GPU.
  static TargetConfig parse(std::string_view message);
  static TargetConfig parse_text(std::string_view text);

  /// Makes the options those for this GPU. A smaller `device_memory_size` stays.
  void apply(compiler::Options& options) const;
};

}  // namespace pliant::pjrt
