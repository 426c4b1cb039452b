#include "support/target/target.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <set>
#include <sstream>
#include <tuple>

#include "support/error.h"
#include "support/target/device_traits.h"
#include "support/target/isa_features.h"

namespace pliant {
namespace {

struct Row {
  Isa isa;
  std::string_view name;
  std::array<std::string_view, 4> other_names;  ///< its architecture's, and its own
  IsaFeatures features;
  DeviceKind device = DeviceKind::Cpu;
  const DeviceTraits* traits = &kCpuTraits;
};

constexpr std::string_view kX86Triple = "x86_64-unknown-linux-gnu";
/// By default, LLVM would use only half of a 512-bit register, and avoid the gather instructions.
constexpr std::string_view kX86Tuning = "-prefer-256-bit,+fast-gather";

constexpr std::array kRows = {Row{Isa::Sse2,
                                  "sse2",
                                  {"x86-64", "x86_64", "x86-64-v1", "baseline"},
                                  {.vector_bits = 128,
                                   .vector_registers = 16,
                                   .has_indexed_addressing = true,
                                   .llvm_triple = kX86Triple,
                                   .llvm_cpu = "x86-64",
                                   .llvm_features = kX86Tuning}},
                              Row{Isa::Avx2,
                                  "avx2",
                                  {"x86-64", "x86_64", "x86-64-v3"},
                                  {.vector_bits = 256,
                                   .vector_registers = 16,
                                   .has_fma = true,
                                   .has_rounding = true,
                                   .has_f16_conversion = true,
                                   .least_masked_bits = 32,
                                   .least_gather_bits = 32,
                                   .has_indexed_addressing = true,
                                   .llvm_triple = kX86Triple,
                                   .llvm_cpu = "x86-64-v3",
                                   .llvm_features = kX86Tuning}},
                              Row{Isa::Avx512,
                                  "avx512",
                                  {"x86-64", "x86_64", "x86-64-v4", "avx-512"},
                                  {.vector_bits = 512,
                                   .vector_registers = 32,
                                   .has_fma = true,
                                   .has_rounding = true,
                                   .has_f16_conversion = true,
                                   .least_masked_bits = 8,
                                   .least_gather_bits = 32,
                                   .least_scatter_bits = 32,
                                   .has_cheap_masks = true,
                                   .has_indexed_addressing = true,
                                   .llvm_triple = kX86Triple,
                                   .llvm_cpu = "x86-64-v4",
                                   .llvm_features = kX86Tuning}},
                              Row{Isa::Neon,
                                  "neon",
                                  {"aarch64", "arm64"},
                                  {.vector_bits = 128,
                                   .vector_registers = 32,
                                   .has_fma = true,
                                   .has_fma_by_lane = true,
                                   .has_rounding = true,
                                   .has_f16_conversion = true,
                                   .has_ieee_min_max = true,
                                   .has_saturating_conversion = true,
                                   .llvm_triple = "aarch64-unknown-linux-gnu",
                                   .llvm_cpu = "generic",
                                   .llvm_features = "+neon"}},
                              Row{Isa::Sm80,
                                  "sm_80",
                                  {"cuda"},
                                  {.vector_bits = 128,
                                   .has_fma = true,
                                   .has_rounding = true,
                                   .has_f16_conversion = true,
                                   .has_ieee_min_max = true,
                                   .keeps_f64_denormals = true,
                                   .has_predication = true,
                                   .llvm_triple = "nvptx64-nvidia-cuda",
                                   .llvm_cpu = "sm_80",
                                   .llvm_features = "+ptx78"},
                                  DeviceKind::Cuda,
                                  &kCudaTraits}};

const Row& row_of(Isa isa) { return kRows[static_cast<size_t>(isa)]; }

bool is_called(const Row& row, std::string_view name) {
  return row.name == name || (name == "host" && row.isa == host_isa()) ||
         (!name.empty() && std::ranges::count(row.other_names, name) > 0);
}

}  // namespace

std::string_view name(DeviceKind device) { return device == DeviceKind::Cuda ? "cuda" : "cpu"; }

std::optional<DeviceKind> device_named(std::string_view text) {
  for (const DeviceKind device : {DeviceKind::Cpu, DeviceKind::Cuda}) {
    if (name(device) == text) return device;
  }
  return std::nullopt;
}

DeviceKind default_device() {
  const char* value = std::getenv("PLIANT_DEVICE");
  if (value == nullptr || *value == '\0') return DeviceKind::Cpu;
  if (const std::optional<DeviceKind> device = device_named(value)) return *device;
  fail("PLIANT_DEVICE is cpu or cuda, not {:?}", value);
}

std::string_view name(Isa isa) { return row_of(isa).name; }

std::string names_of(std::span<const Isa> isas) {
  std::vector<std::string_view> names;
  for (const Isa isa : isas) names.push_back(name(isa));
  return fmt::to_string(fmt::join(names, ", "));
}

std::optional<Isa> isa_named(std::string_view name) {
  for (const Row& row : kRows) {
    if (row.name == name) return row.isa;
  }
  return std::nullopt;
}

std::vector<Isa> parse_targets(std::span<const std::string> names) {
  std::set<Isa> isas;
  std::istringstream list(fmt::to_string(fmt::join(names, ",")) + ",");
  for (std::string name; std::getline(list, name, ',');) {
    std::erase(name, ' ');
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    if (std::ranges::none_of(kRows, [&](const Row& row) { return is_called(row, name); })) {
      fail(
          "unknown target {:?}; the targets are x86-64, sse2, avx2, avx512, aarch64, host and cuda",
          name);
    }
    for (const Row& row : kRows) {
      if (is_called(row, name)) isas.insert(row.isa);
    }
  }
  return {isas.begin(), isas.end()};
}

std::vector<Extensions> extension_levels(Isa isa) {
  using enum Extension;
  switch (isa) {
    case Isa::Avx2:
      return {{AvxVnni}, {}};
    case Isa::Avx512:
      return {{Avx512Vnni, Avx512Bf16}, {Avx512Vnni}, {}};
    case Isa::Neon:
      return {{DotProd, I8mm, Bf16}, {DotProd}, {}};
    default:
      return {Extensions()};
  }
}

Isa default_isa(DeviceKind device) { return device == DeviceKind::Cuda ? Isa::Sm80 : host_isa(); }

size_t best_for_host(std::span<const Isa> isas) {
  // Only a driver can say whether a GPU runs its code. So that code ranks below all that this CPU
  // runs, unless PLIANT_DEVICE asks for it, and above all that the CPU does not.
  const DeviceKind wanted = default_device();
  const auto rank = [&](Isa isa) {
    const DeviceKind device = row_of(isa).device;
    const bool may_run = device != DeviceKind::Cpu || host_supports(isa);
    return may_run ? std::tuple(true, device == wanted, isa) : std::tuple(false, false, Isa{});
  };
  return std::ranges::max_element(isas, {}, rank) - isas.begin();
}

DeviceKind Target::device() const { return row_of(isa).device; }

const DeviceTraits& Target::traits() const { return *row_of(isa).traits; }

const IsaFeatures& Target::features() const { return row_of(isa).features; }

int Target::vector_registers() const {
  if (isa == Isa::Sse2) return features().vector_registers;
  const Isa model = vector_bits == 128 ? Isa::Neon : vector_bits == 256 ? Isa::Avx2 : Isa::Avx512;
  return row_of(model).features.vector_registers;
}

std::string Target::name() const {
  const std::string_view base = pliant::name(isa);
  return extensions.empty() ? std::string(base)
                            : fmt::format("{} with {}", base, names_of(extensions));
}

Target Target::native(Isa isa) { return {isa, row_of(isa).features.vector_bits}; }

}  // namespace pliant
