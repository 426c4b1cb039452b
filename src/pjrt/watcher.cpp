#include "pjrt/watcher.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "library/exit_handler.h"

namespace pliant::pjrt {
namespace {

constexpr std::chrono::milliseconds kPollingInterval{1};

struct Watch {
  Work work;
  std::function<void(std::exception_ptr)> listener;

  /// Asks the device in the given way, and tells the listener unless the work goes on.
  template <class IsDone>
  bool settle(const IsDone& is_done) const {
    std::exception_ptr failure;
    try {
      if (work && !is_done(*work)) return false;
    } catch (...) {
      failure = std::current_exception();
    }
    listener(failure);
    return true;
  }
};

class Watcher {
 public:
  /// It is never destroyed, since other threads may make calls while the process exits.
  static Watcher& instance() {
    static Watcher& watcher = *new Watcher;
    return watcher;
  }

  void add(Watch watch, Urgency urgency) {
    const std::scoped_lock lock(mutex_);
    (urgency == Urgency::Now ? urgent_ : patient_).push_back(std::move(watch));
    if (urgency == Urgency::Now || is_idle_) changed_.notify_one();
  }

 private:
  Watcher() : thread_([this] { live(); }) {
    pthread_setname_np(thread_.native_handle(), "pliant-events");
    // The driver was loaded earlier, so this runs before the driver shuts down.
    std::atexit([] { instance().stop(); });
  }

  void stop() {
    if (getpid() != process_) return;  // The child of a fork has no such thread.
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    changed_.notify_one();
    ended_.wait(lock, [&] { return has_ended_; });
  }

  /// A listener of jaxlib's may ask for the GIL while Python exits. Python then unwinds this
  /// thread, which would abort the process, so the thread sleeps for good instead.
  void live() {
    const library::ExitHandler handler([](void* /*unused*/) { instance().end(); });
    run();
    end();
  }

  [[noreturn]] void end() {
    std::unique_lock lock(mutex_);
    has_ended_ = true;
    ended_.notify_one();
    lock.unlock();
    while (true) pause();
  }

  void run() {
    // A device does its work in order, so only the oldest of these needs to be asked about.
    std::deque<Watch> polled;
    std::unique_lock lock(mutex_);
    while (true) {
      is_idle_ = polled.empty();
      changed_.wait(lock, [&] { return !is_idle_ || !patient_.empty() || has_urgent_news(); });
      is_idle_ = false;
      changed_.wait_for(lock, kPollingInterval, [&] { return has_urgent_news(); });
      if (is_stopped_) return;
      std::deque<Watch> awaited = std::exchange(urgent_, {});
      std::ranges::move(std::exchange(patient_, {}), std::back_inserter(polled));
      lock.unlock();

      for (; !awaited.empty(); awaited.pop_front()) {
        awaited.front().settle([](const runtime::Event& work) {
          work.wait();
          return true;
        });
      }
      while (!polled.empty() && polled.front().settle(std::mem_fn(&runtime::Event::is_done)))
        polled.pop_front();
      lock.lock();
    }
  }

  bool has_urgent_news() const { return is_stopped_ || !urgent_.empty(); }

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable changed_, ended_;
  std::deque<Watch> urgent_, patient_;
  bool is_idle_ = false;
  bool is_stopped_ = false;
  bool has_ended_ = false;
  std::thread thread_;
};

}  // namespace

bool has_ended(const Work& work) {
  try {
    return !work || work->is_done();
  } catch (const std::exception&) {
    return true;
  }
}

void watch(Work work, Urgency urgency, std::function<void(std::exception_ptr)> listener) {
  Watcher::instance().add({std::move(work), std::move(listener)}, urgency);
}

}  // namespace pliant::pjrt
