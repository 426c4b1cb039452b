#include "python/bridge.h"

#include <nanobind/ndarray.h>

#include <cstdlib>
#include <string_view>
#include <utility>

#include "python/results.h"
#include "runtime/device.h"
#include "support/error.h"

namespace pliant::python {
namespace {

/// A consumer renames a capsule as it takes over the tensor.
constexpr const char* kUnusedCapsule = "dltensor";

/// DLPack's `DLManagedTensor`.
struct ManagedTensor {
  nb::dlpack::dltensor tensor;
  void* owner = nullptr;
  void (*deleter)(ManagedTensor*) = nullptr;
};

/// A result that XLA holds.
struct Given {
  HeldResult memory;
  std::vector<int64_t> dims;
  void* xla_stream = nullptr;
  ManagedTensor managed;
};

// None is ever destroyed, since a call on another thread may be using it.
const Bridge* bridge = nullptr;

const runtime::Device& gpu() { return runtime::device_for(DeviceKind::Cuda); }

void follow(void* xla_stream) {
  if (xla_stream == nullptr) return gpu().wait_for_all_streams();
  gpu().order_streams(xla_stream, gpu().stream());
}

/// For a destructor. Ordering fails only on a GPU that runs nothing any more, which the next use of
/// an array reports.
template <class Action>
void unless_it_fails(const Action& action) noexcept {
  try {
    action();
  } catch (const UserError&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// XLA calls this on any thread, and perhaps while its last use of the array is only queued.
void take_back(ManagedTensor* managed) {
  const std::unique_ptr<Given> given(static_cast<Given*>(managed->owner));
  unless_it_fails([&] { follow(given->xla_stream); });
}

void drop_capsule(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUnusedCapsule) != 0)
    take_back(static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, kUnusedCapsule)));
}

bool is_packed_by_xla(DType dtype) { return bit_width(dtype) < 8; }

nb::dlpack::dtype_code code_of(DType dtype) {
  using enum nb::dlpack::dtype_code;
  if (dtype == DType::Bool) return Bool;
  if (dtype == DType::BF16) return Bfloat;
  if (is_complex(dtype)) return Complex;
  if (is_integer(dtype)) return is_signed(dtype) ? Int : UInt;
  if (!is_narrow(dtype)) return Float;
  // DLPack and DType both list the 8-bit floats in the order of their names.
  return static_cast<nb::dlpack::dtype_code>(fmt::underlying(Float8_E3M4) + fmt::underlying(dtype) -
                                             fmt::underlying(DType::F8E3M4));
}

bool is_row_major(const nb::dlpack::dltensor& tensor) {
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0 && tensor.strides != nullptr; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.shape[axis];
  }
  return true;
}

void* as_address(nb::handle number) {
  return number.is_none() ? nullptr : PyLong_AsVoidPtr(number.ptr());
}

}  // namespace

bool synchronizes() {
  static const bool is_asked = [] {
    const char* value = std::getenv("PLIANT_SYNCHRONIZE");
    const std::string_view text = value == nullptr || *value == '\0' ? "0" : value;
    if (text != "0" && text != "1") fail("PLIANT_SYNCHRONIZE is 0 or 1, not {:?}", text);
    return text == "1";
  }();
  return is_asked;
}

Turn::Turn(void* xla_stream) : xla_stream_(xla_stream) { follow(xla_stream); }

Turn::~Turn() {
  unless_it_fails([&] {
    if (xla_stream_ == nullptr) return gpu().wait_for_all_streams();
    gpu().order_streams(gpu().stream(), xla_stream_);
  });
}

Bridge::Bridge(nb::handle platform)
    : sharding(platform.attr("sharding")),
      devices(platform.attr("devices")),
      xla_stream(as_address(platform.attr("compute_stream"))),
      export_(platform.attr("export_array")),
      import_(platform.attr("import_array")) {}

const Bridge* Bridge::current() { return bridge; }

void Bridge::use(nb::handle platform) {
  bridge = platform.is_none() ? nullptr : new Bridge(platform);
}

std::optional<Tensor> Bridge::borrow(nb::handle array, DType dtype) const {
  // Keeping the capsule would not keep the memory of a deleted array, and jaxlib crashes as it
  // drops a capsule that has outlived its array.
  const nb::object exported = export_(array, !is_packed_by_xla(dtype));
  if (exported.is_none()) return std::nullopt;
  Tensor view{.dtype = dtype, .device = DeviceKind::Cuda};
  if (PyLong_Check(exported.ptr())) {
    for (const nb::handle size : array.attr("shape")) view.dims.push_back(nb::cast<int64_t>(size));
    view.data = borrowed(as_address(exported));
    return view;
  }
  const auto& tensor = static_cast<ManagedTensor*>(nb::cast<nb::capsule>(exported).data())->tensor;
  if (!is_row_major(tensor)) return std::nullopt;
  view.dims.assign(tensor.shape, tensor.shape + tensor.ndim);
  view.data = borrowed(static_cast<std::byte*>(tensor.data) + tensor.byte_offset);
  return view;
}

bool Bridge::can_give(const Tensor& tensor) { return !is_packed_by_xla(tensor.dtype); }

nb::object Bridge::give(Tensor tensor, nb::handle aval) const {
  std::byte* const address = tensor.data.get();
  auto* const given =
      new Given{HeldResult(std::move(tensor.data)), std::move(tensor.dims), xla_stream};
  given->managed = {{.data = address,
                     .device = {nb::device::cuda::value, 0},
                     .ndim = static_cast<int32_t>(given->dims.size()),
                     .dtype = {fmt::underlying(code_of(tensor.dtype)),
                               static_cast<uint8_t>(bit_width(tensor.dtype)), 1},
                     .shape = given->dims.data()},
                    given,
                    take_back};
  return import_(nb::steal(PyCapsule_New(&given->managed, kUnusedCapsule, drop_capsule)), aval);
}

}  // namespace pliant::python
