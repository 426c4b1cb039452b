#include "passes/types/narrow.h"

#include <cmath>
#include <limits>

#include "ir/narrow_float.h"

namespace pliant::passes::narrow {
namespace {

using ir::NarrowFloat;
using enum ir::OpCode;

/// The layout of an f32 or an f64.
struct WideFloat {
  explicit WideFloat(DType dtype)
      : mantissa_bits(dtype == DType::F64 ? 52 : 23),
        bias(dtype == DType::F64 ? 1023 : 127),
        word(signed_of_same_width(dtype)) {}

  int mantissa_bits, bias;
  DType word;
};

/// The least power of two, 2^-127, is a denormal f32. Arithmetic would flush it, so it is spelt
/// out.
constexpr int kLeastPowerBits = 1 << 22;

Array decode_power(Array bits, const NarrowFloat& format) {
  const Array power = (bits << WideFloat(DType::F32).mantissa_bits).apply(Max, kLeastPowerBits);
  return equal(bits, format.nan).select(NAN, power.bitcast(DType::F32));
}

Array encode_power(Array x, const NarrowFloat& format) {
  const WideFloat wide(x.dtype());
  const Array bits = x.bitcast(wide.word);
  const Array exponent = (bits + std::ldexp(1, wide.mantissa_bits - 1)) >> wide.mantissa_bits;
  Array code = (exponent - (wide.bias - format.bias)).apply(Max, 0).apply(Min, format.nan);
  if (x.dtype() == DType::F32) code = (bits < kLeastPowerBits + 1).select(0, code);
  return (bits < 1).select(format.nan, code);
}

Array decode_float(Array bits, const NarrowFloat& format) {
  const WideFloat wide(DType::F32);
  const Array code = bits & (format.sign - 1);
  const Array normal = (code + ((wide.bias - format.bias) << format.mantissa_bits))
                       << (wide.mantissa_bits - format.mantissa_bits);
  const Array denormal =
      code.convert(DType::F32) * std::ldexp(1, 1 - format.bias - format.mantissa_bits);
  Array size = (code < (1 << format.mantissa_bits)).select(denormal, normal.bitcast(DType::F32));
  if (format.largest < format.sign - 1) size = (code > format.largest).select(NAN, size);
  if (format.has_infinity()) size = equal(code, format.overflow).select(INFINITY, size);
  const Array value = equal(bits & format.sign, 0).select(size, -size);
  return format.has_one_zero() ? equal(bits, format.nan).select(NAN, value) : value;
}

Array encode_float(Array x, const NarrowFloat& format) {
  const WideFloat wide(x.dtype());
  const int dropped = wide.mantissa_bits - format.mantissa_bits;
  const Array size = x.apply(Abs);
  const Array bits = size.bitcast(wide.word);
  const Array rounded = (bits + (std::ldexp(1, dropped - 1) - 1) + ((bits >> dropped) & 1));
  const Array normal = (rounded >> dropped) - ((wide.bias - format.bias) << format.mantissa_bits);
  // The last place of this sum is worth one denormal step, so the addition does the rounding.
  const double least_normal = std::ldexp(1, 1 - format.bias);
  const Array denormal = (size + std::ldexp(least_normal, dropped)).bitcast(wide.word) & 0xFF;
  Array code = (size < least_normal).select(denormal, normal);
  code = is_nan(x).select(format.nan, (code > format.largest).select(format.overflow, code));
  const Array is_negative = format.has_one_zero() ? has_sign_bit(x) & (code > 0) : has_sign_bit(x);
  return is_negative.select(code | format.sign, code);
}

}  // namespace

Array decode(Array bytes, DType dtype) {
  if (is_unsigned(dtype)) return bytes & ((1 << bit_width(dtype)) - 1);
  if (is_signed(dtype)) {
    const int unused = 8 - bit_width(dtype);
    return (bytes.bitcast(DType::I8) << unused).apply(ShiftRightArithmetic, unused);
  }
  const NarrowFloat& format = NarrowFloat::of(dtype);
  return (format.sign == 0 ? decode_power : decode_float)(bytes.convert(DType::I32), format);
}

Array encode(Array x, DType dtype) {
  if (is_float(dtype)) {
    const NarrowFloat& format = NarrowFloat::of(dtype);
    if (x.dtype() != DType::F64) x = x.convert(DType::F32);
    return (format.sign == 0 ? encode_power : encode_float)(x, format).convert(DType::U8);
  }
  const int count = 1 << bit_width(dtype);
  if (is_float(x.dtype())) {
    const int least = is_signed(dtype) ? -count / 2 : 0;
    x = x.convert(DType::I8).apply(Max, least).apply(Min, least + count - 1);
  }
  return x.convert(DType::U8) & (count - 1);
}

}  // namespace pliant::passes::narrow
