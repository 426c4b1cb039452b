#include "kernel/lower.h"

#include <gmock/gmock.h>

#include "ir/text.h"
#include "kernel/generalize.h"

namespace pliant::kernel {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr Target kWide{Isa::Avx512, 512};

/// The calls for a Fusion of `%x`, with the body `ops`, whose last stage is `%r`.
std::vector<Call> calls_for(std::string_view type, int rows, std::string_view ops,
                            const Target& target = kWide, Generalizer* generalizer = nullptr) {
  const ir::Function function = ir::parse(fmt::format(R"(func @f(%in: {}) where n >= 1 {{
      %out = fusion %in rows={} (%x) {{
        %zero = constant f32 0
        {}
        %staged = stage %r
        return %staged
      }}
      return %out
    }})",
                                                      type, rows, ops));
  return lower(*function.body.ops[0], function.facts, target, generalizer);
}

std::string kernel_for(std::string_view type, int rows, std::string_view ops,
                       const Target& target = kWide) {
  return print(*calls_for(type, rows, ops, target).at(0).kernel);
}

TEST(Lower, MergesTheLoopsOfAnElementwiseOp) {
  EXPECT_EQ(kernel_for("f32[n, 3]", 2, "%r = neg %x"), R"(kernel of 2 buffers and 1 sizes
  items $i1 < 3*$s0, 16 lanes, fast x2, masked
    %0: f32 = load buffer1[$i1]
    %1: f32 = neg %0
    store buffer0[$i1] %1
)");
}

TEST(Lower, MovesTheLoopThatATransposeReadsAlongNextToTheOneThatItWritesAlong) {
  const std::string text = kernel_for("f32[70, 80, 90]", 3, "%r = transpose %x [2, 1, 0]");
  EXPECT_THAT(text, testing::ContainsRegex("< 80\n.*< 70.*\n.*< 90"));
}

TEST(Generalizer, MakesParametersOfOnlyTheSizesThatChanged) {
  Generalizer generalizer;
  const auto sums = [&](std::string_view type) {
    return calls_for(type, 1, "%r = reduce %x, %zero axes=[1] add", kWide, &generalizer).at(0);
  };
  const Call first = sums("f32[20, 64]");
  EXPECT_EQ(first.sizes, ir::Sizes{});

  const Call second = sums("f32[30, 64]");
  EXPECT_EQ(second.sizes, ir::Sizes{30});
  EXPECT_EQ(print(*sums("f32[41, 64]").kernel), print(*second.kernel));

  // The length of a row and its stride are one parameter.
  const Call third = sums("f32[30, 70]");
  EXPECT_EQ(third.sizes, (ir::Sizes{30, 70}));
  EXPECT_EQ(print(*sums("f32[9, 9]").kernel), print(*third.kernel));

  EXPECT_EQ(print(*sums("f32[20, 64]").kernel), print(*first.kernel));
}

TEST(Generalizer, SeparatesSizesThatWereEqualByChance) {
  Generalizer generalizer;
  const auto sizes = [&](std::string_view type) {
    return calls_for(type, 1, "%r = reduce %x, %zero axes=[1] add", kWide, &generalizer)[0].sizes;
  };
  EXPECT_EQ(sizes("f32[20, 20]"), ir::Sizes{});
  EXPECT_EQ(sizes("f32[30, 30]"), ir::Sizes{30});
  EXPECT_EQ(sizes("f32[30, 40]"), (ir::Sizes{30, 40}));
}

TEST(Generalizer, ServesABatchOfOneAndAPadOfNothingWithTheSameKernel) {
  Generalizer generalizer;
  const auto kernel = [&](std::string_view type, int rows, std::string_view ops) {
    return print(*calls_for(type, rows, ops, kWide, &generalizer).at(0).kernel);
  };
  const auto sums = [&](std::string_view type, int rows) {
    return kernel(type, rows, "%r = reduce %x, %zero axes=[2] add");
  };
  sums("f32[5, 20, 64]", 2);
  EXPECT_EQ(sums("f32[1, 30, 64]", 1), sums("f32[7, 9, 64]", 2));

  const auto padded = [&](int length, int low) {
    return kernel(fmt::format("f32[{}]", length), 1,
                  fmt::format("%r = pad %x, %zero low=[{}] high=[1] interior=[0]", low));
  };
  padded(20, 1);
  const std::string second = padded(42, 1);
  EXPECT_EQ(padded(31, 0), second);
  EXPECT_EQ(padded(31, 2), second);
}

TEST(Generalizer, KeepsAnIntegerDivisorButNotAnAddend) {
  Generalizer generalizer;
  const auto sizes = [&](std::string_view op, int number) {
    const std::string ops = fmt::format(
        "%c = constant i32 {}\n%b = broadcast %c shape=[20] axes=[]\n%r = {} %x, %b", number, op);
    return calls_for("i32[20]", 1, ops, kWide, &generalizer).at(0).sizes;
  };
  EXPECT_EQ(sizes("add", 7), ir::Sizes{});
  EXPECT_EQ(sizes("add", 9), ir::Sizes{9});
  EXPECT_EQ(sizes("div", 7), ir::Sizes{});
  EXPECT_EQ(sizes("div", 9), ir::Sizes{});
}

TEST(Lower, NamesNoSymbolOfTheProgram) {
  EXPECT_EQ(kernel_for("f32[n, rows]", 1, "%r = reduce %x, %zero axes=[1] add"),
            kernel_for("f32[n, z]", 1, "%r = reduce %x, %zero axes=[1] add"));
}

TEST(Lower, TakesItsLanesFromTheTargetAndTheType) {
  EXPECT_THAT(kernel_for("f32[n]", 1, "%r = neg %x", {Isa::Neon, 128}), HasSubstr(" 4 lanes"));
  EXPECT_THAT(kernel_for("f64[n]", 1, "%r = neg %x"), HasSubstr(" 8 lanes"));
}

TEST(Lower, GivesTheLanesToTheContiguousAxis) {
  EXPECT_THAT(kernel_for("f32[n, m]", 1, "%r = reduce %x, %zero axes=[1] add"),
              AllOf(HasSubstr("items $i0 < $s0\n"), HasSubstr("unordered $i1 < $s1, 16 lanes")));
  EXPECT_THAT(kernel_for("f32[n, m]", 1, "%r = reduce %x, %zero axes=[0] add"),
              AllOf(HasSubstr("items $i0 < $s0, 16 lanes"), HasSubstr("unordered $i1 < $s1;")));
}

TEST(Lower, NeedsNoMaskForWholeVectors) {
  EXPECT_THAT(kernel_for("f32[n, 48]", 2, "%r = neg %x"), Not(HasSubstr("masked")));
}

TEST(Lower, SplitsALoopRatherThanDivideItsIndex) {
  EXPECT_THAT(kernel_for("f32[4, n, 32]", 2, R"(
      %t = transpose %x [1, 0, 2]
      %r = reshape %t [n, 128])"),
              AllOf(Not(HasSubstr("floordiv")), HasSubstr("< 32, 16 lanes")));
}

TEST(Lower, WritesOutAShortLastAxisAndSharesItsLoop) {
  const std::string text = kernel_for("f32[n, 3]", 2, R"(
      %a = broadcast %x [n, n, 3] axes=[0, 2]
      %b = broadcast %x [n, n, 3] axes=[1, 2]
      %d = sub %a, %b
      %r = reduce %d, %zero axes=[1] add)");
  EXPECT_THAT(text, HasSubstr("items $i0 < $s0, 16 lanes"));
  EXPECT_THAT(text, testing::ContainsRegex("unordered [^;]*(;[^;]* add of [^;]*){3}$"));
}

TEST(Lower, ChecksThePaddingOnlyAtTheBorders) {
  EXPECT_THAT(kernel_for("f32[n]", 1, "%r = pad %x, %zero low=[2] high=[5]"),
              HasSubstr("from 2 to $s0 + 2 given"));
}

TEST(Lower, KeepsARowInScratch) {
  const Call call = calls_for("f32[n, m]", 1, R"(
      %e = exp %x
      %kept = stage %e
      %r = reduce %kept, %zero axes=[1] add)")
                        .at(0);
  EXPECT_EQ(evaluate(call.scratch_bytes, {{"m", 17}}), 128);
  EXPECT_EQ(call.items, shape::Size::symbol("n"));
}

TEST(Lower, ReducesARowInTheLoopThatStoresIt) {
  const Call call = calls_for("f32[n, 64]", 1, R"(
      %e = exp %x
      %kept = stage %e
      %term = mul %kept, %x
      %r = reduce %term, %zero axes=[1] add)")
                        .at(0);
  EXPECT_EQ(print(*call.kernel), R"(kernel of 2 buffers and 1 sizes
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

TEST(Lower, ReducesLaterWhatNeedsMoreOfTheRow) {
  for (const char* term : {"%term = reverse %kept axes=[1]",
                           R"(%sum = reduce %kept, %zero axes=[1] max
                              %most = stage %sum
                              %wide = broadcast %most [n, 64] axes=[0]
                              %term = sub %kept, %wide)"}) {
    const std::string text = kernel_for("f32[n, 64]", 1,
                                        fmt::format(R"(
        %e = exp %x
        %kept = stage %e
        {}
        %r = reduce %term, %zero axes=[1] add)",
                                                    term));
    EXPECT_THAT(text, testing::ContainsRegex("store scratch.*add of.*load scratch"));
  }
}

TEST(Lower, WritesEqualPartsWithOneKernel) {
  const std::vector<Call> calls = calls_for("f32[n]", 1, "%r = concatenate %x, %x axis=0");
  ASSERT_EQ(calls.size(), 2);
  EXPECT_EQ(print(*calls[0].kernel), print(*calls[1].kernel));
  EXPECT_NE(calls[0].sizes, calls[1].sizes);
}

}  // namespace
}  // namespace pliant::kernel
