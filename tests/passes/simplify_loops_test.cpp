#include "passes/loops/simplify_loops.h"

#include <fmt/format.h>

#include "passes/simplify/simplify.h"
#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using test::IsKeptBy;
using test::RewritesTo;

TEST(SimplifyLoops, UsesTheOuterValueOfWhatIsCarriedUnchanged) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n], %y: f32[n]) {
      %start = constant i32 0
      %n = size_value i32 n
      %count, %same, %total = while %start, %x, %y (%i, %a, %b) {
        %more = lt %i, %n
        return %more
      } (%i, %a, %b) {
        %one = constant i32 1
        %next = add %i, %one
        %sum = add %a, %b
        return %next, %a, %sum
      }
      return %same, %total
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n], %y: f32[n]) {
      %start = constant i32 0
      %n = size_value i32 n
      %count, %total = while %start, %y (%i, %b) {
        %more = lt %i, %n
        return %more
      } (%i, %b) {
        %one = constant i32 1
        %next = add %i, %one
        %sum = add %x, %b
        return %next, %sum
      }
      return %x, %total
    })";
  EXPECT_THAT(before, RewritesTo(simplify_loops, after));
}

/// A loop that writes a row of `%rows` in each step.
std::string stacking(std::string_view init, std::string_view limit, std::string_view row) {
  return fmt::format(R"(
    func @f(%x: f32[1, 3], %like: f32[n + 1]) {{
      %zero = constant i32 0
      %limit = size_value i32 {}
      {}
      %count, %rows = while %zero, %init (%i, %a) {{
        %more = lt %i, %limit
        return %more
      }} (%i, %a) {{
        %one = constant i32 1
        %next = add %i, %one
        %back = sub %limit, %next
        %b = dynamic_update_slice %a, %x, {}, %zero
        return %next, %b
      }}
      return %rows
    }})",
                     limit, init, row);
}

TEST(SimplifyLoops, LeavesAStackUnsetOnlyIfEachRowIsWritten) {
  constexpr std::string_view ones = "%c = constant f32 1\n %init = broadcast %c [n + 1, 3]";
  EXPECT_THAT(
      stacking(ones, "n + 1", "%back"),
      RewritesTo(simplify_loops, stacking("%init = empty (f32[n + 1, 3])", "n + 1", "%back")));
  const auto empties = [&](std::string_view limit, std::string_view row) {
    return test::count_ops(test::checked_rewrite(simplify_loops, stacking(ones, limit, row)),
                           ir::OpCode::Empty);
  };
  EXPECT_EQ(empties("n + 1", "%i"), 1);
  EXPECT_EQ(empties("n", "%i"), 0);
  EXPECT_EQ(empties("n + 1", "%next"), 0);
}

TEST(SimplifyLoops, DropsWhatIsCarriedForNobody) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n]) {
      %start = constant i32 0
      %n = size_value i32 n
      %count, %unused, %feeds, %total = while %start, %x, %x, %x (%i, %a, %b, %c) {
        %more = lt %i, %n
        return %more
      } (%i, %a, %b, %c) {
        %one = constant i32 1
        %next = add %i, %one
        %own = mul %a, %c
        %flipped = neg %b
        %sum = add %b, %c
        return %next, %own, %flipped, %sum
      }
      return %total
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n]) {
      %start = constant i32 0
      %n = size_value i32 n
      %count, %feeds, %total = while %start, %x, %x (%i, %b, %c) {
        %more = lt %i, %n
        return %more
      } (%i, %b, %c) {
        %one = constant i32 1
        %next = add %i, %one
        %flipped = neg %b
        %sum = add %b, %c
        return %next, %flipped, %sum
      }
      return %total
    })";
  EXPECT_THAT(before, RewritesTo(simplify_loops, after));
}

TEST(SimplifyLoops, HoistsWorkButNotViewsOrMasks) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n], %y: f32[n, n]) {
      %start = constant i32 0
      %n = size_value i32 n
      %count, %total = while %start, %y (%i, %a) {
        %more = lt %i, %n
        return %more
      } (%i, %a) {
        %one = constant i32 1
        %next = add %i, %one
        %e = exp %x
        %rows = broadcast %e [n, n] axes=[0]
        %columns = broadcast %x [n, n] axes=[1]
        %mask = lt %rows, %columns
        %t = transpose %y [1, 0]
        %r = select %mask, %t, %a
        return %next, %r
      }
      return %total
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n], %y: f32[n, n]) {
      %start = constant i32 0
      %n = size_value i32 n
      %e = exp %x
      %count, %total = while %start, %y (%i, %a) {
        %more = lt %i, %n
        return %more
      } (%i, %a) {
        %one = constant i32 1
        %next = add %i, %one
        %rows = broadcast %e [n, n] axes=[0]
        %columns = broadcast %x [n, n] axes=[1]
        %mask = lt %rows, %columns
        %t = transpose %y [1, 0]
        %r = select %mask, %t, %a
        return %next, %r
      }
      return %total
    })";
  EXPECT_THAT(before, RewritesTo(simplify_loops, after));
}

TEST(SimplifyLoops, LeavesAnInnerLoopThatMightNeverEnd) {
  constexpr std::string_view program = R"(
    func @f(%x: f32[n], %k: i32[]) {
      %start = constant i32 0
      %n = size_value i32 n
      %count, %last = while %start, %k (%i, %a) {
        %more = lt %i, %n
        return %more
      } (%i, %a) {
        %one = constant i32 1
        %next = add %i, %one
        %inner = while %k (%j) {
          %below = lt %j, %n
          return %below
        } (%j) {
          %step = add %j, %one
          return %step
        }
        return %next, %inner
      }
      return %last
    })";
  EXPECT_THAT(program, IsKeptBy(simplify_loops));
}

TEST(SimplifyLoops, SharesOneCounter) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n], %k: i32[]) {
      %start = constant i32 0
      %n = size_value i32 n
      %count, %other, %total = while %start, %start, %k (%i, %j, %a) {
        %more = lt %i, %n
        return %more
      } (%i, %j, %a) {
        %one = constant i32 1
        %next = add %i, %one
        %next_j = add %j, %one
        %sum = add %a, %j
        return %next, %next_j, %sum
      }
      return %total
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n], %k: i32[]) {
      %start = constant i32 0
      %n = size_value i32 n
      %count, %total = while %start, %k (%i, %a) {
        %more = lt %i, %n
        return %more
      } (%i, %a) {
        %one = constant i32 1
        %next = add %i, %one
        %sum = add %a, %i
        return %next, %sum
      }
      return %total
    })";
  EXPECT_THAT(before, RewritesTo(simplify_loops, after));
}

/// How many Selects are left in a loop that wraps `%index` if it is negative.
int wraps_left(int start, std::string_view limit, std::string_view index) {
  constexpr std::string_view program = R"(
    func @f(%x: f32[n], %k: i32[], %init: f32[1]) where n >= 1 {{
      %start = constant i32 {}
      %n = size_value i32 n
      %count, %total = while %start, %init (%i, %a) {{
        %more = lt %i, {}
        return %more
      }} (%i, %a) {{
        %zero = constant i32 0
        %one = constant i32 1
        %next = add %i, %one
        %index = {}
        %negative = lt %index, %zero
        %wrapped = add %index, %n
        %at = select %negative, %wrapped, %index
        %element = dynamic_slice %x, %at [1]
        %sum = add %a, %element
        return %next, %sum
      }}
      return %total
    }})";
  const auto passes = [](ir::Function& function) {
    for (const auto pass : {simplify, simplify_loops, simplify}) pass(function);
  };
  return test::count_ops(test::checked_rewrite(passes, fmt::format(program, start, limit, index)),
                         ir::OpCode::Select);
}

TEST(SimplifyLoops, DropsTheWrapOfAnIndexOnlyIfItCannotBeNegative) {
  EXPECT_EQ(wraps_left(0, "%n", "add %i, %zero"), 0);
  EXPECT_EQ(wraps_left(0, "%k", "add %i, %zero"), 0);
  EXPECT_EQ(wraps_left(1, "%n", "sub %i, %one"), 0);
  EXPECT_EQ(wraps_left(0, "%n", "sub %n, %next"), 0);
  EXPECT_EQ(wraps_left(-1, "%n", "add %i, %zero"), 1);
  EXPECT_EQ(wraps_left(0, "%n", "sub %i, %one"), 1);
  EXPECT_EQ(wraps_left(0, "%k", "sub %n, %next"), 1);
}

TEST(SimplifyLoops, DropsTheResultsOfACaseThatAreUnusedOrAlwaysTheSame) {
  constexpr std::string_view before = R"(
    func @f(%i: i32[], %x: f32[n]) {
      %same, %unused, %r = case %i {
        %a = sin %x
        return %x, %a, %a
      } {
        %b = cos %x
        return %x, %b, %x
      }
      return %same, %r
    })";
  constexpr std::string_view after = R"(
    func @f(%i: i32[], %x: f32[n]) {
      %r = case %i {
        %a = sin %x
        return %a
      } {
        return %x
      }
      return %x, %r
    })";
  EXPECT_THAT(before, RewritesTo(simplify_loops, after));
}

}  // namespace
}  // namespace pliant::passes
