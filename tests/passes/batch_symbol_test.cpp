#include "passes/batch_symbol.h"

#include <gtest/gtest.h>

#include "ir/text.h"
#include "ir/verifier.h"

namespace pliant::passes {
namespace {

std::string batch_of(std::string_view ops, std::string_view more_parameters = "") {
  const ir::Function function = ir::parse(fmt::format(
      "func @f(%x: f32[n, m, 4], %w: f32[4, 4]{}) {{\n%zero = constant f32 0\n{}\nreturn %y\n}}",
      more_parameters, ops));
  ir::verify(function);
  return batch_symbol(function);
}

TEST(BatchSymbol, IsFoundWhereItemsStayApart) {
  for (const char* ops : {
           "%y = dot %x, %w lhs_labels=[0, 1, 3] rhs_labels=[3, 2] rank=3",
           "%f = reshape %w [1, 4, 4]\n%y = convolution %x, %f strides=[2]",
           "%y = reduce %x, %zero axes=[1] add",
           "%y = sort %x axis=1 lt",
           "%t = transpose %x [1, 0, 2]\n%y = reduce %t, %zero axes=[0] max",
           "%a = reshape %x [n*m, 4]\n%b = exp %a\n%y = reshape %b [n, 4*m]",
           "%i = iota f32 [n, m, 4] axis=1\n%y = add %x, %i",
           "%unused = size_value i32 n\n%y = neg %x",
       }) {
    EXPECT_EQ(batch_of(ops), "n") << ops;
  }
}

TEST(BatchSymbol, IsNotFoundWhereItemsMeet) {
  for (const char* ops : {
           "%y = reverse %x axes=[0]",
           "%y = sort %x axis=0 lt",
           "%y = cumulative %x, %zero axis=0 add",
           "%y = pad %x, %zero low=[1, 0, 0] high=[-1, 0, 0]",
           "%s = reduce %x, %zero axes=[0] add\n%y = broadcast %s [n, m, 4] axes=[1, 2]",
           "%a = reshape %x [4, n, m]\n%y = transpose %a [1, 2, 0]",
           "%a = transpose %x [1, 0, 2]\n%y = reshape %a [n, m, 4]",
           R"(%a = dot %x, %x lhs_labels=[0, 2, 3] rhs_labels=[1, 2, 3] rank=2
              %y = reduce %a, %zero axes=[1] add)",
       }) {
    EXPECT_EQ(batch_of(ops), "") << ops;
  }
}

TEST(BatchSymbol, IsNotFoundWhereAnItemKnowsItsPlaceOrTheirNumber) {
  for (const char* ops : {
           "%y = iota f32 [n, 4] axis=0",
           "%k = size_value i32 n\n%y = broadcast %k [n]",
           "%y = pad %x, %zero low=[0, n, 0] high=[0, -n, 0]",
           "%y = reduce %x, %zero axes=[1] (%a, %b) {\n%k = size_value i32 n\n%c = convert %k "
           "f32\nreturn %c\n}",
       }) {
    EXPECT_EQ(batch_of(ops), "") << ops;
  }
}

TEST(BatchSymbol, MustLeadEachArrayOfTheSignatureThatHasIt) {
  EXPECT_EQ(batch_of("%y = transpose %x [2, 1, 0]"), "");
  EXPECT_EQ(batch_of("%y = neg %x", ", %z: f32[4, n]"), "");
  EXPECT_EQ(batch_of("%y = neg %x", ", %z: f32[n + 1]"), "");
  EXPECT_EQ(batch_of("%y = neg %x", ", %k: i32[] = n"), "");
  EXPECT_EQ(batch_of("%y = neg %x", ", %z: f32[n, 2]"), "n");
}

TEST(BatchSymbol, IsNotFoundIfEachPartWouldRepeatCostlyWork) {
  EXPECT_EQ(batch_of("%v = dot %w, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2\n"
                     "%y = broadcast %v [n, 4, 4] axes=[1, 2]"),
            "");
}

}  // namespace
}  // namespace pliant::passes
