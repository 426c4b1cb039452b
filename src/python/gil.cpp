#include "python/gil.h"

#include <unistd.h>

#include "library/exit_handler.h"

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

}  // namespace

void sleep_through_exit() { thread_local const library::ExitHandler handler(sleep_if_exiting); }

Locked::Locked() {
  // Late in the exit, what Python knew of the other threads is gone.
  sleep_if_exiting();
  sleep_through_exit();
  state_ = PyGILState_Ensure();
}

}  // namespace pliant::python
