#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <vector>

#include "support/wide_vectors.h"

/// The discrete Fourier transform of complex lines of one length, in O(n log n) at every length.
namespace pliant::library::fft {

/// Unlike std::complex, its product has no branch for infinities.
template <class T>
struct Complex {
  T re, im;

  [[gnu::always_inline]] Complex conjugate() const { return {re, -im}; }
  [[gnu::always_inline]] Complex times_i() const { return {-im, re}; }
  [[gnu::always_inline]] Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  [[gnu::always_inline]] Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  [[gnu::always_inline]] Complex operator*(T x) const { return {re * x, im * x}; }
  [[gnu::always_inline]] Complex operator*(Complex z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
};

template <class V, class T>
[[gnu::always_inline]] inline Complex<V> in_each_lane(Complex<T> z) {
  return {V(z.re), V(z.im)};
}

/// Lines side by side, with the real and imaginary parts in separate arrays. Element `j` of line
/// `l` is at `j * lanes + l`. So each step of a transform is a loop over adjacent numbers.
template <class T>
struct Lines {
  T* re = nullptr;
  T* im = nullptr;

  Complex<T> operator[](int64_t index) const { return {re[index], im[index]}; }
  void set(int64_t index, Complex<T> z) const {
    re[index] = z.re;
    im[index] = z.im;
  }
  /// The same for a `V` of neighbours, which is `T` or a Vector of it.
  template <class V>
  [[gnu::always_inline]] Complex<V> load(int64_t index) const {
    return {load_unaligned<V>(re + index), load_unaligned<V>(im + index)};
  }
  template <class V>
  [[gnu::always_inline]] void store(int64_t index, Complex<V> z) const {
    store_unaligned(re + index, z.re);
    store_unaligned(im + index, z.im);
  }
};

/// `exp(-2 pi i k / n)`, exact at each quarter turn.
template <class T>
Complex<T> unit_root(int64_t k, int64_t n);

/// What `Plan::capacity` is for this length, and the most that it is for any up to it.
int64_t capacity_for(int64_t length);
int64_t most_capacity_for(int64_t length);

/// A length with no prime factor above 61 takes Stockham's algorithm, which makes one pass for each
/// factor, between two buffers, and needs no bit reversal. Any other takes Bluestein's, which is a
/// convolution by transforms of a length that Stockham's can do:
///
///     120    passes of radix 4, 2, 3 and 5
///     101    a convolution of length 216 (it must be at least 2*101 - 1)
template <class T>
class Plan {
 public:
  /// It keeps its tables in `memory`, and need not be destroyed. It works in `data` and `spare`,
  /// which each have room for one line.
  Plan(int64_t length, std::pmr::memory_resource* memory, Lines<T> data, Lines<T> spare);

  /// At least what a plan takes of `memory`.
  static int64_t bytes_for(int64_t length, int64_t capacity);

  /// The elements for each lane that both `data` and `spare` must have room for.
  int64_t capacity() const { return padded_ != nullptr ? padded_->length_ : length_; }
  /// Transforms `data` without scaling, and may swap it with `spare`. A line's bits do not
  /// depend on `lanes`, which is 1 or `kVectorLanes`.
  void forward(Lines<T>& data, Lines<T>& spare, int64_t lanes) const;
  void inverse(Lines<T>& data, Lines<T>& spare, int64_t lanes) const;

  static constexpr int kMaxRadix = 61;

  struct Pass {
    int radix = 0;
    int64_t count = 0;  ///< of the butterflies in what is left of a line
    std::array<Complex<T>, kMaxRadix> roots;
    /// For output `k > 0` of butterfly `p`, at `(k - 1) * count + p`.
    std::pmr::vector<T> twiddle_re, twiddle_im;
  };

 private:
  void plan_convolution(std::pmr::memory_resource* memory, Lines<T> filter, Lines<T> spare);
  void convolve(Lines<T>& data, Lines<T>& spare, int64_t lanes) const;

  int64_t length_;
  std::pmr::vector<Pass> passes_;
  /// Bluestein's transform is a convolution with a chirp, at a length that has passes.
  const Plan* padded_ = nullptr;
  std::pmr::vector<Complex<T>> chirp_, spectrum_;
};

}  // namespace pliant::library::fft
