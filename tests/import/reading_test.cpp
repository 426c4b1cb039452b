#include <array>
#include <random>

#include "ir/rewrite.h"
#include "tests/import/modules.h"

namespace pliant::test {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using Pair = std::array<std::string_view, 2>;

std::string replaced(std::string text, std::string_view old_part, std::string_view new_part) {
  size_t at = text.find(old_part);
  EXPECT_NE(at, std::string::npos) << old_part;
  for (; at != std::string::npos; at = text.find(old_part, at + new_part.size())) {
    text.replace(at, old_part.size(), new_part);
  }
  return text;
}

std::string repeated(std::string_view part, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += part;
  return text;
}

std::string location_of(const ir::Function& function, ir::OpCode code) {
  std::string found;
  ir::walk(function.body, [&](const ir::Op& op) {
    if (op.code == code && op.location != nullptr) found = *op.location;
  });
  return found;
}

TEST(Reading, BytecodeIsLikeText) {
  EXPECT_EQ(imported(sample_bytecode()), imported(sample_text()));
}

TEST(Reading, KeepsTheInnermostFrameOrElseTheLine) {
  for (const std::string& source : {sample_text(), sample_bytecode()}) {
    const ir::Function function = importer::import_module(source);
    EXPECT_EQ(location_of(function, ir::OpCode::Dot), "layers.py:12");
  }
  const ir::Function function = importer::import_module(sample_text(), {.source_name = "s.mlir"});
  EXPECT_EQ(location_of(function, ir::OpCode::Sort), "model.py:7");
  EXPECT_EQ(location_of(function, ir::OpCode::Gather), "s.mlir:26");
}

TEST(Reading, HandSavedTextIsLikeCleanText) {
  const std::string clean = sample_text();
  const std::string expected = imported(clean);
  for (const auto& [old_part, new_part] : std::to_array<Pair>({
           {"\n", "\r\n"},
           {"\n", " \t\n\n"},
           {"\n", " // größer > \"{ #x = %y\n"},
           {"\n", "\n// ü\n"},
           {" ", "\t"},
           {", ", " ,\n"},
           {", ", ", // -> ]\n"},
           {" = ", "="},
           {"%flat", "%größe"},
           {"@sorted", "@\"並べ替え\""},
           {"#model", "#modèle"},
       })) {
    EXPECT_NO_THROW(EXPECT_EQ(
        imported(replaced(clean.substr(clean.find("#model")), old_part, new_part)), expected))
        << new_part;
  }
  EXPECT_EQ(imported("\xEF\xBB\xBF" + clean), expected);
  EXPECT_EQ(imported(clean + "// no last line break"), expected);
}

TEST(Messages, NameTheCauseAndItsLine) {
  for (const auto& [op, message] : std::to_array<Pair>({
           {"stablehlo.frobnicate %x : !v",
            "stablehlo.frobnicate at m.mlir:3: this op is not supported"},
           {R"("my.op"(%x) : (!v) -> !v)", "my.op at m.mlir:3: this op is not supported"},
           {"my.op [[\n%x ~", "m.mlir:3: my.op is not supported"},
           {"stablehlo.custom_call @mine(%x) : (!v) -> !v",
            "stablehlo.custom_call @mine at m.mlir:3: result 0 has a size that is neither fixed "
            "nor in `indices_of_shape_operands`"},
           {"stablehlo.convert %x : (!v) -> tensor<?xcomplex<f16>>",
            "stablehlo.convert at m.mlir:3: the type complex<f16> is not supported"},
           {"stablehlo.convert %x : (!v) -> tensor<?xtf32>",
            "stablehlo.convert at m.mlir:3: the type tf32 is not supported"},
           {"stablehlo.constant dense<1> : tensor<i3>",
            "stablehlo.constant at m.mlir:3: the type i3 is not supported"},
           {R"(stablehlo.not %x : !v loc(fused[unknown, "C:\\code\\mod\C3\A8le.py":8:1]))",
            "stablehlo.not at modèle.py:8: not: is not defined on f32"},
           {R"(stablehlo.not %x : !v loc("a\0A\C3\ED\A0\80.py":8:1))",
            "stablehlo.not at a?????.py:8: not: is not defined on f32"},
           {"stablehlo.add %x : !v", "stablehlo.add at m.mlir:3: it takes 2 operands, not 1"},
           {"stablehlo.abs %x : (!v) -> !m",
            "stablehlo.abs at m.mlir:3: f32[arg0_0] is given the type f32[?, ?]"},
           {"stablehlo.reverse %x, dims = [1] : !v",
            "stablehlo.reverse at m.mlir:3: `dimensions` has the axis 1, but the rank is 1"},
           {"stablehlo.dynamic_reshape %x, %shape : (!v, !i1) -> !v",
            "stablehlo.dynamic_reshape at m.mlir:3: operand 1 gives a shape, but is not integer "
            "arithmetic on sizes and constants"},
           {"call @absent(%x) : (!v) -> !v", "func.call at m.mlir:3: there is no function @absent"},
           {"call @main(%x, %shape) : (!v, !i1) -> !v",
            "func.call at m.mlir:3: @main calls itself, and recursion is not supported"},
           {"stablehlo.abs %größe : !v", "m.mlir:3: %größe is not defined"},
           {"stablehlo.constant dense<[1,\n256]> : tensor<2xi8>",
            "m.mlir:4: `256` is not a value of i8"},
           {"stablehlo.constant dense<[1.0]> : tensor<100000000000xf32>",
            "m.mlir:3: a constant has too few elements for f32[100000000000]"},
       })) {
    const std::string module =
        main_module(fmt::format("(%x: !v, %shape: !i1) {{\n\n%0 = {}\nreturn }}", op));
    EXPECT_EQ(refusal(module, {.source_name = "m.mlir"}), message);
    EXPECT_EQ(refusal(replaced(module, "\n", "\r\n"), {.source_name = "m.mlir"}), message);
  }
}

TEST(Messages, SayWhatIsWrongWithTheWhole) {
  for (const auto& [source, message] : std::to_array<Pair>({
           {"", "<module>: there is no function @main"},
           {"hello", "<module>:1: `hello` is not an op"},
           {"\xFF\xFEm", "<module> is UTF-16 text: save it as UTF-8"},
           {"func.func @main() {} func.func @main() {}", "<module>: @main is defined twice"},
           {"func.func @main() -> tensor<f32> {}",
            "<module>: @main returns 0 values, but its type has 1"},
           {"func.func @main(%x: tensor<*xf32>) {}",
            "<module>: the type tensor<*> of `arg0` is not supported"},
           {"ML\xEFR\x0F", "cannot read the bytecode of <module>: its version, 7, is above 6"},
       })) {
    EXPECT_EQ(refusal(source), message);
  }
}

/// `link` with `{0}` as each number below `count`, and `{1}` as the next.
std::string chain(std::string_view link, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(link), i, i + 1);
  return text;
}

TEST(Limits, DeepNestingIsRefused) {
  constexpr int kDeep = 20000;
  for (const std::string& source : {
           repeated("module {", kDeep),
           "#a = " + repeated("[", kDeep),
           "#a = " + repeated("{a = ", kDeep),
           "!a = " + repeated("tuple<", kDeep),
           "!a = " + repeated("tensor<", kDeep),
           "!a = " + repeated("(", kDeep),
           "module {} loc(" + repeated("callsite(", kDeep),
           std::string("#a = [#a]"),
           "!t0 = tensor<f32>\n" + chain("!t{1} = tuple<!t{0}>\n", kDeep),
           "func.func @main() { call @f0() : () -> () }" +
               chain("func.func @f{0}() {{ call @f{1}() : () -> () }}", kDeep),
       }) {
    EXPECT_THAT(refusal(source), EndsWith("nests more than 200 levels deep"))
        << source.substr(0, 40);
  }
  EXPECT_EQ(refusal("#a = " + repeated("[", 200) + repeated("]", 200) + " func.func @main() {}"),
            "no error");
}

TEST(Limits, ATensorHasAtMost64Axes) {
  const auto of_rank = [](int rank) {
    return "func.func @main(%x: tensor<" + repeated("1x", rank) + "f32>) {}";
  };
  EXPECT_EQ(refusal(of_rank(64)), "no error");
  EXPECT_THAT(refusal(of_rank(65)), HasSubstr("a tensor has more than 64 axes"));
}

TEST(Limits, ALongModuleIsRefusedBeforeItsEnd) {
  EXPECT_THAT(refusal("func.func @main() {" + repeated("\"a.b\"():()->()\n", 1'000'001) + "?"),
              HasSubstr("the module has over 1000000 ops"));
}

TEST(Limits, WhatDoublesAtEachLevelIsRefused) {
  const auto tuples = [](int levels) {
    return "!t0 = tensor<f32>\n" + chain("!t{1} = tuple<!t{0}, !t{0}>\n", levels);
  };
  EXPECT_THAT(refusal(tuples(60)), HasSubstr("a tuple has more than 65536 members"));
  EXPECT_THAT(
      refusal(tuples(15) + "func.func @main(" + chain("%x{0}: !t15, ", 1000) + "%y: !t0) {}"),
      HasSubstr("@main takes more than 100000 arrays"));
  EXPECT_THAT(
      refusal("func.func @main() { call @f0() : () -> () } func.func @f60() {}" +
              chain("func.func @f{0}() {{ call @f{1}() : () -> () call @f{1}() : () -> () }}", 60)),
      HasSubstr("over 1000000 ops once its calls are inlined"));
}

TEST(Limits, LongArithmeticOnSizesStaysData) {
  const std::string start = R"((%x: !v) -> !i {
    %0 = stablehlo.get_dimension_size %x, dim = 0 : (!v) -> !i
    %one = stablehlo.constant dense<1> : !i )";
  for (const char* step : {"%{1} = stablehlo.add %{0}, %one : !i\n",
                           "%s{0} = stablehlo.add %{0}, %one : !i\n"
                           "%{1} = stablehlo.multiply %s{0}, %{0} : !i\n"}) {
    EXPECT_NO_THROW(imported(main_module(start + chain(step, 5000) + "return %5000 : !i }")));
  }
}

/// Whether the source is refused. If so it is in one line, and if not it gives a valid function.
bool is_refused(const std::string& source) {
  // A buffer of just this size, so that a sanitizer sees any read past the end.
  const std::vector<char> bytes(source.begin(), source.end());
  ir::Function function;
  try {
    function = importer::import_module({bytes.data(), bytes.size()});
  } catch (const UserError& error) {
    EXPECT_EQ(std::string_view(error.what()).find_first_of("\r\n"), std::string_view::npos);
    return true;
  }
  EXPECT_NO_THROW(ir::verify(function)) << ir::print(function);
  return false;
}

TEST(Damage, EveryTruncationIsRefused) {
  const std::string text = sample_text();
  for (size_t length = 0; length < text.size(); ++length) {
    // What follows the module only defines a location.
    EXPECT_TRUE(is_refused(text.substr(0, length)) || length > text.rfind('}')) << length;
  }
  const std::string bytecode = sample_bytecode();
  for (size_t length = 0; length < bytecode.size(); ++length) {
    EXPECT_TRUE(is_refused(bytecode.substr(0, length))) << length;
  }
}

TEST(Damage, ChangedBytesAreRefusedOrValid) {
  constexpr int kSeeds = 4000;
  for (const std::string& whole : {sample_text(), sample_bytecode()}) {
    int refused = 0;
    for (int seed = 0; seed < kSeeds; ++seed) {
      SCOPED_TRACE(seed);
      std::minstd_rand random(seed + 1);
      std::string damaged = whole;
      for (int changes = 1 + seed % 3; changes > 0; --changes) {
        char& byte = damaged[random() % damaged.size()];
        byte = seed % 2 == 0 ? static_cast<char>(byte ^ (1 << (random() % 8)))
                             : whole[random() % whole.size()];
      }
      refused += is_refused(damaged) ? 1 : 0;
    }
    EXPECT_GT(refused, kSeeds / 2);
    EXPECT_LT(refused, kSeeds);
  }
}

}  // namespace
}  // namespace pliant::test
