#include "runtime/handlers.h"

#include <atomic>

namespace pliant::runtime {
namespace {

std::atomic<HandlerFactory>& handler_factory() {
  static std::atomic<HandlerFactory> factory = nullptr;
  return factory;
}

}  // namespace

void set_handler_factory(HandlerFactory factory) { handler_factory() = factory; }

const Handler& HostCall::handler(const CustomCall& call) const {
  const std::scoped_lock lock(mutex_);
  if (!handler_) {
    const HandlerFactory factory = handler_factory();
    if (factory == nullptr) fail(ErrorKind::Unsupported, "this build has no handlers");
    handler_ = factory(call);
  }
  return handler_;
}

std::span<Tensor> HostCall::arrays(const Frame& frame, MemorySource& memory) const {
  const auto& call = std::get<CustomCall>(step_.action);
  const std::span<Tensor> all = memory.views(call.operands.size() + call.results.size());
  auto view = all.begin();
  for (const auto* list : {&call.operands, &call.results}) {
    for (const auto& [dtype, sizes, address] : *list) {
      view->dtype = dtype;
      view->dims.resize(sizes.size());
      for (size_t i = 0; i < sizes.size(); ++i) view->dims[i] = frame.sizes[sizes[i]];
      view->data = borrowed(frame.at(address));
      ++view;
    }
  }
  return all;
}

void HostCall::run(std::span<const Tensor> arrays, MemorySource& memory) const {
  const auto& call = std::get<CustomCall>(step_.action);
  try {
    handler(call)(arrays.first(call.operands.size()), arrays.last(call.results.size()), memory);
  } catch (const UserError& error) {
    throw CallError(fmt::format("custom call `{}`{}{}: {}", call.target,
                                step_.location.empty() ? "" : " at ", step_.location, error.what()),
                    error.kind());
  }
}

}  // namespace pliant::runtime
