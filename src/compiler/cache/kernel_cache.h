#pragma once

#include <cstddef>
#include <deque>
#include <filesystem>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/cache/build_id.h"
#include "compiler/cache/disk_cache.h"
#include "compiler/cache/parallel.h"
#include "compiler/compiler.h"
#include "compiler/program_tables.h"
#include "program/program.h"
#include "support/target/target.h"

namespace pliant::compiler {

/// Generated machine code, kept in memory and on disk. It is thread-safe.
///
/// An entry is named by a hash of the build of Pliant, the target and the kernel's key. The key is
/// the printed loop nest with its symbols renamed, so equal layers of a network share their
/// kernels, within a program and between programs. So `exp` of `f32[n]` and of `f32[m]` are one
/// entry. Fixed sizes stay in the key, so `exp` of `f32[128]` is another.
class KernelCache {
 public:
  /// Past `memory_bytes`, the code that was used longest ago is dropped from memory.
  explicit KernelCache(size_t memory_bytes, std::string_view build = build_id())
      : capacity_(memory_bytes), build_(build) {}

  /// The kernels of one program. Those that neither cache has are generated on other threads, each
  /// as soon as it is asked for.
  class Batch {
   public:
    /// An entry in memory counts only for the directory that it was made for, so that a new
    /// directory is a cold start.
    Batch(KernelCache& cache, const Target& target, std::filesystem::path directory);

    void add(const KernelRequest& request);
    /// A kernel for each request. The first exception of a generator is thrown again here.
    std::vector<program::Kernel> collect() &&;

   private:
    KernelCache& cache_;
    const std::filesystem::path directory_;
    const DiskCache disk_;
    const std::string context_;
    std::deque<program::Kernel> kernels_;  ///< A deque, as the jobs point into it.
    Jobs jobs_;                            ///< It is destroyed first, as its jobs use the rest.
  };

  /// In these, `compiles` counts the batches that were collected.
  Stats stats() const;

 private:
  struct Entry {
    std::string path, code;

    size_t bytes() const { return path.size() + code.size(); }
  };

  std::optional<std::string> recall(const std::string& path);
  void remember(Entry entry);
  void count(int64_t Stats::* counter);

  const size_t capacity_;
  const std::string build_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  ///< the last used first
  std::unordered_map<std::string, std::list<Entry>::iterator> by_path_;
  size_t bytes_ = 0;
  Stats stats_;
};

}  // namespace pliant::compiler
