#include "library/reflectors.h"

#include <algorithm>

#include "support/wide_vectors.h"

namespace pliant::library {
namespace {

/// The sums of such blocks are added in f64, so that the error hardly grows with the length.
constexpr int64_t kBlock = int64_t{32} * kVectorLanes;

template <class T>
[[gnu::always_inline]] inline T dot(const T* a, const T* b, int64_t length) {
  Vector<double> lanes = 0;
  int64_t i = 0;
  while (i + kVectorLanes <= length) {
    Vector<T> block = 0;
    for (const int64_t end = std::min(i + kBlock, length); i + kVectorLanes <= end;
         i += kVectorLanes)
      block += load_unaligned<Vector<T>>(a + i) * load_unaligned<Vector<T>>(b + i);
    lanes += __builtin_convertvector(block, Vector<double>);
  }
  double sum = 0;
  for (int lane = 0; lane < kVectorLanes; ++lane) sum += lanes[lane];
  for (; i < length; ++i) sum += a[i] * b[i];
  return static_cast<T>(sum);
}

template <class T>
void reflect(const Reflectors& reflectors, bool is_transposed, T* x) {
  with_wide_vectors([&] {
    for (int64_t step = 0; step < reflectors.count; ++step) {
      const int64_t j = is_transposed ? step : reflectors.count - 1 - step;
      const T factor = reinterpret_cast<const T*>(reflectors.factors)[j];
      if (factor == 0) continue;
      const int64_t rows = reflectors.rows;
      const T* v = reinterpret_cast<const T*>(reflectors.columns) + j * rows;
      const T along = factor * (x[j] + dot(v + j + 1, x + j + 1, rows - j - 1));
      x[j] -= along;
      for (int64_t i = j + 1; i < rows; ++i) x[i] -= along * v[i];
    }
  });
}

}  // namespace

void reflect(const Reflectors& reflectors, bool is_transposed, std::byte* vector) {
  if (reflectors.dtype == DType::F32)
    return reflect(reflectors, is_transposed, reinterpret_cast<float*>(vector));
  reflect(reflectors, is_transposed, reinterpret_cast<double*>(vector));
}

}  // namespace pliant::library
