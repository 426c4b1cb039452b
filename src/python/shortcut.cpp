#include "python/shortcut.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "python/arrays.h"

namespace pliant::python {
namespace {

/// Settings of JAX's, each with a value.
using Settings = std::vector<std::pair<nb::object, nb::object>>;

nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

struct Hooks {
  nb::object trace_context;
  Settings of_a_plain_call;
  nb::object value = interned("value");
  nb::object router = interned("_router");
  nb::object shortcut = interned("shortcut");
  nb::object executable = interned("executable");
  nb::object build_result = interned("_build_result");
  nb::object call = interned("_call");
  nb::object call_first_time = interned("_call_first_time");
};

// It is never destroyed, since the interpreter is gone by the time that static objects are.
const Hooks* hooks = nullptr;

bool is_plain_call() {
  return std::ranges::all_of(hooks->of_a_plain_call, [](const auto& setting) {
    return nb::getattr(setting.first, hooks->value).is(setting.second);
  });
}

nb::object call(nb::handle self, const nb::tuple& args, nb::handle kwargs) {
  // This is None, or a `pliant._dispatch.routes.Shortcut`.
  const nb::object latest = nb::getattr(nb::getattr(self, hooks->router), hooks->shortcut);
  const auto field = [&](int place) { return nb::handle(PyTuple_GET_ITEM(latest.ptr(), place)); };
  const bool has_keywords = kwargs && PyDict_GET_SIZE(kwargs.ptr()) > 0;
  if (latest.is_none() || has_keywords || args.size() != nb::cast<size_t>(field(0)) ||
      !are_arrays(args) || !is_plain_call() || !hooks->trace_context().equal(field(1))) {
    return self.attr(hooks->call)(args, kwargs ? nb::borrow(kwargs) : nb::dict());
  }
  const nb::tuple answer = nb::borrow<nb::tuple>(field(2)(nb::list(nb::handle(args))));
  const nb::handle log = field(3);
  if (answer[0].is_none())
    return self.attr(hooks->call_first_time)(args, nb::dict(), log, answer[1]);
  const nb::object executable = nb::getattr(log[nb::handle(answer[0])], hooks->executable);
  return nb::getattr(executable, hooks->build_result)(answer[1]);
}

PyObject* call_slot(PyObject* self, PyObject* args, PyObject* kwargs) {
  try {
    return call(self, nb::borrow<nb::tuple>(args), kwargs).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
    return nullptr;
  }
}

}  // namespace

void bind_shortcut(nb::module_& module) {
  // A class of nanobind's would take as long to call as one in Python.
  static std::array<PyType_Slot, 2> slots = {{{Py_tp_call, reinterpret_cast<void*>(call_slot)}}};
  static PyType_Spec spec = {.name = "pliant._native.Shortcut",
                             .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                             .slots = slots.data()};
  module.attr("Shortcut") = nb::steal(PyType_FromSpec(&spec));
  module.def("use_settings", [](nb::object trace_context, Settings of_a_plain_call) {
    hooks = new Hooks{std::move(trace_context), std::move(of_a_plain_call)};
  });
  module.def("is_plain_call", is_plain_call);
}

}  // namespace pliant::python
