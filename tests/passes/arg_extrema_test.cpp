#include "passes/arg_extrema.h"

#include <gmock/gmock.h>

#include <string>

#include "passes/simplify/simplify.h"
#include "tests/passes/rewrites_to.h"
#include "tests/testing/arg_extremum.h"

namespace pliant::passes {
namespace {

using test::IsKeptBy;
using test::RewritesTo;

/// Gives the argmax with each of these pieces of its text replaced.
std::string edited(std::initializer_list<std::pair<std::string_view, std::string_view>> edits) {
  std::string text = test::arg_extremum("f32", "[n, m]", 1, "-inf");
  for (const auto& [before, after] : edits) text.replace(text.find(before), before.size(), after);
  return text;
}

TEST(PackArgExtrema, PutsTheRankAboveTheIndex) {
  constexpr std::string_view after = R"(
    func @f(%x: i32[n, m]) {
      %rank = convert %x i64
      %bits = constant i64 32
      %shifts = broadcast %bits [n, m]
      %high = shift_left %rank, %shifts
      %places = iota i32 [m] axis=0
      %wide = convert %places i64
      %low = broadcast %wide [n, m] axes=[1]
      %keys = or %high, %low
      %init = constant i64 0x7fffffff00000000
      %least = reduce %keys, %init axes=[1] min
      %bottom = convert %least u32
      %place = convert %bottom i32
      return %place
    })";
  const auto pass = [](ir::Function& function) {
    pack_arg_extrema(function);
    simplify(function);
  };
  EXPECT_THAT(
      edited({{"f32[", "i32["}, {"f32 -inf", "i32 2147483647"}, {"lt %b, %a", "lt %a, %b"}}),
      RewritesTo(pass, after));
}

TEST(SearchArgExtrema, FindsTheBestAndThenItsFirstPlace) {
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, m]) {
      %lowest = constant f32 -inf
      %best = reduce %x, %lowest axes=[1] max
      %bests = broadcast %best [n, m] axes=[0]
      %equal = eq %x, %bests
      %is_nan = ne %x, %x
      %found = or %equal, %is_nan
      %row = iota i32 [m] axis=0
      %places = broadcast %row [n, m] axes=[1]
      %length = size_value i32 m
      %lengths = broadcast %length [n, m]
      %kept = select %found, %places, %lengths
      %place = reduce %kept, %length axes=[1] min
      return %place
    })";
  const auto pass = [](ir::Function& function) {
    search_arg_extrema(function);
    simplify(function);
  };
  EXPECT_THAT(edited({}), RewritesTo(pass, after));
}

TEST(SearchArgExtrema, KeepsShortRowsAndColumns) {
  EXPECT_THAT(test::arg_extremum("f32", "[n, 10]", 1, "-inf"), IsKeptBy(search_arg_extrema));
  EXPECT_THAT(test::arg_extremum("f32", "[n, m]", 0, "-inf"), IsKeptBy(search_arg_extrema));
}

TEST(PackArgExtrema, TakesEachTypeOfAtMost32Bits) {
  for (const std::string& text : {edited({}), edited({{"f32[", "f16["}, {"f32 ", "f16 "}}),
                                  edited({{"f32[", "u32["}, {"f32 -inf", "u32 0"}}),
                                  edited({{"f32[", "bool["}, {"f32 -inf", "bool false"}})}) {
    EXPECT_EQ(test::count_ops(test::checked_rewrite(pack_arg_extrema, text), ir::OpCode::Min), 1)
        << text;
  }
}

TEST(PackArgExtrema, KeepsWhatOnlyResemblesAnArgmax) {
  for (const std::string& text : {
           edited({{"lt %i, %j", "lt %j, %i"}}),
           edited({{"ne %a, %a", "ne %b, %b"}}),
           edited({{"f32 -inf", "f32 0"}}),
           edited({{"i32 0", "i32 -1"}}),
           edited({{"axis=1", "axis=0"}}),
       }) {
    EXPECT_THAT(text, IsKeptBy(pack_arg_extrema));
  }
}

TEST(PackArgExtrema, KeepsWhatOneKeyCannotHold) {
  EXPECT_THAT(edited({{"return %place", "return %value, %place"}}), IsKeptBy(pack_arg_extrema));
  EXPECT_THAT(edited({{"f32[", "f64["}, {"f32 ", "f64 "}}), IsKeptBy(pack_arg_extrema));
  EXPECT_THAT(edited({{"i32 0", "i64 0"}, {"iota i32", "iota i64"}}), IsKeptBy(pack_arg_extrema));
}

}  // namespace
}  // namespace pliant::passes
