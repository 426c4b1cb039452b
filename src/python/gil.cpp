#include "python/gil.h"

#include <pthread.h>
#include <unistd.h>

#include <memory>

// The Linux Standard Base has these, but glibc's header declares only their buffer.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace pliant::python {
namespace {

void sleep_if_exiting(void* /*unused*/ = nullptr) {
#if PY_VERSION_HEX < 0x030d0000
  const bool is_exiting = _Py_IsFinalizing() != 0;
#else
  const bool is_exiting = Py_IsFinalizing() != 0;
#endif
  if (!is_exiting || gettid() == getpid()) return;
  while (true) pause();
}

/// `pthread_exit` runs a handler when it has unwound past the handler's buffer. One that is not on
/// the stack counts as passed from the start (glibc's `unwind_stop`), so no destructor runs first.
class ExitHandler {
 public:
  ExitHandler() { _pthread_cleanup_push(buffer_.get(), sleep_if_exiting, nullptr); }
  ~ExitHandler() { _pthread_cleanup_pop(buffer_.get(), 0); }
  ExitHandler(const ExitHandler&) = delete;
  ExitHandler& operator=(const ExitHandler&) = delete;

 private:
  std::unique_ptr<_pthread_cleanup_buffer> buffer_ = std::make_unique<_pthread_cleanup_buffer>();
};

}  // namespace

void sleep_through_exit() { thread_local const ExitHandler handler; }

Locked::Locked() {
  // Late in the exit, what Python knew of the other threads is gone.
  sleep_if_exiting();
  sleep_through_exit();
  state_ = PyGILState_Ensure();
}

}  // namespace pliant::python
