#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "python/bridge.h"
#include "python/known_leaves.h"
#include "shape/signature.h"
#include "support/tensor.h"

/// Turns Python's arrays into Tensors and back, without copies. Everything here needs the GIL.
namespace pliant::python {

namespace nb = nanobind;

/// What this module needs from JAX. `connect` in `pliant._jax.arrays` supplies and describes it.
struct JaxHooks {
  nb::object all;
  nb::object array_type = all.attr("array_type");
  nb::object is_deleted = array_type.attr("is_deleted");
  nb::object delete_array = array_type.attr("delete");
  nb::object wait_for_array = array_type.attr("block_until_ready");
  nb::object address_of_array = array_type.attr("unsafe_buffer_pointer");
  nb::object view_of_array = array_type.attr("_single_device_array_to_np_array_did_copy");
  nb::object convert = all.attr("convert");
  nb::object make_aval = all.attr("make_aval");
  nb::object aval_fields = all.attr("aval_fields");
  nb::object device_put = all.attr("device_put");
  nb::object device_put_unguarded = all.attr("device_put_unguarded");
  nb::object sharding = all.attr("sharding");
  nb::object devices = all.attr("devices");
  nb::object zero_copy = all.attr("zero_copy");
  nb::object collect_garbage = all.attr("collect_garbage");
  nb::object stored_array = all.attr("stored_array");
  nb::object can_take = all.attr("can_take");
  nb::object hand_over_for = all.attr("hand_over_for");
};

/// NumPy's name for each element type, in the order of DType.
std::vector<std::string> dtype_names();

/// Must be called before anything below it in this file.
void use_jax(nb::object hooks);
const JaxHooks& jax_hooks();

/// Whether each value is a JAX or NumPy array, and so a leaf. It is false before `use_jax`.
bool are_arrays(const nb::tuple& values);

nb::object sharding_of(nb::handle jax_array);

/// The leaves of one call. Their memory stays valid for as long as this lives, even if another
/// thread deletes or donates one of them. JAX offers no cheap way to ensure that on a GPU; see
/// `is_lost`.
class Arguments {
 public:
  /// Without `x64`, NumPy's 64-bit types stand for the 32-bit ones, as in JAX. For a program that
  /// runs on a GPU, the leaves that are there already stay there.
  Arguments(size_t capacity, bool x64, DeviceKind device, KnownLeaves* known = nullptr);
  ~Arguments();
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  /// Waits for a leaf on the host if JAX is still computing it, and copies it only if it is not
  /// dense, aligned and in this machine's byte order. A Python scalar takes the type `wanted` if it
  /// can, and a NumPy array of that type is not narrowed.
  void add(nb::handle leaf, std::optional<DType> wanted = std::nullopt);

  std::span<const Tensor> tensors() const { return tensors_; }
  /// Null unless the call shares arrays with JAX in the GPU's memory.
  const Bridge* bridge() const { return bridge_; }
  /// Tells apart leaves that are stored alike but that JAX traces differently. It is 0 for an
  /// ordinary array, 1 for a weakly typed one, and larger for each extended dtype, such as a key.
  int64_t weak_type_tag(size_t index) const { return leaves_[index].weak_type_tag; }
  /// Whether the leaf is a JAX array whose own memory on the CPU could be read as it is.
  bool is_dense_on_cpu(size_t index) const { return leaves_[index].is_dense_on_cpu; }

  /// Whether the leaf is a NumPy array that may be written, and is read without a copy.
  bool is_writable(size_t index, nb::handle leaf) const;
  /// Whether a leaf on the GPU has been deleted or donated since it was added, but not released.
  bool is_lost(size_t index) const;
  /// Lets go of a leaf's memory. A donated leaf can be overwritten only if nothing else holds it.
  void release(size_t index);
  /// Marks a leaf's tensor as an owner of its memory. The runtime then returns that memory for a
  /// result that is the leaf unchanged, where it would copy a borrowed tensor.
  void lend(size_t index);

  /// Says that the next call is likely to have this new array, which `tensor` views, as that leaf.
  void expect(size_t index, nb::handle array, const Tensor& tensor) {
    if (known_ != nullptr) known_->add(index, array, tensor, /*weak_type_tag=*/0);
  }

  /// Whether a program has taken the donated leaves, so that no other may be tried on them.
  bool are_spent = false;

 private:
  /// At most one of `buffer` and `owner` holds the memory. Otherwise it is among the `copies_`.
  struct Leaf {
    Py_buffer buffer{};
    nb::object owner;  ///< a NumPy array, or a JAX array on the GPU
    int64_t weak_type_tag = 0;
    bool is_dense_on_cpu = false;
  };

  void add_copy(const KnownLeaves::Leaf& leaf);
  bool add_in_place(nb::handle array, nb::handle aval);
  bool add_on_gpu(nb::handle array, DType dtype);
  bool add_buffer(nb::handle array, DType dtype);
  bool add_view(nb::handle array, DType dtype);
  void add_numpy(nb::handle array, DType dtype);

  bool x64_;
  const Bridge* bridge_;
  KnownLeaves* known_;
  std::vector<Tensor> tensors_;
  std::vector<Leaf> leaves_;
  std::array<std::byte, 2048> first_copies_;  // NOLINT(*-member-init)
  std::pmr::monotonic_buffer_resource copies_{first_copies_.data(), first_copies_.size()};
};

/// Wraps one result of a program as an uncommitted `jax.Array` in each call. It keeps the last
/// aval, since making one is much of a small call.
class ResultWrapper {
 public:
  explicit ResultWrapper(bool weak) : weak_(weak) {}

  /// With a `bridge`, the array is on the GPU.
  nb::object wrap(Tensor tensor, const Bridge* bridge);
  bool is_weak() const { return weak_; }

 private:
  nb::object aval_of(const Tensor& tensor);

  bool weak_;
  std::vector<int64_t> last_dims_;
  nb::object last_aval_;
  nb::object aval_fields_;  ///< all but the shape
};

/// Frees the results that Python has dropped. JAX would put that off until it next makes an array,
/// which is too late for the coming call to reuse their memory.
void release_dropped_results();

}  // namespace pliant::python
