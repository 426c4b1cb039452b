#include "runtime/cuda/driver/event.h"

#include <thread>

#include "runtime/cuda/driver/gpu.h"

namespace pliant::runtime::cuda {
namespace {

/// A wait that can be interrupted spins for this long, and then naps between its questions.
constexpr std::chrono::milliseconds kSpin{5};
constexpr std::chrono::microseconds kNap{50};

}  // namespace

StreamEvent::StreamEvent(bool is_timed, api::Stream stream) {
  const Gpu gpu;
  api::Event event = nullptr;
  gpu.check(gpu->create_event(&event, is_timed ? 0 : api::kEventWithoutTiming), "make an event");
  event_.reset(event);
  gpu.check(gpu->record_event(event, stream != nullptr ? stream : gpu.stream()), "record an event");
}

bool StreamEvent::is_done() const {
  const Gpu gpu;
  const api::Result result = gpu->query_event(event_.get());
  if (result == api::Result::NotReady) return false;
  gpu.check(result, "finish its work");
  return true;
}

void StreamEvent::wait() const {
  const Gpu gpu;
  gpu.check(gpu->wait_for_event(event_.get()), "finish its work");
}

void StreamEvent::wait(Interrupts::Check check_interrupt) const {
  Interrupts interrupts(check_interrupt);
  const auto end_of_spin = std::chrono::steady_clock::now() + kSpin;
  while (!is_done()) {
    interrupts.poll();
    if (std::chrono::steady_clock::now() > end_of_spin) std::this_thread::sleep_for(kNap);
  }
  wait();  // It returns at once, and shows a profiler that the host has waited here.
}

void StreamEvent::hold_back(api::Stream stream) const {
  const Gpu gpu;
  gpu.check(gpu->hold_back_stream(stream, event_.get(), 0), "order two streams");
}

std::chrono::nanoseconds StreamEvent::time_since(const StreamEvent& start) const {
  const Gpu gpu;
  float milliseconds = 0;
  gpu.check(gpu->milliseconds_between(&milliseconds, start.event_.get(), event_.get()),
            "time its work");
  return std::chrono::round<std::chrono::nanoseconds>(
      std::chrono::duration<double, std::milli>(milliseconds));
}

void StreamEvent::Destroy::operator()(api::Event event) const {
  Gpu::release([&](const Gpu& gpu) { gpu->destroy_event(event); });
}

}  // namespace pliant::runtime::cuda
