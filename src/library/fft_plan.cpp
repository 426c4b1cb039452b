#include "library/fft_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "support/wide_vectors.h"

namespace pliant::library::fft {
namespace {

/// Fours come first, since a pass is fastest once those before it have made its stride long.
constexpr std::array kRadices = {4,  2,  3,  5,  7,  11, 13, 17, 19, 23,
                                 29, 31, 37, 41, 43, 47, 53, 59, 61};

bool is_smooth(int64_t length) {
  for (const int radix : kRadices) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

/// The least of the lengths `2^a * 3^b * 5^c` with `a >= 2` that is at least `least`.
int64_t fast_length(int64_t least) {
  int64_t best = 4;
  while (best < least) best *= 2;
  for (int64_t fives = 4; fives < best; fives *= 5) {
    for (int64_t threes = fives; threes < best; threes *= 3) {
      int64_t length = threes;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

/// A pass of this radix has it as a variable, which saves the code of one pass for each prime.
constexpr int kAnyRadix = 0;

/// One pass from `x` to `y`, which hold `stride` interleaved sequences of `radix * count` elements.
template <class T, int R>
struct Butterflies {
  static constexpr int kMostPoints = R == kAnyRadix ? Plan<T>::kMaxRadix : R;

  Lines<T> x, y;
  const T* twiddle_re;
  const T* twiddle_im;
  int64_t count;
  int any_radix;
  std::array<Complex<T>, kMostPoints> roots;

  [[gnu::always_inline]] int radix() const { return R == kAnyRadix ? any_radix : R; }

  /// The butterfly `p` of a `V` of sequences, from the sequence `q` on.
  template <class V>
  [[gnu::always_inline]] void run(int64_t p, int64_t q, int64_t stride) const {
    const auto in = [&](int j) __attribute__((always_inline)) {
      return x.template load<V>(q + stride * (p + j * count));
    };
    const auto out = [&](int k, Complex<V> z) __attribute__((always_inline)) {
      const int64_t at = (k - 1) * count + p;
      if (k > 0) z = z * Complex<V>{V(twiddle_re[at]), V(twiddle_im[at])};
      y.store(q + stride * (radix() * p + k), z);
    };
    const Complex<V> first = in(0);
    if constexpr (R == 2) {
      const Complex<V> second = in(1);
      out(0, first + second);
      out(1, first - second);
    } else if constexpr (R == 4) {
      const Complex<V> even = first + in(2);
      const Complex<V> odd = in(1) + in(3);
      const Complex<V> across = first - in(2);
      const Complex<V> turned = (in(1) - in(3)).times_i();
      out(0, even + odd);
      out(1, across - turned);
      out(2, even - odd);
      out(3, across + turned);
    } else {
      // Outputs k and R - k share their products with cosines, and with sines but for the sign.
      const int half = radix() / 2;
      std::array<Complex<V>, kMostPoints / 2> sums, differences;
      Complex<V> total = first;
      for (int j = 1; j <= half; ++j) {
        sums[j - 1] = in(j) + in(radix() - j);
        differences[j - 1] = in(j)-in(radix() - j);
        total = total + sums[j - 1];
      }
      out(0, total);
      for (int k = 1; k <= half; ++k) {
        Complex<V> cosines = first + sums[0] * V(roots[k].re);
        Complex<V> sines = differences[0] * V(roots[k].im);
        for (int j = 1, turn = k; j < half; ++j) {
          turn += turn + k < radix() ? k : k - radix();
          cosines = cosines + sums[j] * V(roots[turn].re);
          sines = sines + differences[j] * V(roots[turn].im);
        }
        out(k, cosines + sines.times_i());
        out(radix() - k, cosines - sines.times_i());
      }
    }
  }
};

template <class T, int R>
[[gnu::always_inline]] inline void run_pass(const typename Plan<T>::Pass& pass, Lines<T> x,
                                            Lines<T> y, int64_t stride) {
  Butterflies<T, R> all{x,          y, pass.twiddle_re.data(), pass.twiddle_im.data(), pass.count,
                        pass.radix, {}};
  std::copy_n(pass.roots.begin(), all.radix(), all.roots.begin());
  if constexpr (R == 4) {
    // The first two passes over a lone line have strides too short for whole vectors.
    if (stride == 1) {
#pragma clang loop vectorize(assume_safety)
      for (int64_t p = 0; p < all.count; ++p) all.template run<T>(p, 0, 1);
      return;
    }
    if (stride == 4) {
      using Four [[clang::ext_vector_type(4)]] = T;
      for (int64_t p = 0; p < all.count; ++p) all.template run<Four>(p, 0, 4);
      return;
    }
  }
  for (int64_t p = 0; p < all.count; ++p) {
    int64_t q = 0;
    for (; q + kVectorLanes <= stride; q += kVectorLanes) all.template run<Vector<T>>(p, q, stride);
#pragma clang loop vectorize(disable)
    for (; q < stride; ++q) all.template run<T>(p, q, stride);
  }
}

template <class T, int R>
void run_wide_pass(const typename Plan<T>::Pass& pass, Lines<T> x, Lines<T> y, int64_t stride) {
  with_wide_vectors([&] { run_pass<T, R>(pass, x, y, stride); });
}

template <class T>
auto pass_of_radix(int radix) {
  switch (radix) {
    case 2:
      return &run_wide_pass<T, 2>;
    case 3:
      return &run_wide_pass<T, 3>;
    case 4:
      return &run_wide_pass<T, 4>;
    case 5:
      return &run_wide_pass<T, 5>;
    case 7:
      return &run_wide_pass<T, 7>;
    case 11:
      return &run_wide_pass<T, 11>;
    case 13:
      return &run_wide_pass<T, 13>;
    default:
      return &run_wide_pass<T, kAnyRadix>;
  }
}

template <class T>
void multiply(Lines<T> data, int64_t lanes, const std::pmr::vector<Complex<T>>& factors) {
  with_wide_vectors([&] {
    const int64_t length = std::ssize(factors);
    if (lanes == 1) {
      for (int64_t j = 0; j < length; ++j) data.set(j, data[j] * factors[j]);
      return;
    }
    for (int64_t j = 0; j < length; ++j) {
      const Complex<Vector<T>> z = data.template load<Vector<T>>(j * kVectorLanes);
      data.store(j * kVectorLanes, z * in_each_lane<Vector<T>>(factors[j]));
    }
  });
}

}  // namespace

template <class T>
Complex<T> unit_root(int64_t k, int64_t n) {
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  Complex<T> root = {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
  for (int64_t turn = 0; turn < quarters; ++turn) root = root.times_i();
  return root.conjugate();
}

int64_t most_capacity_for(int64_t length) { return fast_length(2 * length - 1); }

int64_t capacity_for(int64_t length) {
  return is_smooth(length) ? length : most_capacity_for(length);
}

template <class T>
int64_t Plan<T>::bytes_for(int64_t length, int64_t capacity) {
  const int64_t numbers = capacity == length ? length : 2 * capacity + length;
  return numbers * sizeof(Complex<T>) + std::bit_width<uint64_t>(capacity) * sizeof(Pass) +
         2 * sizeof(Plan);
}

template <class T>
Plan<T>::Plan(int64_t length, std::pmr::memory_resource* memory, Lines<T> data, Lines<T> spare)
    : length_(length), passes_(memory), chirp_(memory), spectrum_(memory) {
  if (!is_smooth(length)) {
    plan_convolution(memory, data, spare);
    return;
  }
  passes_.reserve(std::bit_width<uint64_t>(length));
  int64_t left = length;
  for (const int radix : kRadices) {
    for (; left % radix == 0; left /= radix) {
      Pass& pass = passes_.emplace_back(
          Pass{radix, left / radix, {}, std::pmr::vector<T>(memory), std::pmr::vector<T>(memory)});
      for (int k = 0; k < radix; ++k) pass.roots[k] = unit_root<T>(k, radix);
      pass.twiddle_re.reserve(left - pass.count);
      pass.twiddle_im.reserve(left - pass.count);
      for (int k = 1; k < radix; ++k) {
        for (int64_t p = 0; p < pass.count; ++p) {
          const Complex<T> twiddle = unit_root<T>(p * k, left);
          pass.twiddle_re.push_back(twiddle.re);
          pass.twiddle_im.push_back(twiddle.im);
        }
      }
    }
  }
}

template <class T>
void Plan<T>::plan_convolution(std::pmr::memory_resource* memory, Lines<T> filter, Lines<T> spare) {
  const int64_t padded = capacity_for(length_);
  padded_ =
      std::pmr::polymorphic_allocator<>(memory).new_object<Plan>(padded, memory, filter, spare);
  chirp_.reserve(length_);
  spectrum_.reserve(padded);
  for (T* part : {filter.re, filter.im}) std::fill_n(part, padded, 0);
  for (int64_t k = 0, square = 0; k < length_; ++k) {
    chirp_.push_back(unit_root<T>(square, 2 * length_));
    square = (square + 2 * k + 1) % (2 * length_);
    filter.set(k, chirp_[k].conjugate());
    filter.set((padded - k) % padded, chirp_[k].conjugate());
  }
  padded_->forward(filter, spare, 1);
  const auto scale = static_cast<T>(1.0 / static_cast<double>(padded));
  for (int64_t k = 0; k < padded; ++k) spectrum_.push_back(filter[k] * scale);
}

template <class T>
void Plan<T>::convolve(Lines<T>& data, Lines<T>& spare, int64_t lanes) const {
  multiply(data, lanes, chirp_);
  for (T* part : {data.re, data.im}) {
    std::fill(part + length_ * lanes, part + capacity() * lanes, 0);
  }
  padded_->forward(data, spare, lanes);
  multiply(data, lanes, spectrum_);
  padded_->inverse(data, spare, lanes);
  multiply(data, lanes, chirp_);
}

template <class T>
void Plan<T>::forward(Lines<T>& data, Lines<T>& spare, int64_t lanes) const {
  if (padded_ != nullptr) {
    convolve(data, spare, lanes);
    return;
  }
  int64_t stride = lanes;
  for (const Pass& pass : passes_) {
    pass_of_radix<T>(pass.radix)(pass, data, spare, stride);
    std::swap(data, spare);
    stride *= pass.radix;
  }
}

/// Swapping the real and imaginary parts before and after turns a transform into its inverse.
template <class T>
void Plan<T>::inverse(Lines<T>& data, Lines<T>& spare, int64_t lanes) const {
  std::swap(data.re, data.im);
  forward(data, spare, lanes);
  std::swap(data.re, data.im);
}

template Complex<float> unit_root(int64_t, int64_t);
template Complex<double> unit_root(int64_t, int64_t);
template class Plan<float>;
template class Plan<double>;

}  // namespace pliant::library::fft
