#include "ir/text.h"

#include <gtest/gtest.h>

#include "ir/element.h"
#include "ir/op_table.h"
#include "ir/verifier.h"
#include "tests/testing/errors.h"

namespace pliant::ir {
namespace {

std::string parse_error(std::string_view text) {
  return test::error_of([&] { parse(text); });
}

constexpr std::string_view kCanonical =
    R"(func @main(%x: f32[n, 3], %"p['w \"']": i32[] = k, %0: bool[]) where n >= 2, mod(k, 2) == 0 {
  %1 = constant f32 -0
  %2 = constant u8[2, 2] [1, 2, 3, 255]
  %3 = size_value i32 n - 1 : i32[]
  %4 = slice %x start=[1, 0] shape=[n - 1, 2] strides=[1, 2] : f32[n - 1, 2]
  %5 = pad %4, %1 low=[1, 0] high=[0, k] : f32[n, k + 2]
  %6 = reduce %5, %1 axes=[1] add : f32[n]
  %7 = case %3 {
    return %6
  } {
    %8 = sort %6 axis=0 (%9: f32[], %10: f32[]) {
      %11 = lt %10, %9 : bool[]
      return %11
    } : f32[n]
    return %8
  } : f32[n]
  return %7, %2
}
)";

TEST(Text, PrintsWhatItParsed) { EXPECT_EQ(print(parse(kCanonical)), kCanonical); }

TEST(Text, SpellingDoesNotChangeWhatIsPrinted) {
  EXPECT_EQ(print(parse(R"(
              func @f(%x: f32[n], %z: f32) {  # a comment
                %all = slice %x [0] [n]
                %sum = reduce %all, %z [0] (%a, %b) { %c = add %a, %b return %c }
                %k = constant i8[2, 1] [[1], [2]]
                return %sum, %k
              })")),
            print(parse(R"(
              func @f(%x: f32[n], %z: f32[]) {
                %s = slice %x start=[0] shape=[n] strides=[1] : f32[n]
                %t = reduce %s, %z axes=[0] add : f32[]
                %u = constant value=i8[2, 1] [1, 0x2]
                return %t, %u
              })")));
}

TEST(Text, EachRowIsFoundByItsCodeAndItsName) {
  ASSERT_EQ(op_table().back().code, OpCode::Chain);
  for (const OpInfo& row : op_table()) {
    EXPECT_EQ(&info(row.code), &row) << row.name;
    EXPECT_EQ(opcode_named(row.name), row.code);
  }
}

TEST(Text, ElementsKeepTheirBits) {
  for (const DType dtype :
       {DType::I16, DType::U64, DType::F16, DType::BF16, DType::F32, DType::F64}) {
    for (uint64_t top = 0; top < 0x10000; top += 7) {
      const Element element = Element::from_bits(dtype, top << (bit_width(dtype) - 16) | (top & 1));
      ASSERT_EQ(parse_element(dtype, to_string(element)), element) << to_string(element);
    }
  }
}

TEST(Text, MistakesNameTheirLine) {
  const auto in_body = [](std::string_view op) {
    return parse_error(fmt::format("func @f(%x: f32[n]) {{\n{}\nreturn }}", op));
  };
  EXPECT_EQ(in_body("%y = frob %x"), "line 2: there is no op `frob`");
  EXPECT_EQ(in_body("%y = neg %z"), "line 2: %z is not defined");
  EXPECT_EQ(in_body("%x = neg %x"), "line 2: %x is defined twice");
  EXPECT_EQ(in_body("%y, %z = neg %x"), "line 2: neg has 1 results, not 2");
  EXPECT_EQ(in_body("%y = neg %x : f32[3]"), "line 2: neg gives f32[n], not f32[3]");
  EXPECT_EQ(in_body("%y = not %x"), "line 2: not: is not defined on f32");
  EXPECT_EQ(in_body("%y = constant i8 128"), "line 2: `128` is not a value of i8");
  EXPECT_EQ(in_body("%y = constant i8[1000000000000] [1]"),
            "line 2: the constant needs 1000000000000 values, but has 1");
  EXPECT_EQ(in_body("%y = convert %x f33"), "line 2: expected an element type, but found \"f33\"");
}

TEST(Text, AnyOpAsACombinerIsAUserErrorOrAProgram) {
  const auto with = [](std::string_view combiner) {
    return parse_error(fmt::format(
        "func @f(%x: f32[n], %init: f32) {{ %y = reduce %x, %init axes=[0] {} return %y }}",
        combiner));
  };
  EXPECT_EQ(with("slice"), "line 1: slice: takes 1 operands, not 2");
  for (int code = 0; code <= static_cast<int>(OpCode::Chain); ++code)
    EXPECT_NO_THROW(with(name(static_cast<OpCode>(code))));
}

TEST(Text, DamagedTextIsAUserErrorOrAProgram) {
  const std::string text(kCanonical);
  for (size_t i = 0; i + 2 < text.size(); ++i) {
    EXPECT_THROW(parse(text.substr(0, i)), UserError) << i;
    for (const char* replacement : {"", "9", "-", "%", "["}) {
      const std::string damaged = std::string(text).replace(i, 1, replacement);
      EXPECT_EQ(parse_error(damaged).find('\n'), std::string::npos) << damaged;
    }
  }
}

TEST(Text, RefusesNestingThatWouldOverflowTheStack) {
  std::string text = "func @f(%i: i32) {";
  for (int depth = 0; depth < 100000; ++depth) text += "case %i {";
  EXPECT_EQ(parse_error(text), "line 1: regions are nested more than 200 deep");
}

}  // namespace
}  // namespace pliant::ir
