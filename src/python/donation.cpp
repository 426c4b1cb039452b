#include "python/donation.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "python/gil.h"
#include "python/results.h"
#include "support/error.h"

namespace pliant::python {
namespace {

using Memory = std::shared_ptr<std::byte>;

/// XLA takes some milliseconds to prepare for arrays of new shapes, so below this many bytes it is
/// quicker to copy them.
constexpr int64_t kLeastTradedBytes = 1 << 20;
/// XLA trades a list of arrays in 3 µs and 1.3 µs for each, while JAX takes 3.5 µs to delete one
/// and to adopt its memory again. So the results of this many donors stay in XLA's arrays.
constexpr size_t kManyDonors = 4;
/// To that end, a result of Pliant's with at most this many bytes is copied into XLA's memory,
/// once.
constexpr int64_t kMostMovedBytes = 64 << 10;

/// XLA's threads do not survive a fork, so a child must not wait for them.
bool is_forked = false;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

/// Returns the memory of an array that nothing else can reach, in a pointer that keeps it alive.
Memory memory_of(nb::handle array) {
  const auto address = nb::cast<uintptr_t>(jax_hooks().address_of_array(array));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<std::byte*>(address), [owner = array.inc_ref()](std::byte*) {
            const Locked locked;
            owner.dec_ref();
          }};
}

}  // namespace

Donation::Donation(std::span<const shape::Parameter> parameters, const nb::list& leaves,
                   Arguments& arguments, DeviceKind device, DonationHistory& history)
    : parameters_(parameters),
      leaves_(leaves),
      arguments_(arguments),
      device_(device),
      history_(history) {
  std::vector<std::pair<PyObject*, size_t>> donated;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].aliasing != shape::Aliasing::Donated) continue;
    const nb::object leaf = leaves[i];
    nb::object array =
        leaf.type().is(jax_hooks().array_type) ? leaf : jax_hooks().stored_array(leaf);
    if (array.is_none()) continue;
    donated.emplace_back(leaf.ptr(), i);
    donors_.push_back({i, std::move(array)});
  }
  std::ranges::sort(donated);
  for (size_t i = 0; i < parameters.size(); ++i) {
    PyObject* const leaf = leaves[i].ptr();
    const auto found = std::ranges::lower_bound(donated, std::pair(leaf, size_t{0}));
    if (found != donated.end() && found->first == leaf && found->second != i) {
      fail("`{}` is donated, so the same array cannot also be passed as `{}`",
           parameters[found->second].name, parameters[i].name);
    }
  }
}

std::vector<bool> Donation::writable_leaves() const {
  std::vector<bool> writable;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].aliasing != shape::Aliasing::Updated) continue;
    writable.resize(parameters_.size());
    writable[i] = arguments_.is_writable(i, leaves_[i]);
  }
  return writable;
}

std::vector<Memory> Donation::claim() {
  std::vector<Memory> claimed(parameters_.size());
  for (Donor& donor : donors_) {
    donor.memory = HeldResult::memory_at(arguments_.tensors()[donor.index].data.get());
  }
  if (device_ == DeviceKind::Cpu && !is_forked) trade(claimed);
  for (const Donor& donor : donors_) {
    if (donor.memory) arguments_.release(donor.index);
    if (!is_xlas_on_gpu(donor)) jax_hooks().delete_array(donor.array);
  }
  // If a view or a running computation still uses the memory, JAX keeps its reference to it.
  release_dropped_results();
  for (const Donor& donor : donors_) {
    if (!claimed[donor.index] && donor.memory.use_count() == 1) claimed[donor.index] = donor.memory;
  }
  return claimed;
}

void Donation::finish(std::span<const Tensor> results, std::span<nb::object> arrays) {
  for (Donor& donor : donors_) {
    if (is_xlas_on_gpu(donor)) jax_hooks().delete_array(donor.array);
    const size_t result = parameters_[donor.index].result;
    if (!donor.traded || results[result].data.get() != donor.traded_address) continue;
    arguments_.expect(donor.index, donor.traded, results[result]);
    arrays[result] = std::move(donor.traded);
  }
}

bool Donation::is_xlas_on_gpu(const Donor& donor) const {
  return !donor.memory && arguments_.tensors()[donor.index].device != DeviceKind::Cpu;
}

bool Donation::can_trade(const Donor& donor) {
  if (!arguments_.is_dense_on_cpu(donor.index)) return false;
  nb::object sharding = sharding_of(donor.array);
  history_.shardings.resize(parameters_.size());
  if (sharding.is(history_.shardings[donor.index])) return true;
  if (!nb::cast<bool>(jax_hooks().can_take(sharding))) return false;
  history_.shardings[donor.index] = std::move(sharding);
  return true;
}

/// Returns nothing if it is not worth preparing for these arrays.
nb::object Donation::hand_over_for(std::span<Donor* const> donors, const nb::tuple& arrays) {
  std::vector<int64_t> key;
  int64_t xlas_bytes = 0;
  for (const Donor* donor : donors) {
    const Tensor& tensor = arguments_.tensors()[donor->index];
    key.push_back(static_cast<int64_t>(donor->index));
    key.insert(key.end(), tensor.dims.begin(), tensor.dims.end());
    if (!donor->memory) xlas_bytes += tensor.byte_count();
  }
  if (key == history_.key) return history_.hand_over;
  // A program has waited for its own compile, so it can afford to wait once for XLA too.
  if (history_.hand_over && xlas_bytes < kLeastTradedBytes) return {};
  nb::object hand_over = jax_hooks().hand_over_for(arrays);
  history_.hand_over = hand_over;
  history_.key = std::move(key);
  return hand_over;
}

void Donation::trade(std::vector<Memory>& claimed) {
  std::vector<Donor*> donors;
  for (Donor& donor : donors_) {
    const bool may_move = donors_.size() >= kManyDonors &&
                          arguments_.tensors()[donor.index].byte_count() <= kMostMovedBytes;
    if ((!donor.memory || may_move) && can_trade(donor)) donors.push_back(&donor);
  }
  const bool are_many = donors.size() >= kManyDonors;
  if (!are_many) std::erase_if(donors, [](const Donor* donor) { return donor->memory != nullptr; });
  if (donors.empty()) return;

  nb::list list;
  for (const Donor* donor : donors) list.append(donor->array);
  const nb::tuple arrays(list);
  const nb::object hand_over = hand_over_for(donors, arrays);
  if (!hand_over) return;
  for (const Donor* donor : donors) arguments_.release(donor->index);
  const nb::object traded = hand_over(*arrays);
  jax_hooks().wait_for_array(traded[0]);  // The results of one run become ready together.
  for (size_t i = 0; i < donors.size(); ++i) {
    nb::object array = traded[i];
    Donor& donor = *donors[i];
    claimed[donor.index] = memory_of(array);
    donor.traded_address = claimed[donor.index].get();
    if (are_many) donor.traded = std::move(array);
  }
}

}  // namespace pliant::python
