#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/device.h"
#include "runtime/executable.h"
#include "runtime/frame.h"
#include "runtime/memory/call_memory.h"
#include "runtime/memory/epoch_memory.h"
#include "runtime/sequence.h"

namespace pliant::runtime {

/// What is worked out once about a program, so that its calls need not. It is the same for every
/// kind of device.
struct PreparedProgram {
  /// The program must outlive this.
  explicit PreparedProgram(const Program& program);

  /// The bytes of each slot of the arena at these sizes, and then `more` zeros.
  Table<int64_t> slot_bytes(std::span<const int64_t> sizes, size_t more,
                            std::pmr::memory_resource* tables) const;
  /// Sets the results' types and dimensions from what `solver` gave for these arguments.
  void set_shapes(std::span<Tensor> results, std::span<const int64_t> solved,
                  std::span<const Tensor> arguments) const;

  const Program& program;
  const Device& device;
  Epochs epochs;
  /// It gives the program's sizes and, after them, each result's dimensions and byte count.
  SizeSolver solver;
  Sequence sequence;
  size_t slot_count = 0;
  /// For each result, the argument whose memory it is in, if any.
  std::vector<std::optional<size_t>> argument_of_result;
  bool has_aliased_arguments = false;
  std::vector<uint32_t> packed_arguments;
  /// For each argument, whether a step or a result needs its memory. One that only gives a size
  /// does not.
  std::vector<bool> uses_argument;
};

/// One call of a program: its sizes, and the memory of its results and temporary arrays.
class Call {
 public:
  /// Solves the sizes, and throws a UserError if the arguments do not fit the signature.
  Call(const PreparedProgram& prepared, const LoadedProgram& loaded,
       std::span<const Tensor> arguments, std::span<Tensor> results, MemorySource& source,
       const CallContext& context);
  /// The same call in other memory, for a device that has its own. It has not been allocated yet.
  Call(const Call& original, std::span<const Tensor> arguments, MemorySource& source,
       const CallContext& context);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// By SizeId. One that depends on data is 0 until its epoch starts.
  std::span<const int64_t> sizes() const { return sizes_; }
  CallMemory& memory() { return memory_; }

  /// Gets memory for the results, and for an arena with parts of these sizes, which are the slots
  /// and then the device's scratch. It overwrites `part_bytes`. A device calls this once.
  Frame allocate(std::span<int64_t> part_bytes);
  /// The parts of the arena after the slots.
  std::span<std::byte*> scratch() { return parts_.subspan(prepared.slot_count); }
  /// Null unless the program has data-dependent sizes.
  EpochMemory* epoch_memory() { return epoch_memory_ ? &*epoch_memory_ : nullptr; }
  /// After the last step, gives the results the sizes that the data decided.
  void finish() {
    if (epoch_memory_) prepared.set_shapes(results, solved_, arguments);
  }

  const PreparedProgram& prepared;
  const std::span<const Tensor> arguments;
  const std::span<Tensor> results;
  const CallContext& context;

 private:
  /// Calls `visit(result, bytes)` for each result that is not in the memory of an argument.
  template <class Visit>
  void for_each_new_result(const Visit& visit) const;
  double bytes_at_start() const;
  void pack_arguments();
  std::byte* address_of(const Buffer& buffer) const;

  CallMemory memory_;
  Table<int64_t> solved_;
  std::span<const int64_t> sizes_;
  std::span<const Tensor> constants_;
  Arena arena_{.is_workspace = true};
  Table<std::byte*> addresses_;  ///< of the buffers, and then of the arena's parts
  std::span<std::byte*> parts_;
  Table<std::shared_ptr<std::byte>> taken_;         ///< see `CallMemory::take_arguments`
  std::vector<std::shared_ptr<std::byte>> packed_;  ///< as `CallContext::packed`, with none missing
  std::optional<EpochMemory> epoch_memory_;
};

}  // namespace pliant::runtime
