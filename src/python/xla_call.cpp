#include "python/xla_call.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "program/format/file_format.h"
#include "python/bridge.h"
#include "python/ffi/api.h"
#include "runtime/device.h"
#include "support/error.h"
#include "support/hash.h"

namespace pliant::python {
namespace {

/// The programs that XLA may call, by their ids. Programs with the same id are equal.
class Programs {
 public:
  static Programs& all() {
    static auto* const programs = new Programs();
    return *programs;
  }

  int64_t add(const std::shared_ptr<const runtime::Executable>& executable) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(by_id_, [](const auto& entry) { return entry.second.expired(); });
    for (const auto& [id, known] : by_id_) {
      if (known.lock() == executable) return id;
    }
    const auto id = static_cast<int64_t>(hash_bytes(program::serialize(executable->program())));
    by_id_.emplace(id, executable);
    return id;
  }

  std::shared_ptr<const runtime::Executable> find(int64_t id) {
    const std::scoped_lock lock(mutex_);
    for (auto [entry, end] = by_id_.equal_range(id); entry != end; ++entry) {
      if (auto executable = entry->second.lock()) return executable;
    }
    return nullptr;
  }

 private:
  std::mutex mutex_;
  std::multimap<int64_t, std::weak_ptr<const runtime::Executable>> by_id_;
};

int64_t program_id(const ffi::Dictionary& attributes) {
  if (attributes.size == 1 && attributes.kinds[0] == ffi::AttributeKind::Scalar) {
    const auto& id = *static_cast<const ffi::Scalar*>(attributes.values[0]);
    if (id.dtype == ffi::DataType::I64) return *static_cast<const int64_t*>(id.value);
  }
  fail("the call of a Pliant program has one attribute, its `id`");
}

/// Returns `fallback` if the caller has no answer, as XLA has none on some ways to run a program.
template <class Answer>
Answer ask(const ffi::CallFrame& frame, ffi::Error* (*const& function)(ffi::Query<Answer>*),
           Answer fallback) {
  if (!has_field(*frame.api, function)) return fallback;
  ffi::Query<Answer> query{{sizeof(query)}, frame.context};
  ffi::ErrorArgs failure{{sizeof(failure)}, function(&query)};
  if (failure.error == nullptr) return query.rest;
  frame.api->destroy_error(&failure);
  return fallback;
}

/// The program takes its run's id and its device from the program that calls it.
runtime::Run run_of(const ffi::CallFrame& frame) {
  if (frame.api == &ffi::own_api()) return frame.context->run;
  const auto [replica, partition, replicas, partitions] =
      ask(frame, frame.api->get_logical_device, {0, 0, 1, 1});
  return {.id = ask(frame, frame.api->get_run_id, runtime::new_run_id()),
          .device_ordinal = ask(frame, frame.api->get_device_ordinal, 0),
          .replica = replica,
          .partition = partition,
          .replicas = replicas,
          .partitions = partitions};
}

std::span<const int64_t> dims_of(const ffi::Buffer& buffer) {
  return {buffer.dims, static_cast<size_t>(buffer.rank)};
}

/// Leaves out the tokens, which only give the call its place among ordered effects.
std::vector<const ffi::Buffer*> arrays_among(const ffi::Buffers& list) {
  std::vector<const ffi::Buffer*> arrays(list.buffers, list.buffers + list.size);
  std::erase_if(arrays, [](const ffi::Buffer* one) { return one->dtype == ffi::DataType::Token; });
  return arrays;
}

void* stream_of(const ffi::CallFrame& frame) {
  void* const stream = ask<void*>(frame, frame.api->get_stream, nullptr);
  if (stream == nullptr) fail("XLA has given the call of a Pliant program no stream");
  return stream;
}

/// `platform` is the device in whose memory XLA has the arrays.
void execute(const ffi::CallFrame& frame, DeviceKind platform) {
  const std::shared_ptr<const runtime::Executable> executable =
      Programs::all().find(program_id(frame.attributes));
  if (executable == nullptr) fail("the Pliant program is gone, or belongs to another process");
  const shape::Signature& signature = executable->program().signature;
  const std::vector<const ffi::Buffer*> operands = arrays_among(frame.operands);
  const std::vector<const ffi::Buffer*> results = arrays_among(frame.results);
  if (operands.size() != signature.parameters.size() ||
      results.size() != signature.results.size()) {
    fail("the Pliant program has other arguments or results than its call");
  }
  const runtime::Device& owner = runtime::device_for(platform);
  const bool is_for_cpu = executable->program().target.device() == DeviceKind::Cpu;
  std::vector<Tensor> arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::span dims = dims_of(*operands[i]);
    Tensor argument{signature.parameters[i].type.dtype,
                    {dims.begin(), dims.end()},
                    borrowed(operands[i]->data),
                    platform};
    arguments.push_back(is_for_cpu ? owner.to_host(argument) : std::move(argument));
  }
  const runtime::Run run = run_of(frame);
  const std::vector<Tensor> computed =
      executable->run(arguments, {},
                      {.check_interrupt = run.check_interrupt,
                       .run = run,
                       .keeps_results_on_device = platform != DeviceKind::Cpu});
  for (size_t i = 0; i < computed.size(); ++i) {
    const ffi::Buffer& result = *results[i];
    if (!std::ranges::equal(computed[i].dims, dims_of(result))) {
      fail("result {} of the Pliant program has another shape than its call", i);
    }
    if (const int64_t bytes = computed[i].byte_count(); bytes > 0)
      owner.copy(static_cast<std::byte*>(result.data), owner.to_device(computed[i]).data.get(),
                 bytes);
  }
}

void execute_on_cpu(const ffi::CallFrame& frame) { execute(frame, DeviceKind::Cpu); }

void execute_on_gpu(const ffi::CallFrame& frame) {
  if (const int ordinal = ask(frame, frame.api->get_device_ordinal, 0); ordinal != 0) {
    fail("jax.jit calls a Pliant program on cuda:{}, but Pliant uses only the first GPU, cuda:0",
         ordinal);
  }
  const Turn turn(synchronizes() ? nullptr : stream_of(frame));
  execute(frame, DeviceKind::Cuda);
}

std::atomic<void*> last_stream = nullptr;

void note_stream(const ffi::CallFrame& frame) { last_stream = stream_of(frame); }

/// XLA refuses a handler of a later version than its own, and in time one of a much earlier one.
void describe(ffi::Metadata& metadata, const ffi::Version& caller) {
  metadata.version = {.minor = std::min(caller.minor, ffi::kMinorVersion)};
  metadata.traits = 0;
  metadata.state_type = 0;
}

template <void (*action)(const ffi::CallFrame&)>
ffi::Error* handle(ffi::CallFrame* frame) {
  ffi::Extension* extension = frame->header.extensions;
  if (extension != nullptr && extension->kind == ffi::ExtensionKind::Metadata) {
    describe(*reinterpret_cast<ffi::MetadataExtension*>(extension)->metadata, frame->api->version);
    return nullptr;
  }
  try {
    action(*frame);
    return nullptr;
  } catch (const std::exception& error) {
    ffi::CreateErrorArgs args{{sizeof(args)}, error.what(), ffi::ErrorCode::InvalidArgument};
    return frame->api->create_error(&args);
  }
}

}  // namespace

void* xla_call_handler(DeviceKind platform) {
  const ffi::Handler on_cpu = handle<execute_on_cpu>, on_gpu = handle<execute_on_gpu>;
  return reinterpret_cast<void*>(platform == DeviceKind::Cpu ? on_cpu : on_gpu);
}

void* stream_noting_handler() { return reinterpret_cast<void*>(&handle<note_stream>); }

void* noted_stream() { return last_stream; }

int64_t offer_to_xla(const std::shared_ptr<const runtime::Executable>& executable) {
  return Programs::all().add(executable);
}

}  // namespace pliant::python
