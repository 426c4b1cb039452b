#include "pjrt/client.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <map>
#include <numeric>

#include "compiler/cache/build_id.h"
#include "compiler/options.h"
#include "import/import.h"
#include "pjrt/api.h"
#include "runtime/device.h"
#include "support/hash.h"
#include "support/target/target.h"
#include "support/version.h"

namespace pliant::pjrt {
namespace {

using namespace std::string_view_literals;

using importer::kStablehloVersion;

void use_store(const Store& store, cluster::Membership& membership) {
  static MakeError make_error = error_for_caller;
  membership.put = [store](const std::string& key, const std::string& value) {
    StorePutArgs args{.key = list_of(key),
                      .value = list_of(value),
                      .make_error = &make_error,
                      .user_data = store.put_data};
    throw_if_error(store.put(&args), "reach the coordinator");
  };
  membership.get = [store](const std::string& key, std::chrono::milliseconds timeout) {
    StoreGetArgs args{.key = list_of(key),
                      .timeout_ms = static_cast<int>(timeout.count()),
                      .make_error = &make_error,
                      .user_data = store.get_data};
    throw_if_error(store.get(&args), "hear from all processes");
    std::string value(view(args.value));
    args.deleter(args.value.data);
    return value;
  };
}

Client* create_client(const CreateClientArgs& args) {
  cluster::Membership membership;
  int devices = 1;
  const std::map<std::string_view, int*> numbers = {{"node_id", &membership.process},
                                                    {"num_nodes", &membership.processes},
                                                    {"num_devices", &devices},
                                                    {"cpu_device_count", &devices}};
  std::string device;
  const std::map<std::string_view, std::string*> texts = {{"hostname", &membership.hostname},
                                                          {"interface", &membership.interface},
                                                          {"device", &device}};
  // Clients send the options of XLA's plugins to any plugin, so other names are skipped.
  for (const NamedValue& option : args.options.span()) {
    const std::string_view name = view(option.name);
    if (numbers.contains(name)) {
      if (option.type != NamedValue::Type::Integer)
        fail("the client option {} must be an integer", name);
      *numbers.at(name) = static_cast<int>(std::clamp<int64_t>(option.integer, INT_MIN, INT_MAX));
    } else if (texts.contains(name)) {
      if (option.type != NamedValue::Type::String)
        fail("the client option {} must be a string", name);
      texts.at(name)->assign(option.text, option.count);
    }
  }
  compiler::Options chosen;
  if (!device.empty()) chosen.set("device", device);
  const DeviceKind kind = chosen.target().device();
  if (kind != DeviceKind::Cpu && devices != 1)
    fail(ErrorKind::Unsupported, "num_devices is {}, but Pliant uses one GPU", devices);
  if (membership.process < 0 || membership.process >= membership.processes)
    fail("node_id is {}, but num_nodes is {}", membership.process, membership.processes);
  if (membership.processes > 1) {
    if (args.store.get == nullptr || args.store.put == nullptr)
      fail("num_nodes is {}, which needs a key-value store", membership.processes);
    use_store(args.store, membership);
  }
  return new Client(kind, devices, membership);
}

void define_plugin_functions(FunctionTable& table) {
  struct NoArgs {
    Header header;
  };
  table.define("Plugin_Initialize", [](NoArgs&) {});
  table.define("Plugin_Attributes", [](PluginAttributesArgs& args) {
    static const NamedValue kVersion{.name = list_of("stablehlo_current_version"sv),
                                     .type = NamedValue::Type::Integers,
                                     .integers = kStablehloVersion.data(),
                                     .count = kStablehloVersion.size()};
    args.attributes = {&kVersion, 1};
  });
}

void define_device_functions(FunctionTable& table) {
  table.method("DeviceDescription_Id", [](Device& device) -> int { return device.id; });
  table.method("DeviceDescription_ProcessIndex",
               [](Device& device) -> int { return device.process; });
  table.method("DeviceDescription_Attributes", [](Device&) { return CountedList<NamedValue>(); });
  table.method("DeviceDescription_Kind",
               [](Device& device) -> Text { return list_of(name(device.kind)); });
  table.method("DeviceDescription_DebugString",
               [](Device& device) -> Text { return list_of(device.name); });
  table.method("DeviceDescription_ToString",
               [](Device& device) -> Text { return list_of(device.description); });
  table.method("Device_GetDescription", [](Device& device) -> Device* { return &device; });
  table.method("Device_IsAddressable", [](Device& device) -> bool { return device.is_local(); });
  table.method("Device_LocalHardwareId", [](Device& device) -> int { return device.local_id; });
  table.method("Device_GetAttributes",
               [](Device&) { return DeviceAttributes{.deleter = [](void*) {}}; });
  table.method("Device_AddressableMemories",
               [](Device& device) -> List<Memory*> { return list_of(device.local_memories); });
  table.method("Device_MemoryStats", [](Device& device) {
    const auto usage =
        device.is_local() ? runtime::device_for(device.kind).memory_usage() : std::nullopt;
    if (!usage) fail(ErrorKind::Unsupported, "{} has no memory of its own here", device.name);
    return DeviceMemoryStats{.in_use = usage->in_use,
                             .peak_in_use = {usage->peak_in_use, true},
                             .limit = {usage->total, true},
                             .pooled = {usage->pooled, true}};
  });
  table.method("Device_DefaultMemory", [](Device& device) -> Memory* {
    if (!device.is_local()) fail("{} is in another process", device.name);
    return device.local_memories[0];
  });
}

void define_memory_functions(FunctionTable& table) {
  const auto kind = [](Memory& memory) -> Text { return list_of(kMemoryKinds[memory.kind]); };
  table.method("Memory_Id", [](Memory& memory) -> int {
    return memory.device->id * static_cast<int>(kMemoryKinds.size()) + memory.kind;
  });
  table.method("Memory_Kind_Id", [](Memory& memory) -> int { return memory.kind; });
  table.method("Memory_Kind", kind);
  table.method("Memory_DebugString", kind);
  table.method("Memory_ToString", kind);
  table.method("Memory_AddressableByDevices",
               [](Memory& memory) -> List<Device*> { return {&memory.device, 1}; });

  // A topology's device has no memories but those that these describe.
  table.method("DeviceDescription_MemoryDescriptions", [](Device& device) {
    return MemoryDescriptions{list_of(device.local_memories), device.is_local() ? 0 : SIZE_MAX};
  });
  table.method("MemoryDescription_Kind", [](Memory& memory) {
    return MemoryKind{list_of(kMemoryKinds[memory.kind]), memory.kind};
  });
}

}  // namespace

std::string platform_version(DeviceKind kind) {
  // A GPU's client compiles for the host too, if a program's options ask for that.
  const std::string host = Target{.isa = host_isa(), .extensions = host_extensions()}.name();
  const std::string targets =
      kind == DeviceKind::Cpu ? host : fmt::format("{}, {}", name(default_isa(kind)), host);
  return fmt::format("Pliant {} (build {:016x}) for {}", version(),
                     hash_bytes(compiler::build_id()), targets);
}

int memory_kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kMemoryKinds, name.empty() ? kMemoryKinds[0] : name);
  if (found == kMemoryKinds.end()) {
    fail("unknown memory kind {:?}; the kinds are {}", name, fmt::join(kMemoryKinds, ", "));
  }
  return static_cast<int>(found - kMemoryKinds.begin());
}

Device::Device(DeviceKind kind, int id, int process, int local_id)
    : kind(kind),
      id(id),
      process(process),
      local_id(local_id),
      name(fmt::format("pliant:{}", id)),
      description(fmt::format("PliantDevice(id={})", id)) {
  for (size_t i = 0; i < memories.size(); ++i) {
    memories[i] = {.kind = static_cast<int>(i), .device = this};
    if (is_local()) local_memories.push_back(&memories[i]);
  }
}

Client::Client(DeviceKind kind, int local_count, const cluster::Membership& membership)
    : kind(kind), cluster(local_count, membership), version(platform_version(kind)) {
  for (const int process : cluster.processes()) {
    Device& device =
        owned_devices.emplace_back(kind, devices.size(), process,
                                   process == cluster.process() ? std::ssize(local_devices) : -1);
    devices.push_back(&device);
    if (device.is_local()) local_devices.push_back(&device);
    std::ranges::copy(device.local_memories, std::back_inserter(memories));
  }
}

Device& Client::device(int64_t id) {
  if (id < 0 || id >= std::ssize(devices))
    fail("there is no device {}: Pliant has {}, from 0 on", id, devices.size());
  return owned_devices[id];
}

Memory& Client::memory(Memory* memory, Device* device) const {
  return memory != nullptr ? *memory : (device != nullptr ? device : local_devices[0])->memories[0];
}

void define_client_functions(FunctionTable& table) {
  define_plugin_functions(table);
  define_device_functions(table);
  define_memory_functions(table);

  table.define("Client_Create", [](CreateClientArgs& args) { args.client = create_client(args); });
  table.destructor<Client>("Client_Destroy");
  table.method("Client_PlatformName", [](Client&) -> Text { return list_of(kPlatformName); });
  table.method("Client_PlatformVersion",
               [](Client& client) -> Text { return list_of(client.version); });
  table.method("Client_ProcessIndex",
               [](Client& client) -> int { return client.cluster.process(); });
  table.method("Client_UpdateGlobalProcessInfo", [](Client&) {});

  table.method("Client_Devices",
               [](Client& client) -> List<Device*> { return list_of(client.devices); });
  table.method("Client_AddressableDevices",
               [](Client& client) -> List<Device*> { return list_of(client.local_devices); });
  table.define("Client_LookupDevice", [](QueryWith<Client, int, Device*>& args) {
    args.answer = &args.subject->device(args.operand);
  });
  table.define("Client_LookupAddressableDevice", [](QueryWith<Client, int, Device*>& args) {
    const std::vector<Device*>& local = args.subject->local_devices;
    if (args.operand < 0 || args.operand >= std::ssize(local))
      fail("there is no device {} in this process, which has {}", args.operand, local.size());
    args.answer = local[args.operand];
  });
  table.method("Client_AddressableMemories",
               [](Client& client) -> List<Memory*> { return list_of(client.memories); });
  table.define("Client_DefaultDeviceAssignment", [](DefaultAssignmentArgs& args) {
    const int64_t count = int64_t{args.replicas} * args.partitions;
    if (count < 1 || count > std::min(args.capacity, args.client->devices.size())) {
      fail("{} replicas of {} partitions do not fit {} devices", args.replicas, args.partitions,
           args.client->devices.size());
    }
    std::iota(args.devices, args.devices + count, 0);
  });
}

}  // namespace pliant::pjrt
