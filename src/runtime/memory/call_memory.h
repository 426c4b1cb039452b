#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/device.h"
#include "runtime/executable.h"
#include "runtime/memory/memory_source.h"
#include "runtime/sizes/size_solver.h"

namespace pliant::runtime {

/// One block of temporary memory that is handed out in parts, so that a call allocates only once.
struct Arena {
  bool is_workspace = false;  ///< see `MemorySource::workspace`
  std::shared_ptr<std::byte> block;
  int64_t capacity = 0;
  std::vector<std::shared_ptr<std::byte>> parts;  ///< instead, if the source separates arrays
};

/// Replaces each size with an offset in one block, and gives the block's size, or INT64_MAX if that
/// overflows. Each part starts on a cache line, and large ones are staggered so that they fall into
/// different sets of the cache: `{100, 8192, 8192}` becomes `{0, 576, 9344}`.
int64_t place_in_block(std::span<int64_t> sizes);

/// Gets one call its memory from a MemorySource. It counts that against the program's limit, and
/// turns a refusal into an error that names the sizes of the call.
class CallMemory {
 public:
  CallMemory(const Program& program, const Device& device, const SizeSolver& solver,
             std::span<const Tensor> arguments, MemorySource& source)
      : program_(program),
        device_(device),
        solver_(solver),
        arguments_(arguments),
        source_(source) {}

  const Device& device() const { return device_; }
  MemorySource& source() const { return source_; }
  std::pmr::memory_resource* tables() const { return tables_; }

  /// The memory of each argument that is to hold a result, if the caller allows that, and else
  /// null.
  Table<std::shared_ptr<std::byte>> claim_arguments(const CallContext& context) const;
  /// The same, with a copy of each such argument that the caller keeps.
  Table<std::shared_ptr<std::byte>> take_arguments(const CallContext& context) const;
  /// Sets `parts` to memory of these sizes, which lives until the arena is divided again. It
  /// overwrites `sizes`.
  void divide(Arena& arena, std::span<int64_t> sizes, std::span<std::byte*> parts) const;
  std::shared_ptr<std::byte> result(size_t index, int64_t bytes) const;
  std::shared_ptr<std::byte> temporary(int64_t bytes) const;

  /// Throws if all that has been charged so far exceeds the program's memory limit.
  void charge(double bytes);

 private:
  std::shared_ptr<std::byte> checked(std::shared_ptr<std::byte> memory, int64_t bytes,
                                     std::string_view purpose = "intermediate arrays") const;

  const Program& program_;
  const Device& device_;
  const SizeSolver& solver_;
  std::span<const Tensor> arguments_;
  MemorySource& source_;
  std::pmr::memory_resource* tables_ = source_.tables();
  double charged_ = 0;  ///< a double, so that it cannot overflow
};

}  // namespace pliant::runtime
