#include "python/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <utility>

#include "python/gil.h"
#include "python/results.h"
#include "runtime/device.h"
#include "runtime/memory/memory.h"
#include "support/error.h"

namespace pliant::python {
namespace {

constexpr size_t kDTypeCount = static_cast<size_t>(DType::C128) + 1;

struct Jax {
  JaxHooks hooks;
  std::array<nb::object, kDTypeCount> descriptors;
  nb::object aval = nb::steal(PyUnicode_InternFromString("aval"));
  nb::object dtype = nb::steal(PyUnicode_InternFromString("dtype"));
  nb::object sharding = nb::steal(PyUnicode_InternFromString("_sharding"));
  nb::object weak_type = nb::steal(PyUnicode_InternFromString("weak_type"));
};

// It is never destroyed, since the interpreter is gone by the time that static objects are.
const Jax* jax = nullptr;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Returns a new reference, for the NumPy functions that steal one.
PyArray_Descr* new_descriptor(DType dtype) {
  const nb::object& descriptor = jax->descriptors[static_cast<size_t>(dtype)];
  return reinterpret_cast<PyArray_Descr*>(descriptor.inc_ref().ptr());
}

/// Ignores the byte order.
std::optional<DType> dtype_of(nb::handle descriptor) {
  for (size_t code = 0; code < kDTypeCount; ++code) {
    if (descriptor.is(jax->descriptors[code])) return static_cast<DType>(code);
  }
  return dtype_with_numpy_name(nb::str(descriptor.attr("name")).c_str());
}

std::optional<DType> dtype_of_numpy(nb::handle array) {
  return dtype_of(
      reinterpret_cast<PyObject*>(PyArray_DESCR(reinterpret_cast<PyArrayObject*>(array.ptr()))));
}

DType narrowed(DType dtype) {
  switch (dtype) {
    case DType::I64:
      return DType::I32;
    case DType::U64:
      return DType::U32;
    case DType::F64:
      return DType::F32;
    case DType::C128:
      return DType::C64;
    default:
      return dtype;
  }
}

void drop_result(void* result) noexcept { delete static_cast<HeldResult*>(result); }

/// Returns a read-only NumPy array that keeps the tensor's memory alive.
nb::object to_numpy(Tensor tensor) {
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, new_descriptor(tensor.dtype), static_cast<int>(tensor.dims.size()),
      tensor.dims.data(), nullptr, tensor.data.get(), NPY_ARRAY_CARRAY_RO, nullptr));
  if (tensor.data == nullptr) return array;
  nb::capsule owner(new HeldResult(std::move(tensor.data)), drop_result);
  auto* view = reinterpret_cast<PyArrayObject*>(array.ptr());
  if (PyArray_SetBaseObject(view, owner.release().ptr()) != 0) throw nb::python_error();
  return array;
}

}  // namespace

std::vector<std::string> dtype_names() {
  std::vector<std::string> names;
  for (size_t code = 0; code < kDTypeCount; ++code) {
    names.emplace_back(numpy_name(static_cast<DType>(code)));
  }
  return names;
}

void use_jax(nb::object hooks) {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  auto state = std::make_unique<Jax>(Jax{.hooks = {std::move(hooks)}});
  const nb::list dtypes = state->hooks.all.attr("dtypes");
  for (size_t code = 0; code < kDTypeCount; ++code) state->descriptors[code] = dtypes[code];
  jax = state.release();
}

const JaxHooks& jax_hooks() { return jax->hooks; }

bool are_arrays(const nb::tuple& values) {
  return jax != nullptr && std::all_of(values.begin(), values.end(), [](nb::handle value) {
           return value.type().is(jax->hooks.array_type) || PyArray_CheckExact(value.ptr());
         });
}

nb::object sharding_of(nb::handle jax_array) { return nb::getattr(jax_array, jax->sharding); }

Arguments::Arguments(size_t capacity, bool x64, DeviceKind device, KnownLeaves* known)
    : x64_(x64),
      bridge_(device == DeviceKind::Cuda ? Bridge::current() : nullptr),
      known_(device == DeviceKind::Cpu ? known : nullptr) {
  sleep_through_exit();
  tensors_.reserve(capacity);
  leaves_.reserve(capacity);
}

Arguments::~Arguments() {
  for (Leaf& leaf : leaves_) PyBuffer_Release(&leaf.buffer);
}

void Arguments::add(nb::handle leaf, std::optional<DType> wanted) {
  if (leaf.type().is(jax->hooks.array_type)) {
    const size_t index = tensors_.size();
    if (const auto* known = known_ != nullptr ? known_->find(index, leaf) : nullptr)
      return add_copy(*known);
    const nb::object aval = nb::getattr(leaf, jax->aval);
    if (add_in_place(leaf, aval)) {
      const int64_t tag = nb::getattr(aval, jax->weak_type).ptr() == Py_True ? 1 : 0;
      leaves_.back().weak_type_tag = tag;
      if (known_ != nullptr && is_dense_on_cpu(index))
        known_->note(index, leaf, tensors_.back(), tag);
      return;
    }
  } else if (PyArray_CheckExact(leaf.ptr())) {
    if (const std::optional<DType> dtype = dtype_of_numpy(leaf)) {
      add_numpy(leaf, x64_ || dtype == wanted ? *dtype : narrowed(*dtype));
      return;
    }
  }
  const nb::object converted = jax->hooks.convert(
      leaf, wanted ? jax->descriptors[static_cast<size_t>(*wanted)] : nb::none());
  nb::object array = converted[0];
  if (PyArray_Check(array.ptr()) == 0 && !add_in_place(array, nb::getattr(array, jax->aval)))
    array = checked(PyArray_FromAny(array.ptr(), nullptr, 0, 0, 0, nullptr));
  if (PyArray_Check(array.ptr()) != 0) {
    const std::optional<DType> dtype = dtype_of_numpy(array);
    internal_check(dtype.has_value(), "a leaf was converted to an unknown element type");
    add_numpy(array, *dtype);
  }
  leaves_.back().weak_type_tag = nb::cast<int64_t>(converted[1]);
}

void Arguments::add_copy(const KnownLeaves::Leaf& leaf) {
  const std::span<std::byte> bytes = leaf.tensor.bytes();
  auto* const copy = static_cast<std::byte*>(copies_.allocate(bytes.size(), runtime::kAlignment));
  std::ranges::copy(bytes, copy);
  tensors_.push_back(Tensor::borrow(leaf.tensor.dtype, leaf.tensor.dims, copy));
  leaves_.push_back({.weak_type_tag = leaf.weak_type_tag, .is_dense_on_cpu = true});
}

bool Arguments::add_in_place(nb::handle array, nb::handle aval) {
  const std::optional<DType> dtype = dtype_of(nb::getattr(aval, jax->dtype));
  if (!dtype) return false;
  if (bridge_ != nullptr && add_on_gpu(array, *dtype)) return true;
  // The buffer protocol has no code for bf16 and the narrow types.
  const bool has_code = dtype != DType::BF16 && !is_narrow(*dtype);
  return has_code ? add_buffer(array, *dtype) : add_view(array, *dtype);
}

bool Arguments::add_on_gpu(nb::handle array, DType dtype) {
  std::optional<Tensor> tensor = bridge_->borrow(array, dtype);
  if (!tensor) return false;
  leaves_.push_back({.owner = nb::borrow(array)});
  tensors_.push_back(std::move(*tensor));
  return true;
}

bool Arguments::add_buffer(nb::handle array, DType dtype) {
  // This declines arrays that are deleted, sharded, on an accelerator or not row-major.
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_ND) != 0) {
    PyErr_Clear();
    return false;
  }
  leaves_.push_back({.buffer = buffer, .is_dense_on_cpu = true});
  tensors_.push_back(Tensor::borrow(dtype, {buffer.shape, buffer.shape + buffer.ndim}, buffer.buf));
  return true;
}

bool Arguments::add_view(nb::handle array, DType dtype) {
  const JaxHooks& hooks = jax->hooks;
  const bool is_on_one_device = sharding_of(array).type().is(hooks.sharding.type());
  if (!is_on_one_device || hooks.is_deleted(array).ptr() == Py_True) return false;
  const nb::object answer = hooks.view_of_array(array);
  const nb::object view = answer[0];
  add_numpy(view, dtype);
  leaves_.back().is_dense_on_cpu = answer[1].ptr() == Py_False && leaves_.back().owner.is(view);
  return true;
}

void Arguments::add_numpy(nb::handle array, DType dtype) {
  const nb::object dense =
      checked(PyArray_FromArray(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                new_descriptor(dtype), NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST));
  leaves_.push_back({.owner = dense});
  auto* view = reinterpret_cast<PyArrayObject*>(dense.ptr());
  const npy_intp* dims = PyArray_DIMS(view);
  tensors_.push_back(Tensor::borrow(dtype, {dims, dims + PyArray_NDIM(view)}, PyArray_DATA(view)));
}

bool Arguments::is_writable(size_t index, nb::handle leaf) const {
  return leaves_[index].owner.is(leaf) && PyArray_Check(leaf.ptr()) != 0 &&
         PyArray_ISWRITEABLE(reinterpret_cast<PyArrayObject*>(leaf.ptr()));
}

bool Arguments::is_lost(size_t index) const {
  const nb::object& array = leaves_[index].owner;
  return tensors_[index].device != DeviceKind::Cpu && array &&
         jax->hooks.is_deleted(array).ptr() == Py_True;
}

void Arguments::release(size_t index) {
  PyBuffer_Release(&leaves_[index].buffer);
  leaves_[index].owner.reset();
}

void Arguments::lend(size_t index) {
  std::shared_ptr<std::byte>& data = tensors_[index].data;
  data.reset(data.get(), [](std::byte*) {});
}

nb::object ResultWrapper::aval_of(const Tensor& tensor) {
  if (last_aval_ && tensor.dims == last_dims_) return last_aval_;
  const JaxHooks& hooks = jax->hooks;
  const nb::object shape =
      checked(PyArray_IntTupleFromIntp(static_cast<int>(tensor.dims.size()), tensor.dims.data()));
  if (!aval_fields_)
    aval_fields_ =
        hooks.aval_fields(shape, jax->descriptors[static_cast<size_t>(tensor.dtype)], weak_);
  // Any call into Python may let another thread in here, so this one holds on to its own objects.
  const nb::object fields = aval_fields_;
  nb::object aval = hooks.make_aval(shape, *fields);
  last_dims_ = tensor.dims;
  last_aval_ = aval;
  return aval;
}

nb::object ResultWrapper::wrap(Tensor tensor, const Bridge* bridge) {
  const JaxHooks& hooks = jax->hooks;
  const nb::object aval = aval_of(tensor);
  if (bridge != nullptr) {
    if (Bridge::can_give(tensor)) return bridge->give(std::move(tensor), aval);
    const Unlocked unlocked;
    tensor = runtime::device_for(tensor.device).to_host(tensor);
  }
  const nb::object shards = nb::make_tuple(to_numpy(std::move(tensor)));
  const auto adopt = [&](nb::handle device_put) {
    return device_put(aval, bridge != nullptr ? bridge->sharding : hooks.sharding, shards,
                      bridge != nullptr ? bridge->devices : hooks.devices, /*committed=*/false,
                      /*force_copy=*/false, hooks.zero_copy, /*enable_x64=*/true);
  };
  try {
    return adopt(hooks.device_put);
  } catch (const nb::python_error& error) {
    // `jax.transfer_guard` takes this for a transfer. Lifting it in each call would take too long.
    if (!error.matches(PyExc_RuntimeError)) throw;
    return adopt(hooks.device_put_unguarded);
  }
}

void release_dropped_results() { jax->hooks.collect_garbage(); }

}  // namespace pliant::python
