#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>

#include "runtime/device.h"

/// The thread that calls back when a GPU has done some work, so that no caller has to wait for it.
///
/// jaxlib asks to hear of the end of every call, but seldom needs to. A thread that waited for each
/// would take a core, and compete with the next launches for the driver. So in
///
///     for _ in range(1000): x = step(x)     the thread looks at the device once a millisecond
///     x.block_until_ready()                 the thread waits for the device
namespace pliant::pjrt {

/// All that a device had been given at some point. Null stands for work that is done.
using Work = std::shared_ptr<const runtime::Event>;

enum class Urgency : uint8_t {
  Now,   ///< somebody is likely to be waiting
  Soon,  ///< a millisecond later will do
};

/// Whether the work is done or has failed.
bool has_ended(const Work& work);

/// Has the thread call `listener` once the work has ended, with its error or with null. The
/// listener must not throw. Those that are left when the process exits are never called.
void watch(Work work, Urgency urgency, std::function<void(std::exception_ptr)> listener);

}  // namespace pliant::pjrt
