#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>

#include "passes/matmuls/imply_padding.h"
#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using test::IsKeptBy;
using test::RewritesTo;

constexpr std::string_view kZeros =
    "%zero = constant f32 0\n%p = pad %x, %zero low=[1, 0] high=[1, 0]";

std::string convolution(std::string_view padding, std::string_view results = "%y") {
  return fmt::format(R"(func @f(%x: f32[n + 2, 4], %w: f32[3, 4, 16]) {{
      {}
      %windows = windows %p axes=[0] window=[3]
      %y = dot %windows, %w lhs_labels=[0, 3, 2] rhs_labels=[2, 3, 1] rank=2
      return {}
    }})",
                     padding, results);
}

TEST(ImplyPadding, MakesZerosAroundAMatmulsWindowsAMargin) {
  EXPECT_THAT(convolution(kZeros),
              RewritesTo(imply_padding, convolution("%p = margin %x low=[1, 0] high=[1, 0]")));
}

TEST(ImplyPadding, KeepsOtherPadding) {
  EXPECT_THAT(convolution(kZeros, "%y, %p"), IsKeptBy(imply_padding));
  EXPECT_THAT(convolution(fmt::format("{} interior=[1, 0]", kZeros)), IsKeptBy(imply_padding));
  for (const char* value : {"1", "-0"}) {
    EXPECT_THAT(convolution(fmt::format(
                    "%value = constant f32 {}\n%p = pad %x, %value low=[1, 0] high=[1, 0]", value)),
                IsKeptBy(imply_padding));
  }
}

TEST(ImplyPadding, KeepsThatOfAFiltersGradient) {
  EXPECT_THAT(fmt::format(R"(func @f(%x: f32[n + 2, 4], %g: f32[n + 2, 16]) {{
      {}
      %windows = windows %p axes=[0] window=[3]
      %y = dot %windows, %g lhs_labels=[3, 1, 0] rhs_labels=[3, 2] rank=3
      return %y
    }})",
                          kZeros),
              IsKeptBy(imply_padding));
}

}  // namespace
}  // namespace pliant::passes
