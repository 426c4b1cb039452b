#include "python/gil.h"

#include <unistd.h>

namespace pliant::python {
namespace {

[[noreturn]] void sleep_for_good() {
  while (true) pause();
}

template <class Take>
void take_or_sleep(Take take) {
  try {
    take();
  } catch (...) {  // The unwinding of `pthread_exit`.
    sleep_for_good();
  }
}

}  // namespace

Locked::Locked() {
  // Late in the exit, what Python knew of the other threads is gone.
  if (Py_IsInitialized() == 0 && gettid() != getpid()) sleep_for_good();
  take_or_sleep([&] { state_ = PyGILState_Ensure(); });
}

Unlocked::~Unlocked() {
  take_or_sleep([&] { PyEval_RestoreThread(thread_); });
}

}  // namespace pliant::python
