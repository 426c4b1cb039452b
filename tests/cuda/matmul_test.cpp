#include <gmock/gmock.h>

#include <limits>

#include "runtime/cuda/matmul/plan.h"
#include "tests/cuda/products.h"

namespace pliant::test {
namespace {

using runtime::cuda::matmul::Module;
using testing::ElementsAre;

constexpr std::array kTransposes = {"nk,km->nm", "kn,km->nm", "nk,mk->nm", "kn,mk->nm"};
constexpr Arithmetic kDefault = {"default", "f32", R"(precision="default")"};

program::Matmul& matmul_of(program::Program& program) {
  for (program::Step& step : program.steps) {
    if (auto* matmul = std::get_if<program::Matmul>(&step.action)) return *matmul;
  }
  throw std::logic_error("the program has no matmul");
}

/// Takes the small tiles away, since a product that prefers large ones takes long on the emulator.
program::Program with_large_tiles(std::string_view text) {
  program::Program program = compile_for_gpu(text);
  std::vector<program::KernelId>& modules = matmul_of(program).modules;
  for (const Module small : {Module::SmallTiles, Module::SmallTf32Tiles})
    modules[static_cast<size_t>(small)] = modules.front();
  return program;
}

std::string convolution(const Arithmetic& arithmetic, std::string_view x, std::string_view filter,
                        std::string_view attributes) {
  return fmt::format(R"(func @f(%x: {0}[{1}], %w: {0}[{2}]) {{
      %y = convolution %x, %w {3} {4}
      return %y
    }})",
                     arithmetic.dtype, x, filter, attributes,
                     arithmetic.attributes == "widen=1" ? "" : arithmetic.attributes);
}

class EachType : public testing::TestWithParam<Arithmetic> {};

TEST_P(EachType, MultipliesEachTransposeWithTiles) {
  for (const char* formula : kTransposes) {
    // The first sizes are aligned, and the second are odd. The last split K.
    EXPECT_TRUE(matches_the_cpu(einsum(formula, GetParam()), {nkm(72, 168, 80), nkm(67, 35, 33),
                                                              nkm(9, 1, 9), nkm(16, 1100, 11)}));
  }
}

TEST_P(EachType, MultipliesEachTransposeWithFewRowsOrColumns) {
  for (const char* formula : kTransposes) {
    EXPECT_TRUE(matches_the_cpu(einsum(formula, GetParam()),
                                {nkm(1, 1, 1), nkm(1, 132, 40), nkm(8, 131, 33), nkm(3, 1100, 4),
                                 nkm(2, 2100, 5), nkm(37, 70, 2)}));
  }
}

TEST_P(EachType, MultipliesEmptyMatrices) {
  EXPECT_TRUE(
      matches_on_gpu(einsum("nk,km->nm", GetParam()),
                     {nkm(0, 5, 5), nkm(5, 0, 5), nkm(5, 5, 0), nkm(20, 0, 20), nkm(10, 11, 12)}));
}

TEST_P(EachType, ConvolvesWithPaddingAndStrides) {
  const std::vector<shape::Bindings> calls = {{{"b", 2}, {"h", 5}, {"w", 8}},
                                              {{"b", 1}, {"h", 1}, {"w", 1}},
                                              {{"b", 0}, {"h", 3}, {"w", 3}}};
  for (const int channels : {8, 3}) {
    const std::string x = fmt::format("b, h, w, {}", channels),
                      filter = fmt::format("3, 3, {}, 12", channels);
    for (const char* attributes :
         {"strides=[1, 1] low=[1, 1] high=[1, 1]",
          "strides=[2, 2] low=[2, 3] high=[2, 1] filter_dilations=[2, 1]"}) {
      EXPECT_TRUE(matches_on_gpu(convolution(GetParam(), x, filter, attributes), calls));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Matmul, EachType,
                         testing::Values(kF32, kF64, kF16, kBf16, kBf16ToF32, kTf32),
                         [](const auto& info) { return std::string(info.param.name); });

TEST(Matmul, MultipliesWithLargeTiles) {
  for (const Arithmetic& arithmetic : {kF32, kF16, kBf16ToF32, kTf32}) {
    for (const char* formula : kTransposes) {
      const std::string text = einsum(formula, arithmetic);
      EXPECT_TRUE(matches_the_cpu(text, with_large_tiles(text),
                                  {nkm(136, 40, 104), nkm(99, 37, 131), nkm(16, 300, 16)}));
    }
  }
  const std::string text =
      convolution(kBf16, "1, h, w, 32", "3, 3, 32, 72", "strides=[1, 1] low=[1, 1] high=[1, 1]");
  EXPECT_TRUE(matches_the_cpu(text, with_large_tiles(text), {{{"h", 12}, {"w", 11}}}));
}

TEST(Matmul, CoversTilesInSeveralBands) {
  EXPECT_TRUE(matches_the_cpu(einsum("nk,km->nm", kBf16), {nkm(580, 8, 130)}));
}

TEST(Matmul, FollowsSeveralAxesInEachGroup) {
  const auto at = [](int64_t n, int64_t k) {
    return shape::Bindings{{"b", 2}, {"h", 3}, {"n", n}, {"k", k}, {"m", 8}};
  };
  for (const Arithmetic& arithmetic : {kF32, kBf16}) {
    for (const char* formula : {"bnhk,bmhk->bhnm", "bhnk,bkhm->bnhm", "bnk,hkm->bhnm",
                                "kbn,hmk->nbhm", "bkhn,hbkm->nm", "nkbh,kmbh->nmbh"})
      EXPECT_TRUE(matches_on_gpu(einsum(formula, arithmetic), {at(1, 16), at(9, 5), at(16, 8)}));
  }
}

TEST(Matmul, ReadsViewsInPlace) {
  for (const char* dtype : {"f32", "bf16"}) {
    EXPECT_TRUE(matches_on_gpu_at(fmt::format(R"(
      func @f(%a: {0}[n, 40], %b: {0}[64, 24], %row: {0}[32]) {{
        %shifted = slice %a start=[0, 1] shape=[n, 32]
        %every_other = slice %b start=[0, 0] shape=[32, 24] strides=[2, 1]
        %reversed = reverse %every_other axes=[0, 1]
        %repeated = broadcast %row [n, 32] axes=[1]
        %c = dot %shifted, %reversed lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
        %d = dot %repeated, %every_other lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
        return %c, %d
      }})",
                                              dtype),
                                  {1, 3, 20}));
  }
}

TEST(Matmul, ConvolvesInGroupsAndWithDilatedInputsAndInThreeDimensions) {
  for (const Arithmetic& type : {kF32, kBf16}) {
    for (const std::string& text :
         {convolution(type, "2, n, 16", "3, 8, 16",
                      "strides=[1] low=[1] high=[1] feature_groups=2"),
          convolution(type, "4, n, 8", "3, 8, 16", "strides=[2] low=[2] high=[0] batch_groups=2"),
          convolution(type, "2, n, 8", "4, 8, 9",
                      "strides=[1] low=[2] high=[2] input_dilations=[2]"),
          convolution(type, "1, n, 3, 4, 8", "3, 2, 3, 8, 5",
                      "strides=[1, 1, 2] low=[1, 1, 1] high=[1, 0, 1]")}) {
      EXPECT_TRUE(matches_on_gpu_at(text, {1, 7}));
    }
  }
}

TEST(Matmul, MultipliesIntegersAndMixedTypes) {
  EXPECT_TRUE(matches_on_gpu(einsum("nk,km->nm", {"i32", "i32"}), {nkm(9, 20, 11)}));
  EXPECT_TRUE(matches_on_gpu_at(R"(
    func @f(%a: f32[n, 20], %b: i8[20, 12]) {
      %wide = convert %b f32
      %c = dot %a, %wide lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c
    })",
                                {1, 12}));
}

Tensor filled(int64_t rows, int64_t columns, float value) {
  Tensor tensor = Tensor::zeros(DType::F32, {rows, columns});
  std::ranges::fill(tensor.elements<float>(), value);
  return tensor;
}

Tensor multiply(const Arithmetic& arithmetic, const Tensor& a, const Tensor& b) {
  return run_separately(runtime::Executable(compile_for_gpu(einsum("nk,km->nm", arithmetic))),
                        std::array{a, b})[0];
}

TEST(Matmul, KeepsTheErrorOfALongSumWithinItsBound) {
  // Adding these terms one after another would be off by 0.01%, or 2,000 roundings.
  constexpr int64_t kTerms = 20'000;
  for (const int64_t rows : {1, 9}) {
    const Tensor sums = multiply(kF32, filled(rows, kTerms, 0.1F), filled(kTerms, 9, 1));
    EXPECT_TRUE(tensors_match(sums, filled(rows, 9, 0.1F * kTerms), {.relative = 512 * 0x1p-24}));
  }
}

TEST(Matmul, KeepsAnInfinityInItsOwnResults) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const Arithmetic& arithmetic : {kF32, kTf32}) {
    for (const int64_t rows : {2, 9}) {
      Tensor b = filled(2049, 9, 1), expected = filled(rows, 9, 2049);
      b.elements<float>()[0] = kInfinity;
      for (int64_t row = 0; row < rows; ++row) expected.elements<float>()[row * 9] = kInfinity;
      EXPECT_TRUE(tensors_match(multiply(arithmetic, filled(rows, 2049, 1), b), expected));
    }
  }
}

TEST(Matmul, RoundsToTheNearestTf32OnlyIfAsked) {
  const Tensor a = filled(16, 16, 1 + 0x3p-12F), b = filled(16, 16, 1);
  EXPECT_TRUE(tensors_match(multiply(kTf32, a, b), filled(16, 16, 16 + 0x1p-6F)));
  for (const Arithmetic& exact : {kF32, kDefault})
    EXPECT_TRUE(tensors_match(multiply(exact, a, b), filled(16, 16, 16 + 0x3p-8F)));
}

/// The plan of a product that is never run.
runtime::cuda::matmul::Plan plan_of(const Arithmetic& arithmetic, int64_t n, int64_t k, int64_t m) {
  program::Program program = compile_for_gpu(einsum("nk,km->nm", arithmetic));
  std::vector<int64_t> sizes;
  for (const shape::Size& size : program.sizes)
    sizes.push_back(shape::evaluate(size, nkm(n, k, m)));
  std::vector<std::byte*> buffers(program.buffers.size());
  runtime::cuda::matmul::Gemm gemm(matmul_of(program), {sizes, buffers});
  return plan(matmul_of(program), gemm);
}

TEST(Matmul, ChoosesItsKernelAndPartsByTheSizes) {
  const auto choice = [](const Arithmetic& arithmetic, int64_t n, int64_t k, int64_t m) {
    const auto plan = plan_of(arithmetic, n, k, m);
    return std::pair(plan.module, plan.parts);
  };
  using Choice = std::pair<Module, int64_t>;
  EXPECT_EQ(choice(kF32, 1, 4096, 4096), Choice(Module::FewRows, 4));
  EXPECT_EQ(choice(kF32, 256, 1024, 256), Choice(Module::SmallTiles, 8));
  EXPECT_EQ(choice(kF32, 32, 1 << 20, 32), Choice(Module::SmallTiles, 256));
  EXPECT_EQ(choice(kBf16, 4096, 4096, 4096), Choice(Module::LargeTiles, 1));
  EXPECT_EQ(choice(kF32, 4096, 1 << 16, 4096), Choice(Module::LargeTiles, 2));
  EXPECT_EQ(choice(kF64, 4096, 4096, 4096), Choice(Module::SmallTiles, 1));
  EXPECT_EQ(choice(kDefault, 2048, 255, 2048), Choice(Module::SmallTiles, 1));
  EXPECT_EQ(choice(kDefault, 2048, 256, 2048), Choice(Module::LargeTf32Tiles, 1));
}

TEST(Matmul, HasOnlyTheModulesThatItsSizesCanNeed) {
  const auto modules = [](std::string_view a, std::string_view b, compiler::Options options = {}) {
    std::vector<std::string> names;
    const std::string text = fmt::format(R"(
      func @f(%a: {}, %b: {}) {{
        %c = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2 precision="default"
        return %c
      }})",
                                         a, b);
    const program::Program program = compile_for_gpu(text, std::move(options));
    for (const program::Kernel& kernel : program.kernels)
      names.push_back(kernel.name.substr(std::size("product")));
    return names;
  };
  EXPECT_THAT(modules("f32[1, k]", "f32[k, m]"), ElementsAre("add parts", "few rows f32"));
  EXPECT_THAT(modules("f32[100, 100]", "f32[100, 100]"),
              ElementsAre("add parts", "small tiles f32"));
  EXPECT_THAT(modules("bf16[n, 64]", "bf16[64, m]"),
              ElementsAre("add parts", "few rows bf16", "small tiles bf16"));
  EXPECT_THAT(modules("f32[n, k]", "f32[k, m]"),
              ElementsAre("add parts", "few rows f32", "small tiles f32", "large tiles f32",
                          "small tiles tf32", "large tiles tf32"));
  for (const std::string_view a : {"f32[1, 100]", "f32[100, 100]"}) {
    EXPECT_THAT(modules(a, "f32[100, 100]", {.adaptive_kernels = true}),
                ElementsAre("add parts", "few rows f32", "small tiles f32"));
  }
}

double wasted_sectors(const EmulatorCounters& counters) {
  return static_cast<double>(counters.sectors_touched) /
         static_cast<double>(counters.sectors_needed);
}

TEST(Matmul, CoalescesItsAccessesWhicheverAxesAreContiguous) {
  if (!is_emulated()) GTEST_SKIP() << "only the emulator counts sectors";
  for (const Arithmetic& arithmetic : {kF32, kF64, kBf16, kTf32}) {
    for (const char* formula : kTransposes) {
      for (const shape::Bindings& sizes : {nkm(64, 64, 64), nkm(1, 256, 64)}) {
        const EmulatorCounters counters = count_call(einsum(formula, arithmetic), sizes);
        EXPECT_LE(wasted_sectors(counters), 1.2)
            << fmt::format("{} {} at {}", arithmetic.name, formula, sizes);
        EXPECT_EQ(counters.launches, 1);
        EXPECT_EQ(counters.waits, 0);
      }
    }
  }
}

TEST(Matmul, ConvolvesInOneLaunchWithoutAPaddedOrWidenedCopy) {
  if (!is_emulated()) GTEST_SKIP() << "only the emulator counts launches";
  for (const Arithmetic& arithmetic : {kF32, kBf16}) {
    const EmulatorCounters counters =
        count_call(convolution(arithmetic, "1, h, w, 16", "3, 3, 16, 32",
                               "strides=[1, 1] low=[1, 1] high=[1, 1]"),
                   {{"h", 8}, {"w", 8}});
    EXPECT_EQ(counters.launches, 1) << arithmetic.name;
    EXPECT_LE(wasted_sectors(counters), 1.2) << arithmetic.name;
  }
}

}  // namespace
}  // namespace pliant::test
