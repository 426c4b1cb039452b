#include "runtime/cuda/driver/module.h"

#include <algorithm>
#include <future>
#include <unordered_map>
#include <utility>

#include "runtime/threads/thread_pool.h"
#include "support/error.h"
#include "support/hash.h"

namespace pliant::runtime::cuda {
namespace {

using api::Result;

/// A module takes some tens of kilobytes on the host and on the GPU.
constexpr size_t kMostIdleModules = 2048;

std::atomic<int64_t> launches = 0;

/// The name after each `.entry`. Drivers before CUDA 12.4 cannot list them.
std::vector<std::string> entries_of(std::string_view ptx) {
  constexpr std::string_view kDirective = ".entry", kSpace = " \t\r\n";
  std::vector<std::string> names;
  for (size_t at = 0; (at = ptx.find(kDirective, at)) != std::string_view::npos;) {
    const size_t line = ptx.rfind('\n', at) + 1;
    const bool is_comment = ptx.substr(line, at - line).find("//") != std::string_view::npos;
    at += kDirective.size();
    const size_t start = ptx.find_first_not_of(kSpace, at);
    if (is_comment || start == at || start == std::string_view::npos) continue;
    names.emplace_back(ptx.substr(start, ptx.find_first_of("( \t\r\n", start) - start));
  }
  return names;
}

/// The process's modules, by their PTX. It keeps those that no program uses any more as well, since
/// the plugin makes a new program from the same kernels for each shape.
class ModuleCache {
 public:
  static ModuleCache& instance() {
    static auto* const cache = new ModuleCache();
    return *cache;
  }

  /// The modules need not be loaded yet.
  Modules find(std::span<const Kernel> kernels) {
    Modules modules, evicted;  // The evicted ones are unloaded once the lock is free.
    const std::scoped_lock lock(mutex_);
    for (const Kernel& kernel : kernels) {
      Slot& slot = slots_[digest(kernel.code)];
      if (!slot.module) slot.module = std::make_shared<Module>();
      slot.last_use = ++uses_;
      modules.push_back(slot.module);
    }
    if (slots_.size() > next_sweep_) evicted = evict();
    return modules;
  }

 private:
  struct Slot {
    std::shared_ptr<Module> module;
    uint64_t last_use = 0;
  };

  /// Takes out the idle modules, but for those that were asked for last.
  Modules evict() {
    std::vector<decltype(slots_)::iterator> idle;
    for (auto slot = slots_.begin(); slot != slots_.end(); ++slot) {
      if (slot->second.module.use_count() == 1) idle.push_back(slot);
    }
    std::ranges::sort(idle, {}, [](const auto& slot) { return slot->second.last_use; });
    idle.resize(idle.size() - std::min(idle.size(), kMostIdleModules / 2));
    Modules evicted;
    for (const auto& slot : idle)
      evicted.push_back(std::move(slots_.extract(slot).mapped().module));
    next_sweep_ = slots_.size() + kMostIdleModules / 2;
    return evicted;
  }

  std::mutex mutex_;
  std::unordered_map<std::string, Slot> slots_;
  uint64_t uses_ = 0;
  size_t next_sweep_ = kMostIdleModules;
};

}  // namespace

Module::~Module() {
  if (library_ == nullptr) return;
  Gpu::release([&](const Gpu& gpu) {
    gpu.wait();  // One of its kernels may still be queued.
    gpu->unload_library(library_);
  });
}

void Module::load(const Kernel& kernel) {
  const Gpu gpu;
  const std::scoped_lock lock(mutex_);
  if (is_loaded_) return;
  name_ = kernel.name;
  const auto check = [&](Result result) {
    if (result == Result::Success) return;
    std::string log = log_.data();
    std::ranges::replace(log, '\n', ' ');
    gpu.check(result, fmt::format("load the PTX of the kernel `{}`{}", name_,
                                  log.empty() ? "" : fmt::format(" [{}]", log)));
  };
  if (library_ == nullptr) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the number in place of a pointer.
    option_values_ = {log_.data(), reinterpret_cast<void*>(log_.size() - 1)};
    api::Library library = nullptr;
    check(gpu->load_library(&library, kernel.code.c_str(), option_names_.data(),
                            option_values_.data(), option_names_.size(), nullptr, nullptr, 0));
    library_ = library;
  }
  functions_.clear();
  for (std::string& name : entries_of(kernel.code)) {
    Function& function = functions_.emplace_back();
    function.name = std::move(name);
    api::Kernel handle = nullptr;
    check(gpu->get_kernel(&handle, library_, function.name.c_str()));
    check(gpu->get_function(&function.handle, handle));
    int bytes = 0;
    check(gpu->function_attribute(&bytes, api::FunctionAttribute::MostDynamicSharedBytes,
                                  function.handle));
    function.most_shared_bytes = bytes;
  }
  is_loaded_ = true;
}

void Module::launch(const Gpu& gpu, std::string_view entry, const Grid& grid,
                    void** parameters) const {
  const auto function = std::ranges::find(functions_, entry, &Function::name);
  if (function == functions_.end()) fail("the kernel `{}` has no entry `{}`", name_, entry);
  const auto& [blocks, threads, shared_bytes] = grid;
  if (std::cmp_greater(shared_bytes, function->most_shared_bytes.load()))
    allow_shared_bytes(gpu, *function, static_cast<int>(shared_bytes));
  const Result result =
      gpu->launch(function->handle, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
                  threads[2], shared_bytes, gpu.stream(), parameters, nullptr);
  if (result != Result::Success) gpu.check(result, fmt::format("launch the kernel `{}`", name_));
  launches.fetch_add(1, std::memory_order_relaxed);
}

/// A block gets more than 48 KiB only if its function has asked for that.
void Module::allow_shared_bytes(const Gpu& gpu, const Function& function, int bytes) const {
  const std::scoped_lock lock(mutex_);
  if (bytes <= function.most_shared_bytes) return;
  gpu.check(gpu->set_function_attribute(function.handle,
                                        api::FunctionAttribute::MostDynamicSharedBytes, bytes),
            fmt::format("give the kernel `{}` {} bytes of shared memory", name_, bytes));
  function.most_shared_bytes = bytes;
}

Modules load_modules(std::span<const Kernel> kernels) {
  const Gpu gpu;  // In a forked child, this throws before the cache's lock is touched.
  Modules modules = ModuleCache::instance().find(kernels);
  std::atomic<size_t> next = 0;
  const auto load_some = [&] {
    for (size_t i = next++; i < modules.size(); i = next++) {
      if (!modules[i]->is_loaded()) modules[i]->load(kernels[i]);
    }
  };
  // The pool's workers will not do: they flush denormals, which could change the constants that the
  // driver's compiler folds.
  const int64_t missing = std::ranges::count(modules, false, &Module::is_loaded);
  std::vector<std::future<void>> helpers;
  for (int i = 1; i < std::min<int64_t>(missing, thread_count()); ++i)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, load_some));
  load_some();
  for (std::future<void>& helper : helpers) helper.get();
  return modules;
}

int64_t launch_count() { return launches.load(std::memory_order_relaxed); }

}  // namespace pliant::runtime::cuda
