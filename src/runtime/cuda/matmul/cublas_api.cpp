#include "runtime/cuda/matmul/cublas_api.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string_view>

namespace pliant::runtime::cuda::cublas {
namespace {

/// Where the wheels `nvidia-cublas` and `nvidia-cublas-cu12` put the library, in site-packages.
constexpr std::array kWheelFiles = {"nvidia/cu13/lib/libcublasLt.so.13",
                                    "nvidia/cublas/lib/libcublasLt.so.12"};

/// The folder above that of Pliant's own library, which for a wheel is site-packages.
std::filesystem::path site_packages() {
  Dl_info own{};
  if (dladdr(&kWheelFiles, &own) == 0 || own.dli_fname == nullptr) return {};
  const std::filesystem::path file = own.dli_fname;
  return file.is_absolute() ? file.parent_path().parent_path() : std::filesystem::path();
}

std::optional<Library> start(const std::filesystem::path& file, int flags) {
  void* const opened = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL | flags);
  if (opened == nullptr) return std::nullopt;
  Library library;
  bool is_whole = true;
#define PLIANT_FIND(name, symbol, ...)                                             \
  library.name = reinterpret_cast<decltype(library.name)>(dlsym(opened, #symbol)); \
  is_whole &= library.name != nullptr;
  PLIANT_CUBLAS_FUNCTIONS(PLIANT_FIND)
#undef PLIANT_FIND
  if (!is_whole || library.create(&library.handle) != Status::Success) return std::nullopt;
  return library;
}

/// A copy that the process has loaded comes first, as the library takes hundreds of megabytes. Its
/// name finds it wherever it lies.
std::optional<Library> find() {
  const char* wanted = std::getenv("PLIANT_CUBLAS");
  if (wanted != nullptr && std::string_view(wanted) == "0") return std::nullopt;
  for (const int flags : {RTLD_NOLOAD, 0}) {
    for (const std::filesystem::path file : kWheelFiles) {
      if (const auto library = start(file.filename(), flags)) return library;
    }
  }
  const std::filesystem::path folder = site_packages();
  if (folder.empty()) return std::nullopt;
  for (const char* file : kWheelFiles) {
    if (const auto library = start(folder / file, 0)) return library;
  }
  return std::nullopt;
}

}  // namespace

const Library* library() {
  static const std::optional<Library> found = find();
  return found ? &*found : nullptr;
}

}  // namespace pliant::runtime::cuda::cublas
