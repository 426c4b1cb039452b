// Generated kernels of each mapping, against the interpreter.

#include <gmock/gmock.h>

#include "runtime/cuda/launch.h"
#include "tests/cuda/harness.h"

namespace pliant::test {
namespace {

std::string function_of(std::string_view type, std::string_view ops) {
  return fmt::format(R"(func @f(%x: {}) {{
      %zero = constant {} 0
      {}
      return %r
    }})",
                     type, type.substr(0, type.find('[')), ops);
}

std::vector<shape::Bindings> matrices(std::initializer_list<std::pair<int64_t, int64_t>> sizes) {
  std::vector<shape::Bindings> calls;
  for (const auto& [n, m] : sizes) calls.push_back({{"n", n}, {"m", m}});
  return calls;
}

/// These have teams from one thread to several warps, blocks that are not full, and wide accesses.
const std::vector<shape::Bindings> kMatrices = matrices(
    {{0, 3}, {3, 0}, {1, 1}, {70, 1}, {37, 6}, {9, 32}, {5, 135}, {3, 520}, {2, 2051}, {600, 5}});

constexpr std::string_view kRowSums = "%r = reduce %x, %zero axes=[1] add";
constexpr std::string_view kColumnSums = "%r = reduce %x, %zero axes=[0] add";
constexpr std::string_view kTranspose = "%r = transpose %x [1, 0]";
/// The cube root is too costly to compute twice, so a row of them is kept in scratch.
constexpr std::string_view kNormalize = R"(
      %a = cbrt %x
      %b = tanh %a
      %c = erf %b
      %sums = reduce %c, %zero axes=[1] max
      %all = broadcast %sums [n, m] axes=[0]
      %r = sub %c, %all)";

TEST(GpuKernels, ReduceRowsAndColumnsOfEachWidthOfType) {
  for (const std::string_view type : {"f32[n, m]", "i8[n, m]", "f64[n, m]"}) {
    EXPECT_TRUE(matches_on_gpu(function_of(type, kRowSums), kMatrices)) << type;
    EXPECT_TRUE(matches_on_gpu(function_of(type, kColumnSums), kMatrices)) << type;
  }
  EXPECT_TRUE(
      matches_on_gpu(function_of("bool[n, m]", "%r = reduce %x, %zero axes=[1] xor"), kMatrices));
}

TEST(GpuKernels, ReduceAxesThatAreApart) {
  EXPECT_TRUE(matches_on_gpu(function_of("i32[n, 5, m]", "%r = reduce %x, %zero axes=[0, 2] add"),
                             kMatrices));
  EXPECT_TRUE(matches_on_gpu(
      function_of("i32[6, 2, n, m]", "%r = reduce %x, %zero axes=[0, 2] add"), kMatrices));
}

TEST(GpuKernels, SplitAFewLongRows) {
  const std::string text = function_of("i32[3, n]", kRowSums);
  EXPECT_TRUE(matches_on_gpu_at(text, {0, 5, 40'001}));
  EXPECT_EQ(compile_for_gpu(text).steps.size(), 2);
}

TEST(GpuKernels, KeepARowInSharedOrInGlobalMemory) {
  const std::string text = function_of("f32[n, m]", kNormalize);
  const program::Program program = compile_for_gpu(text);
  ASSERT_EQ(program.steps.size(), 1);
  EXPECT_NE(program.sizes[std::get<program::Launch>(program.steps[0].action).scratch_bytes], 0);
  EXPECT_TRUE(matches_on_gpu(text, kMatrices, {1e-5, 1e-5}));
  EXPECT_TRUE(matches_on_gpu(text, matrices({{3, 9001}}), {1e-5, 1e-5}));
}

TEST(GpuKernels, OverwriteARowOnlyOnceAllMembersHaveReadIt) {
  EXPECT_TRUE(matches_on_gpu(R"(func @f(%x: i32[n, m]) {
      %zero = constant i32 0
      %turned = cumulative %x, %zero axis=0 reverse=0 add
      %sums = reduce %turned, %zero axes=[1] add
      %all = broadcast %sums [n, m] axes=[0]
      %r = sub %turned, %all
      return %r
    })",
                             kMatrices));
}

TEST(GpuKernels, TransposeInTiles) {
  for (const std::string_view type : {"f32[n, m]", "bool[n, m]", "f64[n, m]"})
    EXPECT_TRUE(matches_on_gpu(function_of(type, kTranspose), kMatrices)) << type;
  EXPECT_TRUE(
      matches_on_gpu(function_of("f16[n, 3, m]", "%r = transpose %x [2, 1, 0]"), kMatrices));
}

TEST(GpuKernels, TakeTheirF64MathsFromLibdevice) {
  EXPECT_TRUE(matches_on_gpu_at(function_of("f64[n]", R"(
      %s = sin %x
      %c = cbrt %x
      %r = atan2 %s, %c)"),
                                {1, 64}, {1e-14, 1e-14}));
}

TEST(GpuKernels, GiveZeroWhereAnF64FunctionUnderflows) {
  const runtime::Executable executable(compile_for_gpu(function_of("f64[n]", "%r = exp %x")));
  const std::array<double, 2> values = {-std::numeric_limits<double>::infinity(), -800};
  const Tensor x = Tensor::borrow(DType::F64, {2}, values.data());
  EXPECT_THAT(executable.run({&x, 1})[0].elements<double>(), testing::Each(0));
}

TEST(GpuKernels, SumALongRowInBlocks) {
  // Each member of the team has 1,000 terms, whose plain sum would be off by 1e-5 of itself.
  constexpr int64_t kLength = 512'001;
  const runtime::Executable executable(compile_for_gpu(function_of("f32[n, m]", kRowSums)));
  const std::vector<float> values(kLength, 0.1F);
  const Tensor x = Tensor::borrow(DType::F32, {1, kLength}, values.data());
  EXPECT_NEAR(executable.run({&x, 1})[0].elements<float>()[0] / (kLength * double{0.1F}), 1, 1e-6);
}

TEST(GpuKernels, MayHaveMoreThan4KiBOfParameters) {
  constexpr int kArrays = 600;
  std::string parameters, sums;
  for (int i = 0; i < kArrays; ++i)
    parameters += fmt::format("{}%v{}: i32[n]", i > 0 ? ", " : "", i);
  for (int i = 0; i < kArrays - 1; ++i)
    sums += fmt::format("%v{} = add %v{}, %v{}\n", kArrays + i, 2 * i, 2 * i + 1);
  EXPECT_TRUE(matches_on_gpu_at(
      fmt::format("func @f({}) {{\n{}return %v{}\n}}", parameters, sums, 2 * kArrays - 2), {3}));
}

TEST(GpuKernels, CoalesceTheirAccesses) {
  if (!is_emulated()) GTEST_SKIP() << "needs the emulator's counters";
  for (const std::string_view ops : {kRowSums, kColumnSums, kTranspose, kNormalize}) {
    const EmulatorCounters counted =
        count_call(function_of("f32[n, m]", ops), {{"n", 128}, {"m", 256}});
    EXPECT_LE(counted.sectors_touched, 1.05 * counted.sectors_needed) << ops;
    EXPECT_EQ(counted.waits, 0) << ops;
  }
}

TEST(GpuKernels, WriteWholeSectorsOfRowsThatStartWithinOne) {
  if (!is_emulated()) GTEST_SKIP() << "needs the emulator's counters";
  const EmulatorCounters counted = count_call(function_of("f32[n, m]", R"(
      %largest = reduce %x, %zero axes=[1] max
      %all = broadcast %largest [n, m] axes=[0]
      %r = sub %x, %all)"),
                                              {{"n", 16}, {"m", 1001}});
  // Each of the three accesses would otherwise touch 1.22 times what it needs.
  EXPECT_LE(counted.sectors_touched, 1.1 * counted.sectors_needed);
}

TEST(GpuKernels, ShareIndicesBetweenARowsStartAndItsLoads) {
  EXPECT_TRUE(matches_on_gpu(R"(func @f(%x: i32[2, k, 64], %w: i32[2, 8, 8*m]) where k >= 1 {
      %r = convolution %x, %w strides=[1] low=[1] high=[1] feature_groups=8
      return %r
    })",
                             {{{"k", 3}, {"m", 1}}, {{"k", 2}, {"m", 37}}}));
}

TEST(GpuKernels, HaveBlocksOfWholeWarpsThatCoverAllItems) {
  using enum program::Teams::Layout;
  for (const auto layout : {Thread, Along, Across, Block}) {
    for (const int64_t items : {1, 3, 33, 1000, 60'000}) {
      for (const int64_t length : {int64_t{0}, int64_t{5}, int64_t{300}, int64_t{1} << 40}) {
        const runtime::cuda::Shape shape = runtime::cuda::choose_shape(layout, items, length);
        EXPECT_EQ(shape.threads() % 32, 0);
        EXPECT_LE(shape.threads(), 512);
        EXPECT_EQ(shape.blocks, (items + shape.teams - 1) / shape.teams);
      }
    }
  }
}

}  // namespace
}  // namespace pliant::test
