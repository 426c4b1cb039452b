// The device runtime, on programs that are written out step by step around two small kernels.

#include <gmock/gmock.h>

#include "runtime/device.h"
#include "tests/cuda/harness.h"
#include "tests/runtime/sketch.h"

namespace pliant::runtime {
namespace {

using testing::ElementsAre;

Sketch gpu_sketch() { return {{.target = Target::native(Isa::Sm80)}}; }

Tensor ints(const std::vector<int32_t>& values) {
  return tensor_of(DType::I32, {std::ssize(values)}, values);
}

TEST(Gpu, CopiesArgumentsUpAndResultsDown) {
  Sketch s = gpu_sketch();
  const Address x = s.argument("x", DType::I32, {"n"});
  const Address between = s.temporary("4*n");
  s.program.steps = {s.copy(x, between, "4*n"),
                     s.copy(between, s.result(DType::I32, {"n"}), "4*n")};
  const Executable copy(s.program);
  const Device& gpu = device_for(DeviceKind::Cuda);
  for (const Tensor& given : {ints({1, 2, 3}), ints({}), ints(std::vector(300'000, 7))}) {
    for (const Tensor& argument : {given, gpu.to_device(given)}) {
      EXPECT_THAT(copy.run({&argument, 1}), ElementsAre(given));
      EXPECT_THAT(test::run_separately(copy, {&argument, 1}), ElementsAre(given));
      const Tensor kept = copy.run({&argument, 1}, {}, {.keeps_results_on_device = true})[0];
      EXPECT_EQ(kept.device, DeviceKind::Cuda);
      EXPECT_EQ(gpu.to_host(kept), given);
    }
  }
}

TEST(Gpu, RunsAGeneratedKernel) {
  constexpr std::string_view kText = R"(
    func @f(%x: f32[n], %y: f32[n]) {
      %0 = mul %x, %y
      return %0
    })";
  EXPECT_TRUE(test::matches_on_gpu_at(kText));
  if (!test::is_emulated()) return;
  const EmulatorCounters counters = test::count_call(kText, {{"n", 1024}});
  EXPECT_EQ(counters.launches, 1);
  EXPECT_EQ(counters.waits, 0);
}

}  // namespace
}  // namespace pliant::runtime
