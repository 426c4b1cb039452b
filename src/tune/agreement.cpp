#include "tune/agreement.h"

#include <algorithm>
#include <cmath>

#include "ir/element.h"

namespace pliant::tune {
namespace {

double tolerance(DType type) {
  if (type == DType::F64) return 1e-10;
  if (type == DType::F32) return 2e-4;
  return is_half(type) ? 2e-2 : 0.25;
}

int64_t count_parts(const Tensor& tensor) {
  return tensor.byte_count() / byte_width(part_type(tensor.dtype));
}

double part_at(const Tensor& tensor, int64_t position) {
  if (tensor.dtype == DType::F32)
    return reinterpret_cast<const float*>(tensor.data.get())[position];
  return ir::load(tensor, position).as_real();
}

bool is_close(const Tensor& result, const Tensor& expected) {
  if (result == expected) return true;
  const DType type = part_type(expected.dtype);
  if (result.dims != expected.dims || !is_float(type)) return false;
  double largest = 0;
  double furthest = 0;
  for (int64_t i = 0, parts = count_parts(expected); i < parts; ++i) {
    const double got = part_at(result, i);
    const double wanted = part_at(expected, i);
    if (std::isfinite(wanted) && std::isfinite(got)) {
      largest = std::max(largest, std::abs(wanted));
      furthest = std::max(furthest, std::abs(got - wanted));
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      return false;
    }
  }
  return furthest <= tolerance(type) * largest;
}

}  // namespace

bool agree(std::span<const Tensor> results, std::span<const Tensor> expected) {
  return std::ranges::equal(results, expected, is_close);
}

bool has_nan(std::span<const Tensor> results) {
  for (const Tensor& tensor : results) {
    for (int64_t i = 0, parts = count_parts(tensor); i < parts; ++i) {
      if (std::isnan(part_at(tensor, i))) return true;
    }
  }
  return false;
}

}  // namespace pliant::tune
