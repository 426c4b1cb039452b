#include "python/ffi.h"

#include <xla/ffi/api/c_api.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "support/error.h"

// The interface leaves these types to the runtime that implements it.
// NOLINTBEGIN(readability-identifier-naming)
struct XLA_FFI_Error {
  std::string message;
  XLA_FFI_Error_Code code;
};

struct XLA_FFI_Future {
  std::mutex mutex;
  std::condition_variable changed;
  bool is_done = false;
  XLA_FFI_Error* error = nullptr;
};
// NOLINTEND(readability-identifier-naming)

namespace pliant::python {
namespace {

using Tensors = std::span<const Tensor>;
using Error = XLA_FFI_Error;
using Deleter = void (*)(void*);

/// What a handler holds as an opaque pointer, whose type's name differs between versions.
struct Context {
  std::shared_ptr<void> state;
  int64_t run_id = 0;
};

Context& context_of(XLA_FFI_ExecutionContext* pointer) {
  return *reinterpret_cast<Context*>(pointer);
}

XLA_FFI_DataType ffi_type(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::Bool:          return XLA_FFI_DataType_PRED;
    case DType::I8:            return XLA_FFI_DataType_S8;
    case DType::I16:           return XLA_FFI_DataType_S16;
    case DType::I32:           return XLA_FFI_DataType_S32;
    case DType::I64:           return XLA_FFI_DataType_S64;
    case DType::U8:            return XLA_FFI_DataType_U8;
    case DType::U16:           return XLA_FFI_DataType_U16;
    case DType::U32:           return XLA_FFI_DataType_U32;
    case DType::U64:           return XLA_FFI_DataType_U64;
    case DType::F16:           return XLA_FFI_DataType_F16;
    case DType::BF16:          return XLA_FFI_DataType_BF16;
    case DType::F32:           return XLA_FFI_DataType_F32;
    case DType::F64:           return XLA_FFI_DataType_F64;
    case DType::F8E3M4:        return XLA_FFI_DataType_F8E3M4;
    case DType::F8E4M3:        return XLA_FFI_DataType_F8E4M3;
    case DType::F8E4M3B11FNUZ: return XLA_FFI_DataType_F8E4M3B11FNUZ;
    case DType::F8E4M3FN:      return XLA_FFI_DataType_F8E4M3FN;
    case DType::F8E4M3FNUZ:    return XLA_FFI_DataType_F8E4M3FNUZ;
    case DType::F8E5M2:        return XLA_FFI_DataType_F8E5M2;
    case DType::F8E5M2FNUZ:    return XLA_FFI_DataType_F8E5M2FNUZ;
    case DType::F8E8M0FNU:     return XLA_FFI_DataType_F8E8M0FNU;
    case DType::C64:           return XLA_FFI_DataType_C64;
    case DType::C128:          return XLA_FFI_DataType_C128;
    default:
      fail(ErrorKind::Unsupported, "a handler expects {} packed, but Pliant keeps one to a byte",
           numpy_name(dtype));
  }
  // clang-format on
}

class Deleters {
 public:
  static Deleters& all() {
    static auto* const deleters = new Deleters();
    return *deleters;
  }

  void add(const void* type_id, Deleter deleter) {
    const std::scoped_lock lock(mutex_);
    by_type_[type_id] = deleter;
  }

  /// A state of a type that nobody has registered is never destroyed.
  Deleter find(const void* type_id) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_type_.find(type_id);
    return found != by_type_.end() && found->second != nullptr ? found->second : +[](void*) {};
  }

 private:
  std::mutex mutex_;
  std::map<const void*, Deleter> by_type_;
};

Error* lacks(std::string_view what) {
  return new Error{fmt::format("Pliant offers a handler no {}", what),
                   XLA_FFI_Error_Code_UNIMPLEMENTED};
}

Error* set_state(XLA_FFI_State_Set_Args* args) {
  if (args->struct_size < XLA_FFI_State_Set_Args_STRUCT_SIZE)
    return lacks("state in this old form");
  context_of(args->ctx).state =
      std::shared_ptr<void>(args->state, Deleters::all().find(args->type_id));
  return nullptr;
}

Error* get_state(XLA_FFI_State_Get_Args* args) {
  if (args->struct_size < XLA_FFI_State_Get_Args_STRUCT_SIZE)
    return lacks("state in this old form");
  args->state = context_of(args->ctx).state.get();
  if (args->state != nullptr) return nullptr;
  return new Error{"it has no state: import pliant before registering a handler that needs one",
                   XLA_FFI_Error_Code_FAILED_PRECONDITION};
}

Error* finish(XLA_FFI_Future* future, Error* error) {
  const std::scoped_lock lock(future->mutex);
  future->is_done = true;
  future->error = error;
  future->changed.notify_one();
  return nullptr;
}

Error* wait_for(std::unique_ptr<XLA_FFI_Future> future) {
  std::unique_lock lock(future->mutex);
  future->changed.wait(lock, [&] { return future->is_done; });
  return future->error;
}

/// Those that jaxlib has renamed or added since 0.10.2.
void add_versioned_functions(auto& api) {
  if constexpr (requires { api.XLA_FFI_Error_GetDetails; }) {
    api.XLA_FFI_Error_GetDetails = [](auto* args) {
      args->message = args->error->message.c_str();
      args->errc = args->error->code;
    };
  } else {
    api.XLA_FFI_Error_GetMessage = [](auto* args) { args->message = args->error->message.c_str(); };
  }
  const auto lacks_user_data = [](auto*) { return lacks("user data"); };
  if constexpr (requires { api.XLA_FFI_InvokeContext_Get; }) {
    api.XLA_FFI_InvokeContext_Get = lacks_user_data;
  } else {
    api.XLA_FFI_ExecutionContext_Get = lacks_user_data;
  }
  if constexpr (requires { api.XLA_FFI_InvokeContext_FindExtension; }) {
    api.XLA_FFI_InvokeContext_FindExtension = [](auto*) { return lacks("extension"); };
  }
  if constexpr (requires { api.XLA_FFI_CustomOptions_Get; }) {
    api.XLA_FFI_CustomOptions_Get = [](auto*) { return lacks("custom options"); };
  }
  if constexpr (requires { api.XLA_FFI_LogicalDeviceInfo_Get; }) {
    api.XLA_FFI_LogicalDeviceInfo_Get = [](auto* args) -> Error* {
      args->replica_id = args->partition_id = 0;
      args->replica_count = args->partition_count = 1;
      return nullptr;
    };
  }
}

XLA_FFI_Api make_api() {
  XLA_FFI_Api api{};
  api.struct_size = XLA_FFI_Api_STRUCT_SIZE;
  api.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                     XLA_FFI_API_MINOR};
  api.XLA_FFI_Error_Create = [](auto* args) { return new Error{args->message, args->errc}; };
  api.XLA_FFI_Error_Destroy = [](auto* args) { delete args->error; };
  api.XLA_FFI_State_Set = set_state;
  api.XLA_FFI_State_Get = get_state;
  api.XLA_FFI_Future_Create = [](auto* args) -> Error* {
    args->future = new XLA_FFI_Future();
    return nullptr;
  };
  api.XLA_FFI_Future_SetAvailable = [](auto* args) { return finish(args->future, nullptr); };
  api.XLA_FFI_Future_SetError = [](auto* args) { return finish(args->future, args->error); };
  // The pool is one thread: the caller.
  api.XLA_FFI_ThreadPool_NumThreads = [](auto* args) -> Error* {
    *args->num_threads = 1;
    return nullptr;
  };
  api.XLA_FFI_ThreadPool_Schedule = [](auto* args) -> Error* {
    args->task(args->data);
    return nullptr;
  };
  api.XLA_FFI_RunId_Get = [](auto* args) -> Error* {
    args->run_id = context_of(args->ctx).run_id;
    return nullptr;
  };
  api.XLA_FFI_DeviceOrdinal_Get = [](auto* args) -> Error* {
    args->device_ordinal = 0;
    return nullptr;
  };
  api.XLA_FFI_Handler_Register = [](auto*) { return lacks("registry"); };
  api.XLA_FFI_Type_Register = [](auto*) { return lacks("registry"); };
  api.XLA_FFI_Stream_Get = [](auto*) { return lacks("stream"); };
  api.XLA_FFI_DeviceMemory_Allocate = [](auto*) { return lacks("device memory"); };
  api.XLA_FFI_DeviceMemory_Free = [](auto*) { return lacks("device memory"); };
  add_versioned_functions(api);
  return api;
}

/// A config as the interface lays it out, sorted by name.
class Attributes {
 public:
  explicit Attributes(CallConfig config) : config_(std::move(config)) {
    std::ranges::sort(config_, {}, &CallAttribute::name);
    for (const auto& [name, value] : config_) {
      names_.push_back(&spans_.emplace_back(XLA_FFI_ByteSpan{name.data(), name.size()}));
      std::visit([&](const auto& held) { add(held); }, value);
    }
    laid_out_ = {XLA_FFI_Attrs_STRUCT_SIZE,
                 nullptr,
                 std::ssize(config_),
                 types_.data(),
                 names_.data(),
                 values_.data()};
  }
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;

  const XLA_FFI_Attrs& laid_out() const { return laid_out_; }

 private:
  void add(XLA_FFI_AttrType type, void* value) {
    types_.push_back(type);
    values_.push_back(value);
  }

  void add(const Tensor& tensor) {
    const XLA_FFI_DataType dtype = ffi_type(tensor.dtype);
    void* data = tensor.data.get();
    if (tensor.dims.empty()) {
      add(XLA_FFI_AttrType_SCALAR, &scalars_.emplace_back(XLA_FFI_Scalar{dtype, data}));
    } else {
      const auto size = static_cast<size_t>(tensor.element_count());
      add(XLA_FFI_AttrType_ARRAY, &arrays_.emplace_back(XLA_FFI_Array{dtype, size, data}));
    }
  }

  void add(const std::string& text) {
    add(XLA_FFI_AttrType_STRING, &spans_.emplace_back(XLA_FFI_ByteSpan{text.data(), text.size()}));
  }

  void add(const CallConfig& inner) {
    add(XLA_FFI_AttrType_DICTIONARY,
        &nested_.emplace_back(std::make_unique<Attributes>(inner))->laid_out_);
  }

  CallConfig config_;
  std::deque<XLA_FFI_ByteSpan> spans_;
  std::deque<XLA_FFI_Scalar> scalars_;
  std::deque<XLA_FFI_Array> arrays_;
  std::vector<std::unique_ptr<Attributes>> nested_;
  std::vector<XLA_FFI_AttrType> types_;
  std::vector<XLA_FFI_ByteSpan*> names_;
  std::vector<void*> values_;
  XLA_FFI_Attrs laid_out_{};
};

/// Removes the attribute that says where the tokens are, and gives its places.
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
    static std::atomic<int64_t> runs = 0;
    Context context = {.run_id = ++runs};
    if (stages_.instantiate != nullptr) context.state = state_for(operands, results);
    invoke(stages_.execute, XLA_FFI_ExecutionStage_EXECUTE, context, operands, results);
  }

 private:
  std::shared_ptr<void> state_for(Tensors operands, Tensors results) {
    std::vector<int64_t> sizes;
    for (const Tensors tensors : {operands, results}) {
      for (const Tensor& tensor : tensors) {
        sizes.insert(sizes.end(), tensor.dims.begin(), tensor.dims.end());
      }
    }
    const std::scoped_lock lock(mutex_);
    if (const auto found = states_.find(sizes); found != states_.end()) return found->second;
    Context context;
    invoke(stages_.instantiate, XLA_FFI_ExecutionStage_INSTANTIATE, context, operands, results);
    return states_[std::move(sizes)] = context.state;
  }

  void invoke(void* handler, XLA_FFI_ExecutionStage stage, Context& context, Tensors operands,
              Tensors results) const {
    static const XLA_FFI_Api kApi = make_api();
    std::vector<XLA_FFI_Buffer> buffers;
    std::vector<void*> pointers;
    buffers.reserve(operands.size() + results.size());
    for (const Tensors tensors : {operands, results}) {
      for (const Tensor& tensor : tensors) {
        const bool is_token = std::ranges::count(tokens_, std::ssize(buffers)) > 0;
        buffers.push_back({XLA_FFI_Buffer_STRUCT_SIZE, nullptr,
                           is_token ? XLA_FFI_DataType_TOKEN : ffi_type(tensor.dtype),
                           tensor.data.get(), is_token ? 0 : std::ssize(tensor.dims),
                           const_cast<int64_t*>(tensor.dims.data())});
        pointers.push_back(&buffers.back());
      }
    }
    std::vector operand_kinds(operands.size(), XLA_FFI_ArgType_BUFFER);
    std::vector result_kinds(results.size(), XLA_FFI_RetType_BUFFER);
    XLA_FFI_CallFrame frame = {.struct_size = XLA_FFI_CallFrame_STRUCT_SIZE,
                               .api = &kApi,
                               .ctx = reinterpret_cast<XLA_FFI_ExecutionContext*>(&context),
                               .stage = stage,
                               .args = {XLA_FFI_Args_STRUCT_SIZE, nullptr, std::ssize(operands),
                                        operand_kinds.data(), pointers.data()},
                               .rets = {XLA_FFI_Rets_STRUCT_SIZE, nullptr, std::ssize(results),
                                        result_kinds.data(), pointers.data() + operands.size()},
                               .attrs = attributes_.laid_out()};
    std::unique_ptr<Error> error(reinterpret_cast<XLA_FFI_Handler*>(handler)(&frame));
    if (error == nullptr && frame.future != nullptr) {
      error.reset(wait_for(std::unique_ptr<XLA_FFI_Future>(frame.future)));
    }
    if (error != nullptr) report(*error);
  }

  [[noreturn]] static void report(Error& error) {
    std::ranges::replace(error.message, '\n', ' ');
    if (error.code == XLA_FFI_Error_Code_RESOURCE_EXHAUSTED) {
      throw UserError(error.message, ErrorKind::Memory);
    }
    const bool is_unsupported = error.code == XLA_FFI_Error_Code_UNIMPLEMENTED;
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

void register_ffi_type(void* type_id, const void* type_info, bool needs_id) {
  static std::atomic<int64_t> next_id = int64_t{1} << 40;  // far from those that XLA gives out
  auto* id = static_cast<XLA_FFI_TypeId*>(type_id);
  if (needs_id && id != nullptr && id->type_id == 0) id->type_id = next_id++;
  if (type_info == nullptr) return;
  Deleters::all().add(type_id, static_cast<const XLA_FFI_TypeInfo*>(type_info)->deleter);
}

}  // namespace pliant::python
