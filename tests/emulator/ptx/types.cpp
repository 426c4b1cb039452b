#include "ptx/types.h"

namespace emulator::ptx {

std::optional<Type> find_type(std::string_view name) {
  using enum Type::Kind;
  static constexpr Type kTypes[] = {
      {"pred", Predicate, 1},
      {"b8", Bits, 8},
      {"b16", Bits, 16},
      {"b32", Bits, 32},
      {"b64", Bits, 64},
      {"u8", Unsigned, 8},
      {"u16", Unsigned, 16},
      {"u32", Unsigned, 32},
      {"u64", Unsigned, 64},
      {"s8", Signed, 8},
      {"s16", Signed, 16},
      {"s32", Signed, 32},
      {"s64", Signed, 64},
      {"f16", Float, 16, kF16},
      {"bf16", Float, 16, kBF16},
      {"f16x2", Float, 32, kF16, 2},
      {"bf16x2", Float, 32, kBF16, 2},
      {"tf32", Float, 32, kTF32},
      {"f32", Float, 32, kF32},
      {"f64", Float, 64, kF64},
  };
  for (const Type& type : kTypes) {
    if (type.name == name) return type;
  }
  return std::nullopt;
}

std::optional<Space> find_space(std::string_view name) {
  if (name == "global") return Space::Global;
  if (name == "const") return Space::Constant;
  if (name == "shared" || name == "shared::cta") return Space::Shared;
  if (name == "local") return Space::Local;
  if (name == "param" || name.starts_with("param::")) return Space::Parameter;
  return std::nullopt;
}

}  // namespace emulator::ptx
