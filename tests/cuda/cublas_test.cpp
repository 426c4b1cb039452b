#include <dlfcn.h>

#include <cstdlib>

#include "tests/cuda/cublas/double.h"
#include "tests/cuda/products.h"

namespace pliant::test {
namespace {

using Refusal = CublasDouble::Refusal;

constexpr const char* kDoublePath = "$ORIGIN/cuda/cublas/libcublasLt.so.13";

/// Pliant looks for the library only once, so the double is loaded before any test runs. On a real
/// GPU the real library takes its place.
CublasDouble* load_double() {
  const char* gpu = std::getenv("PLIANT_TEST_GPU");
  if (gpu != nullptr && std::string_view(gpu) == "real") return nullptr;
  void* const library = dlopen(kDoublePath, RTLD_NOW);
  if (library == nullptr) return nullptr;
  return reinterpret_cast<decltype(&cublas_double)>(dlsym(library, "cublas_double"))();
}

CublasDouble* const kDouble = load_double();

/// Pliant keeps the library's answers, so no two tests have the same shapes.
class Cublas : public testing::Test {
 protected:
  void SetUp() override {
    if (!is_emulated()) GTEST_SKIP() << "the double needs the emulator";
    ASSERT_NE(kDouble, nullptr) << "cannot load " << kDoublePath;
    *kDouble = {.refusal = Refusal::Nothing};
    take_counters();
  }

  void TearDown() override {
    if (kDouble == nullptr) return;
    EXPECT_EQ(kDouble->fault, "");
    EXPECT_EQ(kDouble->live_descriptors, 0);
    *kDouble = {};
  }

  /// Whether the result is right, and the library alone has made it.
  static testing::AssertionResult multiplies(std::string_view text, const shape::Bindings& sizes) {
    testing::AssertionResult match = matches_the_cpu(text, {sizes});
    if (match && take_counters().launches != 0)
      return testing::AssertionFailure() << "Pliant's kernel ran for\n" << text;
    return match;
  }
};

TEST_F(Cublas, MultipliesEachTransposeAndBatch) {
  for (const char* formula : {"nk,km->nm", "kn,km->nm", "nk,mk->nm", "kn,mk->nm", "nk,km->mn"})
    EXPECT_TRUE(multiplies(einsum(formula), nkm(250, 301, 227)));
  for (const char* formula : {"bnk,bkm->bnm", "nbk,mbk->bnm", "bnk,kbm->nbm", "nk,bkm->bnm"})
    EXPECT_TRUE(multiplies(einsum(formula), {{"b", 3}, {"n", 150}, {"k", 301}, {"m", 127}}));
}

TEST_F(Cublas, MultipliesEachType) {
  for (const Arithmetic& arithmetic : {kF32, kF64, kF16, kBf16, kBf16ToF32, kTf32}) {
    EXPECT_TRUE(multiplies(einsum("nk,km->nm", arithmetic), nkm(264, 256, 256)));
    EXPECT_EQ(kDouble->used_tf32, arithmetic.name == "tf32");
  }
}

TEST_F(Cublas, IsToldHowASliceIsAligned) {
  EXPECT_TRUE(multiplies(R"(
    func @f(%a: f32[272, 260], %b: f32[256, 256]) {
      %s = slice %a start=[0, 1] shape=[272, 256]
      %c = dot %s, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %c
    })",
                         {}));
}

TEST_F(Cublas, IsAskedOnceForEachShape) {
  EXPECT_TRUE(matches_the_cpu(einsum("nk,km->nm"),
                              {nkm(257, 256, 256), nkm(258, 256, 256), nkm(257, 256, 256)}));
  EXPECT_EQ(kDouble->heuristics, 2);
  EXPECT_EQ(kDouble->matmuls, 3);
}

TEST_F(Cublas, LeavesWhatItRefusesToPliantsKernel) {
  int64_t rows = 256;
  for (const Refusal refusal :
       {Refusal::Descriptor, Refusal::Heuristic, Refusal::NoAlgorithm, Refusal::Matmul}) {
    kDouble->refusal = refusal;
    EXPECT_TRUE(matches_the_cpu(einsum("nk,mk->nm", kBf16), {nkm(++rows, 256, 256)}));
    EXPECT_GT(take_counters().launches, 0);
  }
  EXPECT_EQ(kDouble->heuristics, 3);
  EXPECT_EQ(kDouble->matmuls, 1);
}

TEST_F(Cublas, GetsNeitherSmallProductsNorLongExactSums) {
  EXPECT_TRUE(matches_the_cpu(einsum("nk,km->nm"), {nkm(64, 64, 64), nkm(128, 1024, 128)}));
  EXPECT_EQ(kDouble->heuristics, 0);
}

}  // namespace
}  // namespace pliant::test
