// Matmuls and convolutions, at sizes around each boundary that the runtime cuts them at.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <random>
#include <string>

#include "compiler/compiler.h"
#include "ir/text.h"
#include "runtime/executable.h"
#include "runtime/threads/thread_pool.h"
#include "tests/compiler/guarded_memory.h"
#include "tests/compiler/programs.h"
#include "tests/testing/tensors.h"

namespace pliant::compiler::test {
namespace {

using Calls = std::vector<shape::Bindings>;

/// A function of `%a` and `%b` that gives `op`.
std::string function_of(std::string_view dtype, std::string_view a, std::string_view b,
                        std::string_view op, std::string_view where = "") {
  return fmt::format("func @f(%a: {0}[{1}], %b: {0}[{2}]) {3} {{\n%c = {4}\nreturn %c\n}}", dtype,
                     a, b, where, op);
}

void expect_right_matmul(std::string_view a, std::string_view b, std::string_view op,
                         const Calls& calls, std::string_view where = "") {
  for (const char* dtype : {"f32", "f64"}) {
    const std::string text = function_of(dtype, a, b, op, where);
    ASSERT_EQ(find_all<program::Matmul>(compile_text(text).steps).size(), 1) << text;
    EXPECT_TRUE(matches_on_every_target(text, calls));
  }
}

/// From `rows, depth, columns`.
Calls matrix_sizes(std::initializer_list<std::array<int64_t, 3>> sizes) {
  Calls calls;
  for (const auto& [m, k, n] : sizes) calls.push_back({{"m", m}, {"k", k}, {"n", n}});
  return calls;
}

/// Takes each size through its boundaries, with the others at values that leave ragged edges.
Calls boundary_sizes() {
  // These make B too large for the cache, so that it is packed in small blocks or prefetched, and
  // then give the threads many rows, and the dots several blocks.
  Calls calls = matrix_sizes({{9, 257, 513},
                              {9, 128, 1025},
                              {25, 513, 257},
                              {1, 1025, 129},
                              {1100, 17, 19},
                              {23, 200, 70}});
  const auto add = [&](const Calls& more) { calls.insert(calls.end(), more.begin(), more.end()); };
  for (const int64_t size :
       {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33}) {
    add(matrix_sizes({{size, 37, 67}, {2, size, 9}, {7, size, 65}, {2, 35, size}, {13, 5, size}}));
  }
  for (const int64_t boundary : {48, 64, 128, 512}) {
    for (const int64_t size : {boundary - 1, boundary, boundary + 1}) {
      add(matrix_sizes({{2, size, 9}, {7, size, 19}, {2, 35, size}, {13, 5, size}}));
    }
  }
  return calls;
}

constexpr std::string_view kPlain = "dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2";
constexpr std::string_view kByRows = "dot %a, %b lhs_labels=[0, 2] rhs_labels=[1, 2] rank=2";

TEST(Matmuls, OfPlainMatrices) { expect_right_matmul("m, k", "k, n", kPlain, boundary_sizes()); }

TEST(Matmuls, WithATransposedRightOperand) {
  const program::Program program = compile_text(function_of("f32", "m, k", "n, k", kByRows));
  EXPECT_TRUE(find_all<program::Matmul>(program.steps).at(0).kernels.dots.has_value());
  expect_right_matmul("m, k", "n, k", kByRows, boundary_sizes());
}

const Calls kRagged = matrix_sizes({{0, 3, 3},
                                    {3, 0, 3},
                                    {1, 1, 1},
                                    {2, 35, 11},
                                    {5, 3, 64},
                                    {13, 17, 67},
                                    {7, 513, 19},
                                    {35, 33, 131}});

TEST(Matmuls, WithATransposedLeftOperandOrResult) {
  expect_right_matmul("k, m", "k, n", "dot %a, %b lhs_labels=[2, 0] rhs_labels=[2, 1] rank=2",
                      kRagged);
  expect_right_matmul("k, m", "n, k", "dot %a, %b lhs_labels=[2, 0] rhs_labels=[1, 2] rank=2",
                      kRagged);
  expect_right_matmul("m, k", "k, n", "dot %a, %b lhs_labels=[1, 2] rhs_labels=[2, 0] rank=2",
                      kRagged);
}

TEST(Matmuls, OfAVectorAndAMatrix) {
  expect_right_matmul("k", "k, n", "dot %a, %b lhs_labels=[1] rhs_labels=[1, 0] rank=1", kRagged);
}

TEST(Matmuls, OfFewRowsWithAMatrixThatIsStreamed) {
  expect_right_matmul("m, k", "k, n", kPlain,
                      matrix_sizes({{1, 512, 256}, {2, 259, 521}, {4, 2051, 67}, {1, 17, 8191}}));
  expect_right_matmul("m, k", "k, n", kPlain, matrix_sizes({{5, 259, 521}, {6, 2051, 67}}));
}

TEST(Matmuls, OfManySegments) {
  // Threads split K of the second and of the last, and the third is streamed.
  expect_right_matmul("m, k", "k, n", kPlain,
                      matrix_sizes({{7, 3585, 19}, {9, 20'001, 5}, {2, 12'001, 67}}));
  expect_right_matmul("m, k", "n, k", kByRows, matrix_sizes({{3, 25'001, 9}, {1, 140'001, 8}}));
}

TEST(Matmuls, WithOneColumn) {
  expect_right_matmul("m, k", "k, n", kPlain,
                      matrix_sizes({{3, 40, 1}, {8, 17, 1}, {37, 5, 1}, {203, 515, 1}}));
}

TEST(Matmuls, InBatches) {
  expect_right_matmul("3, m, k", "3, k, n",
                      "dot %a, %b lhs_labels=[0, 1, 3] rhs_labels=[0, 3, 2] rank=3", kRagged);
  // The heads of attention, and a batch that is the last axis of all three arrays.
  expect_right_matmul("m, 3, k", "n, 3, k",
                      "dot %a, %b lhs_labels=[1, 0, 3] rhs_labels=[2, 0, 3] rank=3", kRagged);
  expect_right_matmul("m, k, 2", "k, n, 2",
                      "dot %a, %b lhs_labels=[0, 3, 2] rhs_labels=[3, 1, 2] rank=3", kRagged);
}

TEST(Matmuls, OverSeveralAxesOfDepth) {
  expect_right_matmul("2, m, 3, k", "3, 2, k, n",
                      "dot %a, %b lhs_labels=[2, 0, 3, 4] rhs_labels=[3, 2, 4, 1] rank=2", kRagged);
}

TEST(Matmuls, WithTilesChosenForFixedSizes) {
  Calls depths;
  for (const int64_t k : {0, 1, 17, 513}) depths.push_back({{"k", k}});
  for (const auto& [m, n] : {std::pair(2, 3), {3, 16}, {7, 33}, {9, 48}, {13, 100}, {129, 10}}) {
    const std::string a = fmt::format("{}, k", m);
    expect_right_matmul(a, fmt::format("k, {}", n), kPlain, depths);
    expect_right_matmul(a, fmt::format("{}, k", n), kByRows, depths);
  }
}

TEST(Convolutions, OfImages) {
  Calls calls;
  for (const auto& [n, h, w] :
       {std::array<int64_t, 3>{0, 5, 5}, {1, 5, 5}, {2, 6, 9}, {1, 7, 17}}) {
    calls.push_back({{"n", n}, {"h", h}, {"w", w}});
  }
  const auto check = [&](std::string_view channels, std::string_view filter,
                         std::string_view attributes) {
    expect_right_matmul(fmt::format("n, h, w, {}", channels), filter,
                        fmt::format("convolution %a, %b {}", attributes), calls,
                        "where h >= 5, w >= 5");
  };
  check("3", "3, 3, 3, 17", "strides=[1, 1] low=[1, 1] high=[1, 1]");
  check("5", "3, 2, 5, 65", "strides=[2, 3] low=[0, 2] high=[1, -1]");
  check("4", "2, 3, 4, 16", "strides=[1, 1] filter_dilations=[3, 2]");
  check("12", "3, 3, 4, 27", "strides=[1, 2] feature_groups=3");
  check("19", "1, 1, 19, 33", "strides=[2, 2]");
  // A block of the sum holds two of the filter's three rows.
  check("70", "3, 3, 70, 9", "strides=[1, 1]");
}

TEST(Convolutions, ReadTheirInputWithoutPaddingIt) {
  const auto check = [](std::string_view image, std::string_view filter,
                        std::string_view attributes) {
    const std::string text =
        function_of("f32", image, filter, fmt::format("convolution %a, %b {}", attributes),
                    "where h >= 1, w >= 1");
    const program::Program program = compile_text(text);
    EXPECT_EQ(program.steps.size(), 1) << text;
    EXPECT_FALSE(find_all<program::Matmul>(program.steps).at(0).borders.empty()) << text;
    Calls calls;
    for (const auto& [h, w] : {std::pair{1, 1}, {2, 2}, {3, 1}, {2, 23}})
      calls.push_back({{"n", 2}, {"h", h}, {"w", w}});
    EXPECT_TRUE(matches_on_every_target(text, calls));
  };
  check("n, h, w, 1", "3, 3, 1, 16", "strides=[1, 1] low=[1, 1] high=[1, 1]");
  check("n, h, w, 3", "5, 3, 3, 17", "strides=[2, 2] low=[4, 0] high=[3, 5]");
  check("n, h, w, 4", "3, 3, 4, 16",
        "strides=[1, 1] low=[2, 3] high=[2, 3] filter_dilations=[2, 3]");
  check("n, h, w, 4", "3, 1, 4, 16", "strides=[1, 1] low=[1, 0] high=[1, 0]");
  // Blocks of the sum end within a pixel.
  check("n, h, w, 190", "2, 3, 190, 9", "strides=[1, 1] low=[1, 1] high=[0, 1]");
  check("h, w, 5", "4, 5, 20", "strides=[1] low=[3] high=[0]");
  check("n, 2, h, w, 2", "3, 3, 3, 2, 16", "strides=[1, 1, 1] low=[1, 1, 1] high=[1, 1, 1]");
}

TEST(Convolutions, OfDilatedInputsAreAMatmulForEachPhase) {
  const auto matmuls = [](std::string_view filter, std::string_view attributes) {
    const std::string text =
        function_of("f32", "n, h, w, 6", fmt::format("{}, 6, 8", filter),
                    fmt::format("convolution %a, %b {}", attributes), "where h >= 4, w >= 4");
    EXPECT_TRUE(matches_on_every_target(text, {{{"n", 0}, {"h", 5}, {"w", 5}},
                                               {{"n", 1}, {"h", 4}, {"w", 4}},
                                               {{"n", 2}, {"h", 6}, {"w", 9}}}));
    return find_all<program::Matmul>(compile_text(text).steps).size();
  };
  EXPECT_EQ(matmuls("3, 3", "strides=[1, 1] low=[2, 2] high=[1, 1] input_dilations=[2, 2]"), 4);
  EXPECT_EQ(matmuls("4, 2", "strides=[1, 2] low=[1, 0] high=[3, 1] input_dilations=[3, 1]"), 3);
  EXPECT_EQ(matmuls("2, 5", "strides=[1, 1] low=[0, -1] high=[0, 2] input_dilations=[1, 2]"), 2);
  // The other phases meet no tap.
  EXPECT_EQ(matmuls("1, 1", "strides=[1, 1] high=[1, 1] input_dilations=[2, 2]"), 1);
}

TEST(Convolutions, WithSymbolicFilters) {
  Calls calls = matrix_sizes({{1, 1, 1}, {3, 0, 5}, {5, 7, 64}, {3, 171, 17}, {2, 513, 9}});
  for (shape::Bindings& sizes : calls) sizes["length"] = sizes["m"] + 13;
  expect_right_matmul("2, length, k", "m, k, n",
                      "convolution %a, %b strides=[1] filter_dilations=[2]", calls,
                      "where m >= 1, length >= 2*m");
}

/// Fractions, whose sums show the order that they were added in.
std::vector<Tensor> inexact_arguments(const ir::Function& function, const shape::Bindings& sizes) {
  std::mt19937_64 random(0);
  std::vector<Tensor> arguments;
  for (const shape::Parameter& parameter : function.parameters) {
    arguments.push_back(
        Tensor::zeros(DType::F32, pliant::test::dims_of(parameter.type.shape, sizes)));
    std::ranges::generate(arguments.back().elements<float>(),
                          [&] { return static_cast<float>(random() % 2001) / 999 - 1; });
  }
  return arguments;
}

TEST(Threads, DoNotChangeABitOfASum) {
  constexpr std::string_view kSums = R"(func @f(%a: f32[m, k], %b: f32[k, n], %t: f32[n, k]) {
      %zero = constant f32 0
      %tiles = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      %dots = dot %a, %t lhs_labels=[0, 2] rhs_labels=[1, 2] rank=2
      %rows = reduce %b, %zero axes=[1] add
      %columns = reduce %b, %zero axes=[0] add
      %all = reduce %t, %zero axes=[0, 1] add
      %running = cumulative %t, %zero axis=1 add
      %hidden = tanh %tiles
      %chained = dot %hidden, %t lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %tiles, %dots, %rows, %columns, %all, %running, %chained
    })";
  for (const shape::Bindings& sizes : matrix_sizes({{1, 700, 301},
                                                    {9, 1030, 203},
                                                    {67, 600, 131},
                                                    {1100, 70, 35},
                                                    {9, 20'001, 17},
                                                    {2, 140'001, 9},
                                                    {1, 9001, 130}})) {
    const std::vector<Tensor> arguments = inexact_arguments(ir::parse(kSums), sizes);
    std::deque<runtime::Executable> executables;
    for (const Options& options : runnable_options()) {
      executables.emplace_back(compile(ir::parse(kSums), options));
    }
    executables.emplace_back(compile_with_random_schedules(ir::parse(kSums), {}, sizes.at("m")));
    for (const runtime::Executable& executable : executables) {
      runtime::set_thread_cap(1);
      const std::vector<Tensor> alone = executable.run(arguments);
      for (const int cap : {2, 0}) {
        runtime::set_thread_cap(cap);
        if (runtime::thread_count() == 1) GTEST_SKIP() << "this process may use only one CPU";
        EXPECT_EQ(executable.run(arguments), alone) << fmt::format("at {}", sizes);
      }
    }
  }
}

// The threads decide whether a chain runs in strips, and a matmul with one column is transposed.
TEST(Strips, DoNotChangeABitOfOneColumn) {
  constexpr std::string_view kChain = R"(func @f(%a: f32[m, 64], %b: f32[64, k], %t: f32[n, k]) {
      %first = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      %hidden = tanh %first
      %scores = dot %hidden, %t lhs_labels=[0, 2] rhs_labels=[1, 2] rank=2
      return %scores
    })";
  for (const Options& options : runnable_options()) {
    const runtime::Executable usual(compile(ir::parse(kChain), options));
    for (const auto [m, k] : {std::pair{300, 64}, {901, 70}, {13, 9001}}) {
      const std::vector<Tensor> arguments =
          inexact_arguments(ir::parse(kChain), {{"m", m}, {"k", k}, {"n", 1}});
      const std::vector<Tensor> expected = usual.run(arguments);
      // The shortest strips have fewer rows than a group of dot products.
      for (const program::ChainSchedule schedule : {program::ChainSchedule{program::When::Never},
                                                    {program::When::Always, 1},
                                                    {program::When::Always, 20'000}}) {
        program::Program changed = usual.program();
        std::get<program::Chain>(changed.steps.at(0).action).schedules = {schedule};
        EXPECT_EQ(runtime::Executable(std::move(changed)).run(arguments), expected) << m;
      }
    }
  }
}

TEST(Tuning, ChangesNoBitOfADeepMatmul) {
  const std::string text = function_of("f32", "m, k", "k, n", kPlain);
  // The levels of the second one's sums do not fit the scratch, unless it is cut into more tasks.
  for (const shape::Bindings& sizes : matrix_sizes({{13, 5001, 70}, {420, 2100, 390}})) {
    const std::vector<Tensor> arguments = inexact_arguments(ir::parse(text), sizes);
    const std::vector<Tensor> usual = runtime::Executable(compile_text(text)).run(arguments);
    for (const int32_t depth : {8, 192, 2048}) {
      program::Program program = compile_text(text);
      program::Blocking& blocking =
          std::get<program::Matmul>(program.steps.at(0).action).schedules.usual.blocking;
      blocking.block_k = depth;
      blocking.block_bytes = 1 << 20;
      const runtime::Executable tuned(std::move(program));
      EXPECT_EQ(pliant::test::run_guarded(tuned, arguments, pliant::test::Flush::End), usual)
          << depth;
    }
  }
}

}  // namespace
}  // namespace pliant::compiler::test
