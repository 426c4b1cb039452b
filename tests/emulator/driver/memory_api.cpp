// Device memory, its pools, and pinned host memory.
#include <cstdlib>
#include <cstring>

#include "driver/api.h"

namespace emulator {
namespace {

using Kind = Lease::Kind;

uint64_t free_bytes(const Driver& driver, const Context& context) {
  return driver.settings->memory_bytes - context.reserved_bytes;
}

/// Takes memory from a pool at once, although its bytes may come later.
CUdeviceptr lease(Driver& driver, Kind kind, const std::shared_ptr<Pool>& pool, uint64_t bytes) {
  Context& context = *pool->context;
  const auto fits = [&] {
    return bytes <= pool->reserved - pool->used + free_bytes(driver, context);
  };
  for (const auto& [handle, other] : driver.pools) {
    if (!fits() && other->context == &context) other->trim(0);
  }
  if (!fits()) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes were asked for, and {} of {} are free", bytes,
         free_bytes(driver, context), driver.settings->memory_bytes);
  }
  pool->used += bytes;
  pool->most_used = std::max(pool->most_used, pool->used);
  const uint64_t before = std::exchange(pool->reserved, std::max(pool->reserved, pool->used));
  context.reserved_bytes += pool->reserved - before;
  const CUdeviceptr address = driver.memory.reserve(bytes, context.device);
  driver.leases[address] = {kind, &context, bytes, pool};
  return address;
}

Lease end_lease(Driver& driver, CUdeviceptr address, std::initializer_list<Kind> kinds,
                CUresult refusal = CUDA_ERROR_INVALID_VALUE) {
  const auto found = driver.leases.find(address);
  if (found == driver.leases.end() || std::ranges::count(kinds, found->second.kind) == 0) {
    fail(refusal, "{:#x} starts no allocation of this kind, or has been freed already", address);
  }
  Lease ended = std::move(driver.leases.extract(found).mapped());
  if (ended.pool) {
    ended.pool->used -= ended.bytes;
    if (!ended.pool->keeps_memory) ended.pool->trim(0);
  }
  return ended;
}

/// Frees memory without a stream. That first waits for the device, unless a stream allocated it.
void free_now(Driver& driver, CUdeviceptr address, std::initializer_list<Kind> kinds,
              CUresult refusal = CUDA_ERROR_INVALID_VALUE) {
  Context& context = driver.current();
  if (address == 0) return;
  const auto found = driver.leases.find(address);
  if (found != driver.leases.end() && found->second.kind != Kind::StreamOrdered) {
    driver.wait(context, context.all_work);
  }
  end_lease(driver, address, kinds, refusal);
  driver.memory.release(address);
}

/// To other streams, an allocation or a free is like a write to all the bytes.
Work change_of_lifetime(const char* name, void (Memory::*change)(uint64_t), Memory& memory,
                        CUdeviceptr address, uint64_t bytes) {
  return {name, [=, &memory](Footprint* footprint) {
            (memory.*change)(address);
            if (footprint) *footprint = {{address, address + bytes, true}};
          }};
}

CUdeviceptr allocate_in_order(Driver& driver, Stream& stream, CUmemoryPool pool, uint64_t bytes) {
  if (bytes == 0) return 0;
  const CUdeviceptr address = lease(driver, Kind::StreamOrdered, driver.pools.share(pool), bytes);
  driver.submit(
      stream, change_of_lifetime("an allocation", &Memory::commit, driver.memory, address, bytes));
  return address;
}

void pin(Driver& driver, Kind kind, void* host, uint64_t bytes,
         std::shared_ptr<void> storage = nullptr) {
  driver.leases[reinterpret_cast<CUdeviceptr>(host)] = {kind, &driver.current(), bytes, nullptr,
                                                        std::move(storage)};
  driver.memory.pin(host, bytes);
}

uint64_t& attribute_of(Pool& pool, CUmemPool_attribute attribute) {
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return pool.release_threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
      return pool.reserved;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      return pool.used;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      return pool.most_used;
    default:
      fail(CUDA_ERROR_INVALID_VALUE, "the pool attribute {} is not emulated",
           fmt::underlying(attribute));
  }
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return serve([&](Driver& driver) {
    checked(free) = free_bytes(driver, driver.current());
    checked(total) = driver.settings->memory_bytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return serve([&](Driver& driver) {
    CUdeviceptr& result = checked(address);
    if (bytes == 0) fail(CUDA_ERROR_INVALID_VALUE, "an allocation needs at least one byte");
    result = lease(driver, Kind::Device, driver.current().direct_pool, bytes);
    driver.memory.commit(result);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return serve(
      [&](Driver& driver) { free_now(driver, address, {Kind::Device, Kind::StreamOrdered}); });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  return serve([&](Driver& driver) {
    CUdeviceptr& result = checked(address);
    result = allocate_in_order(driver, driver.stream(stream), driver.current().default_pool, bytes);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
  return serve([&](Driver& driver) {
    CUdeviceptr& result = checked(address);
    result = allocate_in_order(driver, driver.stream(stream), pool, bytes);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return serve([&](Driver& driver) {
    Stream& stream = driver.stream(handle);
    if (address == 0) return;
    const uint64_t bytes = end_lease(driver, address, {Kind::Device, Kind::StreamOrdered}).bytes;
    driver.submit(stream,
                  change_of_lifetime("a free", &Memory::release, driver.memory, address, bytes));
  });
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return serve(
      [&](Driver& driver) { checked(pool) = driver.primary_context(device).default_pool; });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return serve([&](Driver& driver) {
    const CUmemPoolProps& wanted = checked(properties);
    if (wanted.allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
        wanted.location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        wanted.handleTypes != CU_MEM_HANDLE_TYPE_NONE || wanted.maxSize != 0) {
      fail(CUDA_ERROR_INVALID_VALUE,
           "only a pool of pinned device memory is emulated, with no limit and no sharing");
    }
    checked(pool) = driver.pools.add({&driver.primary_context(wanted.location.id)});
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  return serve([&](Driver& driver) {
    Pool& pool = driver.pools[handle];
    if (handle == pool.context->default_pool) {
      fail(CUDA_ERROR_INVALID_VALUE, "a default pool cannot be destroyed");
    }
    pool.keeps_memory = false;
    pool.trim(0);
    driver.pools.destroy(handle);
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept_bytes) {
  return serve([&](Driver& driver) { driver.pools[pool].trim(kept_bytes); });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return serve([&](Driver& driver) {
    checked(static_cast<uint64_t*>(value)) = attribute_of(driver.pools[pool], attribute);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return serve([&](Driver& driver) {
    uint64_t& field = attribute_of(driver.pools[pool], attribute);
    const uint64_t wanted = checked(static_cast<uint64_t*>(value));
    if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD &&
        (attribute != CU_MEMPOOL_ATTR_USED_MEM_HIGH || wanted != 0)) {
      fail(CUDA_ERROR_INVALID_VALUE, "the pool attribute {} cannot be set to {}",
           fmt::underlying(attribute), wanted);
    }
    field = wanted;
  });
}

CUresult cuMemHostAlloc(void** host, size_t bytes, unsigned) {
  return serve([&](Driver& driver) {
    driver.current();
    checked(host) = nullptr;
    if (bytes == 0) return;
    constexpr size_t kPageBytes = 4096;
    void* data = nullptr;
    if (posix_memalign(&data, kPageBytes, bytes) != 0) throw std::bad_alloc();
    pin(driver, Kind::Pinned, data, bytes, {data, std::free});
    *host = std::memset(data, std::to_integer<int>(kPoison), bytes);
  });
}

CUresult cuMemAllocHost(void** host, size_t bytes) { return cuMemHostAlloc(host, bytes, 0); }

CUresult cuMemFreeHost(void* host) {
  return serve([&](Driver& driver) {
    free_now(driver, reinterpret_cast<CUdeviceptr>(host), {Kind::Pinned});
  });
}

CUresult cuMemHostRegister(void* host, size_t bytes, unsigned) {
  return serve([&](Driver& driver) {
    const auto start = reinterpret_cast<CUdeviceptr>(host);
    if (start == 0 || bytes == 0) fail(CUDA_ERROR_INVALID_VALUE, "there is no memory to register");
    const auto next = driver.leases.lower_bound(start);
    if (driver.memory.find(start) || (next != driver.leases.end() && next->first - start < bytes)) {
      fail(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "{} bytes at {:#x}", bytes, start);
    }
    pin(driver, Kind::Registered, host, bytes);
  });
}

CUresult cuMemHostUnregister(void* host) {
  return serve([&](Driver& driver) {
    free_now(driver, reinterpret_cast<CUdeviceptr>(host), {Kind::Registered},
             CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned) {
  return serve([&](Driver& driver) {
    driver.current();
    const auto same = reinterpret_cast<CUdeviceptr>(host);
    const Allocation* allocation = driver.memory.find(same);
    if (!allocation || allocation->device != Allocation::kHost) {
      fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is not in pinned memory", same);
    }
    checked(address) = same;
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  return serve([&](Driver& driver) {
    // An address that the driver does not know is no error, and has zeros for its attributes.
    const Allocation* allocation = driver.memory.find(address);
    const bool is_on_host = allocation && allocation->device == Allocation::kHost;
    for (unsigned i = 0; i < count; ++i) {
      if (attributes[i] != CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
        fail(CUDA_ERROR_INVALID_VALUE, "the pointer attribute {} is not emulated",
             fmt::underlying(attributes[i]));
      }
      checked(static_cast<unsigned*>(values[i])) = !allocation  ? 0
                                                   : is_on_host ? CU_MEMORYTYPE_HOST
                                                                : CU_MEMORYTYPE_DEVICE;
    }
  });
}

}  // extern "C"
}  // namespace emulator
