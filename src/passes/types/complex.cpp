#include "passes/types/complex.h"

#include <cmath>

#include "ir/op_table.h"
#include "support/error.h"

namespace pliant::passes::complex {
namespace {

using enum ir::OpCode;

Pair operator-(Pair z) { return {-z.re, -z.im}; }
Pair operator+(Pair a, Pair b) { return {a.re + b.re, a.im + b.im}; }

/// The real part is factored, as the squares of the parts may overflow or cancel where their
/// difference does not. Equal parts give 0 even if their sum overflows.
Pair square(Pair z) {
  const Array is_diagonal = z.re.apply(IsFinite) & equal(z.re.apply(Abs), z.im.apply(Abs));
  return {is_diagonal.select(0, (z.re - z.im) * (z.re + z.im)), z.re * z.im * 2};
}

Pair operator*(Pair a, Pair b) {
  if (a.re.value() == b.re.value() && a.im.value() == b.im.value()) return square(a);
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

Pair operator*(Pair z, Array factor) { return {z.re * factor, z.im * factor}; }
Pair filled(Pair like, double re, double im) { return {like.re.filled(re), like.re.filled(im)}; }

Pair select(Array condition, Pair a, Pair b) {
  return {condition.select(a.re, b.re), condition.select(a.im, b.im)};
}

Array is_zero(Pair z) { return equal(z.re, 0) & equal(z.im, 0); }
Array is_finite(Pair z) { return z.re.apply(IsFinite) & z.im.apply(IsFinite); }
Array angle(Pair z) { return z.im.apply(Atan2, z.re); }

/// `a * b`, except that a zero `a` stays zero against an infinity or a NaN.
Array scale(Array a, Array b) {
  return (equal(a, 0) & ~b.apply(IsFinite)).select(flip_sign(a, b), a * b);
}

Pair polar(Array radius, Array turn) {
  return {radius * turn.apply(Cos), scale(turn.apply(Sin), radius)};
}

/// The sizes of the two parts, from which the magnitude follows without overflow.
struct Sides {
  explicit Sides(Pair z)
      : large(z.re.apply(Abs).apply(Max, z.im.apply(Abs))),
        small(z.re.apply(Abs).apply(Min, z.im.apply(Abs))),
        ratio(equal(small, large).select(1, small / large)) {}

  Array large, small, ratio;
};

/// A power of two that takes a number away from the ends of its type's range, and is 1 elsewhere.
/// At the top the sum of the parts would overflow, and at the bottom a part's share would be
/// flushed.
class Scaling {
 public:
  explicit Scaling(Pair z) : large_(larger(z.re.apply(Abs), z.im.apply(Abs))) {}

  Array factor() const { return choose(0x1p-2, 0x1p60); }
  Array inverse() const { return choose(0x1p2, 0x1p-60); }

 private:
  /// This is cheaper than `Max`, which must pass a NaN on.
  static Array larger(Array x, Array y) { return (x < y).select(y, x); }

  Array choose(double if_huge, double if_tiny) const {
    const bool is_wide = large_.dtype() == DType::F64;
    const Array is_huge = large_ > (is_wide ? 0x1p1022 : 0x1p126);
    const Array is_tiny = large_ < (is_wide ? 0x1p-960 : 0x1p-96);
    return is_huge.select(if_huge, is_tiny.select(if_tiny, large_.filled(1)));
  }

  Array large_;
};

/// Smith's method, which divides through by the larger part of the divisor.
Pair divide_finite(Pair a, Pair b) {
  const Array is_steep = b.re.apply(Abs) < b.im.apply(Abs);
  const auto [p, q] = select(is_steep, over_i(a), a);
  const auto [large, small] = select(is_steep, over_i(b), b);
  const Array ratio = small / large;
  const Array divisor = large + small * ratio;
  return {(p + q * ratio) / divisor, (q - p * ratio) / divisor};
}

Pair operator/(Pair a, Pair b) {
  const Scaling of_a(a);
  const Scaling of_b(b);
  const Pair quotient =
      divide_finite(a * of_a.factor(), b * of_b.factor()) * (of_b.factor() * of_a.inverse());

  // Zeros and infinities that this turned into NaN are recovered from the operands' directions.
  const auto direction = [](Pair z) -> Pair {
    const auto unit = [](Array x) { return flip_sign(is_infinite(x).convert(x.dtype()), x); };
    return {unit(z.re), unit(z.im)};
  };
  const Pair by_zero = a * flip_sign(b.re.filled(INFINITY), b.re);
  const Pair up = direction(a) * Pair{b.re, -b.im};
  const Pair down = a * direction({b.re, -b.im});
  Pair recovered = select(has_infinity(b) & is_finite(a), {down.re * 0, down.im * 0}, quotient);
  recovered =
      select(has_infinity(a) & is_finite(b), {up.re * INFINITY, up.im * INFINITY}, recovered);
  return select(is_nan(quotient.re) & is_nan(quotient.im), select(is_zero(b), by_zero, recovered),
                quotient);
}

Pair sign(Pair z) {
  const auto [large, small, ratio] = Sides(z);
  const Array factor = Scaling(z).factor();
  const Array size = large * factor * (ratio * ratio + 1).apply(Sqrt);
  return select(equal(size, 0), z, {z.re * factor / size, z.im * factor / size});
}

Pair sqrt(Pair z) {
  // Scaling by a power of 4 keeps the sum clear of overflow and of the denormals.
  const Array step = (Sides(z).large > 1).select(0.5, z.re.filled(2));
  const Pair scaled = z * (step * step);
  const Array large = ((scaled.re.apply(Abs) + magnitude(scaled)) * 0.5).apply(Sqrt) / step;
  const Array small = equal(large, 0).select(0, z.im.apply(Abs) / (large + large));
  const Array is_left = z.re < 0;
  const Pair root = {is_left.select(small, large), flip_sign(is_left.select(large, small), z.im)};
  return select(is_infinite(z.im) & ~is_nan(z.re), {z.im.apply(Abs), z.im}, root);
}

Pair rsqrt(Pair z) {
  const Pair root = sqrt(z);
  const Array size = magnitude(root);
  const Pair inverse = {root.re / size / size, -root.im / size / size};
  const Pair vanished = {z.re.filled(0), flip_sign(z.re.filled(-0.0), z.im)};
  return select(is_zero(z), filled(z, INFINITY, NAN), select(has_infinity(z), vanished, inverse));
}

Pair exp(Pair z) {
  // A part may be finite where `exp(re)` is not, so that is then applied in two halves.
  const Array is_large = z.re > 64;
  const Array factor = is_large.select(z.re * 0.5, z.re).apply(Exp);
  const Array rest = is_large.select(factor, factor.filled(1));
  const Pair half = polar(factor, z.im);
  return {half.re * rest, scale(half.im, rest)};
}

Pair expm1(Pair z) {
  const Pair power = exp(z);
  const Array sine = (z.im * 0.5).apply(Sin);
  const Array near = z.re.apply(Expm1) * z.im.apply(Cos) - sine * sine * 2;
  return {(z.re.apply(Abs) < 1).select(near, power.re - 1), power.im};
}

Array log_magnitude(Pair z) {
  const auto [large, small, ratio] = Sides(z);
  const Array is_near_one = (large > 0.5) & (large < 2);
  const Array excess = is_near_one.select((large - 1) * (large + 1) + small * small, ratio * ratio);
  return is_near_one.select(0, large.apply(Log)) + excess.apply(Log1p) * 0.5;
}

Pair log(Pair z) { return {log_magnitude(z), angle(z)}; }

Pair log1p(Pair z) {
  const Pair far = log({z.re + 1, z.im});
  const Array near = (z.re * (z.re + 2) + z.im * z.im).apply(Log1p) * 0.5;
  return {(Sides(z).large < 0.5).select(near, far.re), far.im};
}

Pair pow(Pair z, Pair w) {
  const auto [log_size, turn] = log(z);
  // The real power is the more exact, but its two factors may leave the range in opposite ways.
  const Array product = magnitude(z).apply(Pow, w.re) * (-(w.im * turn)).apply(Exp);
  const Array joint = scale(w.re, log_size) - w.im * turn;
  const Array new_turn = scale(turn, w.re) + scale(w.im, log_size);
  const Array is_in_range = product.apply(IsFinite) & (product > 0);
  const Pair far = select(equal(joint.apply(Exp), 0), filled(z, 0, 0), exp({joint, new_turn}));
  Pair value = select(is_in_range, polar(product, new_turn), far);
  // With a constant exponent, `simplify` keeps only the choice that applies.
  value = select(is_zero({w.re - 2, w.im}), square(z), value);
  return select(is_zero(w) | is_zero({z.re - 1, z.im}), filled(z, 1, 0), value);
}

Pair sin(Pair z) {
  return {scale(z.re.apply(Sin), cosh(z.im)), scale(sinh(z.im), z.re.apply(Cos))};
}

Pair cos(Pair z) {
  const Array sine = z.re.apply(Sin);
  const Array growth = sinh(z.im);
  return {z.re.apply(Cos) * cosh(z.im),
          -equal(sine, 0).select(scale(sine, growth), scale(growth, sine))};
}

/// Kahan's formula, from "Branch Cuts for Complex Elementary Functions".
Pair tanh(Pair z) {
  // From here on the real part is 1 in every type.
  constexpr double kFlat = 20;
  const Array t = z.im.apply(Tan);
  const Array beta = t * t + 1;
  const Array s = sinh(z.re);
  const Array divisor = beta * s * s + 1;
  const Pair near = {beta * (s * s + 1).apply(Sqrt) * s / divisor, t / divisor};
  const Array size = z.re.apply(Abs);
  const Pair far = {z.re.apply(Sign), scale((size * -2).apply(Exp), t / beta * 4)};
  const Array is_flat = (size > kFlat) & (z.im.apply(IsFinite) | is_infinite(z.re));
  const Pair value = select(is_flat, far, near);
  return {value.re, equal(z.im, 0).select(z.im, value.im)};
}

Pair logistic(Pair z) {
  // Of the two equal quotients, this takes the one whose exponential is small.
  const Array is_left = z.re < 0;
  const Pair power = exp(select(is_left, z, -z));
  return select(is_left, power, filled(z, 1, 0)) / Pair{power.re + 1, power.im};
}

Pair atan2(Pair y, Pair x) { return over_i(log((x + times_i(y)) / sqrt(x * x + y * y))); }

[[noreturn]] void reject(ir::OpCode code) {
  fail(ErrorKind::Unsupported, "{} is not supported on complex numbers", name(code));
}

}  // namespace

Array magnitude(Pair z) {
  const auto [large, small, ratio] = Sides(z);
  return large * (ratio * ratio + 1).apply(Sqrt);
}

Array compare(ir::OpCode code, Pair a, Pair b) {
  if (code == Ne) return ~compare(Eq, a, b);
  const Array on_tie = equal(a.re, b.re) & a.im.apply(code, b.im);
  return code == Eq ? on_tie : (a.re < b.re) | on_tie;
}

Pair apply(ir::OpCode code, Pair z) {
  // clang-format off
  switch (code) {
    case Neg:      return -z;
    case Sign:     return sign(z);
    case Sqrt:     return sqrt(z);
    case Rsqrt:    return rsqrt(z);
    case Cbrt:     return polar(magnitude(z).apply(Cbrt), angle(z) / 3);
    case Exp:      return exp(z);
    case Expm1:    return expm1(z);
    case Log:      return log(z);
    case Log1p:    return log1p(z);
    case Logistic: return logistic(z);
    case Tanh:     return tanh(z);
    case Sin:      return sin(z);
    case Cos:      return cos(z);
    case Tan:      return over_i(tanh(times_i(z)));
    default:       reject(code);
  }
  // clang-format on
}

Pair apply(ir::OpCode code, Pair a, Pair b) {
  // clang-format off
  switch (code) {
    case Add:   return a + b;
    case Sub:   return {a.re - b.re, a.im - b.im};
    case Mul:   return a * b;
    case Div:   return a / b;
    case Pow:   return pow(a, b);
    case Atan2: return atan2(a, b);
    case Min:   return select(compare(Le, a, b), a, b);
    case Max:   return select(compare(Le, b, a), a, b);
    default:    reject(code);
  }
  // clang-format on
}

}  // namespace pliant::passes::complex
