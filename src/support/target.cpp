#include "support/target.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <sstream>

#include "support/error.h"

namespace pliant {
namespace {

struct Row {
  Isa isa;
  std::string_view name;
  int vector_bits;
  std::array<std::string_view, 4> other_names;  ///< its architecture's, and its own
};

constexpr std::array kRows = {
    Row{Isa::Sse2, "sse2", 128, {"x86-64", "x86_64", "x86-64-v1", "baseline"}},
    Row{Isa::Avx2, "avx2", 256, {"x86-64", "x86_64", "x86-64-v3"}},
    Row{Isa::Avx512, "avx512", 512, {"x86-64", "x86_64", "x86-64-v4", "avx-512"}},
    Row{Isa::Neon, "neon", 128, {"aarch64", "arm64"}}};

bool is_called(const Row& row, std::string_view name) {
  return row.name == name || (name == "host" && row.isa == host_isa()) ||
         (!name.empty() && std::ranges::count(row.other_names, name) > 0);
}

}  // namespace

std::string_view name(Isa isa) { return kRows[static_cast<size_t>(isa)].name; }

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
      fail("unknown target {:?}; the targets are x86-64, sse2, avx2, avx512, aarch64 and host",
           name);
    }
    for (const Row& row : kRows) {
      if (is_called(row, name)) isas.insert(row.isa);
    }
  }
  return {isas.begin(), isas.end()};
}

bool host_supports(Isa isa) {
#ifdef __x86_64__
  __builtin_cpu_init();  // A host may load a model before the constructors have run.
  return isa == Isa::Sse2 || (isa == Isa::Avx2 && __builtin_cpu_supports("x86-64-v3")) ||
         (isa == Isa::Avx512 && __builtin_cpu_supports("x86-64-v4"));
#else
  return isa == Isa::Neon;
#endif
}

Isa host_isa() {
  constexpr std::array kAll = {Isa::Sse2, Isa::Avx2, Isa::Avx512, Isa::Neon};
  return kAll[best_for_host(kAll)];
}

size_t best_for_host(std::span<const Isa> isas) {
  const auto rank = [](Isa isa) { return host_supports(isa) ? static_cast<int>(isa) : -1; };
  return std::ranges::max_element(isas, {}, rank) - isas.begin();
}

Target Target::native(Isa isa) { return {isa, kRows[static_cast<size_t>(isa)].vector_bits}; }

}  // namespace pliant
