#include "passes/cuda/parallelize_scans.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/passes/rewrites_to.h"

namespace pliant::passes::cuda {
namespace {

using test::IsKeptBy;
using test::RewritesTo;

std::string running_sum(std::string_view type, std::string_view attributes) {
  return fmt::format(R"(func @f(%x: f32{}, %init: f32[]) {{
      %y = cumulative %x, %init {} add
      return %y
    }})",
                     type, attributes);
}

/// Keeps the last element that is not 0.
std::string last_set(std::string_view type, std::string_view attributes) {
  return fmt::format(R"(func @f(%x: i32{}, %init: i32[]) {{
      %y = reduce %x, %init {} (%a, %b) {{
        %is_set = convert %b bool
        %last = select %is_set, %b, %a
        return %last
      }}
      return %y
    }})",
                     type, attributes);
}

TEST(ParallelizeScans, GivesAContiguousAxisAsManyLanesAsItFills) {
  EXPECT_THAT(running_sum("[n, 500]", "axis=1"),
              RewritesTo(parallelize_scans, running_sum("[n, 500]", "axis=1 lanes=32")));
  EXPECT_THAT(running_sum("[n, 6]", "axis=1"),
              RewritesTo(parallelize_scans, running_sum("[n, 6]", "axis=1 lanes=8")));
  EXPECT_THAT(last_set("[n, 100]", "axes=[1]"),
              RewritesTo(parallelize_scans, last_set("[n, 100]", "axes=[1] lanes=32")));
}

TEST(ParallelizeScans, GivesEachColumnAThread) {
  EXPECT_THAT(running_sum("[60, n]", "axis=0"),
              RewritesTo(parallelize_scans, running_sum("[60, n]", "axis=0 lanes=1")));
}

TEST(ParallelizeScans, DoesNotCutLinesThatFillTheDevice) {
  EXPECT_THAT(running_sum("[4096, n]", "axis=1"),
              RewritesTo(parallelize_scans, running_sum("[4096, n]", "axis=1 lanes=32")));
}

TEST(ParallelizeScans, StartsEachPartFromAWideTotalOfThoseBefore) {
  constexpr std::string_view after = R"(
    func @f(%x: f32[4000], %init: f32[]) {
      %turned = reverse %x axes=[0]
      %wide = convert %turned f64
      %zero = constant f64 0
      %whole = pad %wide, %zero low=[0] high=[-416]
      %parts = reshape %whole [7, 512]
      %totals = reduce %parts, %zero axes=[1] add
      %first = convert %init f64
      %sums = cumulative %totals, %first axis=0 lanes=1 add
      %starts = pad %sums, %first low=[1] high=[0]
      %y = cumulative %x, %starts axis=0 reverse=1 lanes=32 part=512 add
      return %y
    })";
  EXPECT_THAT(running_sum("[4000]", "axis=0 reverse=1"), RewritesTo(parallelize_scans, after));
}

TEST(ParallelizeScans, ReducesFewLongLinesInLevels) {
  const auto levels = [](std::string_view type, std::string_view axes) {
    return test::count_ops(test::checked_rewrite(parallelize_scans, last_set(type, axes)),
                           ir::OpCode::Reduce);
  };
  EXPECT_EQ(levels("[3, 2000]", "axes=[1]"), 2);
  EXPECT_EQ(levels("[n, 2, m]", "axes=[0, 2]"), 3);
  EXPECT_EQ(levels("[n, m]", "axes=[0]"), 4);
}

TEST(ParallelizeScans, KeepsShortReductionsMonoidsAndWindows) {
  EXPECT_THAT(last_set("[n, 32]", "axes=[1]"), IsKeptBy(parallelize_scans));
  EXPECT_THAT(R"(func @f(%x: f32[n], %init: f32[]) {
      %y = reduce %x, %init axes=[0] max
      %windows = windows %x axes=[0] window=[40]
      %z = reduce %windows, %init axes=[1] sub
      return %y, %z
    })",
              IsKeptBy(parallelize_scans));
}

}  // namespace
}  // namespace pliant::passes::cuda
