#include "passes/matmuls/select_matmuls.h"
#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using ir::OpCode;
using test::checked_rewrite;
using test::count_ops;
using test::IsKeptBy;
using test::RewritesTo;

void for_cpu(ir::Function& function) { select_matmuls(function, kCpuTraits); }
void for_gpu(ir::Function& function) { select_matmuls(function, kCudaTraits); }

TEST(SelectMatmuls, KeepsMatrixMatmulsAndARowTimesAMatrix) {
  constexpr std::string_view program = R"(
    func @f(%a: f32[n, k], %b: f32[k, m], %row: f32[1, k]) {
      %c = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      %d = dot %row, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c, %d
    })";
  EXPECT_THAT(program, IsKeptBy(for_cpu));
}

TEST(SelectMatmuls, TakesItsColumnsFromTheOtherOperandThanAShortLastAxis) {
  constexpr std::string_view before = R"(
    func @f(%w: f32[16, 32], %x: f32[n, 16, 3]) {
      %r = dot %w, %x lhs_labels=[3, 1] rhs_labels=[0, 3, 2] rank=3
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%w: f32[16, 32], %x: f32[n, 16, 3]) {
      %c = dot %w, %x lhs_labels=[3, 2] rhs_labels=[0, 3, 1] rank=3
      %r = transpose %c [0, 2, 1]
      return %r
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, MergesAShortLastAxisWithTheOneBeforeIt) {
  constexpr std::string_view before = R"(
    func @f(%a: f32[32, 16], %b: f32[n, 16, 3]) {
      %r = dot %a, %b lhs_labels=[0, 3] rhs_labels=[1, 3, 2] rank=3
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%a: f32[32, 16], %b: f32[n, 16, 3]) {
      %t = transpose %b [1, 0, 2]
      %merged = reshape %t [16, 1, 3*n]
      %c = dot %a, %merged lhs_labels=[0, 3] rhs_labels=[3, 1, 2] rank=3
      %r = reshape %c [32, n, 3]
      return %r
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, FoldsTransposesIntoLabels) {
  constexpr std::string_view before = R"(
    func @f(%a: f32[k, n], %b: f32[k, m]) {
      %t = transpose %a [1, 0]
      %c = dot %t, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      %r = transpose %c [1, 0]
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%a: f32[k, n], %b: f32[k, m]) {
      %r = dot %a, %b lhs_labels=[2, 1] rhs_labels=[2, 0] rank=2
      return %r
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, KeepsATransposeOfASharedResultOrToANarrowOrBatchAxis) {
  constexpr std::string_view program = R"(
    func @f(%a: f32[n, k], %b: f32[k, m], %few: f32[2, k], %c: f32[3, n, k], %d: f32[3, k, m]) {
      %shared = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      %t = transpose %shared [1, 0]
      %wide = dot %few, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      %narrow = transpose %wide [1, 0]
      %batched = dot %c, %d lhs_labels=[0, 1, 3] rhs_labels=[0, 3, 2] rank=3
      %batch_last = transpose %batched [1, 2, 0]
      return %shared, %t, %narrow, %batch_last
    })";
  EXPECT_THAT(program, IsKeptBy(for_cpu));
}

TEST(SelectMatmuls, MovesTheWidestAxisOfOneOperandBehindABatchAxis) {
  constexpr std::string_view before = R"(
    func @f(%a: f32[n, k, 3], %b: f32[k, 2, 3]) {
      %c = dot %a, %b lhs_labels=[0, 3, 2] rhs_labels=[3, 1, 2] rank=3
      return %c
    })";
  constexpr std::string_view after = R"(
    func @f(%a: f32[n, k, 3], %b: f32[k, 2, 3]) {
      %d = dot %a, %b lhs_labels=[2, 3, 1] rhs_labels=[3, 0, 1] rank=3
      %c = transpose %d [2, 0, 1]
      return %c
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, MultipliesHalvesInF32) {
  constexpr std::string_view before = R"(
    func @f(%a: bf16[n, k], %b: bf16[k, m]) {
      %c = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c
    })";
  constexpr std::string_view after = R"(
    func @f(%a: bf16[n, k], %b: bf16[k, m]) {
      %x = convert %a f32
      %y = convert %b f32
      %wide = dot %x, %y lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      %c = convert %wide bf16
      return %c
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, SumsNarrowIntegersInI32) {
  constexpr std::string_view before = R"(
    func @f(%a: i16[n, k], %b: i16[k, m]) {
      %c = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c
    })";
  constexpr std::string_view after = R"(
    func @f(%a: i16[n, k], %b: i16[k, m]) {
      %x = convert %a i32
      %y = convert %b i32
      %wide = dot %x, %y lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      %c = convert %wide i16
      return %c
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, GivesTheColumnsToCompressedWeightsOnTheLeft) {
  constexpr std::string_view before = R"(
    func @f(%q: i8[40, 24], %x: f32[24, n]) {
      %w = convert %q f32
      %c = dot %w, %x lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c
    })";
  constexpr std::string_view after = R"(
    func @f(%q: i8[40, 24], %x: f32[24, n]) {
      %w = convert %q f32
      %d = dot %w, %x lhs_labels=[1, 2] rhs_labels=[2, 0] rank=2
      %c = transpose %d [1, 0]
      return %c
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, SumsAMatrixTimesAVectorAlongItsRows) {
  constexpr std::string_view before = R"(
    func @f(%a: f32[n, k], %v: f32[k]) {
      %c = dot %a, %v lhs_labels=[0, 1] rhs_labels=[1] rank=1
      return %c
    })";
  constexpr std::string_view after = R"(
    func @f(%a: f32[n, k], %v: f32[k]) {
      %vs = broadcast %v [n, k] axes=[1]
      %terms = mul %a, %vs
      %zero = constant f32 0
      %c = reduce %terms, %zero axes=[1] add
      return %c
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, SumsMatmulsOfI64AcrossTheRowsOfTheLargerOperand) {
  constexpr std::string_view before = R"(
    func @f(%a: i64[2, k], %b: i64[k, m]) {
      %c = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c
    })";
  constexpr std::string_view after = R"(
    func @f(%a: i64[2, k], %b: i64[k, m]) {
      %x = broadcast %a [2, k, m] axes=[0, 1]
      %y = broadcast %b [2, k, m] axes=[1, 2]
      %terms = mul %x, %y
      %zero = constant i64 0
      %c = reduce %terms, %zero axes=[1] add
      return %c
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, OnlyMultipliesWhereNothingIsSummed) {
  constexpr std::string_view before = R"(
    func @f(%a: f32[n], %b: f32[m]) {
      %c = dot %a, %b lhs_labels=[0] rhs_labels=[1] rank=2
      return %c
    })";
  constexpr std::string_view after = R"(
    func @f(%a: f32[n], %b: f32[m]) {
      %x = broadcast %a [n, m] axes=[0]
      %y = broadcast %b [n, m] axes=[1]
      %c = mul %x, %y
      return %c
    })";
  EXPECT_THAT(before, RewritesTo(for_cpu, after));
}

TEST(SelectMatmuls, TakesOutWhatSuitsNoMatrixKernel) {
  struct Case {
    std::string_view a, b, labels;
  };
  constexpr std::string_view matrices = "lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2";
  for (const Case& c : std::initializer_list<Case>{
           {"bool[n, k]", "bool[k, m]", matrices},
           {"f32[8, 8]", "f32[8, 8]", matrices},
           {"f32[n, 3]", "f32[3, 3]", matrices},
           {"f32[n, k]", "f32[k, 1]", matrices},
           {"f32[n, k]", "f32[n, k]", "lhs_labels=[0, 1] rhs_labels=[0, 1] rank=1"},
           // The scores of a single query, and a depthwise convolution.
           {"f32[1, 2, k]", "f32[n, 2, k]", "lhs_labels=[1, 0, 3] rhs_labels=[2, 0, 3] rank=3"},
           {"f32[n, k, m]", "f32[k, m]", "lhs_labels=[0, 2, 1] rhs_labels=[2, 1] rank=2"}}) {
    constexpr std::string_view program = R"(
      func @f(%a: {}, %b: {}) {{
        %c = dot %a, %b {}
        return %c
      }})";
    const std::string text = fmt::format(program, c.a, c.b, c.labels);
    EXPECT_EQ(count_ops(checked_rewrite(for_cpu, text), OpCode::Dot), 0) << text;
  }
}

TEST(SelectMatmuls, KeepsThePrecisionOnlyForTensorCores) {
  constexpr std::string_view program = R"(
    func @f(%a: f32[n, k], %b: f32[k, m]) {{
      %c = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2 {}
      return %c
    }})";
  const std::string inexact = fmt::format(program, R"(precision="default")");
  EXPECT_THAT(inexact, IsKeptBy(for_gpu));
  EXPECT_THAT(inexact, RewritesTo(for_cpu, fmt::format(program, "")));
}

TEST(SelectMatmuls, LeavesHalvesAsTheyAreForTensorCores) {
  EXPECT_THAT(R"(
    func @f(%a: bf16[n, k], %b: bf16[k, m]) {
      %c = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c
    })",
              IsKeptBy(for_gpu));
}

TEST(SelectMatmuls, FindsTheHalvesBehindAConvolutionsWindows) {
  constexpr std::string_view before = R"(
    func @f(%x: f16[n + 2, 8], %w: f16[3, 8, 16]) {
      %wide_x = convert %x f32
      %wide_w = convert %w f32
      %zero = constant f32 0
      %p = pad %wide_x, %zero low=[1, 0] high=[1, 0]
      %windows = windows %p axes=[0] window=[3]
      %y = dot %windows, %wide_w lhs_labels=[0, 2, 3] rhs_labels=[3, 2, 1] rank=2 precision="default"
      return %y
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f16[n + 2, 8], %w: f16[3, 8, 16]) {
      %zero = constant f16 0
      %p = pad %x, %zero low=[1, 0] high=[1, 0]
      %windows = windows %p axes=[0] window=[3]
      %y = dot %windows, %w lhs_labels=[0, 2, 3] rhs_labels=[3, 2, 1] rank=2 widen=1
      return %y
    })";
  EXPECT_THAT(before, RewritesTo(for_gpu, after));
}

TEST(SelectMatmuls, MultipliesHalvesOfTwoTypesInF32) {
  EXPECT_THAT(R"(
    func @f(%a: bf16[n, k], %b: f16[k, m]) {
      %x = convert %a f32
      %y = convert %b f32
      %c = dot %x, %y lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c
    })",
              IsKeptBy(for_gpu));
}

TEST(SelectMatmuls, SumsAMatmulWithMoreAxesThanTheKernelsFollow) {
  constexpr std::string_view program = R"(
    func @f(%a: f32[n, 2, k], %b: f32[k, m]) {
      %c = dot %a, %b lhs_labels=[0, 1, 3] rhs_labels=[3, 2] rank=3
      return %c
    })";
  for (const int most_axes : {3, 4}) {
    DeviceTraits device = kCudaTraits;
    device.most_matmul_axes = most_axes;
    const auto pass = [&](ir::Function& function) { select_matmuls(function, device); };
    EXPECT_EQ(count_ops(checked_rewrite(pass, program), OpCode::Dot), most_axes - 3);
  }
}

}  // namespace
}  // namespace pliant::passes
