#pragma once

#include <array>
#include <deque>
#include <string_view>
#include <vector>

#include "cluster/cluster.h"
#include "pjrt/abi.h"
#include "support/target/target.h"

namespace pliant::pjrt {

inline constexpr std::string_view kPlatformName = "pliant";

/// JAX's persistent cache has this in its key, so it names all that the code depends on.
std::string platform_version(DeviceKind kind);

/// The kinds that JAX's own platforms have, the default first. The other two are the process's own
/// memory.
inline constexpr auto kMemoryKinds =
    std::to_array<std::string_view>({"device", "pinned_host", "unpinned_host"});

/// An index into kMemoryKinds, which is 0 for an empty name. Throws a UserError for an unknown one.
int memory_kind_named(std::string_view name);

/// Stands for both `PJRT_Memory` and `PJRT_MemoryDescription`.
struct Memory {
  /// Whose memory it is: a GPU's, or the host's.
  DeviceKind owner() const;

  const void* functions = nullptr;  ///< later versions of the interface look for a table here
  int kind = 0;
  Device* device = nullptr;
};

/// Stands for both `PJRT_Device` and `PJRT_DeviceDescription`.
struct Device {
  Device(DeviceKind kind, int id, int process, int local_id);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  bool is_local() const { return local_id >= 0; }

  const DeviceKind kind;
  const int id, process;
  const int local_id;  ///< -1 in another process
  const std::string name, description;
  std::array<Memory, kMemoryKinds.size()> memories;
  std::vector<Memory*> local_memories;
};

inline DeviceKind Memory::owner() const { return kind == 0 ? device->kind : DeviceKind::Cpu; }

/// Owns the devices, which are all of one kind, and their memories. It outlives its buffers and
/// executables. It needs no driver until it gets an array, so it can compile where there is no GPU.
struct Client {
  Client(DeviceKind kind, int local_count, const cluster::Membership& membership);

  /// Throws a UserError if there is none.
  Device& device(int64_t id);
  /// Where an array goes that is given this memory or this device, either of which may be null.
  Memory& memory(Memory* memory, Device* device) const;

  const DeviceKind kind;
  cluster::Cluster cluster;
  std::deque<Device> owned_devices;
  std::vector<Device*> devices, local_devices;
  std::vector<Memory*> memories;
  std::string version;
};

}  // namespace pliant::pjrt
