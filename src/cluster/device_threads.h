#pragma once

#include <cstddef>
#include <functional>

namespace pliant::cluster {

/// Calls `body(0)` to `body(count - 1)` at once, each on a thread that is kept for the next time,
/// with `threads` threads of its own for its kernels. `body` must not throw. One caller at a time.
void run_on_device_threads(size_t count, int threads, const std::function<void(size_t)>& body);

}  // namespace pliant::cluster
