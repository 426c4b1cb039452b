#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "driver/handles.h"
#include "driver/objects.h"
#include "driver/scheduler.h"
#include "driver/settings.h"
#include "driver/trace.h"
#include "emulator.h"
#include "machine/memory.h"

namespace emulator {

/// All state of the stand-in driver. One lock guards it.
struct Driver {
  /// It is never destroyed, since a program may free its memory while the process exits.
  static Driver& instance();

  void initialize();
  Context& primary_context(CUdevice device);
  /// Drops all that a context owns, and its fault.
  void reset(Context& context);

  /// The calling thread's contexts, with the current one last.
  std::vector<Context*>& context_stack();
  /// Throws if the thread has no context, or if that has a fault.
  Context& current();
  /// Throws for a stream of another context than the current one.
  Stream& stream(CUstream handle);

  /// All that must run before the next work on a stream.
  Clock& position_of(Stream& stream);
  void submit(Stream& stream, Work work);
  /// Makes a stream's next work wait for all that a clock holds.
  void join(Stream& stream, const Clock& clock);
  /// Lets the host wait, and throws the context's fault if it then has one.
  void wait(Context& context, const Clock& clock);
  void wait(Stream& stream) { wait(*stream.context, position_of(stream)); }
  /// Says whether work has finished, and throws like `wait`.
  bool query(Context& context, Progress& progress);

  std::mutex lock;
  /// Set by `cuInit`.
  std::optional<Settings> settings;
  std::optional<Trace> trace;
  EmulatorCounters counters = {};
  Memory memory;
  Scheduler scheduler{lock};
  StreamId last_stream = 0;
  uint64_t last_thread = 0;
  std::deque<Context> contexts;
  std::map<uint64_t, std::vector<Context*>> context_stacks;
  std::map<CUdeviceptr, Lease> leases;
  Handles<CUstream, Stream> streams{"stream"};
  Handles<CUevent, Event> events{"event"};
  Handles<CUmemoryPool, Pool> pools{"memory pool"};
  Handles<CUmodule, Module> modules{"module"};
  Handles<CUfunction, Function> functions{"function"};
  Handles<CUlibrary, Library> libraries{"library"};
  Handles<CUkernel, LibraryKernel> library_kernels{"kernel"};
};

}  // namespace emulator
