#include "pjrt/event.h"

#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "library/targets.h"
#include "pjrt/api.h"

namespace pliant::pjrt {
namespace {

void tell(const OnReadyArgs& listener, const std::exception_ptr& failure) {
  listener.callback(failure ? error_from(failure) : nullptr, listener.user_data);
}

/// A one-shot notification.
class Signal {
 public:
  bool has_happened() {
    const std::scoped_lock lock(mutex_);
    return has_happened_;
  }

  /// Throws the failure, if there is one.
  void wait() {
    std::unique_lock lock(mutex_);
    happened_.wait(lock, [&] { return has_happened_; });
    if (failure_) std::rethrow_exception(failure_);
  }

  void then(const OnReadyArgs& listener) {
    std::unique_lock lock(mutex_);
    if (!has_happened_) {
      listeners_.push_back(listener);
      return;
    }
    lock.unlock();
    tell(listener, failure_);
  }

  void happen(const std::exception_ptr& failure) {
    std::unique_lock lock(mutex_);
    has_happened_ = true;
    failure_ = failure;
    happened_.notify_all();
    lock.unlock();
    for (const OnReadyArgs& listener : listeners_) tell(listener, failure);
  }

 private:
  std::mutex mutex_;
  std::condition_variable happened_;
  bool has_happened_ = false;
  std::exception_ptr failure_;
  std::vector<OnReadyArgs> listeners_;
};

}  // namespace

/// It has a signal or work, but for `ready_event`, which has neither.
struct Event {
  std::shared_ptr<Signal> signal;
  Work work;
  Urgency urgency = Urgency::Now;

  bool is_ready() const { return signal ? signal->has_happened() : has_ended(work); }

  /// Throws the error, if it has one.
  void wait() const {
    if (signal) signal->wait();
    if (work) work->wait();
  }

  void then(const OnReadyArgs& listener) const {
    if (signal) return signal->then(listener);
    if (!work) return tell(listener, nullptr);
    watch(work, urgency,
          [listener](const std::exception_ptr& failure) { tell(listener, failure); });
  }
};

Event* ready_event() {
  static Event ready;
  return &ready;
}

Event* interrupted_event() {
  auto signal = std::make_shared<Signal>();
  signal->happen(std::make_exception_ptr(library::Interrupted()));
  return new Event{.signal = std::move(signal)};
}

PendingEvent pending_event() {
  auto signal = std::make_shared<Signal>();
  std::shared_ptr<void> pending(nullptr, [signal](void*) { signal->happen(nullptr); });
  return {new Event{.signal = std::move(signal)}, std::move(pending)};
}

Event* event_of(const Work& work, Urgency urgency) {
  return work ? new Event{.work = work, .urgency = urgency} : ready_event();
}

Event* event_after(const Work& work, std::function<void()> action) {
  auto signal = std::make_shared<Signal>();
  watch(work, Urgency::Now,
        [signal, action = std::move(action)](std::exception_ptr failure) mutable {
          try {
            if (!failure) action();
          } catch (...) {
            failure = std::current_exception();
          }
          // The caller may donate an array as soon as it hears, so the action lets go of it first.
          action = nullptr;
          signal->happen(failure);
        });
  return new Event{.signal = std::move(signal)};
}

void define_event_functions(FunctionTable& table) {
  table.define("Event_Destroy", [](Command<Event>& args) {
    if (args.subject != ready_event()) delete args.subject;
  });
  table.method("Event_IsReady", [](Event& event) -> bool { return event.is_ready(); });
  // PJRT asks for the error only once an event is ready.
  table.method("Event_Error", [](Event& event) { event.wait(); });
  table.method("Event_Await", [](Event& event) { event.wait(); });
  table.define("Event_OnReady", [](OnReadyArgs& args) { args.event->then(args); });
}

}  // namespace pliant::pjrt
