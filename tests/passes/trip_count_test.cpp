#include "passes/loops/trip_count.h"

#include <gtest/gtest.h>

#include "ir/reference/interpreter.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/fusion/fuse.h"
#include "tests/testing/tensors.h"

namespace pliant::passes {
namespace {

/// The ops that make `%first` and `%bound` before the loop, `%more` in its condition from `%i`, and
/// `%next` in its body. They may also read `%data`, an i32 argument.
struct Loop {
  std::string_view before, condition, body;
};

/// It returns how often its body has run.
ir::Function function_of(const Loop& loop) {
  ir::Function function = ir::parse(fmt::format(R"(
    func @f(%x: f32[n, m], %data: i32[]) {{
      {}
      %none = constant i32 0
      %last, %trips = while %first, %none (%i, %count) {{
        {}
        return %more
      }} (%i, %count) {{
        {}
        %unit = constant i32 1
        %counted = add %count, %unit
        return %next, %counted
      }}
      return %trips
    }})",
                                                loop.before, loop.condition, loop.body));
  ir::verify(function);
  return function;
}

std::optional<ir::Size> trips_in(const ir::Function& function) {
  const auto is_loop = [](const auto& op) { return op->code == ir::OpCode::While; };
  return trip_count(**std::ranges::find_if(function.body.ops, is_loop), function.facts);
}

/// The trip count as text, or "none". It must be the same after `fuse`, and be what the interpreter
/// counts at several sizes.
std::string trips_of(const Loop& loop) {
  ir::Function function = function_of(loop);
  const std::optional<ir::Size> trips = trips_in(function);
  fuse(function, kCudaTraits);
  EXPECT_EQ(trips_in(function), trips) << ir::print(function);
  if (!trips) return "none";
  for (const int64_t n : {0, 1, 2, 7, 200}) {
    for (const int64_t m : {0, 1, 4}) {
      const shape::Bindings sizes = {{"n", n}, {"m", m}};
      const Tensor counted =
          ir::interpret(function, test::random_arguments(function, sizes), sizes)[0];
      EXPECT_EQ(evaluate(*trips, sizes), counted.elements<int32_t>()[0])
          << fmt::format("{} at {}", *trips, sizes);
    }
  }
  return to_string(*trips);
}

constexpr std::string_view kFromZeroToN = "%first = constant i32 0\n%bound = size_value i32 n";
constexpr std::string_view kFromNToZero = "%first = size_value i32 n\n%bound = constant i32 0";
constexpr std::string_view kBelow = "%more = lt %i, %bound";
constexpr std::string_view kAbove = "%more = lt %bound, %i";
constexpr std::string_view kUp = "%one = constant i32 1\n%next = add %i, %one";
constexpr std::string_view kDown = "%one = constant i32 1\n%next = sub %i, %one";

TEST(TripCount, OfAScan) { EXPECT_EQ(trips_of({kFromZeroToN, kBelow, kUp}), "n"); }

TEST(TripCount, IsNeverNegative) {
  EXPECT_EQ(trips_of({"%first = size_value i32 m\n%bound = size_value i32 n", kBelow, kUp}),
            to_string(shape::parse_size("max(n - m, 0)")));
}

TEST(TripCount, OfALoopThatCountsDown) {
  EXPECT_EQ(trips_of({kFromNToZero, kAbove, kDown}), "n");
  EXPECT_EQ(trips_of({kFromNToZero, kAbove, "%two = constant i32 -2\n%next = add %two, %i"}),
            to_string(shape::parse_size("floordiv(n + 1, 2)")));
}

TEST(TripCount, IncludesTheBoundOfLe) {
  EXPECT_EQ(trips_of({kFromZeroToN, "%more = le %i, %bound", kUp}), "n + 1");
  EXPECT_EQ(trips_of({kFromNToZero, "%more = le %bound, %i", kDown}), "n + 1");
}

TEST(TripCount, IsTheLesserOfTwoTests) {
  constexpr std::string_view kBoth = R"(
    %m = size_value i32 m
    %a = lt %i, %bound
    %b = lt %i, %m
    %more = and %a, %b)";
  EXPECT_EQ(trips_of({kFromZeroToN, kBoth, kUp}), to_string(shape::parse_size("min(n, m)")));
}

TEST(TripCount, OfAGridWhoseCountIsAProduct) {
  constexpr std::string_view kGrid = R"(
    %n = size_value i32 n
    %m = size_value i32 m
    %bound = constant i32 0
    %count = mul %n, %m
    %first = max %count, %bound)";
  EXPECT_NE(trips_of({kGrid, kAbove, kDown}), "none");
}

TEST(TripCount, WrapsABoundAsItsTypeDoes) {
  constexpr std::string_view kNarrow = "%first = constant i8 0\n%bound = size_value i8 n";
  EXPECT_NE(trips_of({kNarrow, kBelow, "%one = constant i8 1\n%next = add %i, %one"}), "none");
  EXPECT_EQ(trips_of({kNarrow, kBelow, "%two = constant i8 2\n%next = add %i, %two"}), "none");
}

TEST(TripCount, IsUnknownWhereDataDecides) {
  EXPECT_EQ(trips_of({kFromZeroToN, "%more = lt %i, %data", kUp}), "none");
  EXPECT_EQ(trips_of({kFromZeroToN, kBelow, "%next = add %i, %data"}), "none");
  EXPECT_EQ(trips_of({"%first = neg %data\n%bound = size_value i32 n", kBelow, kUp}), "none");
  EXPECT_EQ(trips_of({kFromZeroToN, "%more = lt %i, %count", kUp}), "none");
}

TEST(TripCount, IsUnknownForACounterThatLeavesItsBound) {
  EXPECT_EQ(trips_of({kFromZeroToN, kBelow, kDown}), "none");
  EXPECT_EQ(trips_of({kFromZeroToN, kBelow, "%one = constant i32 1\n%next = sub %one, %i"}),
            "none");
}

TEST(TripCount, IsUnknownIfTheConditionHasEffects) {
  constexpr std::string_view kChecked = R"(
    %is_small = lt %i, %data
    assert %is_small "too far"
    %more = lt %i, %bound)";
  EXPECT_EQ(trips_of({kFromZeroToN, kChecked, kUp}), "none");
}

}  // namespace
}  // namespace pliant::passes
