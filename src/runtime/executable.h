#pragma once

#include <functional>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/program.h"
#include "runtime/run.h"

namespace pliant::runtime {

class LoadedProgram;
class MemorySource;
class Observer;
struct PreparedProgram;

/// Gives so many bytes, aligned to the largest power of two up to 64 that divides their number.
using Allocator = std::function<std::shared_ptr<std::byte>(size_t bytes)>;

/// What one call is given beside its arguments.
struct CallContext {
  /// For each argument, whether the call may overwrite it. Empty if none is donated. A result that
  /// the signature pairs with an argument shares its `data` if so, and else starts as its copy.
  std::vector<bool> donated;
  /// Another way to donate, for a caller that cannot undo a donation, as with JAX's arrays. It is
  /// called only once the call is accepted and has its memory. For each argument it gives null, or
  /// memory with the same elements that nothing else can reach.
  std::function<std::vector<std::shared_ptr<std::byte>>()> claim;
  /// By argument: for each of `Program::packed_arguments`, its packed copy if the caller has one.
  /// The call makes those that are null or missing.
  std::vector<std::shared_ptr<std::byte>> packed;
  /// Called now and then between steps. It stops the call by throwing.
  void (*check_interrupt)() = nullptr;
  Observer* observer = nullptr;
  /// Set if this call is one device's part of a run on several, or is nested in another call.
  std::optional<Run> run;
  /// Whether a GPU's results stay in its memory, and the call returns once its work is queued.
  /// Otherwise they are copied to the host. Arguments may be in either memory.
  bool keeps_results_on_device = false;
};

/// A Program that is loaded on its device, ready to run at every size. This is what the rest of
/// Pliant sees of the runtime, and device.h shows what lies behind it. Any number of threads may
/// run it at once.
class Executable {
 public:
  /// A program that this machine cannot run can still be held, explained and saved. Running it
  /// throws.
  explicit Executable(Program program);
  ~Executable();
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const Program& program() const { return program_; }

  /// See `CallContext::packed`.
  std::span<const uint32_t> packed_arguments() const;

  /// Whether the signature takes these sizes. The arguments' types must be the right ones.
  bool accepts(std::span<const Tensor> arguments) const;

  /// Checks the arguments against the signature, runs, and gives results aligned to 64 bytes,
  /// or as the donated arguments that hold them were.
  /// Throws a UserError that names the argument or requirement at fault, and can be called again.
  ///
  /// Memory comes from pools that are kept between calls. With an `allocator`, each result, slot of
  /// the arena and thread's scratch is instead an allocation of exactly its size.
  std::vector<Tensor> run(std::span<const Tensor> arguments, const Allocator& allocator = {},
                          const CallContext& context = {}) const;
  /// The same, into one tensor for each result. Once those have held results, it allocates only
  /// from `source`, unless a custom call other than the FFT does.
  void run_into(std::span<const Tensor> arguments, std::span<Tensor> results, MemorySource& source,
                const CallContext& context) const;

  /// Gives the bytes that a call would ask of `MemorySource::workspace`, and sets the types and
  /// sizes of its results, with -1 for a size that depends on data. Of the arguments' elements, it
  /// reads only those that are sizes.
  int64_t query_memory(std::span<const Tensor> arguments, std::span<Tensor> results,
                       std::pmr::memory_resource* tables) const;
  /// Whether data decides some sizes, so that a call asks for memory as it goes.
  bool has_data_dependent_sizes() const;

 private:
  /// Throws if the device cannot run the program.
  const LoadedProgram& loaded() const;

  Program program_;
  std::unique_ptr<const PreparedProgram> prepared_;
  std::optional<std::string> refusal_;  ///< why there is no `loaded_`
  std::unique_ptr<const LoadedProgram> loaded_;
};

}  // namespace pliant::runtime
