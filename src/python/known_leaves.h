#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <vector>

#include "support/tensor.h"

namespace pliant::python {

namespace nb = nanobind;

/// Remembers the small JAX arrays that a function gets in call after call, as it does its weights.
///
/// To lend an array's memory, JAX waits for the array, checks its layout and takes a hold on it,
/// which takes longer than copying a few KiB. An array stays ready and in its place until it is
/// deleted. So in `f(w, x0); f(w, x1); f(w, x2)` the third call copies `w`, and asks only for `x2`.
///
/// Nothing here keeps an array or its memory alive. It needs the GIL.
class KnownLeaves {
 public:
  struct Leaf {
    Tensor tensor;  ///< It is valid only until the GIL is next released.
    int64_t weak_type_tag = 0;
  };

  /// Returns null unless `array` is known at this place among the leaves, and is not deleted.
  const Leaf* find(size_t index, nb::handle array) const;
  /// Takes note of an array on the CPU, whose own memory `tensor` views.
  void note(size_t index, nb::handle array, const Tensor& tensor, int64_t weak_type_tag);
  /// The same, for an array that is likely to come although it has not come before.
  void add(size_t index, nb::handle array, const Tensor& tensor, int64_t weak_type_tag);

 private:
  struct Entry {
    /// Only an array that comes twice is worth a weak reference. This may be stale, or another's.
    const PyObject* last = nullptr;
    nb::object weak;
    Leaf leaf;
  };

  std::vector<Entry> entries_;
};

}  // namespace pliant::python
