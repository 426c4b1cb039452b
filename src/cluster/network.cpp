#include "cluster/network.h"

#include <dlfcn.h>

#include <filesystem>

#include "support/error.h"

namespace pliant::cluster {

std::unique_ptr<Network> connect(const Membership& membership, std::chrono::milliseconds timeout) {
  static constexpr char kInThisLibrary = 0;
  Dl_info own{};
  internal_check(dladdr(&kInThisLibrary, &own) != 0, "Pliant cannot find its own library");
  const auto path = std::filesystem::path(own.dli_fname).replace_filename("libpliant_gloo.so");
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, "pliant_connect_gloo") : nullptr;
  if (function == nullptr) {
    fail(ErrorKind::Unsupported,
         "{} processes need libpliant_gloo.so beside the plugin, which Pliant's build makes if "
         "libgloo-dev is installed: {}",
         membership.processes, dlerror());
  }
  return std::unique_ptr<Network>(
      reinterpret_cast<decltype(&pliant_connect_gloo)>(function)(membership, timeout));
}

}  // namespace pliant::cluster
