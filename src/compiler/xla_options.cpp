#include "compiler/xla_options.h"

#include <algorithm>
#include <array>

namespace pliant::compiler {
namespace {

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
constexpr XlaOption kOptions[] = {
#include "compiler/xla_options.inc"
};

/// An option that changes what a compile or a program does, unless it has the one harmless value.
struct Demanding {
  std::string_view name, harmless, reason;
};

constexpr std::string_view kOnlyText = "Pliant dumps text only";
constexpr std::string_view kFlushes = "Pliant treats denormal numbers as zero";
constexpr std::string_view kNoMocks = "Pliant makes every custom call";
constexpr std::string_view kOwnCode = "Pliant generates all its code itself";
constexpr std::string_view kNoDetection = "Pliant has no such check";
constexpr std::string_view kDetectsNothing = "DETECTION_MODE_NONE";

constexpr auto kDemanding = std::to_array<Demanding>({
    {"xla_cpu_enable_platform_dependent_math", "true",
     "results may differ between instruction sets, so choose one with the option isa"},
    {"xla_cpu_ftz", "true", kFlushes},
    {"xla_cpu_mock_custom_calls", "false", kNoMocks},
    {"xla_detect_unstable_reductions", kDetectsNothing, kNoDetection},
    {"xla_detect_unstable_reductions_post_optimizations", kDetectsNothing, kNoDetection},
    {"xla_dump_hlo_as_dot", "false", kOnlyText},
    {"xla_dump_hlo_as_html", "false", kOnlyText},
    {"xla_dump_hlo_as_proto", "false", kOnlyText},
    {"xla_dump_hlo_as_riegeli", "false", kOnlyText},
    {"xla_dump_hlo_as_url", "false", kOnlyText},
    {"xla_dump_hlo_snapshots", "false", kOnlyText},
    {"xla_dump_hlo_unoptimized_snapshots", "false", kOnlyText},
    {"xla_early_exit_with_layouts", "false", "Pliant always compiles the whole program"},
    {"xla_gpu_detect_inf", kDetectsNothing, kNoDetection},
    {"xla_gpu_detect_nan", kDetectsNothing, kNoDetection},
    {"xla_gpu_ftz", "true", kFlushes},
    {"xla_gpu_hlo_custom_call_allowlist", "", kNoMocks},
    {"xla_gpu_llvm_ir_file", "", kOwnCode},
    {"xla_gpu_mock_custom_calls", "false", kNoMocks},
    {"xla_gpu_ptx_file", "", kOwnCode},
    {"xla_gpu_target_config_filename", "", "give a topology the file's text as its target_config"},
});

}  // namespace

std::span<const XlaOption> xla_options() { return kOptions; }

std::optional<UnmetDemand> unmet_demand(std::string_view name, std::string_view value) {
  const auto* option = std::ranges::find(kDemanding, name, &Demanding::name);
  if (option == kDemanding.end() || value == option->harmless) return std::nullopt;
  UnmetDemand demand{.reason = option->reason};
  if (name.starts_with("xla_cpu_")) demand.device = DeviceKind::Cpu;
  if (name.starts_with("xla_gpu_")) demand.device = DeviceKind::Cuda;
  return demand;
}

}  // namespace pliant::compiler
