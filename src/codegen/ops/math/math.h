#pragma once

#include "codegen/ops/lanes.h"

/// The functions of `<cmath>` on lanes of f32 or f64. They count on denormals being flushed.
/// docs/numerics.md gives the bound on each one's error, and tests/codegen enforces it.
///
/// Most reduce their argument to a short range, and evaluate a polynomial there (coefficients.h).
/// `exp(5)` is `2^7 * exp(r)`, where `r = 5 - 7 ln(2)` is about 0.148.
namespace pliant::codegen::math {

Lanes exp(Lanes x);
Lanes expm1(Lanes x);
Lanes log(Lanes x);
Lanes log1p(Lanes x);
Lanes logistic(Lanes x);
Lanes tanh(Lanes x);
Lanes erf(Lanes x);
Lanes erfc(Lanes x);

Lanes rsqrt(Lanes x);
Lanes cbrt(Lanes x);
Lanes pow(Lanes x, Lanes y);
Lanes fmod(Lanes x, Lanes y);

Lanes sin(Lanes x);
Lanes cos(Lanes x);
Lanes tan(Lanes x);
Lanes atan2(Lanes y, Lanes x);

}  // namespace pliant::codegen::math
