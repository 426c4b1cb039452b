// Streams, events and host functions.
#include "driver/api.h"

namespace emulator {
namespace {

using Time = std::chrono::steady_clock;

CUresult readiness(bool is_done) { return is_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }

void check_flags(unsigned flags, unsigned known) {
  if (flags & ~known) {
    fail(CUDA_ERROR_INVALID_VALUE, "the flags {:#x} are not emulated", flags & ~known);
  }
}

}  // namespace

extern "C" {

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return serve([&](Driver& driver) {
    check_flags(flags, CU_STREAM_NON_BLOCKING);
    checked(handle) = driver.streams.add({&driver.current(), ++driver.last_stream, flags == 0});
  });
}

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int) {
  return cuStreamCreate(handle, flags);
}

CUresult cuStreamDestroy(CUstream handle) {
  return serve([&](Driver& driver) { driver.streams.destroy(handle); });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return serve([&](Driver& driver) { driver.wait(driver.stream(handle)); });
}

CUresult cuStreamQuery(CUstream handle) {
  return serve([&](Driver& driver) {
    Stream& stream = driver.stream(handle);
    driver.position_of(stream);
    return readiness(driver.query(*stream.context, stream.progress));
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return serve([&](Driver& driver) {
    check_flags(flags, 0);
    driver.join(driver.stream(stream), driver.events[event].progress.clock);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return serve([&](Driver& driver) {
    if (!function) fail(CUDA_ERROR_INVALID_VALUE, "the function is null");
    // XLA calls this on threads that have no context, and a stream knows its own.
    driver.submit(driver.context_stack().empty() ? driver.streams[stream] : driver.stream(stream),
                  {"a host function", [=](Footprint*) { function(data); }, true});
  });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return serve([&](Driver& driver) {
    check_flags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
    checked(handle) = driver.events.add({&driver.current(), !(flags & CU_EVENT_DISABLE_TIMING)});
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return serve([&](Driver& driver) { driver.events.destroy(handle); });
}

CUresult cuEventRecord(CUevent event_handle, CUstream stream_handle) {
  return serve([&](Driver& driver) {
    Event& event = driver.events[event_handle];
    Stream& stream = driver.stream(stream_handle);
    if (event.context != stream.context) {
      fail(CUDA_ERROR_INVALID_HANDLE, "the event belongs to another context");
    }
    if (event.is_timed) {
      event.time = std::make_shared<Time::time_point>();
      driver.submit(stream, {"an event", [time = event.time](Footprint*) { *time = Time::now(); }});
    }
    event.progress = {driver.position_of(stream)};
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return serve([&](Driver& driver) {
    const Event& event = driver.events[handle];
    driver.wait(*event.context, event.progress.clock);
  });
}

CUresult cuEventQuery(CUevent handle) {
  return serve([&](Driver& driver) {
    Event& event = driver.events[handle];
    return readiness(driver.query(*event.context, event.progress));
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return serve([&](Driver& driver) {
    for (CUevent handle : {start, end}) {
      Event& event = driver.events[handle];
      if (!event.time) fail(CUDA_ERROR_INVALID_HANDLE, "an event is not timed, or not recorded");
      if (!driver.query(*event.context, event.progress)) return CUDA_ERROR_NOT_READY;
    }
    const auto elapsed = *driver.events[end].time - *driver.events[start].time;
    checked(milliseconds) = std::chrono::duration<float, std::milli>(elapsed).count();
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
}  // namespace emulator
