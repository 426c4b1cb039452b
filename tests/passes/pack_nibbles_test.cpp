#include "passes/matmuls/pack_nibbles.h"

#include <fmt/ranges.h>

#include <vector>

#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using test::IsKeptBy;
using test::RewritesTo;

void pack_constants(ir::Function& function) { pack_nibbles(function, false); }

/// 4,096 numbers: 16 times `low` and 16 times `high`, over and over.
std::string blocks_of(int low, int high) {
  std::vector<int> numbers(4096);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = i % 32 < 16 ? low : high;
  return fmt::format("[{}]", fmt::join(numbers, ", "));
}

constexpr std::string_view kMatmul = R"(
  func @f(%x: f32[n, 32]) {{
    %codes = constant {}[32, 128] {}
    %result = dot_fusion %x, %codes (%a, %q) {{
      %w = convert %q f32
      %y = dot %a, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %y
    }}
    return {}
  }})";

TEST(PackNibbles, HalvesAConstantWhoseElementsFit) {
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 32]) {{
      %packed = constant u8[32, 64] [{}]
      %result = dot_fusion %x, %packed (%a, %bytes) {{
        %blocks = reshape %bytes [32, 4, 16]
        %mask = constant u8 15
        %masks = broadcast %mask [32, 4, 16]
        %low = and %blocks, %masks
        %four = constant u8 4
        %fours = broadcast %four [32, 4, 16]
        %high = shift_right_logical %blocks, %fours
        %halves = concatenate %low, %high axis=2
        %q = reshape %halves [32, 128]
        %w = convert %q f32
        %y = dot %a, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
        return %y
      }}
      return %result
    }})";
  EXPECT_THAT(
      fmt::format(kMatmul, "u8", blocks_of(3, 15), "%result"),
      RewritesTo(pack_constants, fmt::format(after, fmt::join(std::vector(2048, 0xF3), ", "))));
}

TEST(PackNibbles, KeepsTheSignsOfAConstant) {
  const ir::Function packed = test::checked_rewrite(
      pack_constants, fmt::format(kMatmul, "i8", blocks_of(-8, 7), "%result"));
  EXPECT_EQ(test::count_ops(packed, ir::OpCode::ShiftRightArithmetic), 1);
}

TEST(PackNibbles, LeavesAConstantThatDoesNotFitOrHasAnotherReader) {
  EXPECT_THAT(fmt::format(kMatmul, "u8", blocks_of(3, 16), "%result"), IsKeptBy(pack_constants));
  EXPECT_THAT(fmt::format(kMatmul, "i8", blocks_of(-9, 7), "%result"), IsKeptBy(pack_constants));
  EXPECT_THAT(fmt::format(kMatmul, "u8", blocks_of(3, 15), "%result, %codes"),
              IsKeptBy(pack_constants));
}

}  // namespace
}  // namespace pliant::passes
