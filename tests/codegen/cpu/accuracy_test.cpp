// Enforces the error bounds of docs/numerics.md against the C library in long double.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <random>

#include "tests/codegen/cpu/apply.h"
#include "tests/codegen/cpu/on_each_isa.h"

namespace pliant::test {
namespace {

using ir::OpCode;
using Wide = long double;

struct Bound {
  OpCode code;
  const char* name;
  Wide (*exact)(Wide, Wide);
  double f32_ulps;
  double f64_ulps;
};

constexpr Bound kBounds[] = {
    {OpCode::Exp, "exp", [](Wide x, Wide) { return std::exp(x); }, 2.5, 1.5},
    {OpCode::Expm1, "expm1", [](Wide x, Wide) { return std::expm1(x); }, 2, 2},
    {OpCode::Log, "log", [](Wide x, Wide) { return std::log(x); }, 2, 2},
    {OpCode::Log1p, "log1p", [](Wide x, Wide) { return std::log1p(x); }, 2.5, 2.5},
    {OpCode::Logistic, "logistic", [](Wide x, Wide) { return 1 / (1 + std::exp(-x)); }, 4, 3},
    {OpCode::Tanh, "tanh", [](Wide x, Wide) { return std::tanh(x); }, 3, 3},
    {OpCode::Erf, "erf", [](Wide x, Wide) { return std::erf(x); }, 7, 2},
    {OpCode::Erfc, "erfc", [](Wide x, Wide) { return std::erfc(x); }, 7, 7},
    {OpCode::Rsqrt, "rsqrt", [](Wide x, Wide) { return 1 / std::sqrt(x); }, 1.5, 1.5},
    {OpCode::Cbrt, "cbrt", [](Wide x, Wide) { return std::cbrt(x); }, 0.501, 4},
    {OpCode::Sin, "sin", [](Wide x, Wide) { return std::sin(x); }, 2, 1},
    {OpCode::Cos, "cos", [](Wide x, Wide) { return std::cos(x); }, 2, 1},
    {OpCode::Tan, "tan", [](Wide x, Wide) { return std::tan(x); }, 4, 1},
    {OpCode::Pow, "pow", [](Wide x, Wide y) { return std::pow(x, y); }, 0.501, 1},
    {OpCode::Atan2, "atan2", [](Wide y, Wide x) { return std::atan2(y, x); }, 3, 2.5},
};

/// In units of the last place of the exact result. A NaN, infinity or zero must be matched, sign
/// and all; a result may be flushed or overflow only if its error could take it out of range.
template <class T>
Wide error_in_ulps(T got, Wide exact) {
  using Limits = std::numeric_limits<T>;
  constexpr Wide kWrong = std::numeric_limits<Wide>::infinity();
  if (std::isnan(exact) || std::isnan(got))
    return std::isnan(exact) == std::isnan(got) ? 0 : kWrong;
  if (std::signbit(got) != std::signbit(exact)) return kWrong;
  if (exact == 0 || std::isinf(exact)) return got == exact ? 0 : kWrong;
  const Wide size = std::abs(exact);
  const Wide ulp =
      std::ldexp(Wide{Limits::epsilon()}, std::ilogb(std::max<Wide>(size, Limits::min())));
  if (got == 0) return std::max<Wide>(size - Limits::min(), 0) / ulp;
  if (std::isinf(got)) return std::max<Wide>(Limits::max() - size, 0) / ulp;
  return std::abs(got - exact) / ulp;
}

/// Numbers of every size, numbers of the usual sizes, and the neighbours of those where an
/// algorithm changes course.
template <class T>
T draw(std::mt19937_64& random) {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto uniform = [&](T limit) {
    return std::uniform_real_distribution<T>(-limit, limit)(random);
  };
  const auto near = [&](T x) {
    return std::bit_cast<T>(static_cast<Bits>(std::bit_cast<Bits>(x) + random() % 9 - 4));
  };
  const T range = std::log(Limits::max());
  switch (random() % 8) {
    case 0:
    case 1:
      return std::bit_cast<T>(static_cast<Bits>(random()));
    case 2:
      return uniform(1);
    case 3:
      return uniform(10);
    case 4:
      return uniform(range + 2);
    case 5:
      return near(std::round(uniform(20)) * std::numbers::ln2_v<T> / 2);
    case 6:
      return near(std::round(uniform(std::exp2(std::abs(uniform(sizeof(T) == 4 ? 19 : 40))))) *
                  std::numbers::pi / 2);
    default: {
      const T edges[] = {0,
                         0.3561058809887434,  // where the terms of expm1 cancel most
                         0.5,
                         0.75,
                         1,
                         1.5,
                         2,
                         3.875,
                         range,
                         std::log(Limits::min()),
                         Limits::min(),
                         Limits::infinity()};
      const T edge = edges[random() % std::size(edges)];
      return std::copysign(random() % 2 == 0 ? edge : near(edge), uniform(1));
    }
  }
}

template <class T>
Tensor draw_tensor(DType dtype, int64_t count, std::mt19937_64& random) {
  Tensor tensor = Tensor::zeros(dtype, {count});
  for (T& x : tensor.elements<T>()) {
    x = draw<T>(random);
    if (std::fpclassify(x) == FP_SUBNORMAL) x = std::copysign(T{0}, x);
  }
  return tensor;
}

/// PLIANT_SWEEPS in the environment asks for that many rounds of fresh numbers, and for the worst
/// errors to be printed.
template <class T>
void sweep(Machine& machine, DType dtype, double Bound::* column) {
  const char* rounds = std::getenv("PLIANT_SWEEPS");
  // Under QEMU each call of the C library is a trip to the host.
  const int64_t count = (host_supports(machine.isa()) ? 200 : 20) * kWholeVectors;
  for (const Bound& bound : kBounds) {
    std::mt19937_64 random(1);
    Wide worst = 0;
    std::string where;
    for (int round = rounds != nullptr ? std::stoi(rounds) : 1; round > 0; --round) {
      std::vector<Tensor> operands = {draw_tensor<T>(dtype, count, random)};
      if (bound.code == OpCode::Pow || bound.code == OpCode::Atan2)
        operands.push_back(draw_tensor<T>(dtype, count, random));
      const Tensor result = apply({bound.code, operands, dtype}, machine, 16);
      const std::span<const T> x = operands.front().elements<T>();
      const std::span<const T> y = operands.back().elements<T>();
      const std::span<const T> got = result.elements<T>();
      for (size_t i = 0; i < got.size(); ++i) {
        const Wide error = error_in_ulps(got[i], bound.exact(x[i], y[i]));
        if (error <= worst) continue;
        worst = error;
        where = fmt::format("{}({}, {}) = {}", bound.name, x[i], y[i], got[i]);
      }
    }
    EXPECT_LE(worst, bound.*column) << where;
    if (rounds != nullptr) fmt::print("{:.3f} ULP at {}\n", static_cast<double>(worst), where);
  }
}

SUITE_ON_EACH_ISA(Accuracy);

TEST_P(Accuracy, HoldsForF32) { sweep<float>(machine, DType::F32, &Bound::f32_ulps); }

TEST_P(Accuracy, HoldsForF64) { sweep<double>(machine, DType::F64, &Bound::f64_ulps); }

TEST_P(Accuracy, WholePowersAreExactInF64) {
  Tensor bases = Tensor::zeros(DType::F64, {10 * kWholeVectors});
  Tensor exponents = Tensor::zeros(DType::F64, bases.dims);
  Tensor powers = Tensor::zeros(DType::F64, bases.dims);
  for (size_t i = 0; i < bases.elements<double>().size(); ++i) {
    const double base = bases.elements<double>()[i] = static_cast<double>(i % 41) - 20;
    exponents.elements<double>()[i] = static_cast<double>(i % 13);
    double& power = powers.elements<double>()[i] = 1;
    for (size_t k = 0; k < i % 13; ++k) power *= base;
  }
  const Tensor got = apply({OpCode::Pow, {bases, exponents}, DType::F64}, machine, 8);
  EXPECT_TRUE(std::ranges::equal(got.elements<double>(), powers.elements<double>()));
}

TEST_P(Accuracy, RoundNumbersGiveExactResults) {
  const auto of = [&](OpCode code, std::initializer_list<float> arguments) {
    std::vector<Tensor> operands;
    for (const float argument : arguments) {
      operands.push_back(Tensor::zeros(DType::F32, {kWholeVectors}));
      std::ranges::fill(operands.back().elements<float>(), argument);
    }
    return apply({code, operands, DType::F32}, machine, 8).elements<float>()[0];
  };
  EXPECT_EQ(of(OpCode::Exp, {0}), 1);
  EXPECT_EQ(of(OpCode::Cos, {0}), 1);
  EXPECT_EQ(of(OpCode::Logistic, {0}), 0.5);
  EXPECT_EQ(of(OpCode::Logistic, {18}), 1);
  EXPECT_EQ(of(OpCode::Expm1, {-18}), -1);
  EXPECT_EQ(of(OpCode::Tanh, {-10}), -1);
  EXPECT_EQ(of(OpCode::Erf, {-4}), -1);
  EXPECT_EQ(of(OpCode::Rsqrt, {1}), 1);
  EXPECT_EQ(of(OpCode::Rsqrt, {64}), 0.125);
  EXPECT_EQ(of(OpCode::Cbrt, {-27}), -3);
  EXPECT_EQ(of(OpCode::Pow, {10, 7}), 1e7);
  EXPECT_EQ(of(OpCode::Pow, {-3, 5}), -243);
}

}  // namespace
}  // namespace pliant::test
