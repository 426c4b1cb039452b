#include <complex>
#include <numbers>

#include "ir/reference/interpreter.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/types/expand_types.h"
#include "support/error.h"
#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using test::RewritesTo;

ir::Function expanded(std::string_view text) {
  ir::Function function = ir::parse(text);
  ir::verify(function);
  expand_types(function);
  ir::verify(function);
  return function;
}

/// For the programs that the interpreter cannot run as they were.
void expect_expansion(std::string_view before, std::string_view after) {
  const ir::Function function = expanded(before);
  EXPECT_EQ(ir::print(function), ir::print(ir::parse(after)));
  EXPECT_EQ(function.signature().results, ir::parse(before).signature().results);
  EXPECT_EQ(ir::print(expanded(after)), ir::print(function)) << "a second run changes it";
}

TEST(ExpandTypes, KeepsNativeTypes) {
  EXPECT_THAT("func @f(%x: bf16[n]) { %y = exp %x \n return %y }", test::IsKeptBy(expand_types));
}

TEST(ExpandTypes, SplitsAComplexArrayAndJoinsItAgain) {
  expect_expansion(R"(
    func @f(%z: c64[n]) {
      %back = reverse %z axes=[0]
      return %back, %z
    })",
                   R"(
    func @f(%z: f32[n, 2] as c64) -> c64, c64 {
      %first = slice %z start=[0, 0] shape=[n, 1]
      %re = reshape %first [n]
      %second = slice %z start=[0, 1] shape=[n, 1]
      %im = reshape %second [n]
      %back_re = reverse %re axes=[0]
      %back_im = reverse %im axes=[0]
      %left = broadcast %back_re [n, 1] axes=[0]
      %right = broadcast %back_im [n, 1] axes=[0]
      %back = concatenate %left, %right axis=1
      return %back, %z
    })");
}

TEST(ExpandTypes, SumsEachPartAlone) {
  expect_expansion(R"(
    func @f(%x: f64[n], %y: f64[n]) {
      %z = complex %x, %y
      %init = constant c128[] [1, 2]
      %sum = reduce %z, %init axes=[0] add
      %im = imag %sum
      return %im
    })",
                   R"(
    func @f(%x: f64[n], %y: f64[n]) {
      %init = constant f64 2
      %im = reduce %y, %init axes=[0] add
      return %im
    })");
}

TEST(ExpandTypes, GivesEachPartItsOwnPairOfAComparator) {
  expect_expansion(R"(
    func @f(%x: f32[n], %y: f32[n]) {
      %z = complex %x, %y
      %sorted = sort %z axis=0 (%a, %b) {
        %p = imag %a
        %q = imag %b
        %less = lt %p, %q
        return %less
      }
      %re = real %sorted
      return %re
    })",
                   R"(
    func @f(%x: f32[n], %y: f32[n]) {
      %re, %im = sort %x, %y axis=0 (%a_re, %b_re, %a_im, %b_im) {
        %less = lt %a_im, %b_im
        return %less
      }
      return %re
    })");
}

TEST(ExpandTypes, MovesNarrowElementsAsBytes) {
  expect_expansion(R"(
    func @f(%cache: f8e4m3fn[n], %at: i32[]) where n >= 1 {
      %one = constant f8e4m3fn[1] [1]
      %new = dynamic_update_slice %cache, %one, %at
      return %new, %at
    })",
                   R"(
    func @f(%cache: u8[n] as f8e4m3fn, %at: i32[]) -> f8e4m3fn, i32 where n >= 1 {
      %one = constant u8[1] [56]
      %new = dynamic_update_slice %cache, %one, %at
      return %new, %at
    })");
}

TEST(ExpandTypes, WrapsANarrowIntegerAround) {
  EXPECT_THAT(R"(
    func @f(%x: i32[]) {
      %small = convert %x u4
      %wide = convert %small i32
      return %wide
    })",
              RewritesTo(expand_types, R"(
    func @f(%x: i32[]) {
      %byte = convert %x u8
      %mask = constant u8 15
      %encoded = and %byte, %mask
      %again = constant u8 15
      %decoded = and %encoded, %again
      %wide = convert %decoded i32
      return %wide
    })"));
}

TEST(ExpandTypes, HandsCustomCallsTheMemoryForm) {
  expect_expansion(R"(
    func @f(%z: c64[n]) {
      %w = custom_call %z "first" results=(c128[n])
      %q = custom_call %w "second" results=(i4[n])
      return %q
    })",
                   R"(
    func @f(%z: f32[n, 2] as c64) -> i4 {
      %w = custom_call %z "first" results=(f64[n, 2]) declared=(c64[n], c128[n])
      %q = custom_call %w "second" results=(u8[n]) declared=(c128[n], i4[n])
      return %q
    })");
}

TEST(ExpandTypes, RefusesWhatTheTypesDoNotAllow) {
  for (const char* text : {
           "func @f(%z: c64[]) { %r = rem %z, %z \n return %r }",
           "func @f(%z: c64[]) { %r = floor %z \n return %r }",
           "func @f(%z: c64[]) { %r = bitcast %z f64 \n return %r }",
           "func @f(%x: f16[]) { %r = complex %x, %x \n return %r }",
           "func @f(%z: f32[3] as c64) { return %z }",
           "func @f(%x: f32[3]) -> c64 { return %x }",
           "func @f(%x: u8[3]) -> i4, i4 { return %x }",
       }) {
    EXPECT_THROW(expanded(text), UserError) << text;
  }
}

/// The interpreter computes with narrow elements itself, and shares no code with the expansion.
class NarrowType : public ::testing::TestWithParam<DType> {
 protected:
  /// `body` computes `%r`. `$` stands for the type.
  static void expect_same(std::string_view parameters, std::string_view body,
                          std::vector<Tensor> arguments) {
    std::string text = fmt::format("func @f({}) {{ {} \n return %r }}", parameters, body);
    while (text.find('$') != text.npos) text.replace(text.find('$'), 1, name(GetParam()));
    const shape::Bindings sizes = {{"n", arguments[0].element_count()}};
    const Tensor want = ir::interpret(ir::parse(text), arguments, sizes)[0];
    for (Tensor& argument : arguments) {
      if (is_narrow(argument.dtype)) argument.dtype = DType::U8;
    }
    Tensor got = ir::interpret(expanded(text), arguments, sizes)[0];
    got.dtype = want.dtype;
    EXPECT_TRUE(test::tensors_match(got, want, {.signed_zeros = true})) << text;
  }

  /// Each value of the type, and then again from another start.
  static Tensor values(int stride = 1) {
    const Tensor tensor = Tensor::zeros(GetParam(), {512});
    for (int i = 0; i < 512; ++i) {
      ir::store(tensor, i, ir::Element::from_bits(GetParam(), i * stride + i / 16 * (stride - 1)));
    }
    return tensor;
  }
};

TEST_P(NarrowType, DecodesEveryValue) {
  expect_same("%x: $[n]", "%r = convert %x f32", {values()});
}

TEST_P(NarrowType, RoundsAtAndBesideEveryTie) {
  std::vector<double> numbers = {INFINITY, -INFINITY, NAN, 1e30, -1e30, 1e-30, -1e-30, -0.0};
  for (int exponent = -20; exponent <= 17; ++exponent) {
    for (int step = 32; step < 64; ++step) {
      for (const double nudge : {1 - 0x1p-23, 1.0, 1 + 0x1p-23, -1.0, 1 + 0x1p-40}) {
        numbers.push_back(std::ldexp(step * nudge, exponent - 5));
      }
    }
  }
  for (const DType wide : {DType::F32, DType::F64}) {
    expect_same(fmt::format("%x: {}[n]", name(wide)), "%r = convert %x $",
                {test::make_tensor(wide, {std::ssize(numbers)}, numbers)});
  }
}

TEST_P(NarrowType, Computes) {
  std::vector<std::string_view> ops = {"add %x, %y", "mul %x, %y", "div %x, %y",
                                       "max %x, %y", "lt %x, %y",  "iota $ [n] axis=0"};
  if (is_integer(GetParam())) {
    ops.insert(ops.end(), {"rem %x, %y", "not %x", "abs %x", "popcount %x", "pow %x, %y",
                           "count_leading_zeros %x", "shift_left %x, %y",
                           "shift_right_logical %x, %y", "shift_right_arithmetic %x, %y"});
  }
  for (const std::string_view op : ops) {
    expect_same("%x: $[n], %y: $[n]", fmt::format("%r = {}", op), {values(), values(3)});
  }
}

std::vector<DType> narrow_types() {
  std::vector<DType> types;
  for (DType type = DType::I2; is_narrow(type); type = DType(static_cast<int>(type) + 1)) {
    types.push_back(type);
  }
  return types;
}

INSTANTIATE_TEST_SUITE_P(ExpandTypes, NarrowType, ::testing::ValuesIn(narrow_types()),
                         [](const auto& info) { return std::string(name(info.param)); });

using Exact = std::complex<long double>;

/// `op` of the number, in c64. The op may also use `%w`, which is 1.5 - 0.5i.
Exact computed(const ir::Function& function, Exact z) {
  const Tensor argument = test::make_tensor(
      DType::F32, {2}, {static_cast<double>(z.real()), static_cast<double>(z.imag())});
  const Tensor result = ir::interpret(function, {&argument, 1}, {})[0];
  return {ir::load(result, 0).as_real(), ir::load(result, 1).as_real()};
}

ir::Function complex_function(std::string_view op) {
  return expanded(fmt::format(
      "func @f(%z: c64[]) {{ %w = constant c64[] [1.5, -0.5] \n %r = {} \n return %r }}", op));
}

TEST(ExpandTypes, ComplexFunctionsAreNearTheCLibraryAtEverySize) {
  static constexpr Exact kW(1.5, -0.5);
  static constexpr Exact kOne = 1;
  const std::pair<std::string_view, Exact (*)(Exact)> functions[] = {
      {"mul %z, %w", [](Exact z) { return z * kW; }},
      {"div %w, %z", [](Exact z) { return kW / z; }},
      {"sign %z", [](Exact z) { return z / std::abs(z); }},
      {"sqrt %z", [](Exact z) { return std::sqrt(z); }},
      {"rsqrt %z", [](Exact z) { return kOne / std::sqrt(z); }},
      {"cbrt %z", [](Exact z) { return std::pow(z, 1.0L / 3); }},
      {"exp %z", [](Exact z) { return std::exp(z); }},
      {"expm1 %z", [](Exact z) { return 2.0L * std::exp(z / 2.0L) * std::sinh(z / 2.0L); }},
      {"log %z", [](Exact z) { return std::log(z); }},
      {"log1p %z", [](Exact z) { return std::abs(z) < 1e-9 ? z : std::log(z + 1.0L); }},
      {"logistic %z", [](Exact z) { return kOne / (kOne + std::exp(-z)); }},
      {"sin %z", [](Exact z) { return std::sin(z); }},
      {"cos %z", [](Exact z) { return std::cos(z); }},
      {"tan %z", [](Exact z) { return std::tan(z); }},
      {"tanh %z", [](Exact z) { return std::tanh(z); }},
      {"pow %z, %w", [](Exact z) { return std::pow(z, kW); }},
  };
  std::vector<float> parts;
  for (const float size : {0.0F, 1e-30F, 1e-4F, 0.4F, 0.9F, 2.5F, 21.0F, 88.9F, 1e30F}) {
    parts.insert(parts.end(), {size, -size});
  }
  for (const auto& [op, exact] : functions) {
    const ir::Function function = complex_function(op);
    for (const float re : parts) {
      for (const float im : parts) {
        const Exact z(re, im);
        const Exact want = exact(z);
        if (!(std::abs(want) > 1e-35 && std::abs(want) < 3e38)) continue;
        EXPECT_LE(std::abs(computed(function, z) - want), 1e-6 * std::abs(want))
            << op << " at " << z;
      }
    }
  }
}

TEST(ExpandTypes, ComplexFunctionsKeepZerosAndInfinities) {
  constexpr float kInf = INFINITY;
  constexpr float kPi = std::numbers::pi_v<float>;
  const std::tuple<std::string_view, Exact, Exact> cases[] = {
      {"sqrt %z", {-4, -0.0}, {0, -2}},
      {"sqrt %z", {0, 0}, {0, 0}},
      {"sqrt %z", {-1, -kInf}, {kInf, -kInf}},
      {"sqrt %z", {-kInf, 1}, {0, kInf}},
      {"log %z", {0, 0}, {-kInf, 0}},
      {"log %z", {-1, -0.0}, {0, -kPi}},
      {"exp %z", {kInf, 0}, {kInf, 0}},
      {"exp %z", {-kInf, 1}, {0, 0}},
      {"sin %z", {0, 1000}, {0, kInf}},
      {"tanh %z", {-kInf, kInf}, {-1, 0}},
      {"div %w, %z", {0, 0}, {kInf, -kInf}},
      {"div %w, %z", {kInf, kInf}, {0, 0}},
      {"pow %z, %w", {0, 0}, {0, 0}},
      {"pow %z, %z", {0, 0}, {1, 0}},
      {"sign %z", {0, 0}, {0, 0}},
  };
  for (const auto& [op, z, want] : cases) {
    EXPECT_EQ(computed(complex_function(op), z), want) << op << " at " << z;
  }
}

}  // namespace
}  // namespace pliant::passes
