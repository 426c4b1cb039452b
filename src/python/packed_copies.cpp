#include "python/packed_copies.h"

#include <unordered_map>
#include <utility>

#include "python/arrays.h"
#include "runtime/memory/memory.h"
#include "support/nibbles.h"

namespace pliant::python {
namespace {

struct Copy {
  nb::object weak;  ///< Its callback erases the entry.
  std::shared_ptr<std::byte> bytes;
};

std::unordered_map<const PyObject*, Copy>& copies() {
  // It is never destroyed, since the interpreter is gone by the time that static objects are.
  static auto* const by_array = new std::unordered_map<const PyObject*, Copy>();
  return *by_array;
}

}  // namespace

std::shared_ptr<std::byte> packed_copy(nb::handle leaf, const Tensor& tensor) {
  if (!leaf.type().is(jax_hooks().array_type)) return nullptr;
  if (const auto found = copies().find(leaf.ptr()); found != copies().end())
    return found->second.bytes;
  std::shared_ptr<std::byte> bytes =
      runtime::allocate(tensor.byte_count() / 2, runtime::Lifetime::Open);
  if (bytes == nullptr) return nullptr;
  pack_nibbles(bytes.get(), tensor.data.get(), tensor.byte_count());
  const auto forget = [array = leaf.ptr()](nb::handle /*weak*/) { copies().extract(array); };
  // This may run the collector, and so other threads.
  nb::object weak = nb::weakref(leaf, nb::cpp_function(forget));
  return copies()
      .try_emplace(leaf.ptr(), Copy{std::move(weak), std::move(bytes)})
      .first->second.bytes;
}

}  // namespace pliant::python
