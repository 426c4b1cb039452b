#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <vector>

#include "compiler/compiler.h"
#include "profile/profile.h"
#include "program/format/file_format.h"
#include "python/arrays.h"
#include "python/donation.h"
#include "runtime/executable.h"
#include "tune/size_profile.h"

namespace pliant::python {

/// Throws what Python's signal handlers raise. The calling thread need not hold the GIL.
void check_signals();

/// A runtime::Executable that takes and gives Python's arrays. It runs without the GIL.
class Executable {
 public:
  Executable(program::Program program, std::shared_ptr<const compiler::Compilation> source);
  /// A loaded program has no `source`, so it cannot be tuned or compiled for another target.
  Executable(program::SavedFile file, std::optional<DeviceKind> device);

  const program::Program& program() const { return executable_->program(); }
  DeviceKind device() const { return program().target.device(); }
  const std::shared_ptr<const runtime::Executable>& compiled() const { return executable_; }
  const std::shared_ptr<const compiler::Compilation>& source() const { return source_; }
  /// Returns a program for each target. Without targets, it returns the program that it runs, or
  /// all those of the file that it came from.
  std::vector<program::Program> programs_for(std::vector<Isa> targets) const;
  /// Later calls run the code of `other`, which has the same source.
  void adopt(const Executable& other);
  /// Adds each later call to the profile, unless that is null.
  void record_in(std::shared_ptr<tune::SizeProfile> profile) { profile_ = std::move(profile); }
  /// Says which results are weakly typed. At first none is.
  void set_weak_results(const std::vector<bool>& weak);

  /// Takes one leaf for each parameter. An error names the parameter at fault.
  nb::list call(const nb::list& leaves, bool x64);
  profile::Profile measure(const nb::list& leaves, bool x64, double seconds) const;
  /// As `call`, for leaves that have already been read into `arguments`.
  nb::list run(Arguments& arguments, const nb::list& leaves);

 private:
  void read_leaves(const nb::list& leaves, Arguments& arguments) const;
  std::vector<std::shared_ptr<std::byte>> packed_copies(const Arguments& arguments,
                                                        const nb::list& leaves) const;
  nb::list run_with_aliases(Arguments& arguments, const nb::list& leaves);
  std::vector<Tensor> run_unlocked(const Arguments& arguments, const nb::list& leaves,
                                   runtime::CallContext context);

  std::shared_ptr<const runtime::Executable> executable_;
  /// What `adopt` has replaced. Calls on other threads may still be running these.
  std::vector<std::shared_ptr<const runtime::Executable>> replaced_;
  std::shared_ptr<const compiler::Compilation> source_;
  std::optional<program::SavedFile> file_;
  std::shared_ptr<tune::SizeProfile> profile_;
  std::vector<ResultWrapper> wrappers_;
  KnownLeaves known_;
  bool has_aliases_;
  DonationHistory donations_;
};

}  // namespace pliant::python
