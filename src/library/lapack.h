#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "support/dtype.h"

/// Finds LAPACK's routines, and calls them as Fortran does, with each argument by reference. So a
/// call of `spotrf` for each matrix of a batch reads like LAPACK's own manual:
///
///     BatchedRoutine routine(system_routine("spotrf"), DType::F32, count, n, n);
///     routine.run({'L', n, matrices, n, infos});
namespace pliant::library {

using Routine = void*;

/// From the library that `PLIANT_LAPACK` names, or else the system's, which the first call loads.
/// Throws a UserError if there is none.
Routine system_routine(std::string_view name);

/// One array for each matrix of a batch. With a stride of 0, all share one.
struct Stack {
  std::byte* data = nullptr;
  int64_t stride = 0;         ///< in bytes
  int64_t thread_stride = 0;  ///< for scratch memory, of which each thread has its own

  std::byte* operator[](int64_t index) const { return data + index * stride; }
};

/// Stands for the two arguments `work` and `lwork`, of the size that the routine asks for.
struct Workspace {};

/// An empty argument is not passed. That lets one call serve the real routines, which have no
/// `rwork`, and the complex ones.
using Argument = std::variant<std::monostate, char, int64_t, Stack, Workspace>;

/// Calls one routine for each matrix of a batch, and owns the memory that this takes.
class BatchedRoutine {
 public:
  /// The matrices are `rows` by `columns`, which decides whether threads share them.
  BatchedRoutine(Routine routine, DType dtype, int64_t count, int64_t rows, int64_t columns);

  int64_t count() const { return std::ssize(skipped_); }
  /// Memory that the matrices of a thread share, and memory for each.
  Stack scratch(DType dtype, int64_t elements);
  Stack temporary(DType dtype, int64_t elements);

  void skip(int64_t index) { skipped_[index] = true; }
  /// The arguments must be valid: for those that are not, LAPACK may end the process.
  void run(std::initializer_list<Argument> arguments);

 private:
  std::byte* allocate(int64_t bytes);

  Routine routine_;
  DType dtype_;
  int threads_;
  std::vector<bool> skipped_;
  std::vector<std::shared_ptr<std::byte>> memory_;
};

}  // namespace pliant::library
