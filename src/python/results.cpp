#include "python/results.h"

#include <pthread.h>

#include <mutex>
#include <unordered_map>
#include <utility>

namespace pliant::python {
namespace {

struct Held {
  std::mutex mutex;
  std::unordered_map<const std::byte*, const HeldResult*> by_address;
};

Held& held() {
  // It is never destroyed, since results may be dropped while the process exits.
  static auto* const all = [] {
    const auto unlock = [] { held().mutex.unlock(); };
    pthread_atfork([] { held().mutex.lock(); }, unlock, unlock);
    return new Held();
  }();
  return *all;
}

}  // namespace

HeldResult::HeldResult(std::shared_ptr<std::byte> memory) : memory_(std::move(memory)) {
  const std::scoped_lock lock(held().mutex);
  held().by_address[memory_.get()] = this;
}

HeldResult::~HeldResult() {
  const std::scoped_lock lock(held().mutex);
  held().by_address.erase(memory_.get());
}

std::shared_ptr<std::byte> HeldResult::memory_at(const std::byte* address) {
  const std::scoped_lock lock(held().mutex);
  const auto found = held().by_address.find(address);
  return found == held().by_address.end() ? nullptr : found->second->memory_;
}

}  // namespace pliant::python
