#include "kernel/cpu/schedule.h"

#include <gmock/gmock.h>

#include "tests/kernel/calls.h"

namespace pliant::kernel::cpu {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr Target kWide{Isa::Avx512, 512};

std::shared_ptr<const ScheduledCall> scheduled(std::string_view type, int rows,
                                               std::string_view ops, const Target& target = kWide) {
  return schedule(calls_for(type, rows, ops).at(0), target);
}

std::string kernel_for(std::string_view type, int rows, std::string_view ops,
                       const Target& target = kWide) {
  return print(scheduled(type, rows, ops, target)->kernel);
}

TEST(Schedule, MergesTheLoopsOfAnElementwiseOp) {
  EXPECT_EQ(kernel_for("f32[n, 3]", 2, "%r = neg %x"), R"(kernel of 2 buffers and 1 sizes
  items $i1 < 3*$s0, 16 lanes, fast x2, masked
    %0: f32 = load buffer1[$i1]
    %1: f32 = neg %0
    store buffer0[$i1] %1
)");
}

TEST(Schedule, MovesTheLoopThatATransposeReadsAlongNextToTheOneThatItWritesAlong) {
  const std::string text = kernel_for("f32[70, 80, 90]", 3, "%r = transpose %x [2, 1, 0]");
  EXPECT_THAT(text, testing::ContainsRegex("< 80\n.*< 70.*\n.*< 90"));
}

TEST(Schedule, TransposesSquaresWhereTheTargetHasMasks) {
  const std::string_view short_rows = "%r = reduce %x, %zero axes=[1] max";
  EXPECT_THAT(kernel_for("f32[n, 10]", 1, short_rows), HasSubstr("block of 10"));
  EXPECT_THAT(kernel_for("f32[n, m]", 2, "%r = transpose %x [1, 0]"), HasSubstr("transposing"));
  EXPECT_THAT(kernel_for("f32[n, 500]", 1, short_rows), Not(HasSubstr("transposing")));
  EXPECT_THAT(kernel_for("f32[n, 10]", 1, short_rows, {Isa::Neon, 128}), Not(HasSubstr("block")));
}

TEST(Schedule, DropsTheBoundsOfAWindowsTapsInTheInterior) {
  EXPECT_THAT(kernel_for("f32[n]", 1, R"(
      %padded = pad %x, %zero low=[3] high=[5]
      %windows = windows %padded axes=[0] window=[9]
      %r = reduce %windows, %zero axes=[1] max)"),
              HasSubstr(" given %"));
}

TEST(Schedule, TakesItsLanesFromTheTargetAndTheType) {
  EXPECT_THAT(kernel_for("f32[n]", 1, "%r = neg %x", {Isa::Neon, 128}), HasSubstr(" 4 lanes"));
  EXPECT_THAT(kernel_for("f64[n]", 1, "%r = neg %x"), HasSubstr(" 8 lanes"));
}

TEST(Schedule, GivesTheLanesToTheContiguousAxis) {
  EXPECT_THAT(kernel_for("f32[n, m]", 1, "%r = reduce %x, %zero axes=[1] add"),
              AllOf(HasSubstr("items $i0 < $s0\n"), HasSubstr("unordered $i1 < $s1, 16 lanes")));
  EXPECT_THAT(kernel_for("f32[n, m]", 1, "%r = reduce %x, %zero axes=[0] add"),
              AllOf(HasSubstr("items $i0 < $s0, 16 lanes"), HasSubstr("unordered $i1 < $s1;")));
}

TEST(Schedule, NeedsNoMaskForWholeVectors) {
  EXPECT_THAT(kernel_for("f32[n, 48]", 2, "%r = neg %x"), Not(HasSubstr("masked")));
}

TEST(Schedule, SplitsALoopRatherThanDivideItsIndex) {
  EXPECT_THAT(kernel_for("f32[4, n, 32]", 2, R"(
      %t = transpose %x [1, 0, 2]
      %r = reshape %t [n, 128])"),
              AllOf(Not(HasSubstr("floordiv")), HasSubstr("< 32, 16 lanes")));
}

TEST(Schedule, WritesOutAShortLastAxisAndSharesItsLoop) {
  const std::string text = kernel_for("f32[n, 3]", 2, R"(
      %a = broadcast %x [n, n, 3] axes=[0, 2]
      %b = broadcast %x [n, n, 3] axes=[1, 2]
      %d = sub %a, %b
      %r = reduce %d, %zero axes=[1] add)");
  EXPECT_THAT(text, HasSubstr("items $i0 < $s0, 16 lanes"));
  EXPECT_THAT(text, testing::ContainsRegex("unordered [^;]*(;[^;]* add of [^;]*){3}$"));
}

TEST(Schedule, ChecksThePaddingOnlyAtTheBorders) {
  EXPECT_THAT(kernel_for("f32[n]", 1, "%r = pad %x, %zero low=[2] high=[5]"),
              HasSubstr("from 2 to $s0 + 2 given"));
}

TEST(Schedule, KeepsARowInScratch) {
  const auto call = scheduled("f32[n, m]", 1, R"(
      %e = exp %x
      %kept = stage %e
      %r = reduce %kept, %zero axes=[1] add)");
  EXPECT_EQ(evaluate(call->scratch_bytes, {{"m", 17}}), 128);
  EXPECT_EQ(call->items, shape::Size::symbol("n"));
}

TEST(Schedule, ReducesARowInTheLoopThatStoresIt) {
  const auto call = scheduled("f32[n, 64]", 1, R"(
      %e = exp %x
      %kept = stage %e
      %term = mul %kept, %x
      %r = reduce %term, %zero axes=[1] add)");
  EXPECT_EQ(print(call->kernel), R"(kernel of 2 buffers and 1 sizes
  %3: f32 = 0x0
  items $i0 < $s0
    unordered $i1 < 64, 16 lanes, fast x2; %7 = add of %9 from %3
      %0: f32 = load buffer0[64*$i0 + $i1]
      %1: f32 = exp %0
      %9: f32 = mul %1 %0
      store scratch[$i1] %1
    store buffer1[$i0] %7
)");
}

TEST(Schedule, ReplacesAnEarlierSchedule) {
  const Call call = calls_for("f32[70, 80, 90]", 3, "%r = transpose %x [2, 1, 0]").at(0);
  const Choices other{.vector_axis = Choices::VectorAxis::None, .order = Choices::Order::AsWritten};
  const auto first = schedule(call, kWide), second = schedule(call, kWide, other);
  EXPECT_NE(print(first->kernel), print(second->kernel));
  EXPECT_EQ(print(schedule(*first, kWide, other)->kernel), print(second->kernel));
  EXPECT_EQ(print(schedule(*second, kWide)->kernel), print(first->kernel));
}

}  // namespace
}  // namespace pliant::kernel::cpu
