#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "shape/signature.h"
#include "support/tensor.h"

/// Python's arrays as Tensors and back, without copies. Everything here needs the GIL.
namespace pliant::python {

namespace nb = nanobind;

/// What the binding needs from JAX. `pliant._jax.arrays` supplies and describes each field.
struct JaxHooks {
  nb::object array_type;
  nb::object dtypes;
  nb::object convert;
  nb::object make_aval;
  nb::object aval_fields;
  nb::object device_put;
  nb::object sharding;
  nb::object devices;
  nb::object zero_copy;
  nb::object collect_garbage;
  nb::object stored_array;
  nb::object can_take;
  nb::object take;
};

/// Must be called before anything else in this file.
void use_jax(JaxHooks hooks);
const JaxHooks& jax_hooks();

/// Whether each is a JAX or NumPy array, and so a leaf. False before `use_jax`.
bool are_arrays(const nb::tuple& values);

/// The leaves of one call. Their memory stays valid for as long as this lives, even if another
/// thread deletes or donates one of them.
class Arguments {
 public:
  /// Without `x64`, NumPy's 64-bit types stand for the 32-bit ones, as in JAX.
  Arguments(size_t capacity, bool x64);
  ~Arguments();
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  /// Waits for the leaf if JAX is still computing it, and copies it only if it is not dense,
  /// aligned and in this machine's byte order. A Python scalar takes the type `wanted` if it can,
  /// and a NumPy array of that type is not narrowed.
  void add(nb::handle leaf, std::optional<DType> wanted = std::nullopt);

  std::span<const Tensor> tensors() const { return tensors_; }
  /// Tells apart the leaves that JAX traces differently although they are stored alike: 0 for an
  /// ordinary array, 1 for a weakly typed one, and more for random keys and the like.
  int64_t flavor(size_t index) const { return flavors_[index]; }

  /// Whether the leaf is a NumPy array that may be written, and is read without a copy.
  bool is_writable(size_t index, nb::handle leaf) const;
  /// Stops keeping a leaf's memory valid, which would count as sharing it.
  void release(size_t index);
  /// Has a leaf's tensor claim to own its memory, so that a result may share it within the call.
  void lend(size_t index);

  /// Whether a program has taken the donated leaves, so that no other may be tried on them.
  bool are_spent = false;

 private:
  bool add_buffer(nb::handle array, DType dtype);
  void add_numpy(nb::handle array, DType dtype);

  bool x64_;
  std::vector<Tensor> tensors_;
  std::vector<int64_t> flavors_;
  /// For each leaf, one of these two holds its memory and the other is empty.
  std::vector<Py_buffer> buffers_;
  std::vector<nb::object> numpy_arrays_;
};

/// Makes uncommitted `jax.Array`s of one result of a program, call after call.
class ResultWrapper {
 public:
  explicit ResultWrapper(bool weak) : weak_(weak) {}

  nb::object wrap(Tensor tensor);
  bool is_weak() const { return weak_; }

 private:
  bool weak_;
  std::vector<int64_t> last_dims_;
  nb::object last_aval_;
  nb::object aval_fields_;  ///< all but the shape
};

/// Another owner of the memory of a result that Python still has, if one starts at `address`.
std::shared_ptr<std::byte> result_memory_at(const std::byte* address);

/// Frees the results that Python has dropped. JAX would put that off until it next makes an array,
/// which is too late for the coming call to reuse their memory.
void release_dropped_results();

}  // namespace pliant::python
