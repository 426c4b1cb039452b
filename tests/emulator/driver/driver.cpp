#include "driver/driver.h"

#include <algorithm>
#include <cstdlib>

namespace emulator {
namespace {

void throw_fault_of(const Context& context) {
  if (context.fault) throw Error(*context.fault);
}

}  // namespace

void Pool::trim(uint64_t kept) {
  const uint64_t before = std::exchange(reserved, std::clamp(kept, used, reserved));
  context->reserved_bytes -= before - reserved;
}

Driver& Driver::instance() {
  static Driver& driver = *new Driver;
  return driver;
}

void Driver::initialize() {
  if (settings) return;
  const Settings wanted = Settings::from_environment();
  if (wanted.devices == 0) fail(CUDA_ERROR_NO_DEVICE, "PLIANT_EMULATOR_DEVICES is 0");
  if (const char* folder = std::getenv("PLIANT_EMULATOR_TRACE")) trace.emplace(folder);
  settings = wanted;
  for (int device = 0; device < wanted.devices; ++device) {
    reset(contexts.emplace_back(Context{.device = device}));
  }
}

Context& Driver::primary_context(CUdevice device) {
  if (device < 0 || device >= settings->devices) {
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device {} among {}", device, settings->devices);
  }
  return contexts[device];
}

void Driver::reset(Context& context) {
  scheduler.finish(context.all_work);
  const auto is_owned = [&](const auto& object) { return object.context == &context; };
  streams.destroy_if(is_owned);
  events.destroy_if(is_owned);
  pools.destroy_if(is_owned);
  functions.destroy_if(is_owned);
  modules.destroy_if(is_owned);
  std::erase_if(leases, [&](const auto& entry) {
    if (is_owned(entry.second)) memory.release(entry.first);
    return is_owned(entry.second);
  });
  // After a fault, some frees have been skipped.
  memory.release_all(context.device);
  context = {.device = context.device,
             .references = context.references,
             .default_stream = {&context, ++last_stream},
             .default_pool = pools.add({&context}),
             .direct_pool = std::make_shared<Pool>(Pool{&context, false})};
}

std::vector<Context*>& Driver::context_stack() {
  // A program may call from the destructor of a static object, which runs after those of the
  // thread's variables. So the stacks live in the driver, under a number for each thread.
  thread_local const uint64_t thread = ++last_thread;
  return context_stacks[thread];
}

Context& Driver::current() {
  if (context_stack().empty()) {
    fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  }
  Context& context = *context_stack().back();
  if (!context.is_active) {
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was reset or released");
  }
  throw_fault_of(context);
  return context;
}

Stream& Driver::stream(CUstream handle) {
  Context& context = current();
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return context.default_stream;
  if (handle == CU_STREAM_PER_THREAD) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "a default stream for each thread is not emulated");
  }
  Stream& found = streams[handle];
  if (found.context != &context) {
    fail(CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another context");
  }
  return found;
}

Clock& Driver::position_of(Stream& stream) {
  Context& context = *stream.context;
  Clock& clock = stream.progress.clock;
  if (&stream == &context.default_stream) clock.merge(context.blocking_work);
  if (stream.is_blocking) clock.merge(context.default_stream.progress.clock);
  return clock;
}

void Driver::submit(Stream& stream, Work work) {
  Clock& position = position_of(stream);
  scheduler.submit(stream.id, position, stream.context->fault, std::move(work));
  join(stream, position);
}

void Driver::join(Stream& stream, const Clock& clock) {
  stream.progress.clock.merge(clock);
  stream.context->all_work.merge(clock);
  if (stream.is_blocking) stream.context->blocking_work.merge(clock);
}

void Driver::wait(Context& context, const Clock& clock) {
  ++counters.waits;
  if (trace) trace->add_wait();
  scheduler.finish(clock);
  for (const auto& [handle, pool] : pools) {
    if (pool->context == &context) pool->trim(pool->release_threshold);
  }
  throw_fault_of(context);
}

bool Driver::query(Context& context, Progress& progress) {
  const bool is_done = progress.was_queried ? scheduler.try_to_finish(progress.clock)
                                            : scheduler.is_finished(progress.clock);
  progress.was_queried = !is_done;
  throw_fault_of(context);
  return is_done;
}

}  // namespace emulator
