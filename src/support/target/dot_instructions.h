#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "support/dtype.h"
#include "support/target/target.h"

/// The instructions that multiply narrow numbers into 32-bit sums. Each lane of an operand is a
/// *word*: 32 bits that hold two or four neighbours along K. With words of four bytes,
///
///     sum[lane] += a[lane][0] * b[lane][0] + ... + a[lane][3] * b[lane][3]
///
/// So to the gemm driver, a matmul of 8-bit integers is one of 32-bit terms with a quarter of the
/// K.
namespace pliant {

inline constexpr int kWordBytes = 4;

/// How many elements of a narrow type a word holds.
inline int word_length(DType dtype) { return kWordBytes / byte_width(dtype); }

struct DotInstruction {
  enum class Name : uint8_t { Vpdpbusd, Vpdpwssd, Pmaddwd, Vdpbf16ps, Sdot, Udot, Usdot, Bfdot };

  Name name;
  std::string_view mnemonic;
  DType first, second;  ///< the types of its operands, in its own order
  Extensions needs;
};

/// The target's best instruction for operands of these two types, in either order.
std::optional<DotInstruction> dot_instruction(const Target& target, DType a, DType b);

}  // namespace pliant
