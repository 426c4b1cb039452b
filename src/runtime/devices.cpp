// The list of devices: the one file of the runtime that includes a header from a device's folder.

#include "runtime/cpu/device.h"
#include "runtime/cuda/device.h"
#include "runtime/device.h"
#include "support/error.h"

namespace pliant::runtime {

const Device& device_for(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::Cpu:
      return cpu::device();
    case DeviceKind::Cuda:
      return cuda::device();
  }
  internal_error("a target has no device");
}

}  // namespace pliant::runtime
