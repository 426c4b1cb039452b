#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <vector>

#include "profile/profile.h"
#include "python/arrays.h"
#include "runtime/executable.h"

namespace pliant::python {

/// A runtime::Executable that takes and gives Python's arrays. It runs without the GIL.
class Executable {
 public:
  explicit Executable(runtime::Program program);

  const runtime::Program& program() const { return executable_->program(); }
  const std::shared_ptr<const runtime::Executable>& compiled() const { return executable_; }
  /// Says which results are weakly typed. At first none is.
  void set_weak_results(const std::vector<bool>& weak);

  /// Takes one leaf for each parameter. An error names the parameter at fault.
  nb::list call(const nb::list& leaves, bool x64);
  profile::Profile measure(const nb::list& leaves, bool x64, double seconds) const;
  /// `arguments` are those of `leaves`.
  nb::list run(Arguments& arguments, const nb::list& leaves);

 private:
  void read_leaves(const nb::list& leaves, Arguments& arguments) const;
  nb::list run_with_aliases(Arguments& arguments, const nb::list& leaves);
  std::vector<Tensor> run_unlocked(const Arguments& arguments, runtime::CallContext context);

  std::shared_ptr<const runtime::Executable> executable_;
  std::vector<ResultWrapper> wrappers_;
  bool has_aliases_;
  bool has_claimed_ = false;
};

}  // namespace pliant::python
