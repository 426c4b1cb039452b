#pragma once

#include <cstddef>
#include <cstdint>

/// How matmuls keep 4-bit weights in half a byte each. Byte `j` of a block of 32 elements has
/// element `j` in its low half, and element `j + 16` in its high half. So a vector of 16 neighbours
/// is one load and a shift, along whichever axis is last.
namespace pliant {

inline constexpr int64_t kNibbleBlock = 32;

/// Packs the low halves of `count` bytes, which are whole blocks.
inline void pack_nibbles(std::byte* __restrict to, const std::byte* __restrict from,
                         int64_t count) {
  constexpr int64_t kHalf = kNibbleBlock / 2;
  for (const std::byte* end = from + count; from != end; from += kNibbleBlock, to += kHalf) {
    for (int64_t j = 0; j < kHalf; ++j) to[j] = (from[j] & std::byte{15}) | from[j + kHalf] << 4;
  }
}

}  // namespace pliant
