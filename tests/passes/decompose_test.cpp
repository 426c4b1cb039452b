#include "passes/decompose/decompose.h"
#include "passes/matmuls/select_matmuls.h"
#include "passes/simplify/simplify.h"
#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using ir::OpCode;
using test::checked_rewrite;
using test::count_ops;
using test::RewritesTo;

TEST(Decompose, MakesAConvolutionAMatmulOfWindows) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[b, n, 2], %w: f32[3, 2, 4]) {
      %y = convolution %x, %w strides=[2] low=[1] high=[1]
      return %y
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[b, n, 2], %w: f32[3, 2, 4]) {
      %zero = constant f32 0
      %padded = pad %x, %zero low=[0, 1, 0] high=[0, 1, 0]
      %windows = windows %padded axes=[1] window=[3] strides=[2]
      %y = dot %windows, %w lhs_labels=[0, 1, 4, 3] rhs_labels=[3, 4, 2] rank=3
      return %y
    })";
  EXPECT_THAT(before, RewritesTo(decompose, after));
}

TEST(Decompose, HandlesEachKindOfConvolution) {
  struct Case {
    std::string_view x, filter, attributes;
  };
  for (const Case& c : std::initializer_list<Case>{
           {"f32[n, 2]", "f32[2, 3]", "strides=[]"},
           {"f32[1, n, m, 2]", "f32[2, 3, 2, 3]", "strides=[1, 2] low=[2, -1] high=[0, 3]"},
           {"f32[2, n, 2]", "f32[3, 2, 3]", "strides=[1] low=[2] high=[2] input_dilations=[2]"},
           {"i32[2, n, 2]", "i32[3, 2, 3]", "strides=[2] filter_dilations=[2]"},
           {"bf16[1, n, 3]", "bf16[m + 1, 3, 2]", "strides=[1]"},
           {"f32[m, n, 4]", "f32[2, 2, 6]", "strides=[1] feature_groups=2"},
           {"f32[m, n, 4]", "f32[2, 1, 4]", "strides=[1] feature_groups=4"},
           {"f32[2*m, n, 3]", "f32[2, 3, 4]", "strides=[1] batch_groups=2"}}) {
    constexpr std::string_view program = R"(
      func @f(%x: {}, %w: {}) {{
        %y = convolution %x, %w {}
        return %y
      }})";
    const std::string text = fmt::format(program, c.x, c.filter, c.attributes);
    EXPECT_EQ(count_ops(checked_rewrite(decompose, text), OpCode::Convolution), 0);
    checked_rewrite(
        [](ir::Function& function) {
          decompose(function);
          simplify(function);
          select_matmuls(function, kCpuTraits);
          simplify(function);
        },
        text);
  }
}

TEST(Decompose, PadsTheWindowsOfAReductionWithItsInit) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 3], %init: f32[]) {
      %y = reduce_window %x, %init window=[3, 1] strides=[2, 1] low=[1, 0] high=[1, 0] input_dilations=[1, 2] window_dilations=[2, 1] add
      return %y
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 3], %init: f32[]) {
      %padded = pad %x, %init low=[1, 0] high=[1, 0] interior=[0, 1]
      %windows = windows %padded axes=[0] window=[3] strides=[2] dilations=[2]
      %y = reduce %windows, %init axes=[2] add
      return %y
    })";
  EXPECT_THAT(before, RewritesTo(decompose, after));
}

TEST(Decompose, FindsPrefixesAndSuffixes) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[3, n], %init: f32[]) where n >= 1 {
      %zero = constant f32 0
      %sums = reduce_window %x, %zero window=[1, n] low=[0, n - 1] add
      %maxima = reduce_window %x, %init window=[1, n] high=[0, n - 1] max
      return %sums, %maxima
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[3, n], %init: f32[]) where n >= 1 {
      %zero = constant f32 0
      %sums = cumulative %x, %zero axis=1 add
      %maxima = cumulative %x, %init axis=1 reverse=1 max
      return %sums, %maxima
    })";
  EXPECT_THAT(before, RewritesTo(decompose, after));
}

TEST(Decompose, FindsPrefixesUnderAnyCombinerWhoseInitIsNeutral) {
  constexpr std::string_view before = R"(
    func @f(%x: f64[n]) where n >= 1, n <= 16 {
      %init = constant f64 -inf
      %y = reduce_window %x, %init window=[n] low=[n - 1] (%a, %b) {
        %ea = exp %a
        %eb = exp %b
        %sum = add %ea, %eb
        %log = log %sum
        return %log
      }
      return %y
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f64[n]) where n >= 1, n <= 16 {
      %init = constant f64 -inf
      %y = cumulative %x, %init axis=0 (%a, %b) {
        %ea = exp %a
        %eb = exp %b
        %sum = add %ea, %eb
        %log = log %sum
        return %log
      }
      return %y
    })";
  EXPECT_THAT(before, RewritesTo(decompose, after));
}

TEST(Decompose, KeepsWindowsThatAreShortOrWhosePaddingCounts) {
  const ir::Function function = checked_rewrite(decompose, R"(
    func @f(%x: f32[n]) where n >= 1 {
      %zero = constant f32 0
      %one = constant f32 1
      %short = reduce_window %x, %zero window=[3] low=[2] add
      %counted = reduce_window %x, %one window=[n] low=[n - 1] add
      return %short, %counted
    })");
  EXPECT_EQ(count_ops(function, OpCode::Reduce), 2);
}

TEST(Decompose, SortsAlongTheLastAxisAndGathersOnlyWhatIsUsed) {
  constexpr std::string_view before = R"(
    func @f(%keys: i32[n, 3], %values: f32[n, 3]) {
      %unused, %sorted = sort %keys, %values axis=0 (%a, %b, %c, %d) {
        %greater = lt %b, %a
        return %greater
      }
      return %sorted
    })";
  constexpr std::string_view after = R"(
    func @f(%keys: i32[n, 3], %values: f32[n, 3]) {
      %k = transpose %keys [1, 0]
      %v = transpose %values [1, 0]
      %descending = not %k
      %order = arg_sort %descending count=n
      %at = broadcast %order [3, n, 1] axes=[0, 1]
      %taken = gather %v, %at collapsed_axes=[1] operand_batch_axes=[0] index_batch_axes=[0] start_axes=[1] slice=[1, 1]
      %sorted = transpose %taken [1, 0]
      return %sorted
    })";
  EXPECT_THAT(before, RewritesTo(decompose, after));
}

TEST(Decompose, ComputesKeysOnWholeArraysAndNeedsNoGatherForAnIota) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n]) {
      %i = iota i32 [n] axis=0
      %unused, %order = sort %x, %i axis=0 (%a, %b, %c, %d) {
        %abs_a = abs %a
        %abs_b = abs %b
        %key_a = order_key %abs_a
        %key_b = order_key %abs_b
        %less = lt %key_a, %key_b
        return %less
      }
      return %order
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n]) {
      %abs = abs %x
      %key = order_key %abs
      %order = arg_sort %key count=n
      return %order
    })";
  EXPECT_THAT(before, RewritesTo(decompose, after));
}

TEST(Decompose, HoldsTheZerosEqualUnderAPlainComparison) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n]) {
      %sorted = sort %x axis=0 lt
      return %sorted
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n]) {
      %zero = constant f32 0
      %zeros = broadcast %zero [n]
      %unsigned_zeros = add %x, %zeros
      %key = order_key %unsigned_zeros
      %order = arg_sort %key count=n
      %at = broadcast %order [n, 1] axes=[0]
      %sorted = gather %x, %at collapsed_axes=[0] start_axes=[0] slice=[1]
      return %sorted
    })";
  EXPECT_THAT(before, RewritesTo(decompose, after));
}

/// The ArgSort that sorts `%x` and `%y` by the comparator of `%a0, %b0, %a1, %b1` that ends in
/// `%r`.
struct Ordering {
  size_t keys = 0;
  bool has_comparator = false;
  friend bool operator==(const Ordering&, const Ordering&) = default;
};

Ordering ordering_of(std::string_view dtype, std::string_view comparator) {
  constexpr std::string_view program = R"(
    func @f(%raw: i32[2, 3*n], %y: i32[2, 3*n]) {{
      %x = convert %raw {}
      %sorted_x, %sorted_y = sort %x, %y axis=1 (%a0, %b0, %a1, %b1) {{
        {}
        return %r
      }}
      return %sorted_x, %sorted_y
    }})";
  const ir::Function function = checked_rewrite(decompose, fmt::format(program, dtype, comparator));
  for (const auto& op : function.body.ops) {
    if (op->code == OpCode::ArgSort) return {op->operands.size(), !op->regions.empty()};
  }
  return {};
}

TEST(Decompose, ReadsLexicographicComparatorsOfEachType) {
  for (const char* dtype : {"bool", "u8", "u32", "u64", "i16", "bf16", "f64"}) {
    EXPECT_EQ(ordering_of(dtype, R"(
      %less = lt %a0, %b0
      %tie = eq %a0, %b0
      %greater = lt %b1, %a1
      %second = and %tie, %greater
      %r = or %less, %second)"),
              (Ordering{2, false}));
    EXPECT_EQ(ordering_of(dtype, R"(
      %greater = lt %b0, %a0
      %differ = ne %a0, %b0
      %less = lt %a1, %b1
      %r = select %differ, %greater, %less)"),
              (Ordering{2, false}));
  }
}

TEST(Decompose, KeepsOtherComparatorsWithTheInputsThatTheyRead) {
  EXPECT_EQ(ordering_of("i32", R"(
    %difference = sub %a0, %b0
    %zero = constant i32 0
    %r = lt %difference, %zero)"),
            (Ordering{1, true}));
  EXPECT_EQ(ordering_of("i32", R"(
    %abs_a = abs %a0
    %abs_b = abs %b0
    %less = lt %abs_a, %abs_b
    %tie = eq %a1, %a1
    %again = and %tie, %less
    %r = or %less, %again)"),
            (Ordering{2, true}));
}

TEST(Decompose, MakesTopKAnArgSortOfDescendingKeys) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[m, n]) where n >= 2 {
      %values, %indices = top_k %x count=2
      return %values, %indices
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[m, n]) where n >= 2 {
      %key = order_key %x
      %descending = not %key
      %order = arg_sort %descending count=2
      %at = broadcast %order [m, 2, 1] axes=[0, 1]
      %taken = gather %descending, %at collapsed_axes=[1] operand_batch_axes=[0] index_batch_axes=[0] start_axes=[1] slice=[1, 1]
      %chosen = not %taken
      %top = constant i32 31
      %tops = broadcast %top [m, 2]
      %signs = shift_right_arithmetic %chosen, %tops
      %one = constant i32 1
      %ones = broadcast %one [m, 2]
      %flipped = shift_right_logical %signs, %ones
      %bits = xor %chosen, %flipped
      %values = bitcast %bits f32
      return %values, %order
    })";
  EXPECT_THAT(before, RewritesTo(decompose, after));
}

TEST(Decompose, TakesAnyCountOfTheLargestEvenFromAnEmptyAxis) {
  for (const char* count : {"0", "n", "min(n, 3)"}) {
    constexpr std::string_view program = R"(
      func @f(%x: u8[n]) {{
        %values, %indices = top_k %x count={}
        return %values, %indices
      }})";
    EXPECT_EQ(count_ops(checked_rewrite(decompose, fmt::format(program, count)), OpCode::TopK), 0);
  }
}

}  // namespace
}  // namespace pliant::passes
