#pragma once

#include <functional>
#include <mutex>
#include <span>

#include "runtime/call_error.h"
#include "runtime/frame.h"
#include "runtime/memory/memory_source.h"
#include "runtime/program.h"

/// How a CustomCall reaches code outside the runtime, such as the FFT, LAPACK or a Python callback.
namespace pliant::runtime {

/// Fills `results`, and may throw. Any number of threads may call it. The memory is only lent, and
/// a result may be the very memory of an operand that it aliases.
using Handler = std::function<void(std::span<const Tensor> operands,
                                   std::span<const Tensor> results, MemorySource& memory)>;

/// Gives the handler for one step, or throws a UserError.
using HandlerFactory = Handler (*)(const CustomCall& call);

/// The runtime has no handlers of its own: the program that it is linked into sets this.
void set_handler_factory(HandlerFactory factory);

/// A CustomCall step with its handler, which is made when it first runs, so that a program can be
/// loaded before its targets are registered.
class HostCall {
 public:
  /// The step must outlive this.
  explicit HostCall(const Step& step) : step_(step) {}

  /// The operands and then the results, at their addresses in the frame, as `memory.views`.
  std::span<Tensor> arrays(const Frame& frame, MemorySource& memory) const;
  size_t operand_count() const { return std::get<CustomCall>(step_.action).operands.size(); }
  /// Calls the handler on such arrays, which must be in the host's memory.
  void run(std::span<const Tensor> arrays, MemorySource& memory) const;

 private:
  const Handler& handler(const CustomCall& call) const;

  const Step& step_;
  mutable std::mutex mutex_;
  mutable Handler handler_;
};

}  // namespace pliant::runtime
