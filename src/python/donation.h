#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <span>
#include <vector>

#include "python/arrays.h"
#include "runtime/executable.h"

namespace pliant::python {

/// What the donations of one program keep from call to call.
struct DonationHistory {
  /// XLA's function that handed over the latest arrays, and their places and sizes.
  nb::object hand_over;
  std::vector<int64_t> key;
  /// For each leaf, the latest sharding whose arrays XLA can hand over.
  std::vector<nb::object> shardings;
};

/// Hands one call the memory of the leaves that its program overwrites. It needs the GIL.
///
/// A donated `jax.Array` is deleted, and its memory is overwritten only if nothing else can reach
/// it. For a result of Pliant's, the count of its owners tells that. Any other array is traded with
/// XLA for an unshared one, as `pliant._jax.donation` describes. A NumPy array is overwritten only
/// by a program that updates its arguments in place.
class Donation {
 public:
  /// Throws a UserError if a donated array is also another leaf. Nothing is deleted yet.
  Donation(std::span<const shape::Parameter> parameters, const nb::list& leaves,
           Arguments& arguments, DeviceKind device, DonationHistory& history);

  /// Says which leaves may be updated in place, for `CallContext::donated`.
  std::vector<bool> writable_leaves() const;

  /// Deletes the donated arrays, and returns the memory of those that may be overwritten, for
  /// `CallContext::claim`. A GPU's program takes none of XLA's, but works on copies.
  std::vector<std::shared_ptr<std::byte>> claim();
  /// Deletes the arrays that XLA allocated on the GPU. It reuses their memory at once, so this must
  /// wait until the call's work is queued. Then it sets each of `arrays` whose result is in an
  /// array that XLA has handed over.
  void finish(std::span<const Tensor> results, std::span<nb::object> arrays);

 private:
  struct Donor {
    size_t index = 0;
    nb::object array;
    std::shared_ptr<std::byte> memory;  ///< null unless the array is a result of Pliant's
    nb::object traded;                  ///< XLA's array for the result, if that is to stay in it
    const std::byte* traded_address = nullptr;
  };

  bool is_xlas_on_gpu(const Donor& donor) const;
  bool can_trade(const Donor& donor);
  nb::object hand_over_for(std::span<Donor* const> donors, const nb::tuple& arrays);
  void trade(std::vector<std::shared_ptr<std::byte>>& claimed);

  std::span<const shape::Parameter> parameters_;
  const nb::list& leaves_;
  Arguments& arguments_;
  DeviceKind device_;
  DonationHistory& history_;
  std::vector<Donor> donors_;
};

}  // namespace pliant::python
