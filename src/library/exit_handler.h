#pragma once

#include <pthread.h>

#include <memory>

// The Linux Standard Base has these, but glibc's header declares only their buffer.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace pliant::library {

/// While it lives, a `pthread_exit` on this thread calls a function before it unwinds anything.
/// Python so ends a thread that asks for the GIL during the interpreter's exit.
///
/// `pthread_exit` runs a handler when it has unwound past the handler's buffer. One that is not on
/// the stack counts as passed from the start (glibc's `unwind_stop`), so no destructor runs first.
class ExitHandler {
 public:
  explicit ExitHandler(void (*handler)(void*)) {
    _pthread_cleanup_push(buffer_.get(), handler, nullptr);
  }
  ~ExitHandler() { _pthread_cleanup_pop(buffer_.get(), 0); }
  ExitHandler(const ExitHandler&) = delete;
  ExitHandler& operator=(const ExitHandler&) = delete;

 private:
  std::unique_ptr<_pthread_cleanup_buffer> buffer_ = std::make_unique<_pthread_cleanup_buffer>();
};

}  // namespace pliant::library
