#include "python/ffi/handlers.h"

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "pjrt/element_types.h"
#include "python/ffi/api.h"
#include "runtime/memory/memory.h"
#include "support/error.h"

namespace pliant::python {
namespace {

using Tensors = std::span<const Tensor>;

ffi::DataType ffi_type(DType dtype) {
  if (bit_width(dtype) < 8) {
    fail(ErrorKind::Unsupported, "a handler expects {} packed, but Pliant keeps one to a byte",
         numpy_name(dtype));
  }
  return ffi::DataType{pjrt::element_type(dtype).primitive_type};
}

/// A call's attributes in the layout of the FFI, which sorts them by name.
class Attributes {
 public:
  explicit Attributes(CallConfig config) : config_(std::move(config)) {
    std::ranges::sort(config_, {}, &CallAttribute::name);
    for (const auto& [name, value] : config_) {
      names_.push_back(&texts_.emplace_back(ffi::Text{name.data(), name.size()}));
      std::visit([&](const auto& held) { add(held); }, value);
    }
    laid_out_ = {.size = std::ssize(config_),
                 .kinds = kinds_.data(),
                 .names = names_.data(),
                 .values = values_.data()};
  }
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;

  const ffi::Dictionary& laid_out() const { return laid_out_; }

 private:
  using Kind = ffi::AttributeKind;

  void add(Kind kind, const void* value) {
    kinds_.push_back(kind);
    values_.push_back(value);
  }

  void add(const Tensor& tensor) {
    const ffi::DataType dtype = ffi_type(tensor.dtype);
    const void* data = tensor.data.get();
    if (tensor.dims.empty()) {
      add(Kind::Scalar, &scalars_.emplace_back(ffi::Scalar{dtype, data}));
    } else {
      const auto size = static_cast<size_t>(tensor.element_count());
      add(Kind::Array, &arrays_.emplace_back(ffi::Array{dtype, size, data}));
    }
  }

  void add(const std::string& text) {
    add(Kind::String, &texts_.emplace_back(ffi::Text{text.data(), text.size()}));
  }

  void add(const CallConfig& inner) {
    add(Kind::Dictionary, &nested_.emplace_back(std::make_unique<Attributes>(inner))->laid_out_);
  }

  CallConfig config_;
  std::deque<ffi::Text> texts_;
  std::deque<ffi::Scalar> scalars_;
  std::deque<ffi::Array> arrays_;
  std::vector<std::unique_ptr<Attributes>> nested_;
  std::vector<Kind> kinds_;
  std::vector<const ffi::Text*> names_;
  std::vector<const void*> values_;
  ffi::Dictionary laid_out_;
};

/// The arrays of one call, each at a multiple of 64 bytes, which a handler may count on under XLA.
/// Pliant reads a slice or a NumPy array wherever it lies, so an unaligned one is copied.
class AlignedArrays {
 public:
  AlignedArrays(Tensors operands, Tensors results) : results_(results) {
    for (const Tensor& operand : operands) {
      if (std::byte* copy = add(operand)) std::ranges::copy(operand.bytes(), copy);
    }
    for (const Tensor& result : results) add(result);
  }

  std::byte* address_of(const Tensor& array) const {
    return is_aligned(array) ? array.data.get() : copies_.at(key_of(array)).get();
  }

  void copy_results_back() const {
    for (const Tensor& result : results_) {
      if (is_aligned(result)) continue;
      std::copy_n(address_of(result), result.byte_count(), result.data.get());
    }
  }

 private:
  /// A result that aliases an operand has the same key, and so they stay one array.
  using Key = std::pair<const std::byte*, int64_t>;
  static Key key_of(const Tensor& array) { return {array.data.get(), array.byte_count()}; }

  static bool is_aligned(const Tensor& array) {
    return reinterpret_cast<uintptr_t>(array.data.get()) % runtime::kAlignment == 0;
  }

  /// Returns null unless the array needs a new copy.
  std::byte* add(const Tensor& array) {
    if (is_aligned(array) || copies_.contains(key_of(array))) return nullptr;
    std::shared_ptr<std::byte>& memory = copies_[key_of(array)];
    memory = runtime::allocate(array.byte_count(), runtime::Lifetime::Call);
    if (memory == nullptr) {
      fail(ErrorKind::Memory, "cannot allocate {} bytes to align an array", array.byte_count());
    }
    return memory.get();
  }

  Tensors results_;
  std::map<Key, std::shared_ptr<std::byte>> copies_;
};

/// Removes the attribute that says where the tokens are, and returns its places.
std::vector<int64_t> take_tokens(CallConfig& config) {
  const auto found = std::ranges::find(config, kTokensAttribute, &CallAttribute::name);
  const Tensor* tensor = found == config.end() ? nullptr : std::get_if<Tensor>(&found->value);
  if (tensor == nullptr || tensor->dtype != DType::I64) return {};
  std::vector<int64_t> places(tensor->elements<int64_t>().begin(),
                              tensor->elements<int64_t>().end());
  config.erase(found);
  return places;
}

class FfiCall {
 public:
  FfiCall(FfiStages stages, CallConfig config)
      : stages_(stages), tokens_(take_tokens(config)), attributes_(std::move(config)) {}

  void run(Tensors operands, Tensors results) {
    const AlignedArrays arrays(operands, results);
    std::vector<ffi::Buffer> buffers;
    std::vector<const ffi::Buffer*> pointers;
    buffers.reserve(operands.size() + results.size());
    for (const Tensors tensors : {operands, results}) {
      for (const Tensor& tensor : tensors) {
        const bool is_token = std::ranges::count(tokens_, std::ssize(buffers)) > 0;
        buffers.push_back({.dtype = is_token ? ffi::DataType::Token : ffi_type(tensor.dtype),
                           .data = arrays.address_of(tensor),
                           .rank = is_token ? 0 : std::ssize(tensor.dims),
                           .dims = tensor.dims.data()});
        pointers.push_back(&buffers.back());
      }
    }
    const std::vector kinds(buffers.size(), ffi::ValueKind::Buffer);
    ffi::Context context = {runtime::RunScope::current()};
    const ffi::CallFrame frame = {.api = &ffi::own_api(),
                                  .context = &context,
                                  .operands = {.size = std::ssize(operands),
                                               .kinds = kinds.data(),
                                               .buffers = pointers.data()},
                                  .results = {.size = std::ssize(results),
                                              .kinds = kinds.data(),
                                              .buffers = pointers.data() + operands.size()},
                                  .attributes = attributes_.laid_out()};
    if (stages_.instantiate != nullptr) find_state(buffers, frame);
    invoke(stages_.execute, ffi::Stage::Execute, frame);
    arrays.copy_results_back();
  }

 private:
  /// Puts the state for these sizes into the frame's context, and makes it if there is none yet.
  void find_state(std::span<const ffi::Buffer> buffers, const ffi::CallFrame& frame) {
    std::vector<int64_t> sizes;
    for (const ffi::Buffer& buffer : buffers) {
      sizes.insert(sizes.end(), buffer.dims, buffer.dims + buffer.rank);
    }
    const std::scoped_lock lock(mutex_);
    if (const auto found = states_.find(sizes); found != states_.end()) {
      frame.context->state = found->second;
      return;
    }
    invoke(stages_.instantiate, ffi::Stage::Instantiate, frame);
    states_[std::move(sizes)] = frame.context->state;
  }

  static void invoke(void* handler, ffi::Stage stage, ffi::CallFrame frame) {
    frame.stage = stage;
    std::unique_ptr<ffi::Error> error(reinterpret_cast<ffi::Handler>(handler)(&frame));
    if (error == nullptr && frame.future != nullptr) error = wait_for(frame.future);
    if (error != nullptr) report(*error);
  }

  [[noreturn]] static void report(ffi::Error& error) {
    std::ranges::replace(error.message, '\n', ' ');
    if (error.code == ffi::ErrorCode::ResourceExhausted) {
      throw UserError(error.message, ErrorKind::Memory);
    }
    const bool is_unsupported = error.code == ffi::ErrorCode::Unimplemented;
    throw UserError(error.message, is_unsupported ? ErrorKind::Unsupported : ErrorKind::Value);
  }

  FfiStages stages_;
  std::vector<int64_t> tokens_;
  Attributes attributes_;
  std::mutex mutex_;
  std::map<std::vector<int64_t>, std::shared_ptr<void>> states_;  ///< by the sizes of all arrays
};

}  // namespace

runtime::Handler make_ffi_handler(FfiStages stages, CallConfig config) {
  if (stages.execute == nullptr) fail("its handler has no `execute` stage");
  return [call = std::make_shared<FfiCall>(stages, std::move(config))](
             Tensors operands, Tensors results, runtime::MemorySource& /*memory*/) {
    call->run(operands, results);
  };
}

}  // namespace pliant::python
