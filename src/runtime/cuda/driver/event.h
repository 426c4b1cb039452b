#pragma once

#include <chrono>

#include "runtime/cuda/driver/api.h"
#include "runtime/device.h"
#include "runtime/interrupts.h"

namespace pliant::runtime::cuda {

/// The end of all that the stream holds as this is made.
class StreamEvent final : public Event {
 public:
  /// A timed one costs the GPU a little more. A null stream stands for Pliant's own.
  explicit StreamEvent(bool is_timed = false, api::Stream stream = nullptr);

  bool is_done() const override;
  void wait() const override;
  /// The same, but `check_interrupt` may end the wait by throwing.
  void wait(Interrupts::Check check_interrupt) const;
  /// Makes the later work of a stream wait for this, even if this is destroyed first.
  void hold_back(api::Stream stream) const;
  /// By the GPU's clock. Both must be timed and done.
  std::chrono::nanoseconds time_since(const StreamEvent& start) const;

 private:
  struct Destroy {
    void operator()(api::Event event) const;
  };

  std::unique_ptr<api::OpaqueEvent, Destroy> event_;
};

}  // namespace pliant::runtime::cuda
