#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "support/dtype.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/target/target.h"
#include "support/tensor.h"

namespace pliant {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(DType, IsFoundByEitherOfItsNames) {
  for (int i = 0; i <= static_cast<int>(DType::F64); ++i) {
    const auto dtype = static_cast<DType>(i);
    EXPECT_EQ(dtype_named(name(dtype)), dtype);
    EXPECT_EQ(dtype_with_numpy_name(numpy_name(dtype)), dtype);
    EXPECT_EQ(byte_width(signed_of_same_width(dtype)), byte_width(dtype));
  }
  EXPECT_EQ(bit_width(DType::BF16), 16);
  EXPECT_EQ(dtype_named("float32"), std::nullopt);
}

TEST(Tensor, RefusesSizesWithoutAByteCount) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_THROW(Tensor::zeros(DType::F32, {kHuge, kHuge}), UserError);
  EXPECT_THROW(Tensor::zeros(DType::F32, {-1, 0}), UserError);
  EXPECT_EQ(Tensor::zeros(DType::F32, {kHuge, kHuge, 0}).byte_count(), 0);
}

TEST(Tensor, ComparesBits) {
  const float zero = 0.0F;
  const float negative_zero = -0.0F;
  EXPECT_EQ(Tensor::zeros(DType::F32, {1}), Tensor::borrow(DType::F32, {1}, &zero));
  EXPECT_NE(Tensor::zeros(DType::F32, {1}), Tensor::borrow(DType::F32, {1}, &negative_zero));
  EXPECT_NE(Tensor::zeros(DType::F32, {1}), Tensor::zeros(DType::F32, {}));
}

TEST(Files, AreReplacedWholeAndNamedInErrors) {
  const std::string path = testing::TempDir() + "support" + std::to_string(getpid());
  write_file(path, std::string(200'000, 'a'));
  write_file(path, std::string("b\0c", 3));
  EXPECT_EQ(read_file(path), std::string("b\0c", 3));
  std::filesystem::remove(path);
  EXPECT_THAT([&] { read_file(path); }, ThrowsMessage<UserError>(HasSubstr(path)));
  EXPECT_THAT([&] { write_file(path + "/file", ""); }, ThrowsMessage<UserError>(HasSubstr(path)));
}

TEST(Hash, IsTheSameInEveryProcess) {
  // XXH3's published values for the empty input.
  EXPECT_EQ(hash_bytes(""), 0x2D06800538D394C2U);
  EXPECT_EQ(digest(""), "99aa06d3014798d86001c324468d497f");
}

TEST(Target, NamesAnInstructionSetThatTheHostRuns) {
  EXPECT_TRUE(host_supports(host_isa()));
  EXPECT_EQ(isa_named(name(host_isa())), host_isa());
  EXPECT_EQ(Target::native(Isa::Neon).vector_bytes(), 16);
}

TEST(Target, AnArchitectureStandsForAllItsInstructionSets) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(names_of(parse_targets(Names{"AArch64, x86-64", "avx2"})), "sse2, avx2, avx512, neon");
  EXPECT_EQ(parse_targets(Names{"host"}), std::vector{host_isa()});
  EXPECT_THROW(parse_targets(Names{"avx2,"}), UserError);
}

TEST(InternalError, NamesItsPlace) {
  EXPECT_THAT([] { internal_check(false, "broken"); },
              ThrowsMessage<InternalError>(HasSubstr("support_test.cpp")));
}

}  // namespace
}  // namespace pliant
