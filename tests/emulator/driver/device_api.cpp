// Initialisation, devices and contexts.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "driver/api.h"

namespace emulator {
namespace {

int attribute_of(const Settings& settings, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return settings.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return settings.capability % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return kMostThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return kLargestBlock[attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return kLargestGrid[attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X];
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return settings.most_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return settings.most_shared_bytes() +
             attribute_of(settings, CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
      return settings.capability >= 80 ? 1024 : 0;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
      return kRegistersPerBlock;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      return 1;
    case CU_DEVICE_ATTRIBUTE_ECC_ENABLED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
      return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
      return CU_COMPUTEMODE_DEFAULT;
    // The rest are those of an A100.
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return 108;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return 2048;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
      return 32;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return 40 << 20;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
      return 1'410'000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return 1'215'000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 5120;
    default:
      fail(CUDA_ERROR_INVALID_VALUE, "the device attribute {} is not emulated",
           fmt::underlying(attribute));
  }
}

CUcontext handle_of(Context* context) { return reinterpret_cast<CUcontext>(context); }

Context* context_of(Driver& driver, CUcontext handle) {
  for (Context& context : driver.contexts) {
    if (handle_of(&context) == handle) return &context;
  }
  fail(CUDA_ERROR_INVALID_CONTEXT, "{} is no context", fmt::ptr(handle));
}

void refuse_host_function() {
  if (Scheduler::is_in_host_function()) {
    fail(CUDA_ERROR_NOT_PERMITTED, "a host function may not call the driver");
  }
}

/// Of a function that has two versions, the library exports only the second.
void* find_own_symbol(const std::string& name) {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&find_own_symbol), &own);
  void* library = dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  void* symbol = dlsym(library, (name + "_v2").c_str());
  if (!symbol) symbol = dlsym(library, name.c_str());
  dlclose(library);
  return symbol;
}

}  // namespace

std::unique_lock<std::mutex> enter() {
  refuse_host_function();
  std::unique_lock hold(Driver::instance().lock);
  if (!Driver::instance().settings) fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  return hold;
}

extern "C" {

CUresult cuInit(unsigned flags) try {
  refuse_host_function();
  if (flags != 0) fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
  const std::scoped_lock hold(Driver::instance().lock);
  Driver::instance().initialize();
  return CUDA_SUCCESS;
} catch (...) {
  return report_exception();
}

CUresult cuDriverGetVersion(int* version) try {
  const char* pretended = std::getenv("PLIANT_EMULATOR_VERSION");
  checked(version) = pretended ? std::stoi(pretended) : CUDA_VERSION;
  return CUDA_SUCCESS;
} catch (...) {
  return report_exception();
}

CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) try {
  if (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "a default stream for each thread is not emulated");
  }
  const std::string wanted = &checked(name);
  checked(function) = wanted.starts_with("cu") ? find_own_symbol(wanted) : nullptr;
  if (status) {
    *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return CUDA_SUCCESS;
} catch (...) {
  return report_exception();
}

void cuEmulatorTakeCounters(EmulatorCounters* counters) {
  const std::scoped_lock hold(Driver::instance().lock);
  *counters = std::exchange(Driver::instance().counters, {});
}

CUresult cuDeviceGetCount(int* count) {
  return serve([&](Driver& driver) { checked(count) = driver.settings->devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return serve([&](Driver& driver) { checked(device) = driver.primary_context(ordinal).device; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return serve([&](Driver& driver) {
    driver.primary_context(device);
    std::snprintf(&checked(name), std::max(length, 0), "PTX emulator");
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return serve([&](Driver& driver) {
    driver.primary_context(device);
    checked(bytes) = driver.settings->memory_bytes;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return serve([&](Driver& driver) {
    driver.primary_context(device);
    checked(value) = attribute_of(*driver.settings, attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return serve([&](Driver& driver) {
    Context& context = driver.primary_context(device);
    checked(handle) = handle_of(&context);
    ++context.references;
    context.is_active = true;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return serve([&](Driver& driver) {
    Context& context = driver.primary_context(device);
    if (context.references == 0) fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--context.references == 0) driver.reset(context);
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return serve([&](Driver& driver) { driver.reset(driver.primary_context(device)); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  return serve([&](Driver& driver) {
    checked(is_active) = driver.primary_context(device).is_active;
    checked(flags) = 0;
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return serve([&](Driver& driver) {
    Context* context = handle ? context_of(driver, handle) : nullptr;
    if (!driver.context_stack().empty()) driver.context_stack().pop_back();
    if (context) driver.context_stack().push_back(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return serve([&](Driver& driver) {
    checked(handle) =
        driver.context_stack().empty() ? nullptr : handle_of(driver.context_stack().back());
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return serve(
      [&](Driver& driver) { driver.context_stack().push_back(context_of(driver, handle)); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return serve([&](Driver& driver) {
    if (driver.context_stack().empty()) {
      fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    }
    if (handle) *handle = handle_of(driver.context_stack().back());
    driver.context_stack().pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return serve([&](Driver& driver) { checked(device) = driver.current().device; });
}

CUresult cuCtxSynchronize() {
  return serve([](Driver& driver) { driver.wait(driver.current(), driver.current().all_work); });
}

}  // extern "C"
}  // namespace emulator
