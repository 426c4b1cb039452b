#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>
#include <pthread.h>

#include <atomic>
#include <future>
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
    if (is_closed_) fail("the processes lost touch in an earlier call, and must be started again");
    std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>> buffers;
    for (const Message& message : messages) {
      auto& buffer =
          *buffers.emplace_back(context_.createUnboundBuffer(message.data, message.bytes));
      naming_the_peer(message, [&] {
        message.is_sent ? buffer.send(message.process, message.slot)
                        : buffer.recv(message.process, message.slot);
      });
    }
    meanwhile();
    for (size_t i = 0; i < messages.size(); ++i) {
      naming_the_peer(messages[i], [&] {
        messages[i].is_sent ? buffers[i]->waitSend() : buffers[i]->waitRecv();
      });
    }
  }

  void close() override {
    if (!is_closed_.exchange(true)) context_.closeConnections();
  }

 private:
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
  std::atomic<bool> is_closed_ = false;
};

}  // namespace

std::unique_ptr<Network> connect(const Membership& membership, milliseconds timeout) {
  try {
    return std::make_unique<GlooNetwork>(membership, timeout);
  } catch (const std::exception& error) {
    fail("cannot connect to the other processes; PLIANT_NETWORK_INTERFACE chooses the way: {}",
         error.what());
  }
}

}  // namespace pliant::cluster
