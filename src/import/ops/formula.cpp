#include "import/ops/formula.h"

#include <cmath>
#include <numbers>
#include <span>
#include <utility>
#include <vector>

namespace pliant::importer::formula {
namespace {

std::vector<double> chebyshev_coefficients(const Curve& curve, int count) {
  std::vector<long double> sums(count);
  for (int node = 0; node < count; ++node) {
    const long double angle = std::numbers::pi_v<long double> * (node + 0.5L) / count;
    const long double y = curve.at(std::lerp(curve.low, curve.high, (std::cos(angle) + 1) / 2));
    for (int k = 0; k < count; ++k) sums[k] += (k == 0 ? 1 : 2) * y * std::cos(k * angle) / count;
  }
  return {sums.begin(), sums.end()};
}

std::vector<double> in_powers(std::span<const double> chebyshev) {
  std::vector<long double> sum(chebyshev.size()), previous = sum, current = sum;
  current[0] = 1;
  for (size_t k = 0; k < sum.size(); ++k) {
    for (size_t i = 0; i < sum.size(); ++i) {
      sum[i] += chebyshev[k] * current[i];
      previous[i] = (i == 0 ? 0 : (k == 0 ? 1 : 2) * current[i - 1]) - previous[i];
    }
    std::swap(previous, current);
  }
  return {sum.begin(), sum.end()};
}

double magnitude(std::span<const double> terms) {
  double sum = 0;
  for (const double term : terms) sum += std::abs(term);
  return sum;
}

/// The even and the odd powers are two chains, which a CPU runs side by side.
Array sum_of_powers(std::span<const double> terms, Array t) {
  const Array square = t * t;
  const auto every_other = [&](size_t first) {
    size_t k = first + (terms.size() - 1 - first) / 2 * 2;
    Array sum = t.filled(terms[k]);
    for (; k > first; k -= 2) sum = sum * square + terms[k - 2];
    return sum;
  };
  return (every_other(1) + every_other(2) * t) * t + terms[0];
}

/// By Clenshaw's recurrence.
Array sum_of_chebyshev(std::span<const double> terms, Array t) {
  const Array twice = t + t;
  Array later = t.filled(0);
  Array sum = t.filled(terms.back());
  for (size_t k = terms.size() - 1; k-- > 0;) {
    const Array next = (k == 0 ? t : twice) * sum - later + terms[k];
    later = sum;
    sum = next;
  }
  return sum;
}

}  // namespace

Array asinh(Array x) {
  using enum ir::OpCode;
  const Array a = x.apply(Abs);
  const Array square = a * a;
  const Array near = (a + square / ((square + 1).apply(Sqrt) + 1)).apply(Log1p);
  return flip_sign((a < kLarge).select(near, a.apply(Log) + std::numbers::ln2), x);
}

Array approximate(const Curve& curve, Array x) {
  const std::vector<double> terms =
      chebyshev_coefficients(curve, x.dtype() == DType::F64 ? curve.f64_terms : curve.f32_terms);
  const Array t = (x - (curve.low + curve.high) / 2) * (2 / (curve.high - curve.low));
  const std::vector<double> powers = in_powers(terms);
  // Powers are the faster form, but where they cancel they magnify its roundings.
  return magnitude(powers) < 2 * magnitude(terms) ? sum_of_powers(powers, t)
                                                  : sum_of_chebyshev(terms, t);
}

}  // namespace pliant::importer::formula
