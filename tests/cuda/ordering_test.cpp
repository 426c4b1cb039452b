#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cstring>
#include <limits>
#include <set>

#include "ir/reference/interpreter.h"
#include "ir/text.h"
#include "runtime/cuda/arg_sort.h"
#include "tests/cuda/harness.h"

namespace pliant::test {
namespace {

using runtime::cuda::kLargestSmallCount;
using runtime::cuda::ordering::kItems;
using runtime::cuda::ordering::kMaskTile;
using runtime::cuda::ordering::kTile;

enum class Keys : uint8_t { AnyBits, Ties, Extremes, Descending };

Tensor make_keys(Keys kind, DType dtype, std::vector<int64_t> dims, std::mt19937_64& random) {
  Tensor keys = random_tensor(dtype, std::move(dims), random);
  if (kind == Keys::Ties) return keys;
  const int64_t least = std::numeric_limits<int64_t>::min() >> (64 - bit_width(dtype));
  const std::array<int64_t, 4> extremes = {least, -1, 0, ~least};
  for (int64_t i = 0; i < keys.element_count(); ++i) {
    const int64_t key = kind == Keys::Descending ? -i
                        : kind == Keys::Extremes ? extremes[random() % extremes.size()]
                                                 : static_cast<int64_t>(random());
    std::memcpy(keys.data.get() + i * byte_width(dtype), &key, byte_width(dtype));
  }
  return keys;
}

/// Gives the first `k` indices in the order of each of `r` rows of `n` keys.
std::string sort_text(const std::vector<DType>& dtypes, std::string_view comparator = "") {
  std::vector<std::string> parameters, operands;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    parameters.push_back(fmt::format("%x{}: {}[r, n]", i, name(dtypes[i])));
    operands.push_back(fmt::format("%x{}", i));
  }
  return fmt::format(R"(
    func @f({}, %count: bool[k]) where k <= n {{
      %order = arg_sort {} count=k {}
      return %order
    }})",
                     fmt::join(parameters, ", "), fmt::join(operands, ", "), comparator);
}

class Sort {
 public:
  explicit Sort(std::vector<DType> dtypes, std::string_view comparator = "")
      : dtypes_(std::move(dtypes)),
        function_(ir::parse(sort_text(dtypes_, comparator))),
        executable_(compile_for_gpu(sort_text(dtypes_, comparator))) {}

  std::vector<Tensor> arguments(Keys kind, int64_t rows, int64_t length, int64_t count) const {
    std::mt19937_64 random(length);
    std::vector<Tensor> arguments;
    for (const DType dtype : dtypes_)
      arguments.push_back(make_keys(kind, dtype, {rows, length}, random));
    arguments.push_back(Tensor::zeros(DType::Bool, {count}));
    return arguments;
  }

  Tensor run(std::span<const Tensor> arguments) const {
    return run_separately(executable_, arguments)[0];
  }

  void check(Keys kind, int64_t rows, int64_t length, int64_t count) const {
    const std::vector<Tensor> given = arguments(kind, rows, length, count);
    const shape::Bindings sizes = {{"r", rows}, {"n", length}, {"k", count}};
    EXPECT_TRUE(tensors_match(run(given), ir::interpret(function_, given, sizes)[0]))
        << fmt::format("keys of kind {} at {} of {}", static_cast<int>(kind), sizes,
                       ir::print(function_));
  }

  EmulatorCounters count(int64_t rows, int64_t length, int64_t count) const {
    return count_call(executable_, arguments(Keys::AnyBits, rows, length, count));
  }

 private:
  std::vector<DType> dtypes_;
  ir::Function function_;
  runtime::Executable executable_;
};

TEST(ArgSort, SharesABlockBetweenShortRows) {
  const Sort sort({DType::I32});
  sort.check(Keys::Ties, 0, 5, 5);
  for (const int length : {0, 1, 2, kItems, kItems + 1, 2 * kItems + 1, 100, kTile / 2,
                           kTile / 2 + 1, kTile - 1, kTile}) {
    const int rows = length <= 100 ? 300 / (1 + length / kItems) : 3;
    for (const int count : {0, 1, length / 3, length})
      sort.check(Keys::Ties, rows, length, std::min(count, length));
  }
}

TEST(ArgSort, MergesTheTilesOfLongRows) {
  const Sort sort({DType::I32});
  for (const int length : {kTile + 1, 2 * kTile, 2 * kTile + 1, 3 * kTile - 1})
    sort.check(Keys::Ties, 2, length, length);
  for (const Keys kind : {Keys::AnyBits, Keys::Descending}) sort.check(kind, 1, 21'000, 21'000);
}

TEST(ArgSort, KeepsTheFirstOfLongRows) {
  const Sort sort({DType::I32});
  for (const int64_t count : {int64_t{1}, int64_t{10}, kLargestSmallCount, kLargestSmallCount + 1,
                              int64_t{kTile}, int64_t{kTile + 1}}) {
    sort.check(Keys::Ties, 2, kTile + 1, count);
    sort.check(count % 2 == 0 ? Keys::Descending : Keys::AnyBits, 2, 5 * kTile + 7, count);
  }
}

TEST(ArgSort, OrdersKeysOfEachWidthByTheirSigns) {
  for (const DType dtype : {DType::I8, DType::I16, DType::I32, DType::I64}) {
    const Sort sort({dtype});
    for (const Keys kind : {Keys::AnyBits, Keys::Extremes}) {
      sort.check(kind, 3, 50, 50);
      sort.check(kind, 1, kTile + 99, kTile + 99);
    }
  }
}

TEST(ArgSort, OrdersBySeveralKeys) {
  using enum DType;
  for (const std::vector<DType>& dtypes : std::vector<std::vector<DType>>{
           {I8, I16, I8}, {I8, I32, I16}, {I16, I8, I64, I32, I32}, std::vector(9, I8)}) {
    const Sort sort(dtypes);
    sort.check(Keys::Extremes, 20, 150, 150);
    sort.check(Keys::Extremes, 2, kTile + 99, 7);
    sort.check(Keys::Ties, 1, kTile + 99, kTile + 99);
  }
}

constexpr std::string_view kByRemainder = R"((%a0, %b0, %a1, %b1) {
    %rows = size_value i32 r + 1
    %first = rem %a0, %rows
    %second = rem %b0, %rows
    %less = lt %first, %second
    %same = eq %first, %second
    %more = lt %b1, %a1
    %before = select %same, %more, %less
    return %before
  })";

TEST(ArgSort, FollowsAComparator) {
  // The keys fit a word, but for those with an f64.
  for (const DType second : {DType::Bool, DType::BF16, DType::F64}) {
    const Sort sort({DType::I32, second}, kByRemainder);
    sort.check(Keys::Ties, 40, 1, 1);
    sort.check(Keys::Ties, 40, 70, 70);
    sort.check(Keys::Ties, 2, kTile + 99, 20);
    sort.check(Keys::Ties, 1, 2 * kTile + 99, 2 * kTile + 99);
  }
}

TEST(ArgSort, CallsMathsInAComparator) {
  const Sort sort({DType::F64}, R"((%a, %b) {
      %x = sin %a
      %y = sin %b
      %before = lt %x, %y
      return %before
    })");
  sort.check(Keys::Ties, 3, 100, 100);
}

TEST(ArgSort, GivesDistinctIndicesForAComparatorThatIsNoOrder) {
  const Sort sort({DType::I32}, R"((%a, %b) {
      %product = mul %a, %b
      %before = lt %product, %a
      return %before
    })");
  for (const auto& [length, count] : {std::pair{100, 100},
                                      {5 * kTile + 7, 5 * kTile + 7},
                                      {3 * kTile, 30},
                                      {4 * kTile, kTile + 1}}) {
    const Tensor order = sort.run(sort.arguments(Keys::AnyBits, 1, length, count));
    std::set<int64_t> indices;
    for (int i = 0; i < count; ++i) indices.insert(ir::load(order, i).as_signed());
    EXPECT_EQ(indices.size(), count);
    EXPECT_GE(*indices.begin(), 0);
    EXPECT_LT(*indices.rbegin(), length);
  }
}

TEST(ArgSort, HasTheMergesOnlyIfTheSizesCanNeedThem) {
  const auto kernels = [](std::string_view keys, std::string_view length, std::string_view count) {
    return compile_for_gpu(fmt::format(R"(
      func @f(%x: i64[r, {}]) {{
        %order = arg_sort {} count={}
        return %order
      }})",
                                       length, keys, count))
        .kernels.size();
  };
  EXPECT_EQ(kernels("%x", "n", "n"), 2);
  EXPECT_EQ(kernels("%x", "100", "100"), 1);
  EXPECT_EQ(kernels("%x", "n", "min(n, 50)"), 1);
  EXPECT_EQ(kernels("%x, %x", "n", "min(n, 50)"), 2);
}

TEST(ArgSort, IsCoalescedAndCheaperForTheFirstFew) {
  if (!is_emulated()) GTEST_SKIP() << "only the emulator counts";
  const Sort sort({DType::I32});
  const EmulatorCounters tiny = sort.count(1000, 8, 8);
  const EmulatorCounters all = sort.count(1, 8 * kTile, 8 * kTile);
  const EmulatorCounters few = sort.count(1, 8 * kTile, 8);
  EXPECT_EQ(tiny.launches, 1);
  EXPECT_EQ(all.launches, 4);
  EXPECT_EQ(few.launches, 2);
  EXPECT_LT(3 * few.thread_instructions, all.thread_instructions);
  for (const EmulatorCounters& counters : {tiny, all, few}) {
    EXPECT_EQ(counters.waits, 0);
    EXPECT_LE(counters.sectors_touched, 1.2 * counters.sectors_needed);
  }
}

constexpr std::string_view kCompact = R"(
  func @f(%mask: bool[n], %count: bool[k]) {
    %indices = compact %mask count=k
    return %indices
  })";

TEST(Compact, CutsOrPadsTheIndices) {
  std::vector<shape::Bindings> calls;
  for (const int n : {0, 1, 31, 33, kMaskTile - 1, kMaskTile, kMaskTile + 1, 3 * kMaskTile + 5}) {
    for (const int k : {0, 1, n / 3, n, 2 * kMaskTile + 1}) calls.push_back({{"n", n}, {"k", k}});
  }
  EXPECT_TRUE(matches_on_gpu(kCompact, calls));
}

TEST(Compact, FindsAllAndNone) {
  const runtime::Executable executable(compile_for_gpu(kCompact));
  const int64_t n = kMaskTile + 77;
  for (const int byte : {0, 1}) {
    const std::vector arguments(2, Tensor::zeros(DType::Bool, {n}));
    std::memset(arguments[0].data.get(), byte, n);
    EXPECT_TRUE(tensors_match(run_separately(executable, arguments),
                              ir::interpret(ir::parse(kCompact), arguments, {{"n", n}, {"k", n}})));
  }
}

TEST(Compact, TakesSeveralTilesInEachPartOfALongMask) {
  const int64_t n = 1024 * kMaskTile + 1;
  const std::vector<double> set = {0, kMaskTile - 1, kMaskTile, 2 * kMaskTile, 3'000'001, n - 1};
  const std::vector arguments = {Tensor::zeros(DType::Bool, {n}), Tensor::zeros(DType::Bool, {8})};
  for (const double index : set)
    arguments[0].data.get()[static_cast<int64_t>(index)] = std::byte{1};
  std::vector<double> expected = set;
  expected.resize(8);
  EXPECT_TRUE(
      tensors_match(run_separately(runtime::Executable(compile_for_gpu(kCompact)), arguments)[0],
                    make_tensor(DType::I32, {8}, expected)));
}

}  // namespace
}  // namespace pliant::test
