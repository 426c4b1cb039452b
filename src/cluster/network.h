#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

/// Point-to-point messages between processes. gloo_network.cpp carries them over TCP. It is a
/// library of its own, so that the plugin needs no other file as long as it runs in one process.
namespace pliant::cluster {

/// This process's place among those that `jax.distributed` has brought together.
struct Membership {
  int process = 0, processes = 1;
  /// The coordinator's key-value store. `get` waits for the key to appear. Both may throw a
  /// UserError.
  std::function<void(const std::string& key, const std::string& value)> put;
  std::function<std::string(const std::string& key, std::chrono::milliseconds timeout)> get;
  /// Where the others reach this process. If both are empty, it is the address of the host's name.
  std::string hostname, interface;
};

struct Message {
  int process = 0;
  uint64_t slot = 0;  ///< A message is received from the slot that it was sent to, in order.
  std::byte* data = nullptr;
  size_t bytes = 0;
  bool is_sent = false;
};

/// Any thread may use it. After one failure, all later transfers fail too.
class Network {
 public:
  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  /// Starts all the messages, calls `meanwhile`, and waits for them. Throws a UserError that names
  /// a process that has gone or does not answer in time.
  virtual void transfer(std::span<const Message> messages,
                        const std::function<void()>& meanwhile) = 0;
  /// Makes the transfers of this process fail at once, and those of others that wait for it.
  virtual void close() = 0;
};

/// Connects each pair of processes, all of which must call it. Throws a UserError if that fails, or
/// if that library is missing.
std::unique_ptr<Network> connect(const Membership& membership, std::chrono::milliseconds timeout);

/// What that library gives `connect`. The caller owns the result.
extern "C" Network* pliant_connect_gloo(const Membership& membership,
                                        std::chrono::milliseconds timeout);

}  // namespace pliant::cluster
