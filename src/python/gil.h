#pragma once

#include <Python.h>

// Guards for Python's lock that survive the interpreter's exit. Python ends a daemon thread that
// asks for the lock then by unwinding its stack, which aborts at the first destructor. These put
// the thread to sleep for good instead, as Python itself does from 3.14 on.
namespace pliant::python {

/// Holds the lock, on any thread.
class Locked {
 public:
  Locked();
  ~Locked() { PyGILState_Release(state_); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  PyGILState_STATE state_{};
};

/// Lets other threads have the lock, which this one holds.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  PyThreadState* thread_;
};

}  // namespace pliant::python
