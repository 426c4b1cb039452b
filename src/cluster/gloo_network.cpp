#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>
#include <pthread.h>

#include <future>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "cluster/network.h"
#include "support/error.h"

namespace pliant::cluster {
namespace {

using std::chrono::milliseconds;

class Store : public gloo::rendezvous::Store {
 public:
  Store(const Membership& membership, milliseconds timeout)
      : membership_(membership), timeout_(timeout) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    membership_.put("gloo/" + key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const std::string value = membership_.get("gloo/" + key, timeout_);
    return {value.begin(), value.end()};
  }
  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  const Membership& membership_;
  milliseconds timeout_;
};

/// Gloo's thread spins while another holds a connection's lock, so on a shared core it must not
/// preempt the holder. It inherits the policy of the thread that starts it.
std::shared_ptr<gloo::transport::Device> start_device(const gloo::transport::tcp::attr& address) {
  return std::async(std::launch::async,
                    [&] {
                      const sched_param none{};
                      pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
                      return gloo::transport::tcp::CreateDevice(address);
                    })
      .get();
}

class GlooNetwork : public Network {
 public:
  GlooNetwork(const Membership& membership, milliseconds timeout)
      : context_(membership.process, membership.processes) {
    gloo::transport::tcp::attr address;
    address.hostname = membership.hostname;
    address.iface = membership.interface;
    std::shared_ptr<gloo::transport::Device> device = start_device(address);
    Store store(membership, timeout);
    context_.setTimeout(timeout);
    context_.connectFullMesh(store, device);
  }

  void transfer(std::span<const Message> messages,
                const std::function<void()>& meanwhile) override {
    Buffers buffers;
    for (const Message& message : messages)
      buffers.push_back(context_.createUnboundBuffer(message.data, message.bytes));
    const std::shared_ptr<void> tracked = track_in_flight(buffers);
    for (size_t i = 0; i < messages.size(); ++i) {
      const Message& message = messages[i];
      naming_the_peer(message, [&] {
        message.is_sent ? buffers[i]->send(message.process, message.slot)
                        : buffers[i]->recv(message.process, message.slot);
      });
    }
    meanwhile();
    for (size_t i = 0; i < messages.size(); ++i) {
      naming_the_peer(messages[i], [&] {
        if (!(messages[i].is_sent ? buffers[i]->waitSend() : buffers[i]->waitRecv()))
          fail("this process has closed its connections");
      });
    }
  }

  void close() override {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(is_closed_, true)) return;
    context_.closeConnections();
    // Gloo does not wake those who wait on a connection that their own process closes.
    for (const Buffers* buffers : in_flight_) {
      for (const auto& buffer : *buffers) {
        buffer->abortWaitSend();
        buffer->abortWaitRecv();
      }
    }
  }

 private:
  using Buffers = std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>>;

  /// Lets `close` find the buffers, for as long as the result lives.
  std::shared_ptr<void> track_in_flight(const Buffers& buffers) {
    const std::scoped_lock lock(mutex_);
    if (is_closed_) fail("the processes lost touch in an earlier call, and must be started again");
    in_flight_.insert(&buffers);
    return {nullptr, [this, &buffers](void*) {
              const std::scoped_lock lock(mutex_);
              in_flight_.erase(&buffers);
            }};
  }

  void naming_the_peer(const Message& message, const std::function<void()>& action) {
    try {
      action();
    } catch (const std::exception& error) {
      close();
      fail("process {} has failed or gone, or did not answer within {} s ({})", message.process,
           std::chrono::duration<double>(context_.getTimeout()).count(), error.what());
    }
  }

  gloo::rendezvous::Context context_;
  std::mutex mutex_;
  bool is_closed_ = false;
  std::set<const Buffers*> in_flight_;
};

}  // namespace

Network* pliant_connect_gloo(const Membership& membership, milliseconds timeout) {
  try {
    return new GlooNetwork(membership, timeout);
  } catch (const std::exception& error) {
    fail("cannot connect to the other processes; PLIANT_NETWORK_INTERFACE chooses the way: {}",
         error.what());
  }
}

}  // namespace pliant::cluster
