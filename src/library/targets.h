#pragma once

#include <string_view>

#include "runtime/handlers.h"
#include "runtime/program.h"

/// The targets of custom calls: Pliant's own, and those of the program that it lives in. Linking
/// this layer is enough for the runtime to find them.
namespace pliant::library {

/// The target that calls a function of the host's by its `id`, which holds in this process only.
inline constexpr std::string_view kCallbackTarget = "pliant.callback";

/// What the surrounding program offers. Any thread may ask it.
class Host {
 public:
  Host() = default;
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  virtual ~Host() = default;

  virtual bool has_target(std::string_view target) const = 0;
  /// For a target that it has.
  virtual runtime::Handler make_handler(const runtime::CustomCall& call) const = 0;
  /// A LAPACK or BLAS routine such as "dgetrf", with 32-bit integers. Null leaves it to the system.
  virtual void* find_lapack_routine(std::string_view name) const = 0;
};

/// The host must live as long as the process.
void set_host(const Host* host);

bool is_own_target(std::string_view target);
bool has_target(std::string_view target);
/// Throws a UserError if nobody has the target, or if what it needs cannot be loaded.
runtime::Handler make_handler(const runtime::CustomCall& call);

/// Throws a UserError if the program would mean nothing in another process.
void check_can_be_saved(const runtime::Program& program);

}  // namespace pliant::library
