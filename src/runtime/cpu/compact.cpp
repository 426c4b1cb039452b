#include "runtime/cpu/compact.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/index_limits.h"

namespace pliant::runtime::cpu {
namespace {

constexpr int kBlock = 64;

/// One bit for each of `kBlock` booleans.
uint64_t bits_of(const std::byte* mask) {
  constexpr uint64_t kLowBits = 0x0101010101010101;
  // Multiplying by this gathers the low bits of all eight bytes in the top byte.
  constexpr uint64_t kGather = 0x0102040810204080;
  uint64_t bits = 0;
  for (int first = 0; first < kBlock; first += 8) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, mask + first, sizeof(bytes));
    bits |= ((bytes & kLowBits) * kGather >> 56) << first;
  }
  return bits;
}

}  // namespace

void run(const Compact& compact, const Frame& frame) {
  const int64_t length = frame.sizes[compact.length];
  check_mask_length(length);
  const std::byte* mask = frame.at(compact.mask);
  auto* next = reinterpret_cast<int32_t*>(frame.at(compact.indices));
  int32_t* const end = next + frame.sizes[compact.count];
  int32_t first = 0;
  for (; length - first >= kBlock && next != end; first += kBlock) {
    for (uint64_t bits = bits_of(mask + first); bits != 0 && next != end; bits &= bits - 1) {
      *next++ = first + std::countr_zero(bits);
    }
  }
  for (; first < length && next != end; ++first) {
    *next = first;
    next += std::to_integer<int>(mask[first]) & 1;
  }
  std::fill(next, end, 0);
}

}  // namespace pliant::runtime::cpu
