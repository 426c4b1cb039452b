// What the handles of the driver API stand for.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "driver/scheduler.h"
#include "isa/globals.h"
#include "machine/kernel.h"
#include "ptx/syntax.h"

namespace emulator {

struct Context;

/// Work that the host may ask about. The first query of unfinished work says that it is not ready,
/// so that a program sees that answer too, and the next one runs it.
struct Progress {
  Clock clock;
  bool was_queried = false;
};

struct Stream {
  Context* context;
  StreamId id;
  /// A blocking stream and the default stream wait for each other.
  bool is_blocking;
  Progress progress;
};

struct Event {
  Context* context;
  bool is_timed;
  Progress progress;
  /// Null unless the event is timed and has been recorded.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

/// An account of device memory. It has reserved at least as much as is used.
struct Pool {
  Context* context;
  /// Whether it keeps what is freed until the host waits, and after that up to the threshold.
  bool keeps_memory = true;
  uint64_t release_threshold = 0;
  uint64_t used = 0, most_used = 0, reserved = 0;

  /// Gives the device back all that is unused, down to so many reserved bytes.
  void trim(uint64_t kept);
};

/// Memory that the program has been given, and has not yet asked to free.
struct Lease {
  enum class Kind { Device, StreamOrdered, Pinned, Registered };

  Kind kind;
  Context* context;
  uint64_t bytes;
  /// Host memory has none.
  std::shared_ptr<Pool> pool;
  std::shared_ptr<void> pinned_storage;
};

/// The primary context of a device. There is no other kind.
struct Context {
  int device = 0;
  int references = 0;
  bool is_active = false;
  /// After a fault on the device, each call fails with it until the context is reset.
  std::optional<Error> fault;
  Stream default_stream = {};
  Clock all_work, blocking_work;
  uint64_t reserved_bytes = 0;
  CUmemoryPool default_pool = nullptr;
  /// The account of `cuMemAlloc`.
  std::shared_ptr<Pool> direct_pool;
};

struct Function {
  Context* context;
  std::shared_ptr<const Kernel> kernel;
  std::shared_ptr<const ptx::Module> syntax;
  int most_dynamic_shared_bytes;
};

struct Module {
  Context* context;
  std::shared_ptr<const ptx::Module> syntax;
  std::unique_ptr<Globals> globals;
  std::map<std::string, CUfunction> functions;
};

/// A module for any context, which is loaded into each when that first needs it.
struct Library {
  std::shared_ptr<const ptx::Module> syntax;
  std::map<const Context*, CUmodule> modules;
  std::map<std::string, CUkernel> kernels;
};

struct LibraryKernel {
  CUlibrary library;
  std::string name;
};

}  // namespace emulator
