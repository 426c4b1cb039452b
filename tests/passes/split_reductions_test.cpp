#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>

#include "passes/split_reductions.h"
#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using test::IsKeptBy;
using test::RewritesTo;

void split_reductions(ir::Function& function) { passes::split_reductions(function, kCpuTraits); }

std::string sum_of(std::string_view type, std::string_view axes) {
  return fmt::format(R"(func @f(%x: {}, %init: f32[]) {{
      %r = reduce %x, %init axes={} add
      return %r
    }})",
                     type, axes);
}

TEST(SplitReductions, CutsATallTableIntoPartsAndCountsTheInitOnce) {
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 16], %init: f32[]) {{
      %zero = constant f32 0
      %padded = pad %x, %zero low=[0, 0] high=[{parts} * {length} - n, 0]
      %parts = reshape %padded [{parts}, {length}, 16]
      %partial = reduce %parts, %zero axes=[1] add
      %r = reduce %partial, %init axes=[0] add
      return %r
    }})";
  const ir::Size n = ir::Size::symbol("n");
  const ir::Size parts = ceildiv(n + 1, 4096);
  const std::string expected =
      fmt::format(after, fmt::arg("parts", fmt::format("({})", parts)),
                  fmt::arg("length", fmt::format("({})", ceildiv(n + 1, max(parts, 1)))));
  EXPECT_THAT(sum_of("f32[n, 16]", "[0]"), RewritesTo(split_reductions, expected));
}

TEST(SplitReductions, SkipsAShortFirstAxis) {
  const ir::Function after = test::checked_rewrite(split_reductions, sum_of("f32[3, n]", "[0, 1]"));
  EXPECT_EQ(test::count_ops(after, ir::OpCode::Reduce), 2);
}

TEST(SplitReductions, KeepsWhatIsSmallOrHasWorkForThreadsAlready) {
  EXPECT_THAT(sum_of("f32[1000, 16]", "[0]"), IsKeptBy(split_reductions));
  EXPECT_THAT(sum_of("f32[n, m]", "[1]"), IsKeptBy(split_reductions));
  EXPECT_THAT(sum_of("f32[n, 512]", "[0]"), IsKeptBy(split_reductions));
}

void split_for_gpu(ir::Function& function) { passes::split_reductions(function, kCudaTraits); }

TEST(SplitReductions, CutsAFewRowsIntoABoundedNumberOfPartsOnAGpu) {
  constexpr std::string_view after = R"(
    func @f(%x: f32[2, n], %init: f32[]) {{
      %zero = constant f32 0
      %padded = pad %x, %zero low=[0, 0] high=[0, {parts} * {length} - n]
      %parts = reshape %padded [2, {parts}, {length}]
      %partial = reduce %parts, %zero axes=[2] add
      %turned = transpose %partial [1, 0]
      %r = reduce %turned, %init axes=[0] add
      return %r
    }})";
  const ir::Size n = ir::Size::symbol("n");
  const ir::Size parts = min(ceildiv(n + 1, 8192), 512);
  const ir::Size length = ceildiv(n + 1, max(parts, 1) * 128) * 128;
  const std::string expected = fmt::format(after, fmt::arg("parts", fmt::format("({})", parts)),
                                           fmt::arg("length", fmt::format("({})", length)));
  EXPECT_THAT(sum_of("f32[2, n]", "[1]"), RewritesTo(split_for_gpu, expected));
  EXPECT_THAT(sum_of("f32[n, m]", "[1]"), IsKeptBy(split_for_gpu));
}

TEST(SplitReductions, KeepsALoopThatUndoesAReshape) {
  EXPECT_THAT(R"(func @f(%x: f32[n, m], %init: f32[]) {
      %turned = transpose %x [1, 0]
      %flat = reshape %turned [m * n]
      %r = reduce %flat, %init axes=[0] add
      return %r
    })",
              IsKeptBy(split_reductions));
}

}  // namespace
}  // namespace pliant::passes
