// Moves between registers, and conversions of addresses.
#include "isa/lanewise.h"
#include "isa/opcodes.h"
#include "machine/state_spaces.h"

namespace emulator {
namespace {

constexpr std::string_view kSpaces = "global const shared shared::cta local param param::entry";

/// Packs a vector into one register, or unpacks one.
Execute repack(Decoder& decoder) {
  const Type type = decoder.type("b16 b32 b64");
  const std::vector<Register> to = decoder.destinations(decoder.width());
  const std::vector<Register> from = decoder.sources(decoder.width(), type);
  if (to.empty() || from.empty()) decoder.refuse("a vector is empty");
  return [=, to_bits = type.bits / to.size(), from_bits = type.bits / from.size()](Warp& warp,
                                                                                   LaneMask lanes) {
    for (const uint32_t lane : EachLane{lanes}) {
      uint64_t whole = 0;
      for (size_t i = 0; i < from.size(); ++i) {
        whole |= (warp[from[i]][lane] & low_bits(from_bits)) << i * from_bits;
      }
      for (size_t i = 0; i < to.size(); ++i) warp[to[i]][lane] = whole >> i * to_bits;
    }
  };
}

Execute move(Decoder& decoder) {
  if (decoder.width(0) != 1 || decoder.width(1) != 1) return repack(decoder);
  const Type type = decoder.type("pred b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64");
  return compute<1>(decoder, type, [](uint64_t a) { return a; });
}

uint64_t take_window(Decoder& decoder) {
  return window_of(*ptx::find_space(decoder.require(kSpaces)));
}

Execute convert_address(Decoder& decoder) {
  const uint64_t window = take_window(decoder), step = decoder.take("to") ? -window : window;
  return compute<1>(decoder, decoder.type("u64"), [step](uint64_t a) { return a + step; });
}

Execute is_in_space(Decoder& decoder) {
  // The emulator keeps constants in global memory, and so cannot tell the two apart.
  const Space space = *ptx::find_space(decoder.require("global shared shared::cta local"));
  const Register p = decoder.destination();
  return lanewise([space](uint64_t a) { return space_of(a) == space; }, p,
                  decoder.integer_source());
}

}  // namespace

Opcodes move_opcodes() {
  return {{"mov", move}, {"cvta", convert_address}, {"isspacep", is_in_space}};
}

}  // namespace emulator
