#pragma once

#include <exception>
#include <functional>
#include <string_view>
#include <type_traits>

#include "pjrt/abi.h"
#include "support/error.h"

/// The PJRT plugin, through which JAX and other clients use Pliant. PJRT is a table of C functions,
/// each of which takes one struct of arguments (abi.h) and returns an error or null.
/// The `define_*_functions` below fill that table, and this header has what they share: the table
/// and errors.
namespace pliant::pjrt {

/// Turns an exception into an error, which the caller of the plugin destroys.
Error* error_from(const std::exception_ptr& failure) noexcept;

/// JAX's own callbacks, such as those of its key-value store, make their errors with this.
Error* error_for_caller(ErrorCode code, const char* message, size_t size) noexcept;
/// Unless `error` is null, destroys it and throws its message as a UserError.
void throw_if_error(Error* error, std::string_view action);

/// Fills the slots of PJRT's table from lambdas without captures. A slot is named as in PJRT, less
/// `PJRT_`, and an exception becomes the error that it returns. Most functions only ask one object
/// for one value, and `method` derives their struct of arguments from the lambda's type:
///
///     table.method("Buffer_IsDeleted", [](Buffer& buffer) -> bool { return buffer.is_deleted();
///     });
class FunctionTable {
 public:
  using Slot = void (*)();

  explicit FunctionTable(std::function<void(std::string_view name, Slot slot)> set)
      : set_(std::move(set)) {}

  /// The lambda takes the whole struct of arguments.
  template <class Lambda>
  void define(std::string_view name, Lambda /*lambda*/) {
    set_(name, reinterpret_cast<Slot>(&guarded<ParameterOf<Lambda>, Lambda>));
  }

  /// The lambda takes one object. It must return exactly the type of the struct's output field.
  template <class Lambda>
  void method(std::string_view name, Lambda /*lambda*/) {
    using Subject = ParameterOf<Lambda>;
    using Answer = std::invoke_result_t<Lambda, Subject&>;
    if constexpr (std::is_void_v<Answer>) {
      define(name, [](Command<Subject>& args) { Lambda()(*args.subject); });
    } else {
      define(name, [](Query<Subject, Answer>& args) { args.answer = Lambda()(*args.subject); });
    }
  }

  template <class Subject>
  void destructor(std::string_view name) {
    define(name, [](Command<Subject>& args) { delete args.subject; });
  }

 private:
  template <class Result, class Parameter>
  static Parameter* parameter_of(Result (*)(Parameter&));
  template <class Lambda>
  using ParameterOf = std::remove_pointer_t<decltype(parameter_of(+Lambda()))>;

  template <class Args, class Lambda>
  static Error* guarded(Args* args) noexcept {
    try {
      // `struct_size` leaves out the padding after the last field.
      if (args->header.struct_size + alignof(Args) <= sizeof(Args)) refuse_old_caller();
      Lambda()(*args);
      return nullptr;
    } catch (...) {
      return error_from(std::current_exception());
    }
  }

  [[noreturn]] static void refuse_old_caller();

  std::function<void(std::string_view, Slot)> set_;
};

void define_event_functions(FunctionTable& table);
void define_client_functions(FunctionTable& table);
void define_topology_functions(FunctionTable& table);
void define_buffer_functions(FunctionTable& table);
void define_executable_functions(FunctionTable& table);

}  // namespace pliant::pjrt
