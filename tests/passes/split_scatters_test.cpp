#include "passes/split_scatters.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>

#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using test::IsKeptBy;
using test::RewritesTo;

std::string histogram(std::string_view dtype, std::string_view updates, std::string_view bins,
                      std::string_view monoid) {
  return fmt::format(R"(func @f(%i: i32[{1}, 1], %u: {0}[{1}]) {{
      %seven = constant {0} 7
      %start = broadcast %seven [{2}]
      %r = scatter %start, %i, %u inserted_axes=[0] start_axes=[0] {3}
      return %r
    }})",
                     dtype, updates, bins, monoid);
}

TEST(SplitScatters, GivesEachPartATargetAndCountsTheStartOnce) {
  EXPECT_THAT(histogram("i32", "140003", "9", "add"), RewritesTo(split_scatters, R"(
    func @f(%i: i32[140003, 1], %u: i32[140003]) {
      %zero = constant i32 0
      %zeros = broadcast %zero [5, 9]
      %most_i = slice %i start=[0, 0] shape=[140000, 1]
      %parts_i = reshape %most_i [5, 28000, 1]
      %most_u = slice %u start=[0] shape=[140000]
      %parts_u = reshape %most_u [5, 28000]
      %parts = scatter %zeros, %parts_i, %parts_u inserted_axes=[1] operand_batch_axes=[0]
          index_batch_axes=[0] start_axes=[1] add
      %seven = constant i32 7
      %most = reduce %parts, %seven axes=[0] add
      %last_i = slice %i start=[140000, 0] shape=[3, 1]
      %last_u = slice %u start=[140000] shape=[3]
      %r = scatter %most, %last_i, %last_u inserted_axes=[0] start_axes=[0] add
      return %r
    })"));
}

TEST(SplitScatters, TakesTheMaximaOfFloatsAtAnySize) {
  const ir::Function after =
      test::checked_rewrite(split_scatters, histogram("f32", "n", "9", "max"));
  EXPECT_EQ(test::count_ops(after, ir::OpCode::Scatter), 2);
}

TEST(SplitScatters, KeepsSumsOfFloatsFewUpdatesAndLargeTargets) {
  EXPECT_THAT(histogram("f32", "n", "9", "add"), IsKeptBy(split_scatters));
  EXPECT_THAT(histogram("i32", "1000", "9", "add"), IsKeptBy(split_scatters));
  EXPECT_THAT(histogram("i32", "n", "n", "add"), IsKeptBy(split_scatters));
}

}  // namespace
}  // namespace pliant::passes
