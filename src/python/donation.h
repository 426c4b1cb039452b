#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <span>
#include <vector>

#include "python/arrays.h"
#include "runtime/executable.h"

namespace pliant::python {

/// Hands one call the memory of the leaves that its program overwrites. It needs the GIL.
///
/// A donated `jax.Array` is deleted, and its memory is overwritten only if nothing else can reach
/// it. A NumPy array is overwritten only by a program that updates its arguments in place.
class Donation {
 public:
  /// Throws a UserError if a donated array is also another leaf. Nothing is deleted yet.
  Donation(std::span<const shape::Parameter> parameters, const nb::list& leaves,
           Arguments& arguments, DeviceKind device);

  /// Says which leaves may be updated in place, for `CallContext::donated`.
  std::vector<bool> writable_leaves() const;

  /// Deletes the donated arrays, and returns the memory of those that may be overwritten, for
  /// `CallContext::claim`. Small arrays that XLA allocated are taken only with `at_any_cost`, and
  /// a GPU's program takes none of XLA's, but works on copies.
  std::vector<std::shared_ptr<std::byte>> claim(bool at_any_cost);
  /// Deletes the arrays that XLA allocated on the GPU. It reuses their memory at once, so this must
  /// wait until the call's work is queued.
  void finish();

 private:
  struct Donor {
    size_t index = 0;
    nb::object array;
    std::shared_ptr<std::byte> memory;  ///< null unless the array is a result of Pliant's
  };

  bool is_xlas_on_gpu(const Donor& donor) const;
  void take_from_xla(bool at_any_cost, std::vector<std::shared_ptr<std::byte>>& claimed);

  std::span<const shape::Parameter> parameters_;
  const nb::list& leaves_;
  Arguments& arguments_;
  DeviceKind device_;
  std::vector<Donor> donors_;
};

}  // namespace pliant::python
