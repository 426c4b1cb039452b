#include "runtime/cpu/matmul/sum.h"

#include "runtime/cpu/matmul/axes.h"
#include "support/wide_vectors.h"

namespace pliant::runtime::cpu {
namespace {

template <class T>
void add_elements(std::byte* sums, const std::byte* terms, int64_t bytes) {
  with_wide_vectors([=] {
    auto* const to = reinterpret_cast<T*>(sums);
    const auto* const from = reinterpret_cast<const T*>(terms);
    for (size_t i = 0, count = bytes / sizeof(T); i < count; ++i) to[i] += from[i];
  });
}

}  // namespace

Segments::Segments(int64_t passes, int64_t taps, int64_t k, int64_t most_terms, int64_t k_unit)
    : k_(k, ceil_div(k, whole_units(most_terms, k_unit)), k_unit) {
  most_terms = whole_units(most_terms, k_unit);
  // An axis that is cut leaves room for only one position of those outside it.
  const auto cut = [&](int64_t extent, int64_t terms_within) {
    return Cut(extent, extent == 1 ? 1 : ceil_div(extent, most_terms / terms_within));
  };
  taps_ = cut(taps, k_.longest());
  passes_ = cut(passes, taps_.longest() * k_.longest());
}

Terms Segments::operator[](int64_t segment) const {
  const Range k = k_[take_digit(segment, k_.parts())];
  const Range taps = taps_[take_digit(segment, taps_.parts())];
  return {passes_[segment], taps, k};
}

void add_to(std::byte* sums, const std::byte* terms, int64_t bytes, DType dtype) {
  if (dtype == DType::F64) {
    add_elements<double>(sums, terms, bytes);
  } else if (dtype == DType::I32) {
    add_elements<uint32_t>(sums, terms, bytes);
  } else {
    add_elements<float>(sums, terms, bytes);
  }
}

}  // namespace pliant::runtime::cpu
