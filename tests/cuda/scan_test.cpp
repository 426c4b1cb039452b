#include <gmock/gmock.h>

#include <cmath>

#include "ir/reference/interpreter.h"
#include "ir/text.h"
#include "tests/cuda/harness.h"
#include "tests/testing/arg_extremum.h"

namespace pliant::test {
namespace {

/// Composes the maps `t -> a * t + b` of integers. That is associative, and does not commute.
constexpr std::string_view kCompose = R"((%a0, %b0, %a1, %b1) {
    %a2 = mul %a0, %a1
    %scaled = mul %b0, %a1
    %b2 = add %scaled, %b1
    return %a2, %b2
  })";

/// A general combiner that rounds, as that of `cumlogsumexp` does.
constexpr std::string_view kAddAndCount = R"((%a0, %b0, %a1, %b1) {
    %a2 = add %a0, %a1
    %b2 = add %b0, %b1
    return %a2, %b2
  })";

std::string running(std::string_view dtype, std::string_view shape, std::string_view attributes) {
  return fmt::format(R"(func @f(%x: {0}{1}, %init: {0}[]) {{
      %y = cumulative %x, %init {2}
      return %y
    }})",
                     dtype, shape, attributes);
}

/// The factors are odd, so that no term is ever shifted out of the result.
std::string composed(std::string_view op, std::string_view shape, std::string_view attributes) {
  return fmt::format(R"(func @f(%x: i32{0}, %b: i32{0}, %first: i32[]) {{
      %one = constant i32 1
      %three = constant i32 3
      %ones = broadcast %one {0}
      %a = or %x, %ones
      %y, %z = {1} %a, %b, %three, %first {2} {3}
      return %y, %z
    }})",
                     shape, op, attributes, kCompose);
}

std::string summed(std::string_view op, std::string_view shape, std::string_view attributes) {
  return fmt::format(R"(func @f(%a: f32{0}, %b: u8{0}, %a_init: f32[], %b_init: u8[]) {{
      %y, %z = {1} %a, %b, %a_init, %b_init {2} {3}
      return %y, %z
    }})",
                     shape, op, attributes, kAddAndCount);
}

const std::vector<int64_t> kLengths = {0, 1, 33, 128, 512, 513, 1500};
const std::vector<shape::Bindings> kTables = {{{"n", 0}, {"m", 3}},   {{"n", 3}, {"m", 0}},
                                              {{"n", 1}, {"m", 1}},   {{"n", 5}, {"m", 37}},
                                              {{"n", 2}, {"m", 700}}, {{"n", 700}, {"m", 3}}};

TEST(Scan, SumsAVectorInBothDirections) {
  EXPECT_TRUE(matches_on_gpu_at(running("f32", "[n]", "axis=0 add"), kLengths));
  EXPECT_TRUE(matches_on_gpu_at(running("i32", "[n]", "axis=0 reverse=1 add"), kLengths));
}

TEST(Scan, PassesThroughAllLevels) {
  EXPECT_TRUE(matches_on_gpu_at(running("i32", "[n]", "axis=0 add"), {40'000}));
  EXPECT_TRUE(matches_on_gpu_at(running("i32", "[n, 5]", "axis=0 reverse=1 add"), {4500}));
}

TEST(Scan, RunsAlongAndAcrossRows) {
  EXPECT_TRUE(matches_on_gpu(running("f32", "[n, m]", "axis=1 max"), kTables));
  EXPECT_TRUE(matches_on_gpu(running("f64", "[n, m]", "axis=0 add"), kTables));
  EXPECT_TRUE(matches_on_gpu_at(running("f32", "[3, n, 2]", "axis=1 add"), {0, 1, 600}));
}

TEST(Scan, SharesAWarpBetweenShortRows) {
  for (const int length : {1, 3, 7, 16, 40}) {
    EXPECT_TRUE(matches_on_gpu_at(running("i64", fmt::format("[n, {}]", length), "axis=1 add"),
                                  {0, 1, 11}));
  }
}

TEST(Scan, TakesNarrowTypes) {
  EXPECT_TRUE(matches_on_gpu_at(running("bf16", "[n]", "axis=0 add"), {600}));
  EXPECT_TRUE(matches_on_gpu_at(running("f16", "[n]", "axis=0 min"), {600}));
  EXPECT_TRUE(matches_on_gpu_at(running("bool", "[n]", "axis=0 xor"), {600}));
  EXPECT_TRUE(matches_on_gpu_at(running("i8", "[n]", "axis=0 add"), {600}));
}

TEST(Scan, KeepsTheOrderOfAGeneralCombiner) {
  EXPECT_TRUE(matches_on_gpu_at(composed("cumulative", "[n]", "axis=0 reverse=1"), kLengths));
  EXPECT_TRUE(matches_on_gpu(composed("cumulative", "[n, m]", "axis=0"), kTables));
  EXPECT_TRUE(matches_on_gpu_at(summed("cumulative", "[n]", "axis=0"), {0, 1, 9000}));
}

/// The error may be 32 roundings of the total, where a plain sum would lose each of the small
/// terms.
TEST(Scan, AddsBackTheRoundingErrorsOfDoubles) {
  constexpr int64_t kLength = 5000;
  constexpr double kSmall = 0x1p-59;
  std::vector<double> terms(kLength, kSmall);
  terms[0] = 1;
  const std::vector<Tensor> arguments = {make_tensor(DType::F64, {kLength}, terms),
                                         make_tensor(DType::F64, {}, {0})};
  const runtime::Executable executable(compile_for_gpu(running("f64", "[n]", "axis=0 add")));
  const Tensor sums = run_separately(executable, arguments)[0];
  EXPECT_NEAR(ir::load(sums, kLength - 1).as_real(), 1 + (kLength - 1) * kSmall, 4 * 0x1p-53);
}

TEST(Fold, KeepsTheOrderAndCountsTheInitOnce) {
  EXPECT_TRUE(
      matches_on_gpu_at(composed("reduce", "[n]", "axes=[0]"), {0, 1, 33, 512, 513, 33'000}));
  EXPECT_TRUE(matches_on_gpu(composed("reduce", "[n, m]", "axes=[1]"), kTables));
  EXPECT_TRUE(matches_on_gpu(composed("reduce", "[n, m]", "axes=[0]"), kTables));
  EXPECT_TRUE(matches_on_gpu(composed("reduce", "[n, 2, m]", "axes=[0, 2]"), kTables));
  EXPECT_TRUE(matches_on_gpu(summed("reduce", "[n, m]", "axes=[0]"), kTables));
}

TEST(Fold, FindsTheFirstExtremumAmongSpecialValues) {
  const std::vector<double> values = {-INFINITY, -1, -0.0, 0, 1e-40, 1, INFINITY, NAN, -NAN};
  constexpr int64_t kRows = 60, kLength = 70;
  // Each row draws from a few neighbouring values, so that each of them is the best of some rows.
  std::mt19937_64 random(0);
  std::vector<double> table;
  for (int64_t i = 0; i < kRows * kLength; ++i) {
    table.push_back(values[(i / kLength + random() % (1 + i / kLength % 4)) % values.size()]);
  }
  for (const DType dtype : {DType::F32, DType::BF16, DType::F64}) {
    const std::vector<Tensor> arguments = {make_tensor(dtype, {kRows, kLength}, table)};
    for (const std::string& text : {arg_extremum(name(dtype), "[n, m]", 1, "-inf"),
                                    arg_extremum(name(dtype), "[n, m]", 1, "inf", "%a, %b")}) {
      EXPECT_TRUE(
          tensors_match(run_separately(runtime::Executable(compile_for_gpu(text)), arguments),
                        ir::interpret(ir::parse(text), arguments, {{"n", kRows}, {"m", kLength}})))
          << text;
    }
  }
}

TEST(Fold, FindsTheArgmaxOfAnyTable) {
  EXPECT_TRUE(matches_on_gpu(arg_extremum("f32", "[n, m]", 0, "-inf"), kTables));
  EXPECT_TRUE(matches_on_gpu(arg_extremum("u32", "[n, m]", 1, "0"), kTables));
  EXPECT_TRUE(matches_on_gpu_at(arg_extremum("i8", "[n]", 0, "-128"), {0, 1, 20'000}));
}

/// One thread would touch a whole sector for each element, so coalesced accesses are parallel ones.
TEST(Scan, IsCoalescedAndNeverWaits) {
  if (!is_emulated()) GTEST_SKIP() << "needs the emulator's counters";
  const shape::Bindings sizes = {{"n", 64}, {"m", 1024}};
  for (const std::string& text :
       {running("f32", "[n, m]", "axis=1 add"), running("f32", "[n, m]", "axis=0 add"),
        composed("reduce", "[n, m]", "axes=[1]"), composed("reduce", "[n, m]", "axes=[0]"),
        arg_extremum("f32", "[n, m]", 1, "-inf")}) {
    const EmulatorCounters counters = count_call(text, sizes);
    EXPECT_EQ(counters.waits, 0) << text;
    EXPECT_LE(counters.sectors_touched, 1.2 * counters.sectors_needed) << text;
    // Even a scan, which reads twice and writes once, needs 12 of a sector's 32 bytes for each
    // element.
    EXPECT_LE(counters.sectors_touched, 64 * 1024 / 2) << text;
  }
}

TEST(Scan, LaunchesOnlyTheLevelsThatALengthNeeds) {
  if (!is_emulated()) GTEST_SKIP() << "needs the emulator's counters";
  const std::string text = running("i32", "[n]", "axis=0 add");
  EXPECT_EQ(count_call(text, {{"n", 511}}).launches, 1);
  EXPECT_EQ(count_call(text, {{"n", 513}}).launches, 3);
}

TEST(Scan, TakesSizesWhoseProductsAreHardToBound) {
  const auto with_constraint = [](std::string text) {
    return text.insert(text.find(") {") + 1, " where k >= 3");
  };
  const std::vector<shape::Bindings> calls = {{{"m", 0}, {"k", 3}}, {{"m", 200}, {"k", 5}}};
  for (const std::string& text : {composed("reduce", "[m, min(k, 4) - 3, k]", "axes=[0, 1, 2]"),
                                  composed("reduce", "[m, k]", "axes=[0]"),
                                  composed("cumulative", "[m, k - 3, k]", "axis=0")}) {
    EXPECT_TRUE(matches_on_gpu(with_constraint(text), calls));
  }
}

}  // namespace
}  // namespace pliant::test
