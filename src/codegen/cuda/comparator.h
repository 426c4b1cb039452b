#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernel/kernel.h"
#include "support/dtype.h"
#include "support/target/target.h"

/// Puts a sort's comparator into a prebuilt kernel, which only declares
///
///     bool goes_before(const int64_t* arguments, uint64_t a, uint64_t b);
///
/// The arguments are the address of each key, and then the comparator's sizes. `a` and `b` are the
/// words of two elements.
namespace pliant::codegen::cuda {

struct Comparator {
  kernel::Kernel kernel;  ///< from `kernel::lower_comparator`
  std::vector<DType> keys;
  /// The position of each key's lowest bit in a word. If there are none, a word is the position of
  /// its element in the keys' arrays.
  std::vector<int> shifts;
};

/// Gives PTX for the kernel in `bitcode`, with the comparator inlined.
std::string compile_with_comparator(std::string_view bitcode, const Comparator& comparator,
                                    const Target& target);

}  // namespace pliant::codegen::cuda
