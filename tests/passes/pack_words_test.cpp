#include "passes/matmuls/pack_words.h"

#include "ir/rewrite.h"
#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using test::checked_rewrite;
using test::IsKeptBy;
using test::RewritesTo;

test::Pass for_target(Isa isa, Extensions extensions) {
  Target target = Target::native(isa);
  target.extensions = extensions;
  return [target](ir::Function& function) { pack_words(function, target); };
}

std::string widened_matmul(std::string_view a, std::string_view b, std::string_view sums,
                           std::string_view k = "8") {
  return fmt::format(R"(
    func @f(%a: {0}[n, {3}], %b: {1}[{3}, m]) {{
      %x = convert %a {2}
      %y = convert %b {2}
      %c = dot %x, %y lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c
    }})",
                     a, b, sums, k);
}

/// The types of the operands of the function's Dot, as "i8 u8".
std::string operand_types(const ir::Function& function) {
  std::string types;
  ir::walk(function.body, [&](const ir::Op& op) {
    if (op.code == ir::OpCode::Dot)
      types = fmt::format("{} {}", name(op.operands[0]->dtype()), name(op.operands[1]->dtype()));
  });
  return types;
}

TEST(PackWords, PairsBf16WhereTheTargetHasTheInstruction) {
  constexpr std::string_view after = R"(
    func @f(%a: bf16[n, 8], %b: bf16[8, m]) {
      %x = reshape %a [n, 4, 2]
      %y = reshape %b [4, 2, m]
      %c = dot %x, %y lhs_labels=[0, 2, 3] rhs_labels=[2, 3, 1] rank=2 widen=1 words=1
      return %c
    })";
  const std::string before = widened_matmul("bf16", "bf16", "f32");
  EXPECT_THAT(before, RewritesTo(for_target(Isa::Avx512, {Extension::Avx512Bf16}), after));
  EXPECT_THAT(before, RewritesTo(for_target(Isa::Neon, {Extension::Bf16}), after));
  EXPECT_THAT(before, IsKeptBy(for_target(Isa::Avx512, {})));
}

TEST(PackWords, NeverNarrowsAnOperand) {
  const test::Pass pass = for_target(Isa::Avx512, {Extension::Avx512Bf16, Extension::Avx512Vnni});
  EXPECT_THAT(widened_matmul("f16", "bf16", "f32"), IsKeptBy(pass));
  EXPECT_THAT(widened_matmul("u16", "i8", "i32"), IsKeptBy(pass));
}

TEST(PackWords, ShiftsTheRightOperandToTheSignThatTheInstructionTakes) {
  constexpr std::string_view after = R"(
    func @f(%a: i8[n, 8], %b: i8[8, m]) {
      %signed = convert %b i32
      %unsigned = convert %signed u8
      %shift = constant u8 128
      %shifts = broadcast %shift [8, m]
      %shifted = add %unsigned, %shifts
      %x = reshape %a [n, 2, 4]
      %y = reshape %shifted [2, 4, m]
      %sums = dot %x, %y lhs_labels=[0, 2, 3] rhs_labels=[2, 3, 1] rank=2 widen=1 words=1
      %wide = convert %a i32
      %zero = constant i32 0
      %totals = reduce %wide, %zero axes=[1] add
      %factor = constant i32 -128
      %factors = broadcast %factor [n]
      %excess = mul %totals, %factors
      %correction = broadcast %excess [n, m] axes=[0]
      %c = add %sums, %correction
      return %c
    })";
  EXPECT_THAT(widened_matmul("i8", "i8", "i32"),
              RewritesTo(for_target(Isa::Avx2, {Extension::AvxVnni}), after));
}

TEST(PackWords, ChoosesTheTypesOfEachTargetsBestInstruction) {
  struct Case {
    Isa isa;
    Extensions extensions;
    std::string_view a, b, chosen;
  };
  using enum Extension;
  for (const Case& c : std::initializer_list<Case>{{Isa::Avx2, {}, "i8", "u8", "i16 i16"},
                                                   {Isa::Avx2, {AvxVnni}, "u8", "i8", "u8 i8"},
                                                   {Isa::Avx2, {AvxVnni}, "u8", "u8", "u8 i8"},
                                                   {Isa::Avx2, {AvxVnni}, "i16", "u8", "i16 i16"},
                                                   {Isa::Neon, {}, "i8", "i8", "i32 i32"},
                                                   {Isa::Neon, {DotProd}, "u8", "u8", "u8 u8"},
                                                   {Isa::Neon, {DotProd}, "i8", "u8", "i8 i8"},
                                                   {Isa::Neon, {DotProd}, "u8", "i8", "u8 u8"},
                                                   {Isa::Neon, {I8mm}, "u8", "i8", "u8 i8"}}) {
    const std::string text = widened_matmul(c.a, c.b, "i32", "k");
    EXPECT_EQ(operand_types(checked_rewrite(for_target(c.isa, c.extensions), text)), c.chosen)
        << text;
  }
}

}  // namespace
}  // namespace pliant::passes
