#pragma once

#include <stdexcept>
#include <string>

#include "pliant/pliant.h"
#include "support/error.h"

/// From exceptions to the C API's statuses.
namespace pliant::capi {

/// An error that knows its status.
class Refusal : public std::runtime_error {
 public:
  Refusal(pliant_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  pliant_status status() const { return status_; }

 private:
  pliant_status status_;
};

pliant_status status_of(const UserError& error);
/// Within a `catch`: keeps the exception's message for this thread, and gives its status.
pliant_status report_exception() noexcept;

template <class Body>
pliant_status guarded(const Body& body) noexcept {
  try {
    body();
    return PLIANT_OK;
  } catch (...) {
    return report_exception();
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("`{}` is null", name);
  return pointer;
}

}  // namespace pliant::capi
