#include "compiler/options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <limits>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "compiler/dump.h"
#include "compiler/xla_options.h"
#include "support/error.h"

namespace pliant::compiler {
namespace {

using Text = std::string_view;

[[noreturn]] void refuse(Text name, Text expected, Text value) {
  fail("the option {} is {}, not {:?}", name, expected, value);
}

DeviceKind parse_device(Text name, Text text) {
  if (const std::optional<DeviceKind> device = device_named(text)) return *device;
  refuse(name, "cpu or cuda", text);
}

Isa parse_isa(Text name, Text text) {
  if (const std::optional<Isa> isa = isa_named(text)) return *isa;
  refuse(name, "sse2, avx2, avx512, neon or sm_80", text);
}

Extensions parse_extension_names(Text name, Text text) {
  try {
    return parse_extensions(text);
  } catch (const UserError& error) {
    fail("the option {}: {}", name, error.what());
  }
}

int parse_vector_bits(Text name, Text text) {
  for (const int bits : {128, 256, 512}) {
    if (text == std::to_string(bits)) return bits;
  }
  refuse(name, "128, 256 or 512", text);
}

bool parse_truth(Text name, Text text) {
  if (text == "true" || text == "True" || text == "1") return true;
  if (text == "false" || text == "False" || text == "0") return false;
  refuse(name, "true or false", text);
}

constexpr int kUsualLevel = 2;

int parse_level(Text name, Text text) {
  if (text == "UNKNOWN") return kUsualLevel;
  for (const int level : {0, 1, 2, 3}) {
    const int xla_number = 10 * level + 9;
    if (text == fmt::format("O{}", level) || text == std::to_string(level) ||
        text == std::to_string(xla_number)) {
      return level;
    }
  }
  refuse(name, "O0, O1, O2 or O3", text);
}

double parse_effort(Text name, Text text) {
  double effort = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), effort);
  const bool is_in_range = effort >= -1 && effort <= 1;
  if (error != std::errc() || end != text.end() || !is_in_range) {
    refuse(name, "a number from -1 to 1", text);
  }
  return effort;
}

/// The level that an effort stands for.
int parse_effort_as_level(Text name, Text text) {
  const double effort = parse_effort(name, text);
  if (effort < 0) return effort <= -0.5 ? 0 : 1;
  return effort < 0.5 ? kUsualLevel : 3;
}

int64_t parse_bytes(Text name, Text text) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  for (const auto& [unit, shift] : {std::pair("", 0), {"KiB", 10}, {"MiB", 20}, {"GiB", 30}}) {
    if (error == std::errc() && Text(end, text.end()) == unit && count >= 0 &&
        count <= std::numeric_limits<int64_t>::max() >> shift) {
      return count << shift;
    }
  }
  refuse(name, "a number of bytes, KiB, MiB or GiB, such as 512MiB", text);
}

std::string parse_text(Text /*name*/, Text text) { return std::string(text); }

std::string parse_pattern(Text name, Text text) {
  std::string pattern(text);
  try {
    has_match(pattern, "");
  } catch (const UserError& error) {
    fail("the option {}: {}", name, error.what());
  }
  return pattern;
}

template <auto field, auto parse>
void assign(Options& options, Text name, Text value) {
  options.*field = parse(name, value);
}

template <auto field, auto parse>
void assign_dump(Options& options, Text name, Text value) {
  options.dump.*field = parse(name, value);
}

void set_effort(Options& options, Text name, Text value) {
  options.optimization_level = parse_effort_as_level(name, value);
  options.searches = parse_effort(name, value) == 1;
}

/// XLA has more names for the levels of x86 and of Arm than Pliant has instruction sets.
std::optional<Isa> parse_best_x86_isa(Text name, Text text) {
  std::string level(text);
  for (char& letter : level) letter = static_cast<char>(std::toupper(letter & 0xff));
  if (level == "SSE4_2" || level == "AVX") return Isa::Sse2;
  if (level == "AVX2") return Isa::Avx2;
  for (const Text start : {"AVX512", "AMX", "NEON", "SVE"}) {
    if (level.starts_with(start)) return std::nullopt;
  }
  if (!level.empty()) refuse(name, "one of XLA's levels, such as SSE4_2, AVX2 or AVX512", text);
  return std::nullopt;
}

constexpr auto kTable = std::to_array<OptionInfo>({
    {"device", "cpu or cuda", assign<&Options::device, parse_device>},
    {"isa", "sse2, avx2, avx512, neon or sm_80", assign<&Options::isa, parse_isa>},
    {"extensions", "none, or those that matmuls may use, such as avx512_vnni,avx512_bf16",
     assign<&Options::extensions, parse_extension_names>},
    {"vector_bits", "128, 256 or 512", assign<&Options::vector_bits, parse_vector_bits>},
    {"adaptive_kernels", "turn fixed sizes that change between compiles into parameters",
     assign<&Options::adaptive_kernels, parse_truth>},
    {"optimization_level", "O0 compiles fastest, O3 runs fastest",
     assign<&Options::optimization_level, parse_level>},
    {"exec_time_optimization_effort",
     "optimization_level as a number from -1 to 1; 1 also tunes briefly", set_effort},
    {"fdo_profile", "the text of a profile of sizes, which steers the choice of tuned variants",
     assign<&Options::fdo_profile, parse_text>},
    {"naive_schedules", "assume nothing about the CPU, and leave all to tuning",
     assign<&Options::naive_schedules, parse_truth>},
    {"device_memory_size", "the most bytes that the arrays of a call may take",
     assign<&Options::device_memory_size, parse_bytes>},
    {"memory_fitting_level", "O0 to O3: how hard to try to fit device_memory_size",
     assign<&Options::memory_fitting_level, parse_level>},
    {"memory_fitting_effort", "memory_fitting_level as a number from -1 to 1",
     assign<&Options::memory_fitting_level, parse_effort_as_level>},
    {"deduplicate_hlo", "store equal constants once",
     assign<&Options::deduplicate_hlo, parse_truth>},
    {"alias_passthrough_params", "return an unchanged argument without a copy",
     assign<&Options::alias_passthrough_params, parse_truth>},
    {"drop_donated_results", "update donated arguments in place, and do not return them",
     assign<&Options::drop_donated_results, parse_truth>},
    {"run_backend_only", "skip the passes that simplify",
     assign<&Options::run_backend_only, parse_truth>},
    {"xla_cpu_max_isa", "the best instruction set that isa may default to, by XLA's name",
     assign<&Options::best_x86_isa, parse_best_x86_isa>},
    {"xla_dump_to", "a folder for the IR and the plan, or - for the standard output",
     assign_dump<&DumpOptions::folder, parse_text>},
    {"xla_dump_hlo_module_re", "dump only the programs whose names match",
     assign_dump<&DumpOptions::module_pattern, parse_pattern>},
    {"xla_dump_hlo_pass_re", "also dump the IR after the passes whose names match",
     assign_dump<&DumpOptions::pass_pattern, parse_pattern>},
    {"xla_dump_hlo_as_text", "dump, to the standard output if there is no folder",
     assign_dump<&DumpOptions::as_text, parse_truth>},
});

/// The fewest edits that turn `typed` into `name`. Letters that are left out count least, so that
/// `opt_level` is near `optimization_level`.
size_t distance(Text typed, Text name) {
  constexpr size_t kWrongLetter = 4;
  std::vector<size_t> row(name.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : typed) {
    size_t diagonal = row[0];
    row[0] += kWrongLetter;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == name[i - 1] ? 0 : kWrongLetter);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + kWrongLetter, row[i - 1] + 1}));
    }
  }
  return row.back();
}

Text nearest_name(Text typed) {
  std::vector<Text> names;
  for (const OptionInfo& option : kTable) names.push_back(option.name);
  if (typed.starts_with("xla")) {
    for (const XlaOption& option : xla_options()) names.push_back(option.name);
  }
  return std::ranges::min(names, {}, [&](Text name) { return distance(typed, name); });
}

void set_xla_option(Options& options, const XlaOption& option, Text value) {
  if (option.is_truth) value = parse_truth(option.name, value) ? "true" : "false";
  const std::optional<UnmetDemand> demand = unmet_demand(option.name, value);
  if (!demand) return;
  const std::string refusal =
      fmt::format("the option {} cannot be {:?}: {}", option.name, value, demand->reason);
  if (!demand->device) fail(ErrorKind::Unsupported, "{}", refusal);
  options.refusals[*demand->device] = refusal;
}

}  // namespace

std::span<const OptionInfo> option_table() { return kTable; }

void Options::set(std::string_view name, std::string_view value) {
  const auto* own = std::ranges::find(kTable, name, &OptionInfo::name);
  if (own != kTable.end()) return own->set(*this, name, value);
  const auto theirs = std::ranges::find(xla_options(), name, &XlaOption::name);
  if (theirs == xla_options().end())
    fail("unknown compiler option {:?}; the nearest is {}", name, nearest_name(name));
  set_xla_option(*this, *theirs, value);
}

Target Options::target() const {
  Isa chosen = isa ? *isa : default_isa(device ? *device : default_device());
  if (!isa && best_x86_isa && chosen <= Isa::Avx512) chosen = std::min(chosen, *best_x86_isa);
  Target target = Target::native(chosen);
  if (const auto refusal = refusals.find(target.device()); refusal != refusals.end())
    fail(ErrorKind::Unsupported, "{}", refusal->second);
  if (device && device != target.device())
    fail("the option isa={} is not for device={}", name(target.isa), name(*device));
  if (target.device() == DeviceKind::Cpu)
    target.vector_bits = vector_bits.value_or(target.vector_bits);
  target.optimization_level = optimization_level;
  target.extensions = extensions.value_or(host_extensions()) & extension_levels(chosen).front();
  return target;
}

}  // namespace pliant::compiler
