#include "runtime/cuda/driver/api.h"

#include <dlfcn.h>

#include <string_view>

#include "support/error.h"

namespace pliant::runtime::cuda::api {
namespace {

void* find_function(void* library, const char* symbol) {
  void* function = dlsym(library, symbol);
  // Drivers before CUDA 12.8 have only the first version, which takes the same parameters.
  if (function == nullptr && std::string_view(symbol) == "cuEventElapsedTime_v2")
    function = dlsym(library, "cuEventElapsedTime");
  if (function == nullptr)
    fail(ErrorKind::Unsupported, "the NVIDIA driver, libcuda.so.1, has no function {}", symbol);
  return function;
}

void check_version(void* library) {
  int version = 0;
  reinterpret_cast<Result (*)(int*)>(find_function(library, "cuDriverGetVersion"))(&version);
  if (version >= kLeastVersion) return;
  fail(ErrorKind::Unsupported,
       "the NVIDIA driver is for CUDA {}.{}, but Pliant needs one for CUDA 12.0 or later, which "
       "is release 525 or later",
       version / 1000, version % 1000 / 10);
}

}  // namespace

Driver::Driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorKind::Unsupported, "the device cuda needs an NVIDIA driver, but none was found: {}",
         dlerror());
  }
  check_version(library);
#define PLIANT_FIND(name, symbol, ...) \
  name = reinterpret_cast<decltype(name)>(find_function(library, #symbol));
  PLIANT_CUDA_FUNCTIONS(PLIANT_FIND)
#undef PLIANT_FIND
}

std::string Driver::describe(Result result) const {
  const char *name = nullptr, *text = nullptr;
  error_text(result, &text);
  error_name(result, &name);
  if (name == nullptr || text == nullptr) return fmt::format("error {}", fmt::underlying(result));
  return fmt::format("{} ({})", text, name);
}

}  // namespace pliant::runtime::cuda::api
