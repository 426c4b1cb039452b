// Matmuls that compute an operand as they read it, or that use dot instructions.

#include <gtest/gtest.h>

#include <array>
#include <string>

#include "tests/compiler/programs.h"

namespace pliant::compiler::test {
namespace {

/// Reaches the streams, the dots and the tiles, each with ragged edges and with several blocks.
std::vector<shape::Bindings> ragged_sizes() {
  std::vector<shape::Bindings> calls;
  for (const auto& [m, k, n] : std::initializer_list<std::array<int64_t, 3>>{{0, 3, 3},
                                                                             {3, 0, 3},
                                                                             {1, 1, 1},
                                                                             {1, 64, 128},
                                                                             {1, 531, 259},
                                                                             {2, 35, 11},
                                                                             {4, 130, 65},
                                                                             {13, 17, 67},
                                                                             {7, 1029, 19},
                                                                             {35, 33, 131}}) {
    calls.push_back({{"m", m}, {"k", k}, {"n", n}});
  }
  return calls;
}

void expect_fused_and_right(const std::string& text, const std::vector<shape::Bindings>& calls) {
  const std::vector<program::Matmul> matmuls = find_all<program::Matmul>(compile_text(text).steps);
  ASSERT_EQ(matmuls.size(), 1) << text;
  EXPECT_TRUE(matmuls[0].fusion.has_value()) << text;
  EXPECT_TRUE(matches_on_every_target(text, calls));
}

struct Layout {
  std::string_view shape, labels;
  int column_axis;
};

class FusedMatmuls : public testing::TestWithParam<Layout> {
 protected:
  static std::string widening(std::string_view a, std::string_view b, std::string_view sums) {
    return fmt::format(R"(func @f(%a: {0}[m, k], %b: {1}[{3}]) {{
        %x = convert %a {2}
        %y = convert %b {2}
        %c = dot %x, %y lhs_labels=[0, 2] rhs_labels=[{4}] rank=2
        return %c
      }})",
                       a, b, sums, GetParam().shape, GetParam().labels);
  }
};

INSTANTIATE_TEST_SUITE_P(Layouts, FusedMatmuls,
                         testing::Values(Layout{"k, n", "2, 1", 1}, Layout{"n, k", "1, 2", 0}),
                         [](const auto& info) { return info.index == 0 ? "Plain" : "Transposed"; });

TEST_P(FusedMatmuls, WidenANarrowRightOperand) {
  for (const std::string_view dtype : {"bf16", "f16", "u8"})
    expect_fused_and_right(widening("f32", dtype, "f32"), ragged_sizes());
}

TEST_P(FusedMatmuls, MultiplyPairsOfBf16) {
  expect_fused_and_right(widening("bf16", "bf16", "f32"), ragged_sizes());
}

TEST_P(FusedMatmuls, MultiplyBytesOfEitherSign) {
  expect_fused_and_right(widening("i8", "i8", "i32"), ragged_sizes());
  expect_fused_and_right(widening("u8", "i8", "i32"), ragged_sizes());
}

TEST_P(FusedMatmuls, ScaleEachColumn) {
  const auto [shape, labels, column_axis] = GetParam();
  expect_fused_and_right(fmt::format(R"(func @f(%a: f32[m, k], %codes: i8[{0}], %scales: f32[n]) {{
      %wide = convert %codes f32
      %each = broadcast %scales [{0}] axes=[{2}]
      %w = mul %wide, %each
      %c = dot %a, %w lhs_labels=[0, 2] rhs_labels=[{1}] rank=2
      return %c
    }})",
                                     shape, labels, column_axis),
                         ragged_sizes());
}

TEST(FusedGroups, AreScaledAndSummedInTheKernels) {
  std::vector<shape::Bindings> calls;
  for (const auto& [m, g, n] : std::initializer_list<std::array<int64_t, 3>>{
           {2, 0, 5}, {1, 1, 1}, {1, 19, 259}, {3, 2, 64}, {13, 35, 67}}) {
    calls.push_back({{"m", m}, {"g", g}, {"n", n}});
  }
  expect_fused_and_right(R"(func @f(%a: i8[m, g, 32], %b: i8[g, 32, n], %scales: f32[g, n]) {
      %x = convert %a i32
      %y = convert %b i32
      %sums = dot %x, %y lhs_labels=[0, 1, 3] rhs_labels=[1, 3, 2] rank=3
      %real = convert %sums f32
      %each = broadcast %scales [m, g, n] axes=[1, 2]
      %scaled = mul %real, %each
      %zero = constant f32 0
      %c = reduce %scaled, %zero axes=[1] add
      return %c
    })",
                         calls);
}

}  // namespace
}  // namespace pliant::compiler::test
