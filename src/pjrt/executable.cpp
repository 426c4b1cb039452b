#include <fmt/ranges.h>

#include <atomic>
#include <deque>
#include <limits>
#include <mutex>
#include <utility>

#include "compiler/report/analysis.h"
#include "ir/axes.h"
#include "library/targets.h"
#include "pjrt/api.h"
#include "pjrt/compile_options.h"
#include "pjrt/compiled.h"
#include "pjrt/element_types.h"
#include "pjrt/event.h"
#include "pjrt/topology.h"

namespace pliant::pjrt {
namespace {

/// XLA's mark for a size that is not known before the call.
constexpr int64_t kUnboundedSize = std::numeric_limits<int64_t>::min();

class StringList {
 public:
  /// The text must outlive the list.
  void add(std::string_view text) {
    starts_.push_back(text.data());
    sizes_.push_back(text.size());
  }
  Strings strings() const { return {starts_.size(), starts_.data(), sizes_.data()}; }

 private:
  std::vector<const char*> starts_;
  std::vector<size_t> sizes_;
};

/// A program's arguments or its results, as the lists that the interface points into.
struct ArrayLists {
  std::vector<BufferType> types;
  std::vector<int64_t> dims;
  std::vector<size_t> ranks;
  StringList memory_kinds, shardings;
  std::deque<LayoutText> layout_texts;
  std::vector<const LayoutText*> layouts;

  void add(const shape::ArrayType& stored, const Placement& placement) {
    types.push_back(BufferType{element_type(stored.dtype).buffer_type});
    for (const shape::Size& size : placement.layout.from_stored(stored.shape)) {
      dims.push_back(size.constant().value_or(kUnboundedSize));
    }
    ranks.push_back(stored.rank());
    memory_kinds.add(kMemoryKinds[placement.memory_kind]);
    layouts.push_back(&layout_texts.emplace_back(placement.layout.text(stored.rank())));
  }

  CountedList<const LayoutText*> layout_list() const { return {layouts.size(), layouts.data()}; }
};

int64_t fixed(const shape::Size& size, const program::Program& program) {
  if (!size.is_constant()) {
    fail(ErrorKind::Unsupported, "the costs of {} depend on its sizes: {}", program.name,
         fmt::join(size.symbols(), ", "));
  }
  return size.offset();
}

ir::Axes assign_devices(const Distribution& distribution, const Client& client) {
  const auto [replicas, partitions] = distribution.devices;
  const int64_t all = std::ssize(client.devices);
  if (replicas * partitions > all) {
    fail(
        "the options num_replicas and num_partitions ask for {} by {} devices, but there are {}: "
        "jax_num_cpu_devices sets how many a process has",
        replicas, partitions, all);
  }
  if (distribution.ordinal < -1 || distribution.ordinal >= std::ssize(client.local_devices)) {
    fail("the option device_ordinal is {}, but this process has {} devices", distribution.ordinal,
         client.local_devices.size());
  }
  for (const int64_t id : distribution.assignment) {
    if (id < 0 || id >= all) fail("the option device_assignment has device {}, of {}", id, all);
  }
  if (!distribution.assignment.empty()) return distribution.assignment;
  if (replicas * partitions > 1) return ir::axis_range(0, replicas * partitions);
  return {client.local_devices[std::max<int64_t>(distribution.ordinal, 0)]->id};
}

/// A compiled program with the lists that PJRT's getters point into, which all handles of one
/// executable share.
class Described {
 public:
  explicit Described(std::shared_ptr<const Compiled> program) : compiled(std::move(program)) {
    const shape::Signature& signature = compiled->program().signature;
    for (size_t i = 0; i < signature.parameters.size(); ++i) {
      arguments.add(signature.parameters[i].type, compiled->description().arguments[i]);
    }
    for (size_t i = 0; i < signature.results.size(); ++i) {
      results.add(signature.results[i], compiled->description().results[i]);
    }
    const ShardingMessages& shardings = compiled->description().shardings;
    for (const std::string& message : shardings.arguments) arguments.shardings.add(message);
    for (const std::string& message : shardings.results) results.shardings.add(message);
  }

  const ir::Devices& devices() const { return compiled->description().distribution.devices; }

  /// Under the names that XLA gives them.
  CountedList<NamedValue> costs() {
    const std::scoped_lock lock(mutex_);
    if (costs_.empty()) {
      const program::Program& program = compiled->program();
      const program::Cost cost = compiler::cost_of(program);
      const auto named = [&](std::string_view name, const shape::Size& size) {
        return NamedValue{.name = list_of(name),
                          .type = NamedValue::Type::Float,
                          .real = static_cast<float>(fixed(size, program))};
      };
      costs_ = {named("flops", cost.flops), named("transcendentals", cost.transcendentals),
                named("bytes accessed", cost.bytes_accessed)};
    }
    return {costs_.size(), costs_.data()};
  }

  const std::shared_ptr<const Compiled> compiled;
  ArrayLists arguments, results;

 private:
  std::mutex mutex_;
  std::vector<NamedValue> costs_;
};

/// The devices of a client that a program runs on.
struct Loaded {
  Loaded(const Compiled& compiled, Client& owner)
      : client(owner), assignment(assign_devices(compiled.description().distribution, client)) {
    const DeviceKind kind = compiled.program().target.device();
    if (kind != client.kind && !compiled.description().chose_its_device) {
      fail("{0} was compiled for the device {1}, but the client's is {2}: set PLIANT_DEVICE={1}",
           compiled.program().name, name(kind), name(client.kind));
    }
    const auto partitions =
        static_cast<int>(compiled.description().distribution.devices.partitions);
    for (int number = 0; number < std::ssize(assignment); ++number) {
      Device& device = client.device(assignment[number]);
      if (!device.is_local()) continue;
      local_devices.push_back(&device);
      local_numbers.push_back({number / partitions, number % partitions});
    }
  }

  Client& client;
  ir::Axes assignment;
  std::vector<Device*> local_devices;
  std::vector<LogicalDevice> local_numbers;
};

}  // namespace

/// Stands for both `PJRT_Executable` and `PJRT_LoadedExecutable`.
struct Executable {
  std::shared_ptr<Described> described;
  std::unique_ptr<const Loaded> loaded;  ///< null in a `PJRT_Executable`
  std::atomic<bool> is_deleted = false;

  const Compiled& compiled() const { return *described->compiled; }
  const program::Program& program() const { return compiled().program(); }
};

namespace {

Executable* load(std::shared_ptr<const Compiled> compiled, Client& client) {
  auto loaded = std::make_unique<const Loaded>(*compiled, client);
  return new Executable{std::make_shared<Described>(std::move(compiled)), std::move(loaded)};
}

std::shared_ptr<const Compiled> compile(const Source& source, Text options,
                                        const DefaultTarget& target) {
  if (const std::string_view format = view(source.format); format != "mlir") {
    fail(ErrorKind::Unsupported, "Pliant compiles StableHLO, not the format {:?}", format);
  }
  return Compiled::compile(view(source.code), view(options), target);
}

/// The devices that a call runs on. Throws unless the call suits the executable.
std::span<Device* const> check_call(const ExecuteArgs& args) {
  const Executable& executable = *args.executable;
  if (executable.is_deleted) fail("{} has been deleted", executable.program().name);
  const Loaded& loaded = *executable.loaded;
  if (args.device != nullptr && loaded.assignment.size() > 1)
    fail("{} runs on all its devices at once", executable.program().name);
  if (args.device != nullptr && !args.device->is_local())
    fail("{} is in another process", args.device->name);
  const std::span<Device* const> devices =
      args.device != nullptr ? std::span<Device* const>(&args.device, 1) : loaded.local_devices;
  if (args.device_count != devices.size()) {
    fail("{} runs on {} of this process's devices, not on {}", executable.program().name,
         devices.size(), args.device_count);
  }
  if (args.options != nullptr &&
      (args.options->send_count > 0 || args.options->receive_count > 0)) {
    fail(ErrorKind::Unsupported, "Pliant does not run send and recv callbacks");
  }
  for (size_t i = 0; i < devices.size(); ++i) {
    if (args.argument_count > 0 && (args.arguments == nullptr || args.arguments[i] == nullptr))
      fail("the call has {} arguments, but their list is null", args.argument_count);
    if (!executable.described->results.types.empty() &&
        (args.results == nullptr || args.results[i] == nullptr))
      fail("{} has results, but their list is null", executable.program().name);
  }
  return devices;
}

using Results = Compiled::Results;

std::vector<Results> run_on(std::span<Device* const> devices, const ExecuteArgs& args) {
  const Loaded& loaded = *args.executable->loaded;
  const Compiled& compiled = args.executable->compiled();
  const ir::Devices& all = args.executable->described->devices();
  const bool is_alone = loaded.assignment.size() == 1 && !devices.empty();
  const List<int64_t> kept =
      args.options != nullptr ? args.options->non_donatable_arguments : List<int64_t>();
  std::vector<Results> results(devices.size());
  const auto run = [&](size_t i, int64_t run_id) {
    const LogicalDevice place = is_alone ? LogicalDevice() : loaded.local_numbers[i];
    const runtime::Run part = {
        .id = run_id,
        .device_ordinal = devices[i]->local_id,
        .replica = place.replica,
        .partition = place.partition,
        .replicas = static_cast<int32_t>(all.replicas),
        .partitions = static_cast<int32_t>(all.partitions),
        .check_interrupt = is_alone ? library::check_interrupt : cluster::throw_if_cancelled};
    results[i] =
        compiled.run({args.argument_count > 0 ? args.arguments[i] : nullptr, args.argument_count},
                     kept.span(), *devices[i], part);
  };
  if (is_alone) {
    run(0, runtime::new_run_id());
  } else {
    loaded.client.cluster.execute(loaded.assignment, compiled.collectives(), run);
  }
  return results;
}

void execute(ExecuteArgs& args) {
  const std::span<Device* const> devices = check_call(args);
  std::vector<Results> results;
  bool is_interrupted = false;
  try {
    results = run_on(devices, args);
  } catch (...) {
    if (!library::is_interrupt(std::current_exception())) throw;
    // An error from here would replace the host's own exception, such as a KeyboardInterrupt. So
    // the call succeeds and its events fail, as when an asynchronous run fails.
    for (Device* device : devices)
      results.push_back(args.executable->compiled().lost_results(*device));
    is_interrupted = true;
  }
  for (size_t i = 0; i < devices.size(); ++i) {
    auto& [buffers, work] = results[i];
    for (size_t j = 0; j < buffers.size(); ++j) args.results[i][j] = buffers[j].release();
    if (args.done != nullptr)
      args.done[i] = is_interrupted ? interrupted_event() : event_of(work, Urgency::Soon);
  }
}

/// A figure that depends on the sizes is 0. It cannot be an error, since some clients ask for these
/// after each compile.
MemoryStats memory_stats(const program::Program& program) {
  const auto known = [](const shape::Size& bytes) { return bytes.constant().value_or(0); };
  const compiler::MemoryUse use = compiler::memory_of(program);
  const int64_t total = known(use.total());
  const int64_t arena = known(use.arena);
  return {.device = {.code = use.code + use.constants,
                     .arguments = known(use.arguments),
                     .results = known(use.results),
                     .aliased = known(use.aliased),
                     .temporaries = arena},
          .peak = total,
          .total = total,
          .total_allocated = total,
          .indefinitely_allocated = known(use.total() - use.arena),
          .peak_unpadded_heap = arena};
}

void define_loading_functions(FunctionTable& table) {
  table.define("Client_Compile", [](CompileArgs& args) {
    args.executable = load(compile(*args.source, args.options, {args.client->kind}), *args.client);
  });
  table.define("Compile", [](CompileAheadArgs& args) {
    args.executable = new Executable{
        std::make_shared<Described>(compile(*args.source, args.options, args.topology->target))};
  });
  table.define("Client_Load", [](LoadArgs& args) {
    args.loaded = load(args.executable->described->compiled, *args.client);
  });
  table.method("Executable_Serialize", [](Executable& self) -> OwnedText {
    return hand_over(self.compiled().serialize());
  });
  table.define("Executable_DeserializeAndLoad", [](DeserializeArgs& args) {
    args.executable =
        load(Compiled::deserialize(view(args.bytes), view(args.options)), *args.client);
  });
  table.method("LoadedExecutable_GetExecutable",
               [](Executable& self) -> Executable* { return new Executable{self.described}; });
  table.destructor<Executable>("Executable_Destroy");
  table.destructor<Executable>("LoadedExecutable_Destroy");
  table.method("LoadedExecutable_Delete", [](Executable& self) { self.is_deleted = true; });
  table.method("LoadedExecutable_IsDeleted",
               [](Executable& self) -> bool { return self.is_deleted; });
}

void define_device_functions(FunctionTable& table) {
  table.method("Executable_NumReplicas",
               [](Executable& self) -> size_t { return self.described->devices().replicas; });
  table.method("Executable_NumPartitions",
               [](Executable& self) -> size_t { return self.described->devices().partitions; });
  table.method("LoadedExecutable_AddressableDevices", [](Executable& self) -> List<Device*> {
    return list_of(self.loaded->local_devices);
  });
  table.method(
      "LoadedExecutable_AddressableDeviceLogicalIds",
      [](Executable& self) -> List<LogicalDevice> { return list_of(self.loaded->local_numbers); });
  table.method("LoadedExecutable_GetDeviceAssignment", [](Executable& self) -> OwnedText {
    if (self.compiled().description().is_portable) return hand_over("");
    return hand_over(write_assignment(self.described->devices(), self.loaded->assignment));
  });
  table.method("Shardings_Executable_ParameterShardings",
               [](Executable& self) { return self.described->arguments.shardings.strings(); });
  table.method("Shardings_Executable_OutputShardings",
               [](Executable& self) { return self.described->results.shardings.strings(); });
}

void define_signature_functions(FunctionTable& table) {
  table.method("Executable_NumOutputs",
               [](Executable& self) -> size_t { return self.described->results.types.size(); });
  table.method("Executable_OutputElementTypes", [](Executable& self) -> List<BufferType> {
    return list_of(self.described->results.types);
  });
  table.method("Executable_OutputDimensions", [](Executable& self) {
    const ArrayLists& results = self.described->results;
    return ResultDimensions{results.ranks.size(), results.dims.data(), results.ranks.data()};
  });
  table.method("Executable_ParameterMemoryKinds",
               [](Executable& self) { return self.described->arguments.memory_kinds.strings(); });
  table.method("Executable_OutputMemoryKinds",
               [](Executable& self) { return self.described->results.memory_kinds.strings(); });
  table.method("Layouts_Executable_GetParameterLayouts",
               [](Executable& self) { return self.described->arguments.layout_list(); });
  table.method("Layouts_Executable_GetOutputLayouts",
               [](Executable& self) { return self.described->results.layout_list(); });
}

}  // namespace

void define_executable_functions(FunctionTable& table) {
  define_loading_functions(table);
  define_device_functions(table);
  define_signature_functions(table);
  table.define("LoadedExecutable_Execute", [](ExecuteArgs& args) { execute(args); });

  table.method("Executable_Name",
               [](Executable& self) -> Text { return list_of(self.program().name); });
  const auto fingerprint = [](Executable& self) -> Text {
    return list_of(self.compiled().description().fingerprint);
  };
  table.method("Executable_Fingerprint", fingerprint);
  table.method("LoadedExecutable_Fingerprint", fingerprint);
  table.method("Executable_GetCompileOptions", [](Executable& self) -> OwnedText {
    return hand_over(self.compiled().description().options);
  });
  table.method("Executable_SizeOfGeneratedCodeInBytes", [](Executable& self) -> int64_t {
    int64_t bytes = 0;
    for (const program::Kernel& kernel : self.program().kernels) bytes += std::ssize(kernel.code);
    return bytes;
  });
  table.method("Executable_GetCostAnalysis",
               [](Executable& self) { return self.described->costs(); });
  table.method("Executable_GetCompiledMemoryStats",
               [](Executable& self) { return memory_stats(self.program()); });
}

}  // namespace pliant::pjrt
