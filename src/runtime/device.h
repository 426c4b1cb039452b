#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/memory/memory_source.h"
#include "runtime/program.h"

/// The seam between the runtime and the devices that compute. A call crosses it in both directions:
///
///     Executable::run_into        solves the sizes and checks the arguments, which makes a Call
///       LoadedProgram::run        decides how much scratch the call needs
///         Call::allocate          gets the results and the arena, and takes donated arguments
///         StepRunner<Executor>    follows the loops, branches and data-dependent sizes
///           Executor              launches a kernel, multiplies, sorts, copies or reads a scalar
///
/// A back end supplies a Device, a LoadedProgram and an Executor (step_runner.h), and gets the
/// rest. The first two are virtual, as they are asked once for each program or call. The executor
/// is a template argument, since a launch may take only a few nanoseconds.
///
/// On this side of the seam, the address of an array is only ever added to and handed on. The one
/// exception is a scalar argument whose value is a size. Reading one from a GPU costs a wait.
namespace pliant::runtime {

class Call;
struct PreparedProgram;

/// A program whose kernels a device has loaded. Any number of threads may use it at once.
class LoadedProgram {
 public:
  virtual ~LoadedProgram() = default;

  /// The program's constants, in memory that the device can read. The first call may have to fetch
  /// them, and throws if that fails.
  virtual std::span<const Tensor> constants() const = 0;
  /// The bytes of each part of the arena at these sizes: the program's slots, and then whatever
  /// scratch the device needs.
  virtual Table<int64_t> arena_parts(std::span<const int64_t> sizes,
                                     std::pmr::memory_resource* tables) const = 0;
  /// Has the call allocate its memory, and runs the steps.
  virtual void run(Call& call) const = 0;
};

/// A point in the work that a device has been given. Any thread may ask about it.
class Event {
 public:
  virtual ~Event() = default;

  /// Each throws a UserError if that work has failed.
  virtual bool is_done() const = 0;
  virtual void wait() const = 0;
};

/// The bytes of a device's own memory.
struct MemoryUsage {
  int64_t in_use = 0, peak_in_use = 0;  ///< by Pliant's arrays and calls
  int64_t pooled = 0;                   ///< those in use, and those that are kept for later calls
  int64_t total = 0;
};

/// One kind of device. It has no destructor to run, so calls may go on while the process exits.
class Device {
 public:
  /// The reason, as a message for the user, or nothing if it can run code for this target.
  virtual std::optional<std::string> why_it_cannot_run(const Target& target) const = 0;
  /// Loads the kernels of a program that it can run. `prepared` must outlive the result.
  virtual std::unique_ptr<const LoadedProgram> load(const PreparedProgram& prepared) const = 0;
  /// Copies within the device's memory, for an argument that was not donated or a cell that grows.
  /// The two ranges may overlap, and `bytes` is positive.
  virtual void copy(std::byte* to, const std::byte* from, int64_t bytes) const = 0;

  // The defaults of the rest suit a device that computes in the host's memory, within each call.

  /// The same elements in the device's memory. The host may change its own once this returns.
  virtual Tensor to_device(const Tensor& tensor) const { return tensor; }
  /// The same elements in the host's memory. It waits for the work that computes them.
  virtual Tensor to_host(const Tensor& tensor) const { return tensor; }
  /// Marks the end of the work so far. Null means that it is done.
  virtual std::unique_ptr<const Event> record() const { return nullptr; }
  /// The kernels that it has queued since the process started. It never loads a driver.
  virtual int64_t queued_launches() const { return 0; }
  virtual std::optional<MemoryUsage> memory_usage() const { return std::nullopt; }

  // These let another library of the process, such as XLA, share arrays with a GPU's programs.

  /// The driver's handle of the one stream into which all calls queue their work.
  virtual void* stream() const { return nullptr; }
  /// Makes what `then` is given from now on wait for all that `first` holds. The host goes on.
  virtual void order_streams(void* /*first*/, void* /*then*/) const {}
  /// Makes the host wait for all that the process has queued, in any stream.
  virtual void wait_for_all_streams() const {}

 protected:
  ~Device() = default;
};

/// It may be absent from this machine, which `why_it_cannot_run` then says.
const Device& device_for(DeviceKind kind);

}  // namespace pliant::runtime
