#include <gmock/gmock.h>

#include <numeric>

#include "ir/reference/interpreter.h"
#include "ir/text.h"
#include "tests/cuda/harness.h"

// The indices are random numbers from -4 to 4, so many repeat and about half are out of range.
namespace pliant::test {
namespace {

constexpr std::string_view kSet = "(%old, %new) { return %new }";
/// It is neither associative nor commutative, and in integers it forgets no update.
constexpr std::string_view kHash = R"((%old, %new) {
    %twice = add %old, %old
    %thrice = add %twice, %old
    %next = sub %thrice, %new
    return %next
  })";

constexpr std::string_view kElements = "inserted_axes=[0] start_axes=[0]";
constexpr std::string_view kRows = "window_axes=[1] inserted_axes=[0] start_axes=[0]";

std::string scatter(std::string_view dtype, std::string_view target, std::string_view indices,
                    std::string_view updates, std::string_view axes, std::string_view combiner) {
  return fmt::format(R"(func @f(%x: {0}{1}, %i: {2}, %u: {0}{3}) {{
      %y = scatter %x, %i, %u {4} {5}
      return %y
    }})",
                     dtype, target, indices, updates, axes, combiner);
}

/// Checks each of the ways by which a symbolic number of updates is applied.
void check_combiners(std::string_view target, std::string_view indices, std::string_view updates,
                     std::string_view axes, const std::vector<shape::Bindings>& calls) {
  EXPECT_TRUE(matches_on_gpu(scatter("f32", target, indices, updates, axes, "add"), calls));
  EXPECT_TRUE(matches_on_gpu(scatter("i32", target, indices, updates, axes, "add"), calls));
  EXPECT_TRUE(matches_on_gpu(scatter("f32", target, indices, updates, axes, kSet), calls));
  EXPECT_TRUE(matches_on_gpu(scatter("i32", target, indices, updates, axes, kHash), calls));
}

const std::vector<shape::Bindings> kCalls = {{{"n", 0}, {"m", 4}},  {{"n", 5}, {"m", 0}},
                                             {{"n", 1}, {"m", 1}},  {{"n", 64}, {"m", 4}},
                                             {{"n", 65}, {"m", 3}}, {{"n", 400}, {"m", 9}}};

TEST(Scatter, UpdatesElements) { check_combiners("[m]", "i32[n, 1]", "[n]", kElements, kCalls); }

TEST(Scatter, UpdatesRows) { check_combiners("[m, 5]", "i64[n, 1]", "[n, 5]", kRows, kCalls); }

TEST(Scatter, TakesIndicesAlongSeveralAxesInAnyOrder) {
  check_combiners("[3, 2, m]", "i8[n, 2]", "[2, n]",
                  "window_axes=[0] inserted_axes=[0, 2] start_axes=[2, 0]", kCalls);
}

TEST(Scatter, DropsWholeWindowsAndOrdersThoseThatOverlap) {
  check_combiners("[m + 3, 2]", "i32[n, 2]", "[3, n, 2]", "window_axes=[0, 2] start_axes=[0, 1]",
                  {{{"n", 0}, {"m", 0}}, {{"n", 30}, {"m", 0}}, {{"n", 200}, {"m", 2}}});
}

TEST(Scatter, KeepsBatchesApart) {
  check_combiners("[m, 3]", "u32[n, 3, 1]", "[n, 3]",
                  "inserted_axes=[0] operand_batch_axes=[1] index_batch_axes=[1] start_axes=[0]",
                  kCalls);
}

TEST(Scatter, AppliesFewUpdatesDirectly) {
  const std::string text = scatter("i32", "[4, n]", "i32[12, 1]", "[12, n]", kRows, kHash);
  EXPECT_TRUE(matches_on_gpu_at(text));
  if (is_emulated()) EXPECT_EQ(count_call(text, {{"n", 64}}).launches, 1);
}

TEST(Scatter, TakesEachMonoid) {
  const auto check = [](std::string_view dtype, std::string_view combiner) {
    EXPECT_TRUE(matches_on_gpu_at(scatter(dtype, "[40]", "i32[n, 1]", "[n]", kElements, combiner),
                                  {12, 150}));
  };
  for (const char* monoid : {"min", "max", "and", "or", "xor"}) check("i32", monoid);
  for (const char* monoid : {"min", "max", "add"}) check("u64", monoid);
  check("i64", "min");
  check("i8", "mul");
  check("bool", "or");
  check("bf16", "max");
  check("f64", "sub");
}

TEST(Scatter, UpdatesSeveralTargetsFromEachOther) {
  EXPECT_TRUE(matches_on_gpu_at(R"(
    func @f(%x: i32[4], %y: i32[4], %i: i32[n, 1], %u: i32[n], %v: i32[n]) {
      %p, %q = scatter %x, %y, %i, %u, %v inserted_axes=[0] start_axes=[0] (%a, %b, %c, %d) {
        %e = sub %b, %c
        %f = add %a, %d
        return %e, %f
      }
      return %p, %q
    })"));
}

TEST(Scatter, SumsOneVeryCommonIndexInLevels) {
  constexpr int64_t kCount = 9000;
  const std::string text = scatter("f32", "[3]", "i32[n, 1]", "[n]", kElements, "add");
  std::vector<double> indices(kCount, 1);
  indices[17] = 0;
  indices[kCount / 2] = 2;
  const std::vector<Tensor> arguments = {
      make_tensor(DType::F32, {3}, {-0.0, 0x1p24, 5}),
      make_tensor(DType::I32, {kCount, 1}, indices),
      make_tensor(DType::F32, {kCount}, std::vector<double>(kCount, 1))};
  const Tensor sums = run_separately(runtime::Executable(compile_for_gpu(text)), arguments)[0];
  // A one that is added to 2^24 by itself is lost, which only those of the first block are.
  EXPECT_TRUE(tensors_match(sums, make_tensor(DType::F32, {3}, {1, 0x1p24 + kCount - 2, 6}),
                            {.absolute = 64}));
}

TEST(Scatter, IsCoalescedAlongRowsAndNeverWaits) {
  if (!is_emulated()) GTEST_SKIP() << "needs the emulator's counters";
  for (const auto& [dtype, combiner] : {std::pair<std::string_view, std::string_view>{"f32", "add"},
                                        {"i32", "add"},
                                        {"f32", kSet},
                                        {"i32", kHash}}) {
    const std::string text = scatter(dtype, "[5, 256]", "i32[n, 1]", "[n, 256]", kRows, combiner);
    const EmulatorCounters counters = count_call(text, {{"n", 200}});
    EXPECT_EQ(counters.waits, 0) << text;
    EXPECT_LE(counters.sectors_touched, 1.2 * counters.sectors_needed) << text;
    // One thread would touch a sector for each element of an update.
    EXPECT_LE(counters.sectors_touched, 200 * 256 / 2) << text;
  }
}

TEST(Scatter, AppliesUniqueUpdatesInOneLaunch) {
  constexpr int64_t kCount = 300;
  const std::string text =
      scatter("f32", "[n, 8]", "i32[n, 1]", "[n, 8]", fmt::format("{} unique=1", kRows), "add");
  const ir::Function function = ir::parse(text);
  std::vector<Tensor> arguments = random_arguments(function, {{"n", kCount}});
  std::vector<double> indices(kCount);
  std::iota(indices.rbegin(), indices.rend(), -2);
  arguments[1] = make_tensor(DType::I32, {kCount, 1}, indices);
  const runtime::Executable executable(compile_for_gpu(text));
  EXPECT_TRUE(tensors_match(run_separately(executable, arguments),
                            ir::interpret(function, arguments, {{"n", kCount}})));
  if (is_emulated()) EXPECT_EQ(count_call(executable, arguments).launches, 1);
}

}  // namespace
}  // namespace pliant::test
