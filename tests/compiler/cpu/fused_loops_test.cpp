#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "tests/compiler/loops.h"
#include "tests/compiler/programs.h"

namespace pliant::compiler::test {
namespace {

bool is_one_kernel(const std::string& text) {
  return std::ranges::any_of(find_all<program::Launch>(compile_text(text).steps),
                             &program::Launch::is_fused_loop);
}

/// A launch ends after 1024 rounds, so that Ctrl-C is heard.
const std::vector<int64_t> kRounds = {0, 1, 2, 1023, 1024, 1025};

TEST(FusedLoops, KeepAStateThatIsReadOutOfOrder) {
  const std::string text = scan("5", "%back = reverse %state axes=[1]\n%next = sub %row, %back");
  EXPECT_TRUE(is_one_kernel(text));
  EXPECT_TRUE(matches_interpreter(text, kRounds));
}

TEST(FusedLoops, TakeBranches) {
  const std::string text = scan("3", R"(
    %parity = and %i, %one
    %next = case %parity {
      %sum = add %state, %row
      return %sum
    } {
      return %row
    })");
  EXPECT_TRUE(is_one_kernel(text));
  EXPECT_TRUE(matches_interpreter(text, kRounds));
}

TEST(FusedLoops, AreNotThoseWhoseRoundsMayBeLong) {
  EXPECT_FALSE(is_one_kernel(scan("m", "%next = add %state, %row")));
  EXPECT_FALSE(is_one_kernel(scan("100000", "%next = add %state, %row")));
}

}  // namespace
}  // namespace pliant::compiler::test
