#include <gtest/gtest.h>

#include <string>

#include "tests/compiler/programs.h"
#include "tests/testing/environment.h"

namespace pliant::compiler::test {
namespace {

using program::Copy;
using program::Program;
using program::While;

/// A loop of `n` steps that counts in `%i` and carries `%a` and `%b`, which start as `inits`. The
/// `body` defines what it gives as `next`. The function gives `results`.
struct Loop {
  std::string_view inits = "%p, %q";
  std::string_view body;
  std::string_view next;
  std::string_view results = "%last_a, %last_b";

  std::string text() const {
    return fmt::format(R"(
      func @f(%x: i32[n + 2], %y: i32[n + 2], %u: i32[2]) {{
        %zero = constant i32 0
        %one = constant i32 1
        %steps = size_value i32 n
        %p = mul %x, %x
        %q = neg %y
        %count, %last_a, %last_b = while %zero, {} (%i, %a, %b) {{
          %more = lt %i, %steps
          return %more
        }} (%i, %a, %b) {{
          {}
          %next_i = add %i, %one
          return %next_i, {}
        }}
        return {}
      }})",
                       inits, body, next, results);
  }
};

struct Cost {
  int copies_around = 0;  ///< of arrays
  int copies_per_step = 0;
  int arrays_swapped = 0;

  friend bool operator==(const Cost&, const Cost&) = default;
  friend std::ostream& operator<<(std::ostream& stream, const Cost& cost) {
    return stream << cost.copies_around << " copies around, " << cost.copies_per_step
                  << " per step, " << cost.arrays_swapped << " swapped";
  }
};

/// The cost of the outermost loop. Checks the program's results too.
Cost cost_of(const std::string& text) {
  EXPECT_TRUE(matches_interpreter(text));
  // A GPU makes one launch of a small loop, in which no copies are left to count.
  const pliant::test::ScopedVariable device("PLIANT_DEVICE", "cpu");
  const Program program = compile_as_written(text);
  const While loop = find_all<While>(program.steps).at(0);
  Cost cost = {count_array_copies(program, program.steps) - count_array_copies(program, loop.body),
               static_cast<int>(find_all<Copy>(loop.body).size())};
  for (const While::DoubleBuffer& swap : loop.double_buffers) {
    if (!program.sizes[program.buffers[swap.current].bytes].is_constant()) ++cost.arrays_swapped;
  }
  return cost;
}

Cost cost_of(const Loop& loop) { return cost_of(loop.text()); }

TEST(While, AnElementwiseStepIsInPlace) {
  EXPECT_EQ(cost_of({.body = "%c = add %a, %b", .next = "%c, %b"}), Cost{});
}

TEST(While, AValueThatReadsOtherElementsGoesToATwin) {
  EXPECT_EQ(cost_of({.body = "%r = reverse %a axes=[0]\n %c = add %r, %b", .next = "%c, %b"}),
            Cost{.arrays_swapped = 1});
}

TEST(While, ANewValueReplacesOneThatIsDead) {
  EXPECT_EQ(
      cost_of({.body = "%order = arg_sort %a count=n + 2\n %c = add %order, %b", .next = "%c, %b"}),
      Cost{});
}

TEST(While, UpdatesAreInPlace) {
  EXPECT_EQ(cost_of({.body = R"(%c = dynamic_update_slice %a, %u, %i
                                %d = dynamic_update_slice %b, %u, %one)",
                     .next = "%c, %d"}),
            Cost{});
}

TEST(While, AnInitIsCopiedIfItIsNotTheLoopsAlone) {
  constexpr std::string_view body = "%c = dynamic_update_slice %a, %u, %i";
  constexpr Cost one_copy = {.copies_around = 1};
  EXPECT_EQ(cost_of({.inits = "%x, %q", .body = body, .next = "%c, %b"}), one_copy);
  EXPECT_EQ(cost_of({.inits = "%p, %p", .body = body, .next = "%c, %b"}), one_copy);
  EXPECT_EQ(cost_of({.body = body, .next = "%c, %b", .results = "%last_a, %p"}), one_copy);
}

TEST(While, AnInitMayAlsoBeReadInTheBody) {
  EXPECT_TRUE(matches_interpreter(Loop{.body = R"(%order = arg_sort %p count=n + 2
                                                  %d = add %order, %b
                                                  %c = dynamic_update_slice %a, %u, %i)",
                                       .next = "%c, %d"}
                                      .text()));
}

TEST(While, CarriesAnyArrangementOfItsValues) {
  constexpr std::string_view body = R"(%sum = add %a, %b
                                       %updated = dynamic_update_slice %b, %u, %i)";
  const std::vector<std::string> values = {"%a", "%b", "%sum", "%updated", "%x", "%p"};
  for (const std::string& first : values) {
    for (const std::string& second : values) {
      const std::string next = fmt::format("{}, {}", first, second);
      EXPECT_TRUE(matches_interpreter(Loop{.body = body, .next = next}.text(), {0, 1, 2, 3}));
    }
  }
}

TEST(While, AnOuterValueOutlivesTheBodysOwn) {
  EXPECT_TRUE(matches_interpreter(Loop{.inits = "%x, %q",
                                       .body = R"(%c = add %a, %p
                                                  %d = arg_sort %c count=n + 2
                                                  %e = arg_sort %d count=n + 2
                                                  %f = add %e, %b)",
                                       .next = "%f, %b"}
                                      .text()));
}

TEST(While, AScanStacksItsOutputsWithoutCopies) {
  EXPECT_EQ(cost_of(R"(
    func @f(%xs: i32[n + 1, 8], %h0: i32[1, 8]) {
      %zero = constant i32 0
      %one = constant i32 1
      %steps = size_value i32 n + 1
      %empty = broadcast %zero [n + 1, 8]
      %count, %last, %all = while %zero, %h0, %empty (%i, %h, %stack) {
        %more = lt %i, %steps
        return %more
      } (%i, %h, %stack) {
        %x = dynamic_slice %xs, %i, %zero [1, 8]
        %next_h = add %h, %x
        %next_stack = dynamic_update_slice %stack, %next_h, %i, %zero
        %next_i = add %i, %one
        return %next_i, %next_h, %next_stack
      }
      return %all
    })"),
            Cost{});
}

TEST(While, ARowIsReadAndWrittenBackWithoutCopies) {
  EXPECT_EQ(cost_of({.body = R"(%pair = dynamic_slice %a, %i [2]
                                %more = add %pair, %u
                                %c = dynamic_update_slice %a, %more, %i)",
                     .next = "%c, %b"}),
            Cost{});
}

TEST(While, ThePredicateMayBeCarried) {
  EXPECT_TRUE(matches_interpreter(R"(
    func @f(%x: i32[n]) {
      %one = constant i32 1
      %limit = size_value i32 n
      %start = lt %one, %limit
      %done, %power, %y = while %start, %one, %x (%more, %k, %a) {
        return %more
      } (%more, %k, %a) {
        %twice = add %k, %k
        %again = lt %twice, %limit
        %b = add %a, %x
        return %again, %twice, %b
      }
      return %done, %power, %y
    })"));
}

TEST(While, AnInnerLoopWorksInTheOuterLoopsMemory) {
  const Loop nest = {.body = R"(
      %j_end, %c, %d = while %zero, %a, %b (%j, %e, %f) {
        %again = le %j, %i
        return %again
      } (%j, %e, %f) {
        %g = dynamic_update_slice %e, %u, %j
        %h = add %f, %g
        %next_j = add %j, %one
        return %next_j, %g, %h
      })",
                     .next = "%c, %d"};
  EXPECT_TRUE(matches_interpreter(nest.text()));
  const Program program = compile_as_written(nest.text());
  EXPECT_EQ(count_array_copies(program, program.steps), 0);
}

TEST(Case, BranchesWriteTheResultsDirectly) {
  constexpr std::string_view text = R"(
    func @f(%x: i32[n], %y: i32[n]) {
      %index = size_value i32 n - 1
      %a, %b = case %index {
        %sum = add %x, %y
        %negated = neg %x
        return %sum, %negated
      } {
        %product = mul %x, %y
        %difference = sub %x, %y
        return %difference, %product
      } {
        %least = min %x, %y
        %most = max %x, %y
        return %least, %most
      }
      return %a, %b
    })";
  EXPECT_TRUE(matches_interpreter(text));
  EXPECT_TRUE(find_all<Copy>(compile_as_written(text).steps).empty());
}

TEST(Case, AnUpdateInSomeStepsOfALoopIsInPlace) {
  EXPECT_EQ(cost_of({.body = R"(%odd = and %i, %one
                                %c = case %odd {
                                  return %a
                                } {
                                  %updated = dynamic_update_slice %a, %u, %i
                                  return %updated
                                })",
                     .next = "%c, %b"}),
            Cost{});
}

TEST(Case, GivesAnyArrangementOfItsValues) {
  const std::vector<std::string> values = {"%a", "%b", "%sum", "%updated", "%x"};
  for (const std::string& first : values) {
    for (const std::string& second : values) {
      const std::string body = fmt::format(R"(
        %odd = and %i, %one
        %c, %d = case %odd {{
          return %a, %b
        }} {{
          %sum = add %a, %b
          %updated = dynamic_update_slice %b, %u, %i
          return {}, {}
        }})",
                                           first, second);
      EXPECT_TRUE(matches_interpreter(Loop{.body = body, .next = "%c, %d"}.text(), {1, 2, 5}));
    }
  }
}

}  // namespace
}  // namespace pliant::compiler::test
