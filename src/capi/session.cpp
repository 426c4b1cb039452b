#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "capi/basics.h"
#include "capi/model.h"
#include "capi/session_memory.h"
#include "capi/status.h"
#include "runtime/threads/thread_pool.h"

namespace pliant::capi {
namespace {

/// Checks the caller's arrays and runs a program on them. Its lists are reused from call to call,
/// so that a repeated call allocates nothing.
class Session {
 public:
  Session(std::shared_ptr<const runtime::Executable> executable, const pliant_allocator* allocator)
      : executable_(std::move(executable)),
        parameters_(executable_->program().signature.parameters),
        result_types_(executable_->program().signature.results),
        memory_(result_types_.size(), allocator),
        arguments_(parameters_.size()),
        results_(result_types_.size()),
        queried_(result_types_.size()) {
    for (const shape::Parameter& parameter : parameters_)
      context_.donated.push_back(parameter.aliasing == shape::Aliasing::Updated);
    extents_.reserve(parameters_.size() + results_.size() + 1);
    if (executable_->program().target.device() != DeviceKind::Cpu) return;
    // This starts the workers, which would otherwise allocate in the first call that needs them.
    const int threads = runtime::thread_count();
    runtime::parallel_for(threads, threads, [](int64_t, int) {});
  }

  void set_workspace(pliant_buffer workspace) { memory_.set_workspace(workspace); }

  pliant_needs measure(std::span<const pliant_array> inputs, std::span<pliant_array> outputs) {
    read(inputs, outputs.size(), /*needs_data=*/false);
    const int64_t bytes = executable_->query_memory(arguments_, queried_, memory_.tables());
    describe(queried_, outputs);
    return {static_cast<size_t>(SessionMemory::workspace_to_give(bytes)),
            executable_->has_data_dependent_sizes()};
  }

  void run(std::span<const pliant_array> inputs, std::span<pliant_array> outputs,
           std::span<const pliant_buffer> places) {
    read(inputs, outputs.size(), /*needs_data=*/true);
    check_memory(places);
    memory_.start_call(places, extents_);
    for (Tensor& result : results_) result.data = nullptr;
    try {
      executable_->run_into(arguments_, results_, memory_, context_);
    } catch (const OutputTooSmall& error) {
      outputs[error.index].bytes = error.needed;
      throw;
    }
    describe(results_, outputs);
  }

 private:
  void read(std::span<const pliant_array> inputs, size_t outputs, bool needs_data) {
    if (inputs.size() != parameters_.size() || outputs != results_.size()) {
      fail("the model has {} inputs and {} outputs, but the call has {} and {}", parameters_.size(),
           results_.size(), inputs.size(), outputs);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      read_shape(inputs[i], parameters_[i], arguments_[i]);
      if (needs_data || parameters_[i].value) check_data(inputs[i], parameters_[i], arguments_[i]);
      arguments_[i].data = borrowed(inputs[i].data);
    }
  }

  static void read_shape(const pliant_array& input, const shape::Parameter& parameter,
                         Tensor& argument) {
    if (from_c(input.dtype) != parameter.type.dtype) {
      fail("`{}` must have dtype {} but has {}", parameter.name, numpy_name(parameter.type.dtype),
           from_c(input.dtype) ? pliant_dtype_name(input.dtype) : "an unknown one");
    }
    if (input.rank != parameter.type.shape.size()) {
      fail("`{}: {}` must have rank {} but has rank {}", parameter.name, to_string(parameter.type),
           parameter.type.rank(), input.rank);
    }
    if (input.rank > 0 && input.dims == nullptr) fail("the dims of `{}` are null", parameter.name);
    argument.dtype = parameter.type.dtype;
    argument.dims.assign(input.dims, input.dims + input.rank);
    if (!argument.has_byte_count()) {
      fail("`{}` has the shape [{}], whose byte count is negative or overflows 64 bits",
           parameter.name, fmt::join(argument.dims, ", "));
    }
  }

  static void check_data(const pliant_array& input, const shape::Parameter& parameter,
                         const Tensor& argument) {
    if (argument.byte_count() == 0) return;
    if (input.data == nullptr) fail("the data of `{}` is null", parameter.name);
    if (!is_aligned(input.data, argument.dtype))
      fail("the data of `{}` is not aligned to its elements", parameter.name);
    if (input.bytes < argument.bytes().size()) {
      throw Refusal(
          PLIANT_BUFFER_TOO_SMALL,
          fmt::format("`{}` of shape [{}] takes {} bytes, but has {}", parameter.name,
                      fmt::join(argument.dims, ", "), argument.byte_count(), input.bytes));
    }
  }

  static bool is_aligned(const void* data, DType dtype) {
    return reinterpret_cast<uintptr_t>(data) % byte_width(part_type(dtype)) == 0;
  }

  /// Throws if memory that the call writes overlaps any other. For `label`, the arrays are numbered
  /// through the inputs, the outputs and the workspace.
  void check_memory(std::span<const pliant_buffer> places) {
    extents_.clear();
    const auto add = [&](size_t array, const void* data, size_t bytes, bool is_written) {
      const auto* begin = static_cast<const std::byte*>(data);
      bytes = std::min(bytes, UINTPTR_MAX - reinterpret_cast<uintptr_t>(data));
      if (data != nullptr && bytes > 0)
        extents_.push_back({begin, begin + bytes, array, is_written});
    };
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const void* data = arguments_[i].data.get();
      const bool is_donated = !places.empty() && parameters_[i].holds_result() &&
                              !context_.donated[i] && places[parameters_[i].result].data == data;
      if (!is_donated) add(i, data, arguments_[i].byte_count(), context_.donated[i]);
    }
    for (size_t i = 0; i < places.size(); ++i) {
      if (!is_aligned(places[i].data, result_types_[i].dtype))
        fail("the buffer of `result{}` is not aligned to its elements", i);
      add(arguments_.size() + i, places[i].data, places[i].bytes, true);
    }
    const pliant_buffer workspace = memory_.given_workspace();
    add(arguments_.size() + results_.size(), workspace.data, workspace.bytes, true);
    if (const auto overlap = runtime::find_overlap(extents_)) {
      fail("{} is written, so it cannot overlap {}", label(overlap->first), label(overlap->second));
    }
  }

  std::string label(size_t array) const {
    if (array < parameters_.size()) return fmt::format("`{}`", parameters_[array].name);
    array -= parameters_.size();
    return array < results_.size() ? fmt::format("the buffer of `result{}`", array)
                                   : "the workspace";
  }

  static void describe(std::span<const Tensor> tensors, std::span<pliant_array> outputs) {
    std::ranges::transform(tensors, outputs.begin(), [](const Tensor& tensor) {
      return pliant_array{to_c(tensor.dtype), tensor.dims.size(), tensor.dims.data(),
                          tensor.data.get(), tensor.has_byte_count() ? tensor.bytes().size() : 0};
    });
  }

  std::shared_ptr<const runtime::Executable> executable_;
  std::span<const shape::Parameter> parameters_;
  std::span<const shape::ArrayType> result_types_;
  SessionMemory memory_;
  runtime::CallContext context_;
  std::vector<Tensor> arguments_, results_, queried_;
  std::vector<runtime::Extent> extents_;
};

template <class T>
std::span<T> list(T* items, size_t count, std::string_view name) {
  return {count == 0 ? items : required(items, name), count};
}

}  // namespace
}  // namespace pliant::capi

struct pliant_session : pliant::capi::Session {
  using Session::Session;
};

using pliant::capi::guarded;
using pliant::capi::list;
using pliant::capi::required;

pliant_status pliant_session_create(const pliant_model* model, const pliant_allocator* allocator,
                                    pliant_session** session) {
  return guarded([&] {
    *required(session, "session") = nullptr;
    *session = new pliant_session(required(model, "model")->executable, allocator);
  });
}

void pliant_session_free(pliant_session* session) { delete session; }

pliant_status pliant_session_measure(pliant_session* session, const pliant_array* inputs,
                                     size_t input_count, pliant_array* outputs, size_t output_count,
                                     pliant_needs* needs) {
  return guarded([&] {
    required(needs, "needs");
    *needs =
        required(session, "session")
            ->measure(list(inputs, input_count, "inputs"), list(outputs, output_count, "outputs"));
  });
}

pliant_status pliant_session_set_workspace(pliant_session* session, pliant_buffer workspace) {
  return guarded([&] { required(session, "session")->set_workspace(workspace); });
}

pliant_status pliant_session_run(pliant_session* session, const pliant_array* inputs,
                                 size_t input_count, pliant_array* outputs, size_t output_count,
                                 const pliant_buffer* buffers) {
  return guarded([&] {
    required(session, "session")
        ->run(list(inputs, input_count, "inputs"), list(outputs, output_count, "outputs"),
              {buffers, buffers != nullptr ? output_count : 0});
  });
}
