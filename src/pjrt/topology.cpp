#include "pjrt/topology.h"

#include "pjrt/api.h"
#include "support/hash.h"

namespace pliant::pjrt {
namespace {

Topology* create_topology(const CreateTopologyArgs& args) {
  compiler::Options chosen;
  DefaultTarget target;
  for (const NamedValue& option : args.options.span()) {
    const std::string_view name = view(option.name);
    if (option.type != NamedValue::Type::String)
      fail("the topology's option {:?} is not a string", name);
    const std::string_view value(option.text, option.count);
    if (name == "device") {
      chosen.set(name, value);
    } else if (name == "target_config") {
      target.config = TargetConfig::parse_text(value);
    } else if (name != "topology") {
      fail("unknown topology option {:?}; they are device, target_config and topology", name);
    } else if (value != "1x1x1") {
      fail(ErrorKind::Unsupported, "the topology cannot be {:?}: it has one device, as in 1x1x1",
           value);
    }
  }
  if (target.config) target.config->apply(chosen);
  target.device = chosen.target().device();
  return new Topology(target);
}

/// Stands for all that the topology adds to a compile. It goes into the key of JAX's cache.
uint64_t fingerprint(const Topology& topology) {
  return hash_combine(hash_bytes(topology.version),
                      topology.target.config.value_or(TargetConfig()).memory_bytes);
}

}  // namespace

Topology::Topology(const DefaultTarget& target)
    : target(target), version(platform_version(target.device)), device(target.device, 0, 0, 0) {}

void define_topology_functions(FunctionTable& table) {
  table.define("TopologyDescription_Create",
               [](CreateTopologyArgs& args) { args.topology = create_topology(args); });
  table.destructor<Topology>("TopologyDescription_Destroy");
  table.method("TopologyDescription_PlatformName",
               [](Topology&) -> Text { return list_of(kPlatformName); });
  table.method("TopologyDescription_PlatformVersion",
               [](Topology& topology) -> Text { return list_of(topology.version); });
  table.method("TopologyDescription_GetDeviceDescriptions",
               [](Topology& topology) -> List<Device*> { return {&topology.description, 1}; });
  table.method("TopologyDescription_Attributes", [](Topology&) { return List<NamedValue>(); });
  table.method("TopologyDescription_Fingerprint",
               [](Topology& topology) -> uint64_t { return fingerprint(topology); });
}

}  // namespace pliant::pjrt
