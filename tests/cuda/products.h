#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "compiler/compiler.h"
#include "ir/text.h"
#include "tests/cuda/harness.h"

/// What the tests of the GPU's matmuls share.
namespace pliant::test {

/// An element type, with the attributes of a Dot that choose one way to multiply it.
struct Arithmetic {
  std::string_view name, dtype, attributes;
};

inline constexpr Arithmetic kF32 = {"f32", "f32"}, kF64 = {"f64", "f64"}, kF16 = {"f16", "f16"},
                            kBf16 = {"bf16", "bf16"},
                            kTf32 = {"tf32", "f32", R"(precision="tf32")"},
                            kBf16ToF32 = {"bf16_to_f32", "bf16", "widen=1"};

/// A function of one Dot, from an einsum such as "nk,km->nm". Its letters are the symbols.
inline std::string einsum(std::string_view formula, const Arithmetic& arithmetic = kF32) {
  const size_t comma = formula.find(','), arrow = formula.find("->");
  const std::string_view lhs = formula.substr(0, comma),
                         rhs = formula.substr(comma + 1, arrow - comma - 1),
                         result = formula.substr(arrow + 2);
  const std::string letters = fmt::format("{}{}", result, lhs);
  const auto labels = [&](std::string_view operand) {
    std::vector<size_t> found;
    for (const char letter : operand) found.push_back(letters.find(letter));
    return found;
  };
  return fmt::format(R"(func @f(%a: {0}[{1}], %b: {0}[{2}]) {{
      %c = dot %a, %b lhs_labels={3} rhs_labels={4} rank={5} {6}
      return %c
    }})",
                     arithmetic.dtype, fmt::join(lhs, ", "), fmt::join(rhs, ", "), labels(lhs),
                     labels(rhs), result.size(), arithmetic.attributes);
}

/// Like `matches_on_gpu`, for products that are too large for the interpreter. Whole numbers make
/// the CPU's results exact.
inline testing::AssertionResult matches_the_cpu(std::string_view text,
                                                const program::Program& program,
                                                const std::vector<shape::Bindings>& calls) {
  compiler::Options options;
  options.device = DeviceKind::Cpu;
  const runtime::Executable cpu(compiler::compile(ir::parse(text), options)), gpu(program);
  for (const shape::Bindings& sizes : calls) {
    const std::vector<Tensor> arguments = random_arguments(ir::parse(text), sizes);
    const std::vector<Tensor> actual = run_separately(gpu, arguments),
                              expected = cpu.run(arguments);
    if (actual == expected) continue;
    if (auto match = tensors_match(actual, expected); !match)
      return match << fmt::format("\nat {} of\n{}", sizes, text);
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult matches_the_cpu(std::string_view text,
                                                const std::vector<shape::Bindings>& calls) {
  return matches_the_cpu(text, compile_for_gpu(text), calls);
}

inline shape::Bindings nkm(int64_t n, int64_t k, int64_t m) {
  return {{"n", n}, {"k", k}, {"m", m}};
}

}  // namespace pliant::test
