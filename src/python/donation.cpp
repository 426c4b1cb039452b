#include "python/donation.h"

#include <unordered_map>
#include <utility>

#include "python/gil.h"
#include "python/results.h"
#include "support/error.h"

namespace pliant::python {
namespace {

using Memory = std::shared_ptr<std::byte>;

/// XLA takes some milliseconds to hand over arrays of new shapes, so below this many bytes it is
/// quicker to copy them.
constexpr int64_t kLeastTakenBytes = 1 << 20;

/// Returns a NumPy array's memory, in a pointer that keeps the array alive.
Memory memory_of(nb::handle array) {
  const auto address = nb::cast<uintptr_t>(array.attr("ctypes").attr("data"));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<std::byte*>(address), [owner = array.inc_ref()](std::byte*) {
            const Locked locked;
            owner.dec_ref();
          }};
}

}  // namespace

Donation::Donation(std::span<const shape::Parameter> parameters, const nb::list& leaves,
                   Arguments& arguments, DeviceKind device)
    : parameters_(parameters), leaves_(leaves), arguments_(arguments), device_(device) {
  std::unordered_map<PyObject*, size_t> donated;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].aliasing != shape::Aliasing::Donated) continue;
    const nb::object leaf = leaves[i];
    nb::object array =
        leaf.type().is(jax_hooks().array_type) ? leaf : jax_hooks().stored_array(leaf);
    if (array.is_none()) continue;
    donated.try_emplace(leaf.ptr(), i);
    donors_.push_back({i, std::move(array)});
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto found = donated.find(leaves[i].ptr());
    if (found != donated.end() && found->second != i) {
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

std::vector<Memory> Donation::claim(bool at_any_cost) {
  std::vector<Memory> claimed(parameters_.size());
  for (Donor& donor : donors_) {
    donor.memory = HeldResult::memory_at(arguments_.tensors()[donor.index].data.get());
  }
  if (device_ == DeviceKind::Cpu) take_from_xla(at_any_cost, claimed);
  for (const Donor& donor : donors_) {
    if (donor.memory) arguments_.release(donor.index);
    if (!is_xlas_on_gpu(donor)) donor.array.attr("delete")();
  }
  // If a view or a running computation still uses the memory, JAX keeps its reference to it.
  release_dropped_results();
  for (const Donor& donor : donors_) {
    if (donor.memory.use_count() == 1) claimed[donor.index] = donor.memory;
  }
  return claimed;
}

void Donation::finish() {
  for (const Donor& donor : donors_) {
    if (is_xlas_on_gpu(donor)) donor.array.attr("delete")();
  }
}

bool Donation::is_xlas_on_gpu(const Donor& donor) const {
  return !donor.memory && arguments_.tensors()[donor.index].device != DeviceKind::Cpu;
}

void Donation::take_from_xla(bool at_any_cost, std::vector<Memory>& claimed) {
  int64_t bytes = 0;
  for (const Donor& donor : donors_) {
    if (!donor.memory) bytes += arguments_.tensors()[donor.index].byte_count();
  }
  if (bytes < (at_any_cost ? 1 : kLeastTakenBytes)) return;

  nb::list arrays;
  std::vector<size_t> indices;
  for (const Donor& donor : donors_) {
    if (donor.memory || !nb::cast<bool>(jax_hooks().can_take(donor.array))) continue;
    arguments_.release(donor.index);
    arrays.append(donor.array);
    indices.push_back(donor.index);
  }
  if (indices.empty()) return;
  const nb::object taken = jax_hooks().take(arrays);
  for (size_t i = 0; i < indices.size(); ++i) claimed[indices[i]] = memory_of(taken[i]);
}

}  // namespace pliant::python
