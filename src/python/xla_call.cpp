#include "python/xla_call.h"

#include <xla/ffi/api/ffi.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <random>

#include "support/error.h"

namespace pliant::python {
namespace {

namespace ffi = xla::ffi;

class Programs {
 public:
  static Programs& all() {
    static auto* const programs = new Programs();
    return *programs;
  }

  int64_t add(const std::shared_ptr<const runtime::Executable>& executable) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(by_id_, [](const auto& entry) { return entry.second.expired(); });
    by_id_[++last_id_] = executable;
    return last_id_;
  }

  std::shared_ptr<const runtime::Executable> find(int64_t id) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : found->second.lock();
  }

 private:
  std::mutex mutex_;
  /// The random start keeps a module from another process from meeting one of ours.
  int64_t last_id_ = int64_t{std::random_device()()} << 30;
  std::map<int64_t, std::weak_ptr<const runtime::Executable>> by_id_;
};

void run(int64_t id, const ffi::RemainingArgs& operands, const ffi::RemainingRets& results) {
  const std::shared_ptr<const runtime::Executable> executable = Programs::all().find(id);
  if (executable == nullptr) fail("the Pliant program is gone, or belongs to another process");
  const shape::Signature& signature = executable->program().signature;
  if (operands.size() != signature.parameters.size() ||
      results.size() != signature.results.size()) {
    fail("the Pliant program has other arguments or results than its call");
  }
  std::vector<Tensor> arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    const ffi::AnyBuffer operand = *operands.get<ffi::AnyBuffer>(i);
    const auto dims = operand.dimensions();
    arguments.push_back(Tensor::borrow(signature.parameters[i].type.dtype,
                                       {dims.begin(), dims.end()}, operand.untyped_data()));
  }
  const std::vector<Tensor> computed = executable->run(arguments);
  for (size_t i = 0; i < computed.size(); ++i) {
    const ffi::AnyBuffer result = **results.get<ffi::AnyBuffer>(i);
    if (!std::ranges::equal(computed[i].dims, result.dimensions())) {
      fail("result {} of the Pliant program has another shape than its call", i);
    }
    std::ranges::copy(computed[i].bytes(), static_cast<std::byte*>(result.untyped_data()));
  }
}

ffi::Error call(int64_t id, ffi::RemainingArgs operands, ffi::RemainingRets results) {
  try {
    run(id, operands, results);
    return ffi::Error::Success();
  } catch (const std::exception& error) {
    return ffi::Error::InvalidArgument(error.what());
  }
}

XLA_FFI_DEFINE_HANDLER(kHandler, call,
                       ffi::Ffi::Bind().Attr<int64_t>("id").RemainingArgs().RemainingRets());

}  // namespace

void* xla_call_handler() { return reinterpret_cast<void*>(kHandler); }

int64_t offer_to_xla(const std::shared_ptr<const runtime::Executable>& executable) {
  return Programs::all().add(executable);
}

}  // namespace pliant::python
