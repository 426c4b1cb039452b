#include "kernel/cuda/schedule.h"

#include <gmock/gmock.h>

#include "tests/kernel/calls.h"

namespace pliant::kernel::cuda {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

ScheduledCall scheduled(std::string_view type, int rows, std::string_view ops) {
  return schedule(calls_for(type, rows, ops).at(0));
}

TEST(GpuSchedule, GivesEachElementAThread) {
  const ScheduledCall call = scheduled("f32[n, 3]", 2, "%r = neg %x");
  EXPECT_EQ(call.print(), R"(a thread for each item, in a kernel of 2 buffers and 1 sizes
  rows $i1 < 3*$s0
    %0: f32 = load buffer1[$i1]
    %1: f32 = neg %0
    store buffer0[$i1] %1
)");
  EXPECT_EQ(to_string(call.items), "3*n");
}

TEST(GpuSchedule, LetsNeighbouringThreadsCountAlongTheContiguousAxis) {
  const ScheduledCall rows = scheduled("f32[n, m]", 1, "%r = reduce %x, %zero axes=[1] add");
  EXPECT_THAT(rows.print(), StartsWith("teams along $i1,"));
  EXPECT_EQ(to_string(rows.items), "n");
  const ScheduledCall columns = scheduled("f32[n, m]", 1, "%r = reduce %x, %zero axes=[0] add");
  EXPECT_THAT(columns.print(), StartsWith("teams across $i1,"));
  EXPECT_EQ(to_string(columns.items), "m");
}

TEST(GpuSchedule, SharesTheInnerOfTwoReducedAxes) {
  EXPECT_THAT(scheduled("f32[n, 8, m]", 1, "%r = reduce %x, %zero axes=[0, 2] add").print(),
              StartsWith("teams along $i2,"));
}

TEST(GpuSchedule, NeedsNoTeamForAShortColumn) {
  EXPECT_EQ(scheduled("f32[9, n]", 1, "%r = reduce %x, %zero axes=[0] add").schedule.mapping,
            Mapping::Thread);
}

TEST(GpuSchedule, TilesATransposeUnlessASideIsShort) {
  const std::string_view transpose = "%r = transpose %x [2, 1, 0]";
  const ScheduledCall call = scheduled("f32[70, 5, 90]", 3, transpose);
  EXPECT_THAT(call.print(), StartsWith("tiles that read %0 along $i0,"));
  EXPECT_EQ(call.items, 3 * 5 * 3);
  EXPECT_EQ(scheduled("f32[70, 5, 6]", 3, transpose).schedule.mapping, Mapping::Thread);
}

TEST(GpuSchedule, WidensAccessesWhereTheyAreAligned) {
  const auto remainders = [](std::string_view type, int rows, std::string_view ops) {
    std::vector<std::string> texts;
    const std::optional<WideVariant> wide = widen(scheduled(type, rows, ops));
    if (!wide) return std::vector<std::string>{"never"};
    for (const Size& size : wide->remainders) texts.push_back(to_string(size));
    return texts;
  };
  EXPECT_THAT(remainders("f32[n, 8]", 2, "%r = neg %x"), ElementsAre());
  EXPECT_THAT(remainders("f64[n]", 1, "%r = neg %x"), ElementsAre("mod($s0, 2)"));
  EXPECT_THAT(remainders("f32[n, m]", 1, "%r = reduce %x, %zero axes=[1] add"),
              ElementsAre("mod($s1, 4)"));
  EXPECT_THAT(remainders("f32[n, 10]", 1, "%r = reduce %x, %zero axes=[1] add"),
              ElementsAre("never"));
  EXPECT_THAT(remainders("f32[n]", 1, "%r = reverse %x axes=[0]"), ElementsAre("never"));
}

}  // namespace
}  // namespace pliant::kernel::cuda
