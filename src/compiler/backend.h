#pragma once

#include <memory>
#include <optional>
#include <span>

#include "compiler/memory/tasks.h"
#include "compiler/pipeline.h"
#include "compiler/plan.h"

/// The compiler's seam: all that it asks of a kind of device.
///
/// The rest of the compiler imports, simplifies, assigns buffers, and writes the steps that every
/// device shares: loops, branches, copies, sizes and custom calls. A back end decides what becomes
/// a kernel, schedules it and generates its code. `runtime/device.h` is the other half of the seam.
namespace pliant::compiler {

/// Lowers the tasks of one program that compute something.
class Lowering {
 public:
  virtual ~Lowering() = default;

  /// The steps for a Fusion, a Dot, a Chain, an ArgSort or a Compact.
  virtual program::Steps lower(const Task& task) = 0;
  /// One launch that runs many iterations of a While, if that pays. If it `is_fused_loop`, it
  /// is repeated while the loop's predicate holds. Otherwise it runs the whole loop.
  virtual std::optional<program::Launch> fuse_loop(const Task& loop) = 0;
  /// One launch that runs a Case, if that costs less than a wait for its index.
  virtual std::optional<program::Launch> fuse_choice(const Task& /*choice*/) { return {}; }
  /// Marks the step of a While as one whose iterations run in parallel, if they can.
  virtual void parallelize(const Task& loop, program::While& step) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Its part of the pipeline. It gets the function after `decompose`, and must leave each op that
  /// computes in a Fusion, but for the Dots that it has kernels for.
  virtual std::span<const Pass> passes() const = 0;
  /// The result refers to `planning`.
  virtual std::unique_ptr<Lowering> start_lowering(const Planning& planning) const = 0;
  /// Measures the f32 operations a second that this machine reaches, which profiles compare with.
  virtual double peak_flops(int threads) const = 0;
};

const Backend& backend_for(const Target& target);

}  // namespace pliant::compiler
