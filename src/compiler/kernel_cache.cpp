#include "compiler/kernel_cache.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "compiler/disk_cache.h"
#include "compiler/parallel.h"
#include "support/hash.h"

namespace pliant::compiler {

std::vector<runtime::Kernel> KernelCache::get(std::span<const KernelRequest> requests,
                                              const Target& target,
                                              const std::filesystem::path& directory) {
  struct Missing {
    size_t request;
    std::string name, path;
  };

  const DiskCache disk(directory, kKernelSection);
  const std::string context = fmt::format("{} {} {} O{}\n", build_, name(target.isa),
                                          target.vector_bits, target.optimization_level);
  std::vector<runtime::Kernel> kernels(requests.size());
  std::vector<Missing> missing;
  for (size_t i = 0; i < requests.size(); ++i) {
    kernels[i].name = requests[i].name;
    const std::string name = digest(context + requests[i].key);
    const std::string path = directory / name;
    if (std::optional<std::string> recalled = recall(path)) {
      kernels[i].code = std::move(*recalled);
      count(&Stats::memory_cache_hits);
    } else if (std::optional<std::string> stored = disk.find(name)) {
      kernels[i].code = std::move(*stored);
      remember({path, kernels[i].code});
      count(&Stats::disk_cache_hits);
    } else {
      missing.push_back({i, name, path});
    }
  }

  // The largest go first, so that no thread is left with a long one at the end.
  std::ranges::sort(missing, std::greater(),
                    [&](const Missing& kernel) { return requests[kernel.request].key.size(); });
  run_jobs(missing.size(), [&](size_t job) {
    const auto& [request, name, path] = missing[job];
    const std::string& code = kernels[request].code = requests[request].generate();
    disk.store(name, code);
    remember({path, code});
    count(&Stats::kernels_generated);
  });
  count(&Stats::compiles);
  return kernels;
}

Stats KernelCache::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

std::optional<std::string> KernelCache::recall(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_path_.find(path);
  if (found == by_path_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->code;
}

void KernelCache::remember(Entry entry) {
  const std::scoped_lock lock(mutex_);
  if (by_path_.contains(entry.path)) return;
  bytes_ += entry.bytes();
  entries_.push_front(std::move(entry));
  by_path_.emplace(entries_.front().path, entries_.begin());
  while (bytes_ > capacity_) {
    bytes_ -= entries_.back().bytes();
    by_path_.erase(entries_.back().path);
    entries_.pop_back();
  }
}

void KernelCache::count(int64_t Stats::* counter) {
  const std::scoped_lock lock(mutex_);
  ++(stats_.*counter);
}

}  // namespace pliant::compiler
