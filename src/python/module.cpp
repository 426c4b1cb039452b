#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "compiler/compiler.h"
#include "compiler/report/analysis.h"
#include "compiler/report/explain.h"
#include "import/import.h"
#include "import/mlir/printable.h"
#include "import/symbol_error.h"
#include "library/targets.h"
#include "profile/report.h"
#include "program/format/file_format.h"
#include "python/arrays.h"
#include "python/bridge.h"
#include "python/declarations.h"
#include "python/dispatcher.h"
#include "python/executable.h"
#include "python/gil.h"
#include "python/host.h"
#include "python/shortcut.h"
#include "python/tuning.h"
#include "python/xla_call.h"
#include "runtime/call_error.h"
#include "runtime/device.h"
#include "runtime/sizes/size_solver.h"
#include "runtime/threads/thread_pool.h"
#include "support/error.h"
#include "support/files.h"
#include "support/version.h"
#include "tune/generate.h"

/// The Python module `pliant._native`, whose types are written out in `python/pliant/_native.pyi`.
///
/// Python traces, and decides what to compile. This module does all that a cached call needs: it
/// takes the call (`shortcut`), reads the leaves (`arrays`, `known_leaves`), picks a program
/// (`dispatcher`), and runs it (`executable`, `donation`). It also lets a program call out to
/// Python and to FFI handlers (`host`, `ffi`), and lets XLA call a program (`xla_call`) and share a
/// GPU's arrays with it (`bridge`).
namespace pliant::python {
namespace {

using Strings = std::vector<std::string>;

PyObject* exception_type(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Value:
      return PyExc_ValueError;
    case ErrorKind::Type:
      return PyExc_TypeError;
    case ErrorKind::Unsupported:
      return PyExc_NotImplementedError;
    case ErrorKind::Memory:
      return PyExc_MemoryError;
    case ErrorKind::File:
      return PyExc_OSError;
  }
  return PyExc_RuntimeError;
}

/// Escapes what is not UTF-8, as text from a damaged module or a file's name may not be.
nb::str to_text(std::string_view bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "backslashreplace"));
}

void translate(const std::exception_ptr& thrown, void* broken_guard_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const runtime::BrokenGuard& error) {
    const nb::object exception =
        nb::handle(static_cast<PyObject*>(broken_guard_type))(to_text(error.what()));
    exception.attr("origin") = to_text(error.origin());
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  } catch (const importer::SymbolError& error) {
    const nb::object exception = nb::handle(exception_type(error.kind()))(to_text(error.what()));
    exception.attr("pliant_symbols") = error.symbols();
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  } catch (const UserError& error) {
    PyErr_SetObject(exception_type(error.kind()), to_text(error.what()).ptr());
  }
}

std::shared_ptr<Executable> compile(const nb::bytes& source,
                                    const importer::Declarations& declarations,
                                    compiler::Options options,
                                    const std::optional<std::string>& name) {
  const std::string_view module(source.c_str(), source.size());
  if (program::is_serialized_program(module)) {
    fail("{} is compiled already: read it with pliant.load", declarations.source_name);
  }
  const Unlocked unlocked;
  ir::Function function = importer::import_module(module, declarations);
  if (name) function.name = importer::printable(*name);
  options.keeps_packed_arguments = true;
  const auto compilation =
      std::make_shared<const compiler::Compilation>(std::move(function), std::move(options));
  return std::make_shared<Executable>(tune::generate(*compilation), compilation);
}

DeviceKind parse_device(std::string_view text) {
  if (const std::optional<DeviceKind> device = device_named(text)) return *device;
  fail("`device` is cpu or cuda, not {:?}", text);
}

std::shared_ptr<Executable> load(const std::filesystem::path& path, bool checks_weights,
                                 const std::optional<std::string>& device_name) {
  const auto device = device_name ? std::optional(parse_device(*device_name)) : std::nullopt;
  const Unlocked unlocked;
  program::SavedFile file = program::SavedFile::open(path);
  if (checks_weights) file.check_weights();
  return naming_the_file(path.string(),
                         [&] { return std::make_shared<Executable>(std::move(file), device); });
}

void save(const Executable& executable, const std::filesystem::path& path,
          const std::string& metadata, const std::optional<Strings>& targets) {
  library::check_can_be_saved(executable.program());
  std::vector<program::Program> programs =
      executable.programs_for(targets ? parse_targets(*targets) : std::vector<Isa>());
  const Unlocked unlocked;
  for (program::Program& program : programs) program.metadata = metadata;
  write_file(path, program::serialize(programs));
}

using Shapes = std::vector<std::vector<int64_t>>;

/// Arguments without elements, for questions about their sizes alone.
std::vector<Tensor> arguments_of(const Executable& executable, const Shapes& shapes) {
  std::vector<Tensor> arguments;
  for (size_t i = 0; i < shapes.size(); ++i) {
    arguments.push_back({executable.program().signature.parameters.at(i).type.dtype, shapes[i]});
  }
  return arguments;
}

bool accepts(const Executable& executable, const Shapes& shapes) {
  return executable.compiled()->accepts(arguments_of(executable, shapes));
}

/// The work and the bytes of a call with these shapes, without the figures that depend on data.
std::map<std::string, int64_t> figures(const Executable& executable, const Shapes& shapes) {
  const program::Program& program = executable.program();
  const shape::Bindings symbols =
      runtime::symbols_of_call(program.signature, arguments_of(executable, shapes));
  const program::Cost cost = compiler::cost_of(program);
  const compiler::MemoryUse use = compiler::memory_of(program);
  std::map<std::string, int64_t> figures = {{"code", use.code + use.constants}};
  const auto add = [&](const char* name, const shape::Size& size) {
    const auto is_known = [&](const std::string& symbol) { return symbols.contains(symbol); };
    if (std::ranges::all_of(size.symbols(), is_known)) figures[name] = evaluate(size, symbols);
  };
  add("flops", cost.flops);
  add("transcendentals", cost.transcendentals);
  add("bytes accessed", cost.bytes_accessed);
  add("arguments", use.arguments);
  add("results", use.results);
  add("aliased", use.aliased);
  add("arena", use.arena);
  add("total", use.total());
  return figures;
}

/// Lists the donated arguments that no result is computed in.
Strings unused_donations(const Executable& executable) {
  Strings unused;
  for (const shape::Parameter& parameter : executable.program().signature.parameters) {
    if (parameter.aliasing != shape::Aliasing::Donor) continue;
    unused.push_back(fmt::format("`{}: {}`", parameter.name, to_string(parameter.type)));
  }
  return unused;
}

std::map<std::string, int64_t> stats() {
  const compiler::Stats stats = compiler::stats();
  return {{"compiles", stats.compiles},
          {"kernels_generated", stats.kernels_generated},
          {"memory_cache_hits", stats.memory_cache_hits},
          {"disk_cache_hits", stats.disk_cache_hits},
          {"gpu_launches", runtime::device_for(DeviceKind::Cuda).queued_launches()}};
}

/// Python has each stream as an integer.
void bind_bridge(nb::module_& module) {
  static const runtime::Device& gpu = runtime::device_for(DeviceKind::Cuda);
  module.def("use_bridge", Bridge::use, nb::arg().none());
  module.def("synchronizes", synchronizes);
  module.def("stream_noting_handler", [] { return nb::capsule(stream_noting_handler()); });
  module.def("noted_stream", [] { return std::bit_cast<uintptr_t>(noted_stream()); });
  module.def("gpu_stream", [] { return std::bit_cast<uintptr_t>(gpu.stream()); });
  module.def("order_streams", [](uintptr_t first, uintptr_t then) {
    gpu.order_streams(std::bit_cast<void*>(first), std::bit_cast<void*>(then));
  });
}

void bind(nb::module_& module) {
  // Functions that users keep in globals outlive the module, which is no leak.
  nb::set_leak_warnings(false);
  PyObject* broken_guard = PyErr_NewException("pliant.BrokenGuard", PyExc_ValueError, nullptr);
  module.attr("BrokenGuard") = nb::handle(broken_guard);
  nb::register_exception_translator(translate, broken_guard);

  nb::class_<compiler::Options>(module, "Options")
      .def(nb::init<>())
      .def(nb::init<const compiler::Options&>())
      .def("set", &compiler::Options::set)
      .def("device", [](const compiler::Options& self) { return name(self.target().device()); })
      .def_ro("drop_donated_results", &compiler::Options::drop_donated_results);

  nb::class_<profile::Profile>(module, "Profile")
      .def_ro("seconds", &profile::Profile::seconds)
      .def("table", [](const profile::Profile& self) { return to_text(profile::to_table(self)); })
      .def("trace", profile::to_trace);

  nb::class_<Executable>(module, "Executable")
      .def("call", &Executable::call)
      .def("measure", &Executable::measure)
      .def("accepts", accepts)
      .def("figures", figures)
      .def("adopt", &Executable::adopt)
      .def("record_in", &Executable::record_in, nb::arg().none())
      .def("symbols", [](const Executable& self) { return self.program().signature.symbols(); })
      .def("offer_to_xla", [](const Executable& self) { return offer_to_xla(self.compiled()); })
      .def("set_weak_results", &Executable::set_weak_results)
      .def("unused_donations", unused_donations)
      .def("save", save, nb::arg(), nb::arg(), nb::arg().none())
      .def("explain",
           [](const Executable& self) { return to_text(compiler::explain(self.program())); })
      .def_prop_ro("device", [](const Executable& self) { return name(self.device()); })
      .def_prop_ro("metadata", [](const Executable& self) { return self.program().metadata; })
      .def_prop_ro("name", [](const Executable& self) { return to_text(self.program().name); });

  nb::class_<Dispatcher>(module, "Dispatcher")
      .def(nb::init<bool>())
      .def("add", &Dispatcher::add)
      .def("call", &Dispatcher::call);

  bind_declarations(module);
  bind_bridge(module);
  bind_host(module);
  bind_shortcut(module);
  bind_tuning(module);
  module.def("use_jax", use_jax);
  module.def("sleep_through_exit", sleep_through_exit);
  module.def("are_arrays", are_arrays);
  module.def("compile", compile, nb::arg(), nb::arg(), nb::arg(), nb::arg("name") = nb::none());
  module.def("load", load, nb::arg(), nb::arg(), nb::arg().none());
  module.def("explain_serialized", [](const nb::bytes& executable) {
    return to_text(compiler::explain(program::deserialize(
        program::find_serialized_program({executable.c_str(), executable.size()}))));
  });
  module.def("write_file", [](const std::filesystem::path& path, const nb::bytes& contents) {
    write_file(path, {contents.c_str(), contents.size()});
  });
  module.def("xla_call_handler", [](std::string_view platform) {
    return nb::capsule(xla_call_handler(parse_device(platform)));
  });
  module.def("stats", stats);
  module.def("thread_count", runtime::recount_threads);
  module.def("set_thread_cap", runtime::set_thread_cap);
  module.def("version", version);
  module.attr("DTYPE_NAMES") = dtype_names();
  module.attr("STABLEHLO_VERSION") = fmt::to_string(fmt::join(importer::kStablehloVersion, "."));
}

}  // namespace
}  // namespace pliant::python

NB_MODULE(_native, module) { pliant::python::bind(module); }
