#include "runtime/cuda/staged_call.h"

#include <utility>

#include "runtime/cuda/driver/memory.h"
#include "support/error.h"

namespace pliant::runtime::cuda {
namespace {

/// That of the widest access that a kernel makes.
constexpr uintptr_t kLeastAlignment = 16;

/// A misaligned access would cost the whole process its GPU.
void check_alignment(const Tensor& argument, const shape::Parameter& parameter) {
  const auto address = reinterpret_cast<uintptr_t>(argument.data.get());
  if (argument.device == DeviceKind::Cpu || address % kLeastAlignment == 0 ||
      argument.byte_count() == 0) {
    return;
  }
  fail("`{}` is on the GPU at an address that is not a multiple of {}", parameter.name,
       kLeastAlignment);
}

}  // namespace

std::shared_ptr<std::byte> StagedCall::DeviceMemory::result(size_t /*index*/, int64_t bytes) {
  return temporary(bytes);
}

std::shared_ptr<std::byte> StagedCall::DeviceMemory::workspace(int64_t bytes) {
  return call_.prepared.slot_count == 0 ? nullptr : temporary(bytes);
}

std::shared_ptr<std::byte> StagedCall::DeviceMemory::temporary(int64_t bytes) {
  try {
    return allocate(gpu_, bytes);
  } catch (const UserError& error) {
    if (error.kind() != ErrorKind::Memory) throw;
    fail(ErrorKind::Memory, "{}, where {}: {}", call_.prepared.program.name,
         call_.prepared.solver.describe(call_.arguments), error.what());
  }
}

StagedCall::StagedCall(const Gpu& gpu, Call& call)
    : gpu_(gpu),
      call_(call),
      memory_(gpu, call),
      arguments_(upload_arguments()),
      claimed_(call.memory().tables()),
      context_(device_context()),
      on_device_(call, arguments_.empty() ? call.arguments : arguments_, memory_, context_) {}

std::vector<Tensor> StagedCall::upload_arguments() {
  const std::span<const Tensor> given = call_.arguments;
  bool has_uploads = false;
  for (size_t i = 0; i < given.size(); ++i) {
    has_uploads |= is_uploaded(i);
    check_alignment(given[i], call_.prepared.program.signature.parameters[i]);
  }
  if (!has_uploads) return {};

  std::vector<Tensor> arguments;
  arguments.reserve(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    // The caller's memory is only borrowed, since a donor counts its owners.
    Tensor& argument = arguments.emplace_back(given[i]);
    argument.data = borrowed(given[i].data.get());
    if (!is_uploaded(i)) continue;
    argument.data = memory_.result(i, argument.byte_count());
    argument.device = DeviceKind::Cuda;
    upload(gpu_, argument.data.get(), given[i].data.get(), argument.byte_count());
  }
  return arguments;
}

CallContext StagedCall::device_context() {
  const CallContext& given = call_.context;
  return {.donated = given.donated,
          .claim = [this] { return claim(); },
          .check_interrupt = given.check_interrupt,
          .observer = given.observer};
}

std::vector<std::shared_ptr<std::byte>> StagedCall::claim() {
  claimed_ = call_.memory().claim_arguments(call_.context);
  std::vector<std::shared_ptr<std::byte>> on_device(claimed_.size());
  for (size_t i = 0; i < on_device.size(); ++i)
    on_device[i] = is_uploaded(i) ? arguments_[i].data : claimed_[i];
  return on_device;
}

void StagedCall::deliver() {
  const std::span<const shape::Parameter> parameters = call_.prepared.program.signature.parameters;
  Downloads downloads(gpu_);
  for (size_t i = 0; i < claimed_.size(); ++i) {
    if (parameters[i].aliasing == shape::Aliasing::Updated && is_uploaded(i))
      downloads.add(claimed_[i].get(), arguments_[i].data.get(), arguments_[i].byte_count());
  }

  std::vector<std::shared_ptr<std::byte>> being_read;
  for (size_t i = 0; i < call_.results.size(); ++i) {
    Tensor& result = call_.results[i];
    result.device = call_.context.keeps_results_on_device ? DeviceKind::Cuda : DeviceKind::Cpu;
    if (call_.context.keeps_results_on_device) continue;
    const std::byte* const from = being_read.emplace_back(std::move(result.data)).get();
    const std::optional<size_t> argument = call_.prepared.argument_of_result[i];
    if (argument && is_uploaded(*argument) && claimed_[*argument] != nullptr) {
      result.data = claimed_[*argument];
      if (!parameters[*argument].is_overwritten()) continue;
    } else {
      result.data = call_.memory().result(i, result.byte_count());
    }
    downloads.add(result.data.get(), from, result.byte_count());
  }
  downloads.finish(call_.context.check_interrupt);
}

}  // namespace pliant::runtime::cuda
