// Holds the runtime's own declarations of the driver API against NVIDIA's cuda.h.

#include "runtime/cuda/driver/api.h"

#include <cuda.h>
#include <gtest/gtest.h>

#include <bit>
#include <type_traits>

namespace pliant::runtime::cuda::api {
namespace {

/// The type of cuda.h that one of Pliant's stands for.
template <class Ours>
struct Theirs : std::type_identity<Ours> {};
template <class Ours>
struct Theirs<Ours*> : std::add_pointer<typename Theirs<Ours>::type> {};
template <class Ours>
struct Theirs<const Ours> : std::add_const<typename Theirs<Ours>::type> {};
template <class... Parameters>
struct Theirs<Result(Parameters...)>
    : std::type_identity<CUresult(typename Theirs<Parameters>::type...)> {};

#define STANDS_FOR(ours, theirs)                 \
  static_assert(sizeof(ours) == sizeof(theirs)); \
  template <>                                    \
  struct Theirs<ours> : std::type_identity<theirs> {}

// NOLINTBEGIN(bugprone-sizeof-expression)
STANDS_FOR(std::byte*, CUdeviceptr);
STANDS_FOR(const std::byte*, CUdeviceptr);
STANDS_FOR(Result, CUresult);
STANDS_FOR(DeviceAttribute, CUdevice_attribute);
STANDS_FOR(FunctionAttribute, CUfunction_attribute);
STANDS_FOR(JitOption, CUjit_option);
STANDS_FOR(LibraryOption, CUlibraryOption);
STANDS_FOR(PointerAttribute, CUpointer_attribute);
STANDS_FOR(PoolAttribute, CUmemPool_attribute);
STANDS_FOR(PoolProperties, CUmemPoolProps);
STANDS_FOR(Context, CUcontext);
STANDS_FOR(Event, CUevent);
STANDS_FOR(Function, CUfunction);
STANDS_FOR(Kernel, CUkernel);
STANDS_FOR(Library, CUlibrary);
STANDS_FOR(Pool, CUmemoryPool);
STANDS_FOR(Stream, CUstream);
// NOLINTEND(bugprone-sizeof-expression)

#define TEXT_OF(expanded) #expanded

TEST(DriverApi, FunctionsHaveTheTypesAndNamesOfTheHeader) {
  // The header turns an old name into that of the latest version with a macro. Looking up such a
  // name would find an older function, with other parameters.
#define CHECK(name, symbol, ...)                                                                 \
  EXPECT_TRUE((std::is_same_v<Theirs<Result(__VA_ARGS__)>::type, decltype(symbol)>)) << #symbol; \
  EXPECT_STREQ(#symbol, TEXT_OF(symbol));
  PLIANT_CUDA_FUNCTIONS(CHECK)
}

#define EXPECT_SAME(ours, theirs) EXPECT_EQ(static_cast<int>(ours), static_cast<int>(theirs))

TEST(DriverApi, ConstantsHaveTheValuesOfTheHeader) {
  EXPECT_SAME(Result::Success, CUDA_SUCCESS);
  EXPECT_SAME(Result::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_SAME(Result::NotInitialized, CUDA_ERROR_NOT_INITIALIZED);
  EXPECT_SAME(Result::NoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_SAME(Result::NotReady, CUDA_ERROR_NOT_READY);
  EXPECT_SAME(DeviceAttribute::CapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_SAME(DeviceAttribute::CapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_SAME(DeviceAttribute::HasPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  EXPECT_SAME(FunctionAttribute::MostDynamicSharedBytes,
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_SAME(JitOption::ErrorLog, CU_JIT_ERROR_LOG_BUFFER);
  EXPECT_SAME(JitOption::ErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  EXPECT_SAME(PointerAttribute::MemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
  EXPECT_SAME(PoolAttribute::ReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  EXPECT_SAME(PoolAttribute::Reserved, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  EXPECT_SAME(PoolAttribute::Used, CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
  EXPECT_SAME(PoolAttribute::PeakUsed, CU_MEMPOOL_ATTR_USED_MEM_HIGH);
  EXPECT_SAME(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
  EXPECT_SAME(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);
}

TEST(DriverApi, KnowsTheFaultsOfKernels) {
  for (const CUresult fault :
       {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_LAUNCH_TIMEOUT, CUDA_ERROR_ASSERT,
        CUDA_ERROR_HARDWARE_STACK_ERROR, CUDA_ERROR_ILLEGAL_INSTRUCTION,
        CUDA_ERROR_MISALIGNED_ADDRESS, CUDA_ERROR_INVALID_ADDRESS_SPACE, CUDA_ERROR_INVALID_PC,
        CUDA_ERROR_LAUNCH_FAILED}) {
    EXPECT_TRUE(is_fault(static_cast<Result>(fault))) << fault;
  }
  EXPECT_FALSE(is_fault(static_cast<Result>(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)));
}

TEST(DriverApi, PoolPropertiesAreLaidOutAsInTheHeader) {
  const auto theirs = std::bit_cast<CUmemPoolProps>(PoolProperties{.device = 5});
  EXPECT_EQ(theirs.allocType, CU_MEM_ALLOCATION_TYPE_PINNED);
  EXPECT_EQ(theirs.handleTypes, CU_MEM_HANDLE_TYPE_NONE);
  EXPECT_EQ(theirs.location.type, CU_MEM_LOCATION_TYPE_DEVICE);
  EXPECT_EQ(theirs.location.id, 5);
  EXPECT_EQ(theirs.maxSize, 0);
}

}  // namespace
}  // namespace pliant::runtime::cuda::api
