#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/executable.h"
#include "runtime/memory.h"
#include "runtime/size_solver.h"

namespace pliant::runtime {

/// For each result, the argument whose memory it is in.
using Homes = std::vector<std::optional<size_t>>;

/// Temporary memory that is handed out in parts.
struct Arena {
  std::shared_ptr<std::byte> block;
  int64_t capacity = 0;
  std::vector<std::shared_ptr<std::byte>> parts;  ///< instead, from an Allocator
};

/// Where one call gets its memory.
class CallMemory {
 public:
  CallMemory(const Program& program, const SizeSolver& solver, std::span<const Tensor> arguments,
             const Allocator& allocator)
      : program_(program), solver_(solver), arguments_(arguments), allocator_(allocator) {}

  /// `sizes` holds each result's dimensions and then its byte count. A result with a home gets no
  /// memory.
  std::vector<Tensor> results(const Homes& homes, std::span<const int64_t> sizes) const;
  /// The memory of each argument that is to hold a result: its own if the caller allows that, and
  /// else a copy.
  std::vector<std::shared_ptr<std::byte>> take_arguments(const CallContext& context) const;
  /// Parts of these sizes, which live until the arena is used again.
  std::vector<std::byte*> temporaries(std::vector<int64_t> sizes, Arena& arena) const;
  std::shared_ptr<std::byte> obtain(int64_t bytes, Lifetime lifetime) const;

  /// The first throws if the arrays that the call starts with take more than the program's limit,
  /// and the second if those do with all that is charged later.
  void check_limit(const Homes& homes, std::span<const int64_t> result_sizes,
                   std::span<const int64_t> slot_bytes);
  void charge(double bytes);

 private:
  const Program& program_;
  const SizeSolver& solver_;
  std::span<const Tensor> arguments_;
  const Allocator& allocator_;
  double charged_ = 0;  ///< It cannot overflow.
};

}  // namespace pliant::runtime
