#include "python/host.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <cfenv>
#include <chrono>
#include <cstring>
#include <optional>
#include <utility>

#include "library/targets.h"
#include "python/ffi/api.h"
#include "python/ffi/handlers.h"
#include "python/gil.h"
#include "support/call_config.h"
#include "support/error.h"

namespace pliant::python {
namespace {

namespace nb = nanobind;

using Tensors = std::span<const Tensor>;

/// Lets this thread run Python. It holds the GIL, and restores the default floating-point mode,
/// since a program runs with denormals flushed to zero.
class InPython {
 public:
  InPython() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~InPython() { std::fesetenv(&saved_); }
  InPython(const InPython&) = delete;
  InPython& operator=(const InPython&) = delete;

 private:
  Locked locked_;
  std::fenv_t saved_{};
};

void* pointer_in(nb::handle capsule) {
  if (capsule.is_none()) return nullptr;
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), PyCapsule_GetName(capsule.ptr()));
  if (pointer == nullptr) throw nb::python_error();
  return pointer;
}

/// Python runs the handlers of signals on this thread alone.
bool is_main_thread() { return gettid() == getpid(); }

/// An exception that Python is to raise as soon as the main thread runs its code again, just as if
/// a signal had arrived then. Only the main thread may use it.
class KeptInterrupt {
 public:
  static bool exists() { return error_ != nullptr; }

  /// The caller holds Python's lock.
  static void keep(const nb::python_error& error) {
    if (!exists() && Py_AddPendingCall(raise, nullptr) == 0) error_ = new nb::python_error(error);
  }

 private:
  static int raise(void* /*unused*/) {
    std::unique_ptr<nb::python_error>(std::exchange(error_, nullptr))->restore();
    return -1;
  }

  static inline nb::python_error* error_ = nullptr;
};

/// Serves programs from Python, with the functions that `pliant._jax.lowering.host_calls` supplies.
class PythonHost : public library::Host {
 public:
  explicit PythonHost(nb::handle hooks)
      : call_back_(hooks.attr("call_back")),
        find_handlers_(hooks.attr("find_handlers")),
        find_lapack_routine_(hooks.attr("find_lapack_routine")) {}

  bool has_target(std::string_view target) const override {
    return target == library::kCallbackTarget || find_handlers(target).has_value();
  }

  runtime::Handler make_handler(const program::CustomCall& call) const override {
    CallConfig config = decode_config(call.config);
    if (call.target != library::kCallbackTarget) {
      return make_ffi_handler(find_handlers(call.target).value_or(FfiStages()), std::move(config));
    }
    return [this, id = integer_attribute(config, "id")](Tensors operands, Tensors results,
                                                        runtime::MemorySource& /*memory*/) {
      call_back(id, operands, results);
    };
  }

  void* find_lapack_routine(std::string_view name) const override {
    const InPython python;
    return pointer_in(find_lapack_routine_(name));
  }

  bool is_interrupted() const override {
    // This is how often jaxlib looks. Each look may wait 5 ms for another thread to yield the lock.
    constexpr std::chrono::milliseconds kPeriod{200};
    if (!is_main_thread()) return false;
    const auto now = std::chrono::steady_clock::now();
    if (!KeptInterrupt::exists() && now - last_look_ >= kPeriod) {
      last_look_ = now;
      const InPython python;
      if (PyErr_CheckSignals() != 0) KeptInterrupt::keep(nb::python_error());
    }
    return KeptInterrupt::exists();
  }

  bool keep_if_interrupt(const std::exception_ptr& error) const override {
    if (!is_main_thread()) return false;
    try {
      std::rethrow_exception(error);
    } catch (const nb::python_error& raised) {
      const InPython python;
      // `KeyboardInterrupt` and `SystemExit` stand outside the class of ordinary errors.
      if (!raised.matches(PyExc_Exception)) KeptInterrupt::keep(raised);
    } catch (...) {  // NOLINT(bugprone-empty-catch)
      // A program that this one calls may have been interrupted, and have said so in an error.
    }
    return KeptInterrupt::exists();
  }

 private:
  std::optional<FfiStages> find_handlers(std::string_view target) const {
    const InPython python;
    const nb::object stages = find_handlers_(nb::bytes(target.data(), target.size()));
    if (stages.is_none()) return std::nullopt;
    return FfiStages{pointer_in(stages[0]), pointer_in(stages[1])};
  }

  /// Python gets copies, since it may keep them for longer than the program's memory lasts.
  void call_back(int64_t id, Tensors operands, Tensors results) const {
    const InPython python;
    nb::list given;
    for (const Tensor& operand : operands) {
      given.append(nb::make_tuple(nb::bytes(operand.data.get(), operand.byte_count()),
                                  numpy_name(operand.dtype), operand.dims));
    }
    nb::list wanted;
    for (const Tensor& result : results) {
      wanted.append(nb::make_tuple(numpy_name(result.dtype), result.dims));
    }
    const nb::object values = call_back_(id, given, wanted);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto bytes = nb::cast<nb::bytes>(values[i]);
      internal_check(bytes.size() == results[i].byte_count(), "a callback's result is unchecked");
      if (bytes.size() > 0) std::memcpy(results[i].data.get(), bytes.data(), bytes.size());
    }
  }

  nb::object call_back_, find_handlers_, find_lapack_routine_;
  mutable std::chrono::steady_clock::time_point last_look_;
};

}  // namespace

void bind_host(nb::module_& module) {
  // The host is never destroyed, since the interpreter is gone by the time that static objects are.
  module.def("use_host", [](nb::handle hooks) { library::set_host(new PythonHost(hooks)); });
  module.def(
      "register_ffi_type",
      [](nb::handle type_id, nb::handle type_info, bool needs_id) {
        ffi::register_type(static_cast<ffi::TypeId*>(pointer_in(type_id)),
                           static_cast<const ffi::TypeInfo*>(pointer_in(type_info)), needs_id);
      },
      nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace pliant::python
