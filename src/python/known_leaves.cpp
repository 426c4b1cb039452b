#include "python/known_leaves.h"

#include <utility>

#include "python/arrays.h"

namespace pliant::python {
namespace {

/// Copying so much takes about a third of the time that JAX takes to lend it.
constexpr int64_t kMostBytes = 4096;

}  // namespace

const KnownLeaves::Leaf* KnownLeaves::find(size_t index, nb::handle array) const {
  if (index >= entries_.size()) return nullptr;
  const Entry& entry = entries_[index];
  if (entry.last != array.ptr() || !entry.weak || !entry.weak().is(array)) return nullptr;
  return jax_hooks().is_deleted(array).ptr() == Py_False ? &entry.leaf : nullptr;
}

void KnownLeaves::note(size_t index, nb::handle array, const Tensor& tensor,
                       int64_t weak_type_tag) {
  if (index >= entries_.size()) entries_.resize(index + 1);
  if (entries_[index].last == array.ptr()) return add(index, array, tensor, weak_type_tag);
  entries_[index].last = array.ptr();
  entries_[index].weak.reset();
}

void KnownLeaves::add(size_t index, nb::handle array, const Tensor& tensor, int64_t weak_type_tag) {
  if (index >= entries_.size() || tensor.byte_count() > kMostBytes) return;
  // This may run the collector, and so other threads, which may move the entries.
  nb::object weak = nb::weakref(array);
  Entry& entry = entries_[index];
  entry.last = array.ptr();
  entry.leaf.tensor.dtype = tensor.dtype;
  entry.leaf.tensor.dims = tensor.dims;
  entry.leaf.tensor.data = borrowed(tensor.data.get());
  entry.leaf.weak_type_tag = weak_type_tag;
  entry.weak = std::move(weak);
}

}  // namespace pliant::python
