// The runtime's use of the driver: its modules, its memory, and all that can be wrong with it.

#include <cuda.h>
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "compiler/compiler.h"
#include "ir/text.h"
#include "runtime/cuda/driver/memory.h"
#include "runtime/cuda/driver/module.h"
#include "runtime/device.h"
#include "support/exchange_call.h"
#include "tests/cuda/harness.h"
#include "tests/runtime/sketch.h"
#include "tests/testing/environment.h"

namespace pliant::runtime::cuda {
namespace {

using test::ScopedVariable;
using testing::AllOf;
using testing::HasSubstr;

#define DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

constexpr std::string_view kNegation = "func @f(%x: i32[n]) {\n %y = neg %x\n return %y\n }";

/// The first element of the result for `n` ones, or the error.
std::string outcome(const Executable& executable, int64_t n = 1) {
  const Tensor x = tensor_of(DType::I32, {n}, std::vector(n, 1));
  std::string first;
  const std::string error =
      error_of([&] { first = std::to_string(values_of<int32_t>(executable.run({&x, 1})[0])[0]); });
  return first.empty() ? error : first;
}

/// Two entries store a number. The second passes it through the last word of 64 KiB of shared
/// memory.
const Kernel kStores = {"stores", R"(
.version 7.8
.target sm_80
.address_size 64
.extern .shared .align 4 .b8 room[];
// An .entry within a comment does not count.
.visible .entry one(.param .u64 to) {
  .reg .b64 %a;
  ld.param.u64 %a, [to];
  st.global.u32 [%a], 1;
  ret;
}
.visible .entry
two (.param .u64 to) {
  .reg .b64 %a;
  .reg .b32 %r;
  ld.param.u64 %a, [to];
  st.shared.u32 [room+65532], 2;
  ld.shared.u32 %r, [room+65532];
  st.global.u32 [%a], %r;
  ret;
})"};

int32_t stored_by(std::string_view entry, const Grid& grid) {
  const Gpu gpu;
  const std::shared_ptr<std::byte> memory = allocate(gpu, 4);
  std::byte* address = memory.get();
  void* parameter = static_cast<void*>(&address);
  load_modules({&kStores, 1})[0]->launch(gpu, entry, grid, &parameter);
  int32_t value = 0;
  Downloads downloads(gpu);
  downloads.add(&value, address, 4);
  downloads.finish();
  return value;
}

TEST(Modules, HaveAllTheirEntries) {
  EXPECT_EQ(stored_by("one", {}), 1);
  EXPECT_EQ(stored_by("two", {.shared_bytes = 64 << 10}), 2);
  EXPECT_THAT(error_of([] { stored_by("three", {}); }), HasSubstr("has no entry `three`"));
  EXPECT_THAT(error_of([] { stored_by("two", {.shared_bytes = 1 << 20}); }),
              HasSubstr("could not give the kernel `stores` 1048576 bytes of shared memory"));
}

TEST(Modules, AreCompiledOnceAndKeptUpToALimit) {
  const std::weak_ptr first = load_modules({&kStores, 1})[0];
  EXPECT_EQ(load_modules({&kStores, 1})[0], first.lock());
  if (!test::is_emulated()) return;  // A real driver would take minutes for the rest.
  const Kernel other = {"other", kStores.code + "\n"};
  const Modules in_use = load_modules({&other, 1});
  std::vector<Kernel> many;
  for (int i = 0; i < 4096; ++i) {
    many.push_back({"", fmt::format(".version 7.8\n.target sm_80\n.address_size 64\n// {}\n", i)});
    if (i % 256 == 255) load_modules(std::exchange(many, {}));
  }
  EXPECT_TRUE(first.expired());
  EXPECT_EQ(load_modules({&other, 1}), in_use);
  EXPECT_EQ(stored_by("one", {}), 1);
}

TEST(Context, OfTheCallerIsLeftAsItWas) {
  EXPECT_EQ(outcome(Executable(test::compile_for_gpu(kNegation))), "-1");
  CUcontext context = nullptr;
  EXPECT_EQ(DRIVER(cuCtxGetCurrent)(&context), CUDA_SUCCESS);
  EXPECT_EQ(context, nullptr);
}

TEST(Memory, ThatIsPinnedIsDoneWithWhenACopyReturns) {
  constexpr int64_t kBytes = 2 << 20;
  const Gpu gpu;
  void* pinned = nullptr;
  gpu.check(gpu->allocate_pinned(&pinned, kBytes, 0), "pin");
  const std::span host(static_cast<std::byte*>(pinned), kBytes);
  const std::shared_ptr<std::byte> memory = allocate(gpu, kBytes);
  std::ranges::fill(host, std::byte{1});
  upload(gpu, memory.get(), host.data(), kBytes);
  std::ranges::fill(host, std::byte{2});
  Downloads downloads(gpu);
  downloads.add(host.data(), memory.get(), kBytes);
  downloads.finish();
  EXPECT_EQ(host.back(), std::byte{1});
  EXPECT_EQ(DRIVER(cuMemFreeHost)(pinned), CUDA_SUCCESS);
}

TEST(Memory, StaysInThePoolAfterAWait) {
  const Gpu gpu;
  allocate(gpu, 1 << 20);
  gpu.wait();
  uint64_t reserved = 0;
  DRIVER(cuMemPoolGetAttribute)(reinterpret_cast<CUmemoryPool>(gpu.pool()),
                                CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved);
  EXPECT_GE(reserved, 1 << 20);
}

TEST(BadInput, PtxThatTheDriverRefuses) {
  Program program = test::compile_for_gpu(kNegation);
  const Executable good(program);
  std::string& code = program.kernels[0].code;
  code.replace(code.find(".target sm_80"), 13, ".target sm_990");
  EXPECT_THAT(outcome(Executable(program)),
              AllOf(HasSubstr("could not load the PTX of the kernel `"), HasSubstr("sm_990")));
  EXPECT_EQ(outcome(good), "-1");
}

TEST(BadInput, SeveralGpus) {
  Program program = test::compile_for_gpu(kNegation);
  const Executable single(program);
  const Tensor x = Tensor::zeros(DType::I32, {1});
  EXPECT_THAT(error_of([&] { single.run({&x, 1}, {}, {.run = runtime::Run{.partitions = 2}}); }),
              HasSubstr("for 2 devices, but Pliant cannot run one program on several GPUs"));
  program.steps.push_back({CustomCall{std::string(kExchangeTarget)}, "model.py:3"});
  EXPECT_THAT(outcome(Executable(program)), HasSubstr("has a collective at model.py:3"));
  EXPECT_EQ(outcome(single), "-1");
}

/// The driver starts only once in a process, so each of these tests has a new one.
class InANewProcess : public testing::Test {
 protected:
  InANewProcess() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static void expect_text(const std::function<std::string()>& action,
                          const testing::Matcher<const std::string&>& matcher) {
    EXPECT_EXIT(std::exit(std::fputs(action().c_str(), stderr) < 0), testing::ExitedWithCode(0),
                matcher);
  }

  /// A program for the GPU can still be made and held, and one for the CPU runs.
  static void expect_refusal(const std::string& text) {
    const auto on_both = [] {
      const Executable for_gpu(test::compile_for_gpu(kNegation));
      const Executable for_cpu(compiler::compile(ir::parse(kNegation), {.isa = host_isa()}));
      return outcome(for_gpu) + ", then " + outcome(for_cpu);
    };
    expect_text(on_both, AllOf(HasSubstr(text), testing::EndsWith(", then -1")));
  }

 private:
  ScopedVariable always_the_emulator_{"PLIANT_TEST_GPU", nullptr};
};

TEST_F(InANewProcess, WithNoDriver) {
  const ScopedVariable no_emulator("PLIANT_TEST_GPU", "real");
  if (dlmopen(LM_ID_NEWLM, "libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "there is one";
  expect_refusal("the device cuda needs an NVIDIA driver, but none was found: libcuda.so.1");
}

TEST_F(InANewProcess, WithNoDevice) {
  const ScopedVariable devices("PLIANT_EMULATOR_DEVICES", "0");
  expect_refusal("the device cuda needs a GPU, but the NVIDIA driver finds none");
}

TEST_F(InANewProcess, WithAnOldGpu) {
  const ScopedVariable capability("PLIANT_EMULATOR_CAPABILITY", "7.5");
  expect_refusal("has compute capability 7.5, but Pliant's code is for sm_80");
}

TEST_F(InANewProcess, WithAnOldDriver) {
  const ScopedVariable version("PLIANT_EMULATOR_VERSION", "11080");
  expect_refusal("the NVIDIA driver is for CUDA 11.8, but Pliant needs one for CUDA 12.0");
}

TEST_F(InANewProcess, WithTooLittleMemory) {
  const ScopedVariable memory("PLIANT_EMULATOR_MEMORY", "6000");
  const auto large_and_small = [] {
    const Executable negate(test::compile_for_gpu(kNegation));
    const std::string large = outcome(negate, 1000);
    return large + ", then " + outcome(negate, 700);
  };
  expect_text(
      large_and_small,
      AllOf(HasSubstr("has n=1000: cannot allocate 4000 bytes of the GPU's memory, of "
                      "which 2000 of 6000 are free"),
            HasSubstr("XLA_PYTHON_CLIENT_PREALLOCATE=false"), testing::EndsWith("then -1")));
}

TEST_F(InANewProcess, WithAKernelThatFaults) {
  const auto overrun_twice = [] {
    Program program = test::compile_for_gpu(kNegation);
    const Executable good(program);
    std::get<Launch>(program.steps[0].action).buffers[0].byte_offset = program.sizes.size();
    program.sizes.emplace_back(16);
    const std::string first = outcome(Executable(program));
    return first + ", then " + outcome(good);
  };
  expect_text(overrun_twice, AllOf(testing::StartsWith("a kernel has failed on the GPU"),
                                   HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS), then a kernel has")));
}

TEST_F(InANewProcess, ThatFreesAnArrayAsItExits) {
  const auto keep = [] {
    static Tensor kept;
    kept = device_for(DeviceKind::Cuda).to_device(Tensor::zeros(DType::I32, {1}));
    return std::string("kept");
  };
  expect_text(keep, "kept");
}

TEST(AfterAFork, TheChildGetsAnErrorAndTheParentGoesOn) {
  const Executable negate(test::compile_for_gpu(kNegation));
  Tensor inherited = device_for(DeviceKind::Cuda).to_device(Tensor::zeros(DType::I32, {1}));
  const pid_t child = fork();
  if (child == 0) {
    inherited.data = nullptr;
    _exit(outcome(negate).starts_with("the GPU cannot be used after a fork") ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(outcome(negate), "-1");
}

}  // namespace
}  // namespace pliant::runtime::cuda
