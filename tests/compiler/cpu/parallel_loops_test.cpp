#include <gmock/gmock.h>

#include "ir/text.h"
#include "runtime/executable.h"
#include "support/error.h"
#include "tests/compiler/loops.h"
#include "tests/compiler/programs.h"
#include "tests/testing/tensors.h"

namespace pliant::compiler::test {
namespace {

bool is_shared(const std::string& text) {
  return find_all<program::While>(compile_text(text).steps).at(0).counter.has_value();
}

constexpr std::string_view kSquare =
    R"(%gram = dot %block, %block lhs_labels=[0, 2] rhs_labels=[1, 2] rank=2
        %mixed = dot %gram, %block lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
        %new = store %out, %mixed, %all, %row, %zero beyond=[0])";

TEST(ParallelLoops, GiveEachThreadItsOwnTemporaries) {
  EXPECT_TRUE(is_shared(grid(kSquare)));
  const std::vector<shape::Bindings> calls = {{{"n", 0}}, {{"n", 5}}, {{"n", 16}}, {{"n", 331}}};
  EXPECT_TRUE(matches_on_every_target(grid(kSquare), calls));
}

TEST(ParallelLoops, RunInOrderIfAStepRewritesAWholeArray) {
  EXPECT_FALSE(is_shared(grid(R"(%stored = store %out, %block, %all, %row, %zero beyond=[0]
        %new = abs %stored)")));
}

TEST(ParallelLoops, ReportTheFirstStepThatFails) {
  const std::string text = grid(fmt::format(R"(%limit = constant i32 7
        %is_early = lt %i, %limit
        assert %is_early, %i, %row "too far"
        {})",
                                            kSquare));
  EXPECT_TRUE(is_shared(text));
  const runtime::Executable executable(compile_text(text));
  const auto run = [&](int64_t n) {
    executable.run(pliant::test::random_arguments(ir::parse(text), {{"n", n}}));
  };
  EXPECT_THAT([&] { run(2000); },
              testing::ThrowsMessage<UserError>(testing::EndsWith("too far (7, 56)")));
  EXPECT_NO_THROW(run(56));
}

}  // namespace
}  // namespace pliant::compiler::test
