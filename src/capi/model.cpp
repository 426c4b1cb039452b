#include "capi/model.h"

#include <utility>

#include "capi/basics.h"
#include "capi/status.h"
#include "library/fft.h"
#include "runtime/device.h"

namespace pliant::capi {
namespace {

runtime::Handler make_handler(const program::CustomCall& call) {
  return library::make_fft_handler(decode_config(call.config));
}

void check_calls(const program::Program& program) {
  walk(program.steps, [](const program::Step& step) {
    const auto* call = std::get_if<program::CustomCall>(&step.action);
    if (call == nullptr || call->target == library::kFftTarget) return;
    fail(ErrorKind::Unsupported,
         "the program calls {:?}{}{}, but this runtime has no {}: run it with the pliant command "
         "or from Python",
         call->target, step.location.empty() ? "" : " at ", step.location,
         call->target.starts_with("lapack_") ? "LAPACK" : "handler for it");
  });
}

/// An error in what `read` reads is the file's fault, so it must not be reported as a bad argument.
template <class Read>
void blaming_the_file(const Read& read) {
  try {
    read();
  } catch (const UserError& error) {
    if (status_of(error) != PLIANT_INVALID_ARGUMENT) throw;
    throw Refusal(PLIANT_INVALID_FILE, error.what());
  }
}

std::optional<DeviceKind> device_of(const char* device) {
  if (device == nullptr) {
    default_device();  // A wrong name in PLIANT_DEVICE is not to be blamed on the file.
    return std::nullopt;
  }
  if (const std::optional<DeviceKind> kind = device_named(device)) return kind;
  fail("the device is cpu or cuda, not {:?}", device);
}

void check_can_run(const Target& target, std::span<const Isa> saved) {
  const std::optional<std::string> refusal =
      runtime::device_for(target.device()).why_it_cannot_run(target);
  if (!refusal) return;
  if (target.device() != DeviceKind::Cpu)
    fail(ErrorKind::Unsupported, "the program has code for {}; {}", names_of(saved), *refusal);
  fail(ErrorKind::Unsupported,
       "the program has code for {}, which this CPU cannot run: compile it for {}", names_of(saved),
       name(host_isa()));
}

pliant_model* load(program::SavedFile file, std::string_view source,
                   std::optional<DeviceKind> device) {
  return naming_the_file(source, [&] {
    program::Program program = device ? file.program(*device) : file.program();
    check_can_run(program.target, file.targets());
    check_calls(program);
    runtime::set_handler_factory(make_handler);
    return new pliant_model{
        .file = std::move(file),
        .executable = std::make_shared<const runtime::Executable>(std::move(program))};
  });
}

}  // namespace

Description::Description(const program::Program& program) {
  const shape::Signature& signature = program.signature;
  for (const shape::Parameter& parameter : signature.parameters) {
    pliant_port& input = inputs_.emplace_back(port(parameter.name, parameter.type));
    input.is_updated = parameter.aliasing == shape::Aliasing::Updated;
    if (parameter.holds_result() && !input.is_updated)
      input.donated_to = static_cast<int64_t>(parameter.result);
  }
  for (const shape::ArrayType& result : signature.results)
    outputs_.push_back(port(fmt::format("result{}", outputs_.size()), result));
  for (const shape::Requirement& requirement : signature.requirements)
    requirements_.push_back(keep(to_string(requirement.constraint)));
  info_ = {keep(program.name),   keep(name(program.target.isa)),
           inputs_.size(),       inputs_.data(),
           outputs_.size(),      outputs_.data(),
           requirements_.size(), requirements_.data()};
}

pliant_port Description::port(std::string_view name, const shape::ArrayType& type) {
  std::vector<int64_t>& dims = dims_.emplace_back();
  std::vector<const char*>& sizes = sizes_.emplace_back();
  for (const shape::Size& size : type.shape) {
    dims.push_back(size.constant().value_or(-1));
    sizes.push_back(keep(to_string(size)));
  }
  return {keep(name), to_c(type.dtype), dims.size(), dims.data(), sizes.data(), -1, false};
}

}  // namespace pliant::capi

using pliant::capi::blaming_the_file;
using pliant::capi::device_of;
using pliant::capi::guarded;
using pliant::capi::load;
using pliant::capi::required;
using pliant::program::SavedFile;

pliant_status pliant_model_load(const char* path, pliant_model** model) {
  return pliant_model_load_on(path, nullptr, model);
}

pliant_status pliant_model_load_memory(const void* bytes, size_t size, pliant_model** model) {
  return pliant_model_load_memory_on(bytes, size, nullptr, model);
}

pliant_status pliant_model_load_on(const char* path, const char* device, pliant_model** model) {
  return guarded([&] {
    *required(model, "model") = nullptr;
    required(path, "path");
    const auto kind = device_of(device);
    blaming_the_file([&] { *model = load(SavedFile::open(path), path, kind); });
  });
}

pliant_status pliant_model_load_memory_on(const void* bytes, size_t size, const char* device,
                                          pliant_model** model) {
  return guarded([&] {
    *required(model, "model") = nullptr;
    const std::string_view contents(static_cast<const char*>(required(bytes, "bytes")), size);
    const std::string source = "the model in memory";
    const auto kind = device_of(device);
    blaming_the_file([&] { *model = load(SavedFile({contents}, source), source, kind); });
  });
}

pliant_status pliant_model_check_weights(const pliant_model* model) {
  return guarded([&] { required(model, "model")->file.check_weights(); });
}

void pliant_model_free(pliant_model* model) { delete model; }

pliant_status pliant_model_describe(const pliant_model* model, const pliant_model_info** info) {
  return guarded([&] { *required(info, "info") = &required(model, "model")->description.info(); });
}
