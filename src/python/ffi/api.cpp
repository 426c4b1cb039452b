#include "python/ffi/api.h"

#include <fmt/format.h>

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

namespace pliant::python::ffi {

struct Future {
  std::mutex mutex;
  std::condition_variable changed;
  bool is_done = false;
  Error* error = nullptr;
};

namespace {

using Deleter = void (*)(void*);

class Deleters {
 public:
  static Deleters& all() {
    static auto* const deleters = new Deleters();
    return *deleters;
  }

  void add(const TypeId* type, Deleter deleter) {
    const std::scoped_lock lock(mutex_);
    by_type_[type] = deleter;
  }

  /// A state of a type that nobody has registered is never destroyed.
  Deleter find(const TypeId* type) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_type_.find(type);
    return found != by_type_.end() && found->second != nullptr ? found->second : +[](void*) {};
  }

 private:
  std::mutex mutex_;
  std::map<const TypeId*, Deleter> by_type_;
};

Error* lacks(std::string_view what) {
  return new Error{fmt::format("Pliant offers a handler no {}", what), ErrorCode::Unimplemented};
}

void describe_error(ErrorDetailsArgs* args) {
  args->message = args->error->message.c_str();
  if (has_field(*args, args->code)) args->code = args->error->code;
}

Error* set_state(Query<State>* args) {
  if (!has_field(*args, args->rest)) return lacks("state in this old form");
  args->context->state =
      std::shared_ptr<void>(args->rest.state, Deleters::all().find(args->rest.type));
  return nullptr;
}

Error* get_state(Query<State>* args) {
  if (!has_field(*args, args->rest)) return lacks("state in this old form");
  args->rest.state = args->context->state.get();
  if (args->rest.state != nullptr) return nullptr;
  return new Error{"it has no state: import pliant before registering a handler that needs one",
                   ErrorCode::FailedPrecondition};
}

/// The pool is one thread: the caller.
Error* schedule(Query<Task>* args) {
  args->rest.function(args->rest.data);
  return nullptr;
}

Error* finish(Future* future, Error* error) {
  const std::scoped_lock lock(future->mutex);
  future->is_done = true;
  future->error = error;
  future->changed.notify_one();
  return nullptr;
}

/// Sets an output of a function that cannot fail.
template <class T>
Error* answer(T& output, std::type_identity_t<T> value) {
  output = value;
  return nullptr;
}

Error* get_logical_device(Query<LogicalDevice>* args) {
  const runtime::Run& run = args->context->run;
  return answer(args->rest, {run.replica, run.partition, run.replicas, run.partitions});
}

constexpr Dictionary kNoOptions;

constexpr Api kApi = {
    .create_error = [](auto* args) { return new Error{args->message, args->code}; },
    .describe_error = describe_error,
    .destroy_error = [](auto* args) { delete args->error; },
    .register_handler = [](void*) { return lacks("registry"); },
    .get_stream = [](auto*) { return lacks("stream"); },
    .register_type = [](void*) { return lacks("registry"); },
    .get_user_data = [](void*) { return lacks("user data"); },
    .set_state = set_state,
    .get_state = get_state,
    .allocate = [](void*) { return lacks("device memory"); },
    .free = [](void*) { return lacks("device memory"); },
    .schedule = schedule,
    .count_threads = [](auto* args) { return answer(*args->rest, 1); },
    .create_future = [](auto* args) { return answer(args->future, new Future()); },
    .finish_future = [](auto* args) { return finish(args->future, nullptr); },
    .fail_future = [](auto* args) { return finish(args->future, args->error); },
    .get_run_id = [](auto* args) { return answer(args->rest, args->context->run.id); },
    .get_device_ordinal =
        [](auto* args) { return answer(args->rest, args->context->run.device_ordinal); },
    .find_extension = [](auto* args) { return answer(args->rest.found, nullptr); },
    .get_custom_options = [](auto* args) { return answer(args->rest, &kNoOptions); },
    .get_logical_device = get_logical_device,
};

}  // namespace

const Api& own_api() { return kApi; }

std::unique_ptr<Error> wait_for(Future* future) {
  const std::unique_ptr<Future> owned(future);
  std::unique_lock lock(future->mutex);
  future->changed.wait(lock, [&] { return future->is_done; });
  return std::unique_ptr<Error>(future->error);
}

void register_type(TypeId* id, const TypeInfo* info, bool needs_id) {
  static std::atomic<TypeId> next_id = TypeId{1} << 40;  // far from those that XLA gives out
  if (needs_id && id != nullptr && *id == 0) *id = next_id++;
  if (info != nullptr) Deleters::all().add(id, info->deleter);
}

}  // namespace pliant::python::ffi
