#pragma once

#include <filesystem>
#include <string_view>

#include "machine/launch.h"
#include "ptx/syntax.h"

namespace emulator {

/// Records what a program asks of the device, in the folder that `PLIANT_EMULATOR_TRACE` names.
/// README.md describes the files. Several processes may share the folder.
class Trace {
 public:
  /// Throws if it cannot make the folder.
  explicit Trace(std::filesystem::path folder);

  void add_module(const ptx::Module& syntax, std::string_view text) const;
  /// Call it once the launch has run.
  void add_launch(const ptx::Module& syntax, const Launch& launch, const Traffic& traffic) const;
  void add_wait() const;

 private:
  void add_event(std::string_view json) const;

  std::filesystem::path folder_;
};

}  // namespace emulator
