#include "runtime/cuda/driver/gpu.h"

#include <pthread.h>

#include <atomic>

#include "runtime/call_error.h"

namespace pliant::runtime::cuda {
namespace {

using api::Result;

constexpr int kLeastCapability = 8;

/// Whether this is the child of a process that had started the driver.
std::atomic<bool> is_forked = false;

void require(const api::Driver& driver, Result result, std::string_view action) {
  if (result == Result::Success) return;
  if (result == Result::OutOfMemory) {
    fail(ErrorKind::Memory, "the GPU has too little free memory to {}. {}", action,
         kAdviceOnMemory);
  }
  fail(ErrorKind::Unsupported, "the NVIDIA driver could not {}: {}", action,
       driver.describe(result));
}

void start(const api::Driver& driver) {
  const Result result = driver.init(0);
  if (result == Result::NoDevice) {
    fail(ErrorKind::Unsupported,
         "the device cuda needs a GPU, but the NVIDIA driver finds none, or CUDA_VISIBLE_DEVICES "
         "hides them all: {}",
         driver.describe(result));
  }
  require(driver, result,
          result == Result::NotInitialized ? "start, which it never can after a fork" : "start");
  static const int handler = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  internal_check(handler == 0, "cannot watch for forks");
}

void check_fitness(const api::Driver& driver, int device) {
  const auto attribute = [&](api::DeviceAttribute which) {
    int value = 0;
    require(driver, driver.device_attribute(&value, which, device), "describe the GPU");
    return value;
  };
  std::array<char, 256> name{};
  require(driver, driver.device_name(name.data(), name.size() - 1, device), "name the GPU");
  if (const int major = attribute(api::DeviceAttribute::CapabilityMajor);
      major < kLeastCapability) {
    fail(ErrorKind::Unsupported,
         "the GPU ({}) has compute capability {}.{}, but Pliant's code is for sm_80 and needs 8.0 "
         "or later",
         name.data(), major, attribute(api::DeviceAttribute::CapabilityMinor));
  }
  if (attribute(api::DeviceAttribute::HasPools) == 0) {
    fail(ErrorKind::Unsupported, "the GPU ({}) has no stream-ordered allocator, which Pliant needs",
         name.data());
  }
}

}  // namespace

Gpu::Shared::Shared() {
  start(driver);
  int device = 0;
  require(driver, driver.get_device(&device, 0), "find a GPU");
  check_fitness(driver, device);
  require(driver, driver.retain_primary_context(&context, device), "make a context");
  require(driver, driver.push_context(context), "enter its context");
  const api::PoolProperties properties{.device = device};
  // A pool would otherwise give its free memory back at each wait, and map it again for each call.
  uint64_t kept_bytes = UINT64_MAX;
  Result result = driver.create_stream(&stream, api::kStreamNonBlocking);
  if (result == Result::Success) result = driver.create_pool(&pool, &properties);
  if (result == Result::Success)
    result = driver.set_pool_attribute(pool, api::PoolAttribute::ReleaseThreshold, &kept_bytes);
  api::Context left = nullptr;
  driver.pop_context(&left);
  require(driver, result, "make a stream and a memory pool");
}

const Gpu::Shared& Gpu::shared() {
  if (is_forked.load(std::memory_order_relaxed)) {
    fail(ErrorKind::Unsupported,
         "the GPU cannot be used after a fork from a process that has used it: start the process "
         "afresh, as multiprocessing's method \"spawn\" does");
  }
  // It is never destroyed, since arrays may be freed while the process exits.
  static const Shared* const instance = new Shared();
  return *instance;
}

Gpu::Gpu() : shared_(shared()) {
  check(shared_.driver.push_context(shared_.context), "enter its context");
}

Gpu::~Gpu() {
  api::Context left = nullptr;
  shared_.driver.pop_context(&left);
}

void Gpu::fail_to(std::string_view action, Result result) const {
  const std::string cause = shared_.driver.describe(result);
  if (is_fault(result)) {
    throw CallError(fmt::format(
        "a kernel has failed on the GPU, and the driver refuses all further work until the "
        "process is started again: {}",
        cause));
  }
  if (result == Result::OutOfMemory) require(shared_.driver, result, action);
  throw CallError(fmt::format("the GPU could not {}: {}", action, cause), ErrorKind::Unsupported);
}

}  // namespace pliant::runtime::cuda
