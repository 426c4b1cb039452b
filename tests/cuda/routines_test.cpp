#include <gmock/gmock.h>

#include "runtime/device.h"
#include "tests/compiler/loops.h"
#include "tests/compiler/programs.h"
#include "tests/cuda/harness.h"

namespace pliant::test {
namespace {

using compiler::test::find_all;
using compiler::test::grid;
using compiler::test::scan;

size_t loops_on_host(std::string_view text) {
  return find_all<program::While>(compile_for_gpu(text).steps).size();
}

TEST(Routines, KeepAStateThatIsReadOutOfOrder) {
  for (const std::string_view width : {"5", "700"}) {
    const std::string text =
        scan(width, "%back = reverse %state axes=[1]\n%next = sub %row, %back");
    EXPECT_EQ(loops_on_host(text), 0);
    EXPECT_TRUE(matches_on_gpu_at(text, {0, 1, 2, 9}));
  }
}

TEST(Routines, TakeBranchesAndReduce) {
  const std::string text = scan("70", R"(
    %parity = and %i, %one
    %next = case %parity {
      %sum = reduce %state, %zero axes=[1] add
      %sums = broadcast %sum [1, 70] axes=[0]
      %less = sub %row, %sums
      return %less
    } {
      return %row
    })");
  EXPECT_EQ(loops_on_host(text), 0);
  EXPECT_TRUE(matches_on_gpu_at(text, {0, 1, 2, 9}));
}

TEST(Routines, LeaveLargeKernelsToLaunchesOfTheirOwn) {
  EXPECT_EQ(loops_on_host(scan("m", "%next = add %state, %row")), 1);
  EXPECT_EQ(loops_on_host(scan("100000", "%next = add %state, %row")), 1);
}

TEST(Routines, ReturnToTheHostNowAndThenIfDataDecidesTheirEnd) {
  const runtime::Executable executable(compile_for_gpu(R"(func @f(%x: i32[]) {
      %zero = constant i32 0
      %left, %count = while %x, %zero (%left, %count) {
        %more = lt %zero, %left
        return %more
      } (%left, %count) {
        %one = constant i32 1
        %less = sub %left, %one
        %next = add %count, %one
        return %less, %next
      }
      return %count
    })"));
  for (const int32_t rounds : {0, 3, 65'537}) {
    const Tensor x = Tensor::borrow(DType::I32, {}, &rounds);
    const int64_t before = runtime::device_for(DeviceKind::Cuda).queued_launches();
    EXPECT_EQ(executable.run({&x, 1})[0], x);
    // One more launch sets the count to 0.
    EXPECT_LE(runtime::device_for(DeviceKind::Cuda).queued_launches() - before,
              2 + rounds / 65'536);
  }
}

TEST(Branches, NeedNoWaitIfTheSizesChoose) {
  for (const std::string_view test : {"lt %n, %two", "le %two, %n", "eq %n, %two", "ne %two, %n"}) {
    const std::string text = fmt::format(R"(func @f(%x: i32[n]) {{
        %n = size_value i32 n
        %two = constant i32 2
        %holds = {}
        %index = convert %holds i32
        %r = case %index {{
          %negated = neg %x
          return %negated
        }} {{
          %twice = add %x, %x
          return %twice
        }}
        return %r
      }})",
                                         test);
    EXPECT_TRUE(matches_on_gpu_at(text, {1, 2, 3}));
    EXPECT_TRUE(find_all<program::Case>(compile_for_gpu(text).steps).at(0).known_index) << test;
  }
}

TEST(Routines, GiveEachStepOfAGridABlock) {
  const std::string text = grid(R"(%sums = reduce %block, %fill axes=[0] add
        %spread = broadcast %sums [8, 300] axes=[1]
        %mixed = mul %block, %spread
        %new = store %out, %mixed, %all, %row, %zero beyond=[0])");
  EXPECT_EQ(loops_on_host(text), 0);
  EXPECT_TRUE(matches_on_gpu_at(text, {0, 5, 16, 131}));
}

TEST(Routines, GiveEachStepOfAGridItsOwnProducts) {
  const std::string text =
      grid(R"(%gram = dot %block, %block lhs_labels=[0, 2] rhs_labels=[1, 2] rank=2
        %mixed = dot %gram, %block lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
        %new = store %out, %mixed, %all, %row, %zero beyond=[0])");
  EXPECT_EQ(loops_on_host(text), 0);
  EXPECT_TRUE(matches_on_gpu_at(text, {0, 5, 43}));
}

}  // namespace
}  // namespace pliant::test
