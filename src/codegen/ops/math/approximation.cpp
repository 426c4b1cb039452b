#include "codegen/ops/math/approximation.h"

#include <cmath>

#include "codegen/ops/math/coefficients.h"
#include "codegen/ops/x86.h"

namespace pliant::codegen::math {

bool needs_library(Lanes x) {
  return is_f64(x) && (!x.features().has_fma || x.emission().target.device() != DeviceKind::Cpu);
}

Rounded round_product(Lanes x, double factor, int offset) {
  const double shifter = std::ldexp(1.5, format_of(x).fraction_bits) + offset;
  const Lanes shifted = fma(x, factor, shifter);
  return {shifted - shifter, shifted.as_integer()};
}

Lanes power_of_two(Lanes biased) { return (biased << format_of(biased).fraction_bits).as_float(); }

Factors factorize(Lanes x) {
  if (x.isa() == Isa::Avx512) {
    const Lanes mantissa = x86::mantissa(x);
    return {mantissa, x86::exponent(x) - x86::exponent(mantissa)};
  }
  const int shift = format_of(x).fraction_bits;
  const Lanes bits = x.as_integer();
  const Lanes power = (bits - Operand(0.75).like(x).as_integer()) >> shift;
  // AVX2 converts only 32-bit integers.
  const Lanes exponent = power.cast(llvm::Instruction::Trunc, x.integers(32))
                             .cast(llvm::Instruction::SIToFP, x.type());
  const Lanes not_positive = select(x == 0, Operand(-kInfinity).like(x), kNaN);
  return {(bits - (power << shift)).as_float(),
          select(x > 0, select(x < kInfinity, exponent, x), not_positive)};
}

Lanes expm1_tail(Lanes x) {
  return is_f64(x) ? long_polynomial(x, kExpm1F64) : polynomial(x, kExpm1);
}

Lanes exact_fma(Lanes a, Operand b, Lanes c) {
  if (a.features().has_fma) return fma(a, b, c);
  return fma(a.to_float(64), b.like(a).to_float(64), c.to_float(64)).to_float(32);
}

DoubleWord exact_sum(Lanes a, Lanes b) {
  const Lanes sum = a + b;
  return {sum, a - sum + b};
}

DoubleWord exact_product(Lanes a, Operand b) {
  const Lanes product = a * b;
  return {product, fma(a, b, -product)};
}

}  // namespace pliant::codegen::math
