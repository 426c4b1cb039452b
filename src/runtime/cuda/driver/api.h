#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

/// The part of NVIDIA's driver API that Pliant uses. It is declared here and found with `dlopen`,
/// so that the runtime builds without CUDA's headers and starts without a driver.
/// tests/cuda/api_test.cpp holds each declaration against cuda.h.
namespace pliant::runtime::cuda::api {

/// 12.0, the first with `cuLibraryLoadData`.
inline constexpr int kLeastVersion = 12'000;

enum class Result : int {
  Success = 0,
  OutOfMemory = 2,
  NotInitialized = 3,
  NoDevice = 100,
  NotReady = 600,
};

/// Whether it is the error of a kernel that has gone wrong, from a stray address to a trap. The
/// driver then gives the same one for all later work in the process.
inline bool is_fault(Result result) {
  const int code = static_cast<int>(result);
  return code == 700 || code == 702 || code == 710 || (code >= 714 && code <= 719);
}

enum class DeviceAttribute : int { CapabilityMajor = 75, CapabilityMinor = 76, HasPools = 115 };
enum class FunctionAttribute : int { MostDynamicSharedBytes = 8 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };
enum class LibraryOption : int {};
enum class PointerAttribute : int { MemoryType = 2 };
enum class PoolAttribute : int { ReleaseThreshold = 4, Reserved = 5, Used = 7, PeakUsed = 8 };

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventWithoutTiming = 2;

using Context = struct OpaqueContext*;
using Event = struct OpaqueEvent*;
using Function = struct OpaqueFunction*;
using Kernel = struct OpaqueKernel*;
using Library = struct OpaqueLibrary*;
using Pool = struct OpaquePool*;
using Stream = struct OpaqueStream*;

/// Those of a pool of ordinary memory on one device.
struct PoolProperties {
  int allocation_type = 1;
  int handle_types = 0;
  int location_type = 1;
  int device = 0;
  std::array<uint64_t, 9> unused{};
};

/// Pliant's name for each function, the driver's, and the parameters. An address on the device is a
/// pointer here, where cuda.h has an integer of the same width.
#define PLIANT_CUDA_FUNCTIONS(F)                                                                  \
  F(init, cuInit, unsigned)                                                                       \
  F(error_name, cuGetErrorName, Result, const char**)                                             \
  F(error_text, cuGetErrorString, Result, const char**)                                           \
  F(get_device, cuDeviceGet, int*, int)                                                           \
  F(device_name, cuDeviceGetName, char*, int, int)                                                \
  F(device_attribute, cuDeviceGetAttribute, int*, DeviceAttribute, int)                           \
  F(retain_primary_context, cuDevicePrimaryCtxRetain, Context*, int)                              \
  F(push_context, cuCtxPushCurrent_v2, Context)                                                   \
  F(pop_context, cuCtxPopCurrent_v2, Context*)                                                    \
  F(wait_for_context, cuCtxSynchronize, void)                                                     \
  F(create_stream, cuStreamCreate, Stream*, unsigned)                                             \
  F(wait_for_stream, cuStreamSynchronize, Stream)                                                 \
  F(hold_back_stream, cuStreamWaitEvent, Stream, Event, unsigned)                                 \
  F(create_event, cuEventCreate, Event*, unsigned)                                                \
  F(destroy_event, cuEventDestroy_v2, Event)                                                      \
  F(record_event, cuEventRecord, Event, Stream)                                                   \
  F(query_event, cuEventQuery, Event)                                                             \
  F(wait_for_event, cuEventSynchronize, Event)                                                    \
  F(milliseconds_between, cuEventElapsedTime_v2, float*, Event, Event)                            \
  F(memory_info, cuMemGetInfo_v2, size_t*, size_t*)                                               \
  F(create_pool, cuMemPoolCreate, Pool*, const PoolProperties*)                                   \
  F(pool_attribute, cuMemPoolGetAttribute, Pool, PoolAttribute, void*)                            \
  F(set_pool_attribute, cuMemPoolSetAttribute, Pool, PoolAttribute, void*)                        \
  F(trim_pool, cuMemPoolTrimTo, Pool, size_t)                                                     \
  F(allocate, cuMemAllocFromPoolAsync, std::byte**, size_t, Pool, Stream)                         \
  F(free, cuMemFreeAsync, std::byte*, Stream)                                                     \
  F(allocate_pinned, cuMemHostAlloc, void**, size_t, unsigned)                                    \
  F(pointer_attributes, cuPointerGetAttributes, unsigned, PointerAttribute*, void**,              \
    const std::byte*)                                                                             \
  F(copy_to_device, cuMemcpyHtoDAsync_v2, std::byte*, const void*, size_t, Stream)                \
  F(copy_to_host, cuMemcpyDtoHAsync_v2, void*, const std::byte*, size_t, Stream)                  \
  F(copy_on_device, cuMemcpyDtoDAsync_v2, std::byte*, const std::byte*, size_t, Stream)           \
  F(fill, cuMemsetD8Async, std::byte*, unsigned char, size_t, Stream)                             \
  F(load_library, cuLibraryLoadData, Library*, const void*, JitOption*, void**, unsigned,         \
    LibraryOption*, void**, unsigned)                                                             \
  F(unload_library, cuLibraryUnload, Library)                                                     \
  F(get_kernel, cuLibraryGetKernel, Kernel*, Library, const char*)                                \
  F(get_function, cuKernelGetFunction, Function*, Kernel)                                         \
  F(function_attribute, cuFuncGetAttribute, int*, FunctionAttribute, Function)                    \
  F(set_function_attribute, cuFuncSetAttribute, Function, FunctionAttribute, int)                 \
  F(launch, cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, Stream, void**, void**)

struct Driver {
  /// Opens libcuda.so.1 for good. Throws a UserError if it is missing or too old.
  Driver();

  /// "out of memory (CUDA_ERROR_OUT_OF_MEMORY)"
  std::string describe(Result result) const;

  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PLIANT_DECLARE(name, symbol, ...) Result (*name)(__VA_ARGS__) = nullptr;
  PLIANT_CUDA_FUNCTIONS(PLIANT_DECLARE)
#undef PLIANT_DECLARE
};

}  // namespace pliant::runtime::cuda::api
