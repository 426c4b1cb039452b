#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pjrt/buffer.h"
#include "pjrt/client.h"
#include "pjrt/compile_options.h"
#include "pjrt/distribution.h"
#include "pjrt/layout.h"
#include "runtime/executable.h"

namespace pliant::pjrt {

/// How the caller holds an argument or a result.
struct Placement {
  Layout layout;
  int memory_kind = 0;
};

/// A compiled program, with what PJRT needs to know beyond its signature: layouts, memory kinds and
/// shardings. The signature has the arrays' stored forms (layout.h), and for a partitioned program
/// one device's tiles. Any number of threads may run it.
class Compiled {
 public:
  struct Description {
    std::vector<Placement> arguments, results;
    std::string options;  ///< a `CompileOptionsProto`
    std::string fingerprint;
    Distribution distribution;
    ShardingMessages shardings;  ///< empty unless the program is partitioned
    bool is_portable = false;
    /// Whether its own options chose the kind of device, so that any client may load it.
    bool chose_its_device = false;
  };

  struct Results {
    std::vector<std::unique_ptr<Buffer>> buffers;
    Work work;  ///< what is left of the run
  };

  Compiled(program::Program program, Description description);

  /// Compiles a StableHLO module with a `CompileOptionsProto`.
  static std::shared_ptr<const Compiled> compile(std::string_view module, std::string_view options,
                                                 const DefaultTarget& target);

  /// Gives an `ExecutableAndOptionsProto`, which has a whole `.pliant` file in it. That of a
  /// program with a host callback serves only `pliant.explain`, and `deserialize` refuses it.
  std::string serialize() const;
  /// Unless `options` is empty it replaces those that were saved, but the code stays as it is.
  static std::shared_ptr<const Compiled> deserialize(std::string_view bytes,
                                                     std::string_view options);

  const program::Program& program() const { return executable_.program(); }
  const Description& description() const { return description_; }

  /// A line for each exchange between devices.
  const std::string& collectives() const { return collectives_; }

  /// Runs on one device. If the call is accepted, it deletes the donated arguments, but for those
  /// whose indices are in `kept`. Arrays are copied if the program is for another kind of device
  /// than the one whose memory they are in, or are to be in.
  Results run(std::span<Buffer* const> arguments, std::span<const int64_t> kept, Device& device,
              const runtime::Run& run) const;
  /// Gives deleted arrays, which stand for the results of an interrupted run.
  Results lost_results(Device& device) const;

 private:
  Memory& memory_of_result(size_t index, Device& device) const;
  Results as_results(std::vector<Tensor> stored, Device& device, const Work& work) const;
  /// The indices of the arguments that this call donates. Throws if one of those arrays is also
  /// passed as another argument.
  std::vector<size_t> donations(std::span<Buffer* const> arguments,
                                std::span<const int64_t> kept) const;

  runtime::Executable executable_;
  Description description_;
  std::vector<size_t> donors_;
  std::string collectives_;
};

}  // namespace pliant::pjrt
