// Devices, memory, modules, launches and counters, through the driver API.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/fixture.h"

namespace emulator::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using Driver = OnDevice;

constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;

int attribute(CUdevice_attribute name) {
  int value = 0;
  check(cuDeviceGetAttribute(&value, name, 0));
  return value;
}

size_t used_bytes() {
  size_t free = 0, total = 0;
  check(cuMemGetInfo(&free, &total));
  return total - free;
}

TEST_F(Driver, DescribesItsDevice) {
  EXPECT_EQ(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR), 8);
  EXPECT_EQ(attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z), 64);
  EXPECT_EQ(attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y), 65535);
  char name[4];
  check(cuDeviceGetName(name, sizeof name, 0));
  EXPECT_STREQ(name, "PTX");
  int value = 0;
  EXPECT_TRUE(fails(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_TCC_DRIVER, 0), kInvalid,
                    "not emulated"));
  EXPECT_EQ(cuDeviceGet(&value, 1), CUDA_ERROR_INVALID_DEVICE);
  EXPECT_EQ(cuDeviceGetCount(nullptr), kInvalid);
}

TEST_F(Driver, NamesErrors) {
  EXPECT_EQ(describe(CUDA_ERROR_NOT_READY), "CUDA_ERROR_NOT_READY: device not ready");
  const char* name = "";
  EXPECT_EQ(cuGetErrorName(static_cast<CUresult>(998), &name), kInvalid);
  EXPECT_EQ(name, nullptr);
}

TEST_F(Driver, FindsItsFunctionsByName) {
  const auto find = [](const char* name) {
    void* function = nullptr;
    check(cuGetProcAddress(name, &function, CUDA_VERSION, 0, nullptr));
    return function;
  };
  EXPECT_EQ(find("cuMemAlloc"), reinterpret_cast<void*>(&cuMemAlloc_v2));
  EXPECT_EQ(find("cuLaunchKernel"), reinterpret_cast<void*>(&cuLaunchKernel));
  EXPECT_EQ(find("cuGraphCreate"), nullptr);
  EXPECT_EQ(find("malloc"), nullptr);
}

TEST_F(Driver, FillsAndCopies) {
  const Array<uint32_t> from(4), to(4);
  check(cuMemsetD32(from.address, 0x01020304, 4));
  check(cuMemsetD16(from.address + 4, 0xabcd, 2));
  check(cuMemsetD8Async(from.address + 9, 0, 1, nullptr));
  check(cuMemcpy(to.address, from.address, 12));
  EXPECT_THAT(to.read(), ElementsAre(0x01020304, 0xabcdabcd, 0x01020004, 0xffffffff));
}

TEST_F(Driver, RefusesBadCopiesAndFreesAndGoesOn) {
  const Array<uint32_t> array(4);
  uint32_t host[5] = {};
  EXPECT_TRUE(fails(cuMemcpyDtoH(host, array.address, 20), kInvalid,
                    "20 bytes at offset 0 of an allocation of 16"));
  EXPECT_TRUE(fails(cuMemcpyHtoD(reinterpret_cast<CUdeviceptr>(host), host + 1, 4), kInvalid,
                    "host pointer"));
  EXPECT_TRUE(fails(cuMemcpyDtoH(reinterpret_cast<void*>(array.address), array.address + 4, 4),
                    kInvalid, "on a device"));
  EXPECT_TRUE(fails(cuMemcpyDtoD(array.address, array.address + 4, 8), kInvalid, "overlap"));
  EXPECT_TRUE(fails(cuMemsetD32(array.address + 2, 0, 1), kInvalid, "not a multiple of 4"));
  EXPECT_EQ(cuMemFree(array.address + 4), kInvalid);
  check(cuMemFree(array.address));
  EXPECT_TRUE(fails(cuMemFreeAsync(array.address, nullptr), kInvalid, "has been freed already"));
  check(cuCtxSynchronize());
}

TEST_F(Driver, MapsOnlyAWholeReservedRange) {
  size_t bytes = 0;
  check(cuMemGetAllocationGranularity(&bytes, nullptr, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr range = 0;
  check(cuMemCreate(&memory, 2 * bytes, nullptr, 0));
  check(cuMemAddressReserve(&range, 2 * bytes, 0, 0, 0));
  EXPECT_TRUE(fails(cuMemMap(range, bytes, 0, memory, 0), kInvalid, "not all of one"));
  check(cuMemMap(range, 2 * bytes, 0, memory, 0));
  check(cuMemsetD8(range, 1, 2 * bytes));
  int ordinal = -1;
  check(cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, range + 1));
  EXPECT_EQ(ordinal, 0);
  check(cuMemAddressFree(range, 2 * bytes));
  EXPECT_EQ(cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, range), kInvalid);
}

TEST_F(Driver, PinsHostMemory) {
  void* host = nullptr;
  CUdeviceptr address = 0;
  check(cuMemHostAlloc(&host, 64, CU_MEMHOSTALLOC_DEVICEMAP));
  check(cuMemHostGetDevicePointer(&address, host, 0));
  check(cuMemsetD8(address, 5, 64));
  EXPECT_EQ(static_cast<char*>(host)[63], 5);
  EXPECT_EQ(cuMemHostRegister(host, 8, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  EXPECT_EQ(cuMemHostUnregister(host), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  check(cuMemFreeHost(host));
  EXPECT_EQ(cuMemHostGetDevicePointer(&address, host, 0), kInvalid);
}

TEST_F(Driver, KnowsWhoseMemoryAnAddressIsIn) {
  const auto type_of = [](auto address) {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 99;
    void* value = &type;
    check(cuPointerGetAttributes(1, &attribute, &value, std::bit_cast<CUdeviceptr>(address)));
    return type;
  };
  float number = 0;
  const Array<float> array(2);
  EXPECT_EQ(type_of(array.address + 4), CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(type_of(&number), 0);
  check(cuMemHostRegister(&number, sizeof number, 0));
  EXPECT_EQ(type_of(&number), CU_MEMORYTYPE_HOST);
  check(cuMemHostUnregister(&number));
}

TEST_F(Driver, PoolsKeepMemoryUpToTheirThreshold) {
  CUmemPoolProps properties = {
      CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemoryPool pool = nullptr;
  check(cuMemPoolCreate(&pool, &properties));
  uint64_t value = 3000;
  check(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &value));
  for (int i = 0; i < 2; ++i) {
    CUdeviceptr address = 0;
    check(cuMemAllocFromPoolAsync(&address, 5000, pool, nullptr));
    check(cuMemFreeAsync(address, nullptr));
  }
  EXPECT_EQ(used_bytes(), 5000);
  check(cuCtxSynchronize());
  EXPECT_EQ(used_bytes(), 3000);
  check(cuMemPoolTrimTo(pool, 1000));
  EXPECT_EQ(used_bytes(), 1000);
  check(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &value));
  EXPECT_EQ(value, 5000);
  check(cuMemPoolDestroy(pool));
  EXPECT_EQ(used_bytes(), 0);
  EXPECT_EQ(cuMemPoolTrimTo(pool, 0), CUDA_ERROR_INVALID_HANDLE);
}

const std::string kCounting =
    module_with("red.global.add.u32 [count], 1;", ".visible .global .u32 count = 100;");

uint32_t read_word(CUdeviceptr address) {
  uint32_t word = 0;
  check(cuMemcpyDtoH(&word, address, sizeof word));
  return word;
}

TEST_F(Driver, LoadsAndUnloadsModules) {
  CUmodule module = load(kCounting);
  CUfunction function = kernel_of(module), missing = nullptr;
  EXPECT_TRUE(
      fails(cuModuleGetFunction(&missing, module, "other"), CUDA_ERROR_NOT_FOUND, "`other`"));
  CUdeviceptr count = 0;
  check(cuModuleGetGlobal(&count, nullptr, module, "count"));
  check(launch(function, {2, 3}, nullptr, nullptr));
  EXPECT_EQ(read_word(count), 106);
  check(launch(function, {}, nullptr, nullptr));
  check(cuModuleUnload(module));
  EXPECT_EQ(launch(function, {}, nullptr, nullptr), CUDA_ERROR_INVALID_HANDLE);
  check(cuCtxSynchronize());
}

TEST_F(Driver, LoadsALibraryWithoutAContext) {
  CUcontext context = nullptr;
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  check(cuCtxPopCurrent(&context));
  check(cuLibraryLoadData(&library, kCounting.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  EXPECT_EQ(cuLibraryGetKernel(&kernel, library, "other"), CUDA_ERROR_NOT_FOUND);
  check(cuLibraryGetKernel(&kernel, library, "test"));
  check(cuCtxPushCurrent(context));

  CUfunction function = nullptr;
  check(cuKernelGetFunction(&function, kernel));
  check(launch(function, {}, nullptr, nullptr));
  check(cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60000, kernel, 0));
  check(launch(reinterpret_cast<CUfunction>(kernel), {1, 1, 60000}, nullptr, nullptr));
  CUdeviceptr count = 0;
  check(cuLibraryGetGlobal(&count, nullptr, library, "count"));
  EXPECT_EQ(read_word(count), 102);
  check(cuLibraryUnload(library));
  EXPECT_EQ(cuKernelGetFunction(&function, kernel), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(Driver, KeepsTheLimitsOfABlock) {
  CUmodule module = load(module_with("",
                                     ".entry plain() { ret; } .entry small() .maxntid 64 { ret; } "
                                     ".entry fixed() .reqntid 96 { ret; }"));
  check(launch(kernel_of(module), {1, 1024}, nullptr, nullptr));
  EXPECT_TRUE(
      fails(launch(kernel_of(module), {1, 1025}, nullptr, nullptr), kInvalid, "larger than"));
  check(launch(kernel_of(module, "plain"), {1, 256}));
  EXPECT_TRUE(fails(launch(kernel_of(module, "plain"), {1, 257}),
                    CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "no `.maxntid`"));
  EXPECT_TRUE(fails(launch(kernel_of(module, "small"), {1, 65}), kInvalid, "may have 64 threads"));
  check(launch(kernel_of(module, "fixed"), {1, 96}));
  EXPECT_TRUE(fails(launch(kernel_of(module, "fixed"), {1, 32}), kInvalid, "requires a block"));
}

TEST_F(Driver, GivesMoreSharedMemoryOnlyWhenAsked) {
  CUfunction function = kernel_of(load(module_with(".shared .b8 v[1024]; st.shared.b8 [v], r0;")));
  int bytes = 0;
  check(cuFuncGetAttribute(&bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function));
  EXPECT_EQ(bytes, 1024);
  check(launch(function, {1, 1, 47 << 10}, nullptr, nullptr));
  EXPECT_TRUE(fails(launch(function, {1, 1, 48 << 10}, nullptr, nullptr), kInvalid,
                    "dynamic shared memory"));
  const int most = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) - bytes;
  EXPECT_EQ(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most + 1),
            kInvalid);
  check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most));
  check(launch(function, {1, 1, static_cast<unsigned>(most)}, nullptr, nullptr));
}

TEST_F(Driver, TakesParametersThatAreAlreadyPacked) {
  CUfunction function = kernel_of(load(module_with("", R"(
    .entry packed(.param .u8 value, .param .u64 .ptr .global .align 1 out) {
      .reg .b64 x<2>;
      ld.param.u8 x0, [value];
      ld.param.u64 x1, [out];
      st.global.b64 [x1], x0;
    })")),
                                  "packed");
  const Array<uint64_t> out(1);
  struct {
    uint8_t value;
    CUdeviceptr out;
  } parameters = {9, out.address};
  size_t size = sizeof parameters;
  void* options[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &parameters, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &size, CU_LAUNCH_PARAM_END};
  check(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, options));
  EXPECT_THAT(out.read(), Each(9));
  size = 9;
  EXPECT_TRUE(fails(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, options),
                    kInvalid, "has 16 bytes of parameters"));
}

TEST_F(Driver, CountsLaunchesAndWaits) {
  CUfunction function = kernel_of(load(kCounting));
  const Array<int> array(1);
  take_counters();
  for (int i = 0; i < 3; ++i) check(launch(function, {}, nullptr, nullptr));
  check(cuMemsetD8(array.address, 0, 4));
  EXPECT_THAT(take_counters(), testing::FieldsAre(3, 0, 0, 0, 0));
  array.read();
  check(cuCtxSynchronize());
  // Each thread runs the five instructions of `module_with`, its own, `ret` and the exit after
  // that.
  EXPECT_THAT(take_counters(), testing::FieldsAre(0, 2, 3, 3, 3 * 8));
}

TEST_F(Driver, CountsSectors) {
  const Array<float> in(4096);
  const auto sectors = [&](int stride, const std::string& access) {
    CUfunction function = kernel_of(
        load(module_with(fmt::format("mad.wide.s32 x0, tid, {}, in; {};", stride, access))));
    take_counters();
    check(launch(function, {1, 64}, in, in));
    check(cuCtxSynchronize());
    const EmulatorCounters counters = take_counters();
    return std::vector{counters.sectors_touched, counters.sectors_needed};
  };
  EXPECT_THAT(sectors(4, "ld.global.b32 r0, [x0]"), ElementsAre(8, 8));
  EXPECT_THAT(sectors(4, "st.b32 [x0+4], r0"), ElementsAre(10, 8));
  EXPECT_THAT(sectors(-4, "ld.global.b32 r0, [x0+252]"), ElementsAre(8, 8));
  EXPECT_THAT(sectors(0, "ld.global.b32 r0, [x0]"), ElementsAre(2, 2));
  EXPECT_THAT(sectors(128, "ld.global.b32 r0, [x0]"), ElementsAre(64, 8));
  EXPECT_THAT(sectors(16, "ld.global.v2.b64 {x1, x2}, [x0]"), ElementsAre(32, 32));
  EXPECT_THAT(sectors(0, ".local .b32 v; cvta.local.u64 x0, v; st.b32 [x0], r0"),
              ElementsAre(0, 0));
}

/// The driver reads its variables once, so each test runs in a process of its own.
template <class Test>
void with_variable(const char* name, const char* value, const Test& test) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    setenv(name, value, 1);
    test();
    std::exit(testing::Test::HasFailure());
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST(Variables, CanRemoveAllDevices) {
  with_variable("PLIANT_EMULATOR_DEVICES", "0", [] {
    EXPECT_EQ(cuInit(0), CUDA_ERROR_NO_DEVICE);
    int count = 0;
    EXPECT_EQ(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
  });
}

TEST(Variables, CanAddADeviceWithItsOwnMemoryAndFaults) {
  with_variable("PLIANT_EMULATOR_DEVICES", "2", [] {
    const ScopedContext first(0);
    const Array<int> array(std::vector{5});
    {
      const ScopedContext second(1);
      EXPECT_THAT(array.read(), Each(5));
      check(launch(kernel_of(load(module_with("ld.global.b32 r0, [in];"))), {}, array, array));
      EXPECT_TRUE(fails(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS,
                        "is on device 0, and not on device 1"));
    }
    EXPECT_THAT(array.read(), Each(5));
  });
}

std::string text_of(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

TEST(Variables, CanAskForATrace) {
  const std::filesystem::path folder = fmt::format("{}trace-{}", testing::TempDir(), getpid());
  with_variable("PLIANT_EMULATOR_TRACE", folder.c_str(), [&] {
    const ScopedContext context;
    const Array<float> in(128);
    // The lanes load every other word, so half of each sector is never used.
    const std::string ptx = module_with("mad.wide.s32 x0, tid, 8, in; ld.global.b32 r0, [x0];");
    check(launch(kernel_of(load(ptx)), {1, 64}, in, in));
    check(cuCtxSynchronize());

    const std::string module = fmt::format("{:016x}.ptx", std::hash<std::string>()(ptx));
    const auto line = 1 + std::ranges::count(ptx.substr(0, ptx.find("ld.global")), '\n');
    EXPECT_EQ(text_of(folder / module), ptx);
    EXPECT_EQ(text_of(folder / fmt::format("{}.jsonl", getpid())),
              fmt::format(R"({{"event": "load", "module": "{0}"}})"
                          "\n"
                          R"({{"event": "wait"}})"
                          "\n"
                          R"({{"event": "launch", "module": "{0}", "kernel": "test", )"
                          R"("grid": [1, 1, 1], "block": [64, 1, 1], "accesses": [{{"line": {1}, )"
                          R"("touched": 16, "needed": 8, "sectors": 16, "bytes": 256}}]}})"
                          "\n",
                          module, line));
    std::filesystem::remove_all(folder);
  });
}

TEST(Variables, CanMakeTheDeviceOld) {
  with_variable("PLIANT_EMULATOR_CAPABILITY", "7.5", [] {
    const ScopedContext context;
    EXPECT_EQ(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR), 5);
    CUmodule module = nullptr;
    EXPECT_TRUE(fails(cuModuleLoadData(&module, kCounting.c_str()), CUDA_ERROR_INVALID_PTX,
                      "the device is sm_75"));
  });
}

TEST(Variables, CanMakeMemoryScarce) {
  with_variable("PLIANT_EMULATOR_MEMORY", "1000", [] {
    const ScopedContext context;
    CUdeviceptr first = 0, second = 0;
    check(cuMemAllocAsync(&first, 600, nullptr));
    EXPECT_TRUE(fails(cuMemAllocAsync(&second, 600, nullptr), CUDA_ERROR_OUT_OF_MEMORY,
                      "400 of 1000 are free"));
    check(cuMemFreeAsync(first, nullptr));
    check(cuMemAlloc(&second, 1000));
    EXPECT_EQ(used_bytes(), 1000);
  });
}

TEST(Variables, CanShortenTheWatchdog) {
  with_variable("PLIANT_EMULATOR_WATCHDOG", "1000", [] {
    const ScopedContext context;
    check(launch(kernel_of(load(module_with("again: bra again;"))), {}, nullptr, nullptr));
    EXPECT_TRUE(fails(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_TIMEOUT, "after 1000 instructions"));
  });
}

TEST(Variables, MustBeNumbers) {
  with_variable("PLIANT_EMULATOR_MEMORY", "1GB",
                [] { EXPECT_TRUE(fails(cuInit(0), kInvalid, "PLIANT_EMULATOR_MEMORY is `1GB`")); });
}

}  // namespace
}  // namespace emulator::test
