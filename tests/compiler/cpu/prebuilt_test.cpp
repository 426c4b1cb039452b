#include "compiler/cpu/prebuilt/prebuilt.h"

#include <gtest/gtest.h>

#include "codegen/cpu/matmul/micro_kernels.h"

namespace pliant::compiler {
namespace {

TEST(Prebuilt, HasWhatTheGeneratorWouldGive) {
  const Target target = Target::native(host_isa() == Isa::Neon ? Isa::Neon : Isa::Avx2);
  for (const auto& kernel : {codegen::cpu::tile_kernel(DType::F32, 6, 2, target),
                             codegen::cpu::tile_kernel(DType::F32, 1, 8, target),
                             codegen::cpu::dots_kernel(DType::F32, target)}) {
    EXPECT_EQ(prebuilt::find(kernel.key, target), kernel.generate()) << kernel.key;
    EXPECT_FALSE(prebuilt::find(kernel.key, {target.isa, 512}));
    EXPECT_FALSE(prebuilt::find(kernel.key, {target.isa, target.vector_bits, 0}));
  }
  EXPECT_FALSE(prebuilt::find(codegen::cpu::tile_kernel(DType::F64, 6, 2, target).key, target));
}

}  // namespace
}  // namespace pliant::compiler
