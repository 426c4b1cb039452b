#include "passes/cuda/parallelize_scatters.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "ir/rewrite.h"
#include "passes/simplify/simplify.h"
#include "tests/passes/rewrites_to.h"

namespace pliant::passes::cuda {
namespace {

using test::RewritesTo;
using ::testing::ElementsAre;

/// `rest` has the last attributes and the combiner.
std::string into_rows(std::string_view dtype, std::string_view count, std::string_view rest) {
  return fmt::format(R"(func @f(%x: {0}[4, m], %i: i32[{1}, 1], %u: {0}[{1}, m]) {{
      %y = scatter %x, %i, %u window_axes=[1] inserted_axes=[0] start_axes=[0] {2}
      return %y
    }})",
                     dtype, count, rest);
}

std::vector<std::string> methods_of(std::string_view text) {
  std::vector<std::string> methods;
  ir::walk(test::checked_rewrite(parallelize_scatters, text).body, [&](const ir::Op& op) {
    if (op.code == ir::OpCode::Scatter)
      methods.push_back(op.text("method") + (op.integer("unique") != 0 ? " unique" : ""));
  });
  return methods;
}

TEST(ParallelizeScatters, AppliesUniqueOrFewUpdatesDirectly) {
  EXPECT_THAT(
      into_rows("f32", "n", "unique=1 add"),
      RewritesTo(parallelize_scatters, into_rows("f32", "n", R"(unique=1 method="direct" add)")));
  EXPECT_THAT(into_rows("f32", "16", "add"),
              RewritesTo(parallelize_scatters, into_rows("f32", "16", R"(method="direct" add)")));
}

TEST(ParallelizeScatters, KnowsSomeIndicesToBeUnique) {
  EXPECT_THAT(methods_of(R"(func @f(%x: f32[n, 4], %i: i32[n, 1, 1], %u: f32[n, 1]) {
      %y = scatter %x, %i, %u inserted_axes=[1] operand_batch_axes=[0] index_batch_axes=[0] start_axes=[1] add
      return %y
    })"),
              ElementsAre("direct unique"));
  EXPECT_THAT(methods_of(R"(func @f(%x: f32[n, 4], %j: i32[n, 1], %u: f32[n]) {
      %rows = iota i32 [n, 1] axis=0
      %i = concatenate %rows, %j axis=1
      %y = scatter %x, %i, %u inserted_axes=[0, 1] start_axes=[0, 1] add
      return %y
    })"),
              ElementsAre("direct unique"));
  EXPECT_THAT(methods_of(R"(func @f(%x: i8[n]) {
      %order = arg_sort %x count=n
      %i = reshape %order [n, 1]
      %y = scatter %x, %i, %x inserted_axes=[0] start_axes=[0] add
      return %y
    })"),
              ElementsAre("direct unique"));
}

TEST(ParallelizeScatters, DoesNotTakeClippedIndicesToBeUnique) {
  EXPECT_THAT(methods_of(R"(func @f(%x: i32[4], %i: i32[n], %bound: i32[n], %u: i32[n]) {
      %clipped = min %i, %bound
      %column = reshape %clipped [n, 1]
      %y = scatter %x, %column, %u inserted_axes=[0] start_axes=[0] unique=1 add
      return %y
    })"),
              ElementsAre("atomic"));
}

TEST(ParallelizeScatters, SortsDistinctWindowsThatOverlap) {
  EXPECT_THAT(methods_of(R"(func @f(%x: f32[9], %u: f32[8, 2]) {
      %i = iota i32 [8, 1] axis=0
      %y = scatter %x, %i, %u window_axes=[1] start_axes=[0] add
      return %y
    })"),
              ElementsAre("runs"));
}

TEST(ParallelizeScatters, CombinesWideIntegersAtomically) {
  EXPECT_THAT(into_rows("i32", "n", "max"),
              RewritesTo(parallelize_scatters, into_rows("i32", "n", R"(method="atomic" max)")));
  EXPECT_THAT(methods_of(into_rows("u64", "n", "sub")), ElementsAre("atomic"));
  EXPECT_THAT(methods_of(into_rows("i32", "40", "mul")), ElementsAre("runs"));
  EXPECT_THAT(methods_of(into_rows("i8", "40", "add")), ElementsAre("runs"));
}

TEST(ParallelizeScatters, AppliesUpdatesThatMeetOnlyTheirNeighboursInPhases) {
  const auto with_reach = [](int reach) {
    return fmt::format(R"(func @f(%x: f32[4], %i: i32[n, m, 1], %u: f32[n, m]) {{
        %y = scatter %x, %i, %u inserted_axes=[0] start_axes=[0] reach=[2, {}] add
        return %y
      }})",
                       reach);
  };
  EXPECT_EQ(methods_of(with_reach(3)), std::vector<std::string>(6, "direct unique"));
  EXPECT_EQ(methods_of(with_reach(5)), std::vector<std::string>(4, "runs"));
}

TEST(ParallelizeScatters, SetsAnElementFromItsLastUpdateWithoutASort) {
  EXPECT_THAT(methods_of(into_rows("f32", "n", "(%old, %new) { return %new }")),
              ElementsAre("atomic", "atomic", "direct unique"));
}

TEST(ParallelizeScatters, SortsTheUpdatesOfAGeneralCombiner) {
  constexpr std::string_view after = R"(
    func @f(%x: f32[4, m], %i: i32[n, 1], %u: f32[n, m]) {
      %minus_one = constant i64 -1
      %dropped = broadcast %minus_one [n]
      %flat = reshape %i [n]
      %start = convert %flat i64
      %is_after_start = lt %dropped, %start
      %four = constant i64 4
      %end = broadcast %four [n]
      %is_before_end = lt %start, %end
      %is_inside = and %is_after_start, %is_before_end
      %wide_keys = select %is_inside, %start, %dropped
      %keys = convert %wide_keys i32
      %order = arg_sort %keys count=n
      %positions = broadcast %order [n, 1] axes=[0]
      %sorted = gather %keys, %positions collapsed_axes=[0] start_axes=[0] slice=[1]
      %indices = broadcast %sorted [n, 1] axes=[0]
      %updates = gather %u, %positions offset_axes=[1] collapsed_axes=[0] start_axes=[0] slice=[1, m]
      %y = scatter %x, %indices, %updates window_axes=[1] inserted_axes=[0] start_axes=[0] method="runs" div
      return %y
    })";
  const auto pass = [](ir::Function& function) {
    parallelize_scatters(function);
    simplify(function);
  };
  EXPECT_THAT(into_rows("f32", "n", "div"), RewritesTo(pass, after));
}

TEST(ParallelizeScatters, SumsInAsManyLevelsAsTheListMayNeed) {
  EXPECT_THAT(methods_of(into_rows("f32", "64", "add")), ElementsAre("runs"));
  EXPECT_THAT(methods_of(into_rows("f32", "1000", "add")), ElementsAre("runs", "runs"));
  EXPECT_THAT(methods_of(into_rows("f32", "n", "add")),
              ElementsAre("runs", "runs", "runs", "runs"));
}

}  // namespace
}  // namespace pliant::passes::cuda
