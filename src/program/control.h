#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "program/operands.h"
#include "shape/facts.h"
#include "support/dtype.h"

/// The steps that the runtime carries out itself, in the same way for every device: loops, choices,
/// copies, sizes that depend on data, and calls to the host. They ask a device only to copy bytes.
namespace pliant::program {

/// Runs `condition`, and then `body` if the byte at `predicate` is set, until it is not.
struct While {
  /// A carried value that the body cannot update in place, so it reads `current` and writes `next`.
  /// The two trade memory after each iteration. After the loop each has its own memory again, and
  /// the last value is in `current`.
  struct DoubleBuffer {
    BufferId current = 0, next = 0;
  };

  Steps condition;
  Address predicate;
  Steps body;
  std::vector<DoubleBuffer> double_buffers;
  /// Set if the iterations are independent, to the i32 that counts them down to 0. A device may
  /// then run several at once, each with its own `private_buffers`, of which the counter is one.
  std::optional<BufferId> counter;
  std::vector<BufferId> private_buffers;
  std::optional<Cost> estimate;  ///< of all iterations, if the loop's author gave one
  /// How often the body runs, if the sizes decide that. The condition is then never run, so that
  /// the host need not wait for a device to learn the predicate.
  std::optional<SizeId> trip_count;
};

/// Runs the branch that the i32 at `index` names, or the last if it is out of range.
struct Case {
  Address index;
  std::vector<Steps> branches;
  /// The value of that i32, if the sizes decide it. The host then need not wait for a device.
  std::optional<SizeId> known_index;
};

struct Copy {
  Address from, to;
  SizeId bytes = 0;
};

/// Reads the value of a data-dependent symbol from `count`. That starts the symbol's epoch: the
/// sizes that waited for it are evaluated, and the slots and results of those sizes get memory.
struct DefineSize {
  SizeId symbol = 0;
  DType dtype = DType::I32;
  Address count;
  uint32_t arena = 0;  ///< Epochs whose slots are never in use together share an arena.
};

/// Stops the call unless `lhs relation rhs`.
struct CheckSize {
  SizeId lhs = 0;
  shape::Constraint::Relation relation = shape::Constraint::Relation::Equal;
  SizeId rhs = 0;
  std::string origin;     ///< who requires it, as in a `shape::Requirement`
  bool is_guard = false;  ///< whether a failure is a `runtime::BrokenGuard`
};

/// Stops the call unless the byte at the first address is set. The others hold i32s for the error.
struct Assert {
  std::vector<Address> operands;
  std::string message;
};

/// Writes to a cell, which is growable memory for an array whose size changes from one iteration of
/// a loop to the next. The bytes are appended, or else replace the contents when the cell is next
/// used, since the current iteration may still read the old ones.
struct Put {
  Address from;
  SizeId bytes = 0;
  uint32_t cell = 0;
  bool appends = false;
};

/// Points a buffer at the contents of its cell. It comes before the steps that read the buffer.
struct Get {
  BufferId buffer = 0;
};

/// Calls the handler that the host has for `target`; see runtime/handlers.h.
struct CustomCall {
  struct Array {
    DType dtype = DType::F32;
    std::vector<SizeId> dims;
    Address address;
  };

  std::string target;
  std::string config;  ///< the handler's attributes, which the runtime does not read
  std::vector<Array> operands, results;
};

}  // namespace pliant::program
