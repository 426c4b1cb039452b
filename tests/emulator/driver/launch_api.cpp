// The launch of a kernel.
#include <fmt/ranges.h>

#include <cstring>

#include "driver/api.h"
#include "driver/modules.h"
#include "machine/launch.h"

namespace emulator {
namespace {

/// The handle may also be that of a library's kernel.
const Function& function_to_launch(Driver& driver, CUfunction handle) {
  auto* kernel = reinterpret_cast<CUkernel>(handle);
  if (driver.library_kernels.contains(kernel)) {
    handle = function_of(driver, kernel, driver.current());
  }
  const Function& function = driver.functions[handle];
  if (function.context != &driver.current()) {
    fail(CUDA_ERROR_INVALID_HANDLE, "the function belongs to another context");
  }
  return function;
}

void check_shape(const Kernel& kernel, const char* what, Dim3 shape, const int (&largest)[3]) {
  for (int axis = 0; axis < 3; ++axis) {
    if (shape[axis] > 0 && shape[axis] <= largest[axis]) continue;
    fail(CUDA_ERROR_INVALID_VALUE, "kernel `{}`: the {} ({}) is {}", kernel.name, what,
         fmt::join(shape, ", "),
         shape[axis] == 0 ? "empty" : fmt::format("larger than ({})", fmt::join(largest, ", ")));
  }
}

void check_limits(const Launch& launch, const Function& function) {
  const Kernel& kernel = *launch.kernel;
  check_shape(kernel, "grid", launch.grid_shape, kLargestGrid);
  check_shape(kernel, "block", launch.block_shape, kLargestBlock);
  if (kernel.required_block && launch.block_shape != *kernel.required_block) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel `{}` requires a block of ({})", kernel.name,
         fmt::join(*kernel.required_block, ", "));
  }
  if (const uint64_t threads = volume(launch.block_shape); threads > most_threads(kernel)) {
    if (!kernel.largest_block && threads <= kMostThreads) {
      fail(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
           "kernel `{}` has no `.maxntid`, so it may need too many registers for {} threads",
           kernel.name, threads);
    }
    fail(CUDA_ERROR_INVALID_VALUE, "kernel `{}` may have {} threads in a block, and not {}",
         kernel.name, most_threads(kernel), threads);
  }
  if (launch.dynamic_shared_bytes > function.most_dynamic_shared_bytes) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "kernel `{}` may have {} bytes of dynamic shared memory, and not {}", kernel.name,
         function.most_dynamic_shared_bytes, launch.dynamic_shared_bytes);
  }
}

/// Reads the list of options in which a caller hands over parameters that it has packed itself.
std::vector<std::byte> read_packed(const Kernel& kernel, void** options) {
  const std::byte* buffer = nullptr;
  const size_t* size = nullptr;
  for (; options[0] != CU_LAUNCH_PARAM_END; options += 2) {
    if (options[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const std::byte*>(options[1]);
    } else if (options[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = static_cast<const size_t*>(options[1]);
    } else {
      fail(CUDA_ERROR_INVALID_VALUE, "{} is no option of a launch", options[0]);
    }
  }
  if (checked(size) != kernel.parameters.size()) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel `{}` has {} bytes of parameters, and not {}",
         kernel.name, kernel.parameters.size(), *size);
  }
  return *size == 0 ? std::vector<std::byte>() : std::vector(&checked(buffer), buffer + *size);
}

std::vector<std::byte> pack(const Kernel& kernel, void** arguments) {
  std::vector<std::byte> packed(kernel.parameters.size(), kPoison);
  for (const Layout::Variable& parameter : kernel.parameters.variables()) {
    const auto* value = static_cast<const std::byte*>(checked(arguments));
    std::memcpy(&packed[parameter.offset], &checked(value), parameter.size);
    ++arguments;
  }
  return packed;
}

}  // namespace

extern "C" CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream_handle,
                                   void** arguments, void** options) {
  return serve([&](Driver& driver) {
    Stream& stream = driver.stream(stream_handle);
    const Function& function = function_to_launch(driver, handle);
    const Kernel& kernel = *function.kernel;
    if (arguments && options) fail(CUDA_ERROR_INVALID_VALUE, "the parameters are given twice");
    Launch launch{.kernel = function.kernel,
                  .device = stream.context->device,
                  .grid_shape = {grid_x, grid_y, grid_z},
                  .block_shape = {block_x, block_y, block_z},
                  .dynamic_shared_bytes = shared_bytes,
                  .parameters = options ? read_packed(kernel, options) : pack(kernel, arguments),
                  .watchdog = driver.settings->watchdog};
    check_limits(launch, function);
    ++driver.counters.launches;
    auto work = [&driver, launch = std::move(launch),
                 syntax = function.syntax](Footprint* footprint) {
      Traffic traffic;
      run(launch, driver.memory, driver.counters, footprint, driver.trace ? &traffic : nullptr);
      if (driver.trace) driver.trace->add_launch(*syntax, launch, traffic);
    };
    driver.submit(stream, {fmt::format("kernel `{}`", kernel.name), std::move(work)});
  });
}

}  // namespace emulator
