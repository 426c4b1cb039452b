#pragma once

#include "runtime/device.h"

/// An NVIDIA GPU as a device. A call only queues its work in a stream, and waits where a step reads
/// a scalar or a result goes to the host. The folder `driver` wraps NVIDIA's driver API.
namespace pliant::runtime::cuda {

const Device& device();

}  // namespace pliant::runtime::cuda
