#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "compiler/dump.h"
#include "compiler/options.h"
#include "compiler/pipeline.h"
#include "compiler/tuning/results.h"
#include "ir/ir.h"
#include "program/program.h"

namespace pliant::compiler {

/// A function that has been through the passes. It can become a program any number of times, with
/// other schedules each time, which is how the tuner uses it:
///
///     const Compilation compilation(std::move(function), options);     // runs the passes
///     Program program = compilation.generate(compilation.cached_choices());  // plans, and runs
///     LLVM
///
/// It is thread-safe.
class Compilation {
 public:
  Compilation(ir::Function function, Options options);

  /// The same function for another target. The passes run again only if they could give another
  /// result, which takes another kind of device or a matmul of narrow types.
  Compilation(const Compilation& other, Isa isa, Extensions extensions);

  const Options& options() const { return options_; }
  shape::Signature signature() const { return function_.signature(); }

  /// The key under which the tuning results for this step are kept.
  ResultKey key_of(const TunableStep& tunable) const;
  /// The chooser refers to this compilation and to `results`.
  Chooser choices_from(const Results& results) const;
  /// A chooser that follows the tuning results in the cache. It is empty if there are none, or if
  /// the options ask for a quick compile.
  Chooser cached_choices() const;

  program::Program generate(const Chooser& chooser) const;
  /// The same, but leaves no dump and no kernel on the disk.
  program::Program generate_trial(const Chooser& chooser) const;

 private:
  void run_passes();
  program::Program generate(const Chooser& chooser, const std::filesystem::path& cache) const;

  const Options options_;
  const Target target_;
  ir::Function function_;
  ir::Function source_;  ///< as it was before the passes, and with the same memory for constants
  std::string batch_symbol_;
  const Dump dump_;
  mutable std::mutex mutex_;  ///< The function's facts remember what they have proved.
};

/// Compiles once, for every size that the function's requirements allow, with the tuning results
/// in the cache. Thread-safe.
program::Program compile(ir::Function function, const Options& options = {});

/// Counts since the process started.
struct Stats {
  int64_t compiles = 0;
  int64_t kernels_generated = 0;
  int64_t memory_cache_hits = 0;
  int64_t disk_cache_hits = 0;
};

Stats stats();

}  // namespace pliant::compiler
