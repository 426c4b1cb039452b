#pragma once

#include <cstddef>
#include <filesystem>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/compiler.h"
#include "compiler/own_module.h"
#include "compiler/program_tables.h"
#include "runtime/program.h"
#include "support/target.h"

namespace pliant::compiler {

/// Machine code by kernel key, target and build of Pliant, in memory and on disk. Thread-safe.
class KernelCache {
 public:
  /// Past `memory_bytes`, the code that was used longest ago is dropped from memory.
  explicit KernelCache(size_t memory_bytes, std::string_view build = build_id())
      : capacity_(memory_bytes), build_(build) {}

  /// A kernel for each request. Those that neither cache has are generated in parallel, and the
  /// first exception of a generator is thrown again here.
  ///
  /// Memory only stands in front of `directory`, so a new directory is a cold start.
  std::vector<runtime::Kernel> get(std::span<const KernelRequest> requests, const Target& target,
                                   const std::filesystem::path& directory);

  /// With `compiles` counting the calls of `get` that returned.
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
