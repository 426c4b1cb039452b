#include "support/target/dot_instructions.h"

#include <array>

namespace pliant {
namespace {

using enum DType;
using enum DotInstruction::Name;

struct Row {
  Isa isa;
  DotInstruction instruction;
};

/// Every integer one is exact, and wraps around. That rules out AVX2's `vpmaddubsw`, which
/// saturates. Of two rows for the same types, the first is the faster.
constexpr auto kRows = std::to_array<Row>({
    {Isa::Sse2, {Pmaddwd, "pmaddwd", I16, I16, {}}},
    {Isa::Avx2, {Vpdpbusd, "vpdpbusd", U8, I8, {Extension::AvxVnni}}},
    {Isa::Avx2, {Vpdpwssd, "vpdpwssd", I16, I16, {Extension::AvxVnni}}},
    {Isa::Avx2, {Pmaddwd, "vpmaddwd", I16, I16, {}}},
    {Isa::Avx512, {Vpdpbusd, "vpdpbusd", U8, I8, {Extension::Avx512Vnni}}},
    {Isa::Avx512, {Vpdpwssd, "vpdpwssd", I16, I16, {Extension::Avx512Vnni}}},
    {Isa::Avx512, {Pmaddwd, "vpmaddwd", I16, I16, {}}},
    {Isa::Avx512, {Vdpbf16ps, "vdpbf16ps", BF16, BF16, {Extension::Avx512Bf16}}},
    {Isa::Neon, {Sdot, "sdot", I8, I8, {Extension::DotProd}}},
    {Isa::Neon, {Udot, "udot", U8, U8, {Extension::DotProd}}},
    {Isa::Neon, {Usdot, "usdot", U8, I8, {Extension::I8mm}}},
    {Isa::Neon, {Bfdot, "bfdot", BF16, BF16, {Extension::Bf16}}},
});

}  // namespace

std::optional<DotInstruction> dot_instruction(const Target& target, DType a, DType b) {
  for (const auto& [isa, instruction] : kRows) {
    const bool has_types = (instruction.first == a && instruction.second == b) ||
                           (instruction.first == b && instruction.second == a);
    if (isa == target.isa && has_types && target.extensions.includes(instruction.needs))
      return instruction;
  }
  return std::nullopt;
}

}  // namespace pliant
