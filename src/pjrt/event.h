#pragma once

#include <functional>
#include <memory>

#include "pjrt/abi.h"
#include "pjrt/watcher.h"

/// PJRT's events, each of which becomes ready once, with or without an error. The caller of the
/// plugin destroys them. On a CPU all calls are synchronous, so nearly every event is ready when it
/// is made. On a GPU an event stands for work that is queued.
namespace pliant::pjrt {

/// The event that is ready from the start. All users share it.
Event* ready_event();
/// An event that has failed, because the host interrupted the call.
Event* interrupted_event();

/// An event that becomes ready when the last copy of `pending` is dropped.
struct PendingEvent {
  Event* event = nullptr;
  std::shared_ptr<void> pending;
};
PendingEvent pending_event();

/// An event that is ready once the work is done, and fails if the work does.
Event* event_of(const Work& work, Urgency urgency);
/// Runs `action` on another thread once the work is done. The event is ready after that, and fails
/// if either of them does.
Event* event_after(const Work& work, std::function<void()> action);

}  // namespace pliant::pjrt
