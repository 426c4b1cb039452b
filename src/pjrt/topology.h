#pragma once

#include <string>

#include "pjrt/client.h"
#include "pjrt/compile_options.h"

namespace pliant::pjrt {

/// One device that need not be there, for a compile ahead of time. JAX makes it with
///
///     topologies.get_topology_desc(platform="pliant", target_config=text, topology="1x1x1")
///
/// and an executable that is compiled for it can be serialised, but not run.
struct Topology {
  explicit Topology(const DefaultTarget& target);

  const DefaultTarget target;
  const std::string version;
  Device device;
  Device* const description = &device;
};

}  // namespace pliant::pjrt
