// The further entry points that XLA's client for GPUs needs; see xla/run.py.
#include <cstdio>

#include "driver/api.h"

namespace emulator {
namespace {

/// What `cuMemAlloc` promises, and so what a reserved range has too.
constexpr size_t kGranularity = 256;

/// Virtual memory is emulated only as XLA uses it, with one mapping for all of a reserved range. So
/// the range gets its memory as it is reserved, and the handle of physical memory is just its size.
CUresult check_whole_range(CUdeviceptr address, size_t bytes) {
  return serve([&](Driver& driver) {
    const auto found = driver.leases.find(address);
    if (found == driver.leases.end() || found->second.bytes != bytes) {
      fail(CUDA_ERROR_INVALID_VALUE, "{} bytes at {:#x} are not all of one reserved range", bytes,
           address);
    }
  });
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return serve([&](Driver&) { checked(bytes) = kGranularity; });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp*,
                     unsigned long long) {
  return serve([&](Driver&) { checked(handle) = bytes; });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle) {
  return serve([](Driver&) {});
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment, CUdeviceptr,
                             unsigned long long) {
  return alignment > kGranularity ? CUDA_ERROR_INVALID_VALUE : cuMemAlloc(address, bytes);
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t) { return cuMemFree(address); }

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long) {
  return offset != 0 || handle < bytes ? CUDA_ERROR_INVALID_VALUE
                                       : check_whole_range(address, bytes);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) { return check_whole_range(address, bytes); }

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc*, size_t) {
  return check_whole_range(address, bytes);
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return serve([&](Driver& driver) {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
      fail(CUDA_ERROR_INVALID_VALUE, "the pointer attribute {} is not emulated",
           fmt::underlying(attribute));
    }
    const Allocation* allocation = driver.memory.find(address);
    if (!allocation) fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is in no allocation", address);
    checked(static_cast<int*>(value)) = std::max(allocation->device, 0);
  });
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  return serve([&](Driver& driver) {
    std::snprintf(&checked(text), std::max(length, 0), "0000:%02x:00.0",
                  driver.primary_context(device).device);
  });
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice, CUdevice) {
  return serve([&](Driver&) { checked(can_access) = 0; });
}

/// Streams have no priorities here, for which the driver gives a range of only 0.
CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return serve([&](Driver&) {
    for (int* priority : {least, greatest}) {
      if (priority) *priority = 0;
    }
  });
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return serve([&](Driver&) { checked(status) = CU_STREAM_CAPTURE_STATUS_NONE; });
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return cuModuleLoadData(module, image);
}

}  // extern "C"
}  // namespace emulator
