#include "library/small_matrices.h"

#include <algorithm>
#include <array>
#include <limits>

#include "runtime/threads/cut.h"
#include "runtime/threads/thread_pool.h"
#include "support/wide_vectors.h"

namespace pliant::library::small {
namespace {

/// Jacobi's method converges quadratically, and takes about 5 sweeps.
constexpr int kMostSweeps = 40;

/// The matrices that one set of vectors holds. Lanes past the end of the batch repeat its last.
template <class T>
class Group {
 public:
  using Vector = pliant::Vector<T>;
  using Line = std::array<Vector, kLargest>;
  using Matrix = std::array<Line, kLargest>;

  Group(const Batch& batch, int64_t first)
      : n_(batch.order),
        first_(first),
        last_(std::min<int64_t>(batch.count - first, kVectorLanes) - 1) {}

  [[gnu::always_inline]] void cholesky(bool is_lower, Stack from, Stack to, Stack info) const {
    Matrix a;
    read(a, from, !is_lower);
    Vector failed = 0;
    for (int j = 0; j < n_; ++j) {
      for (int i = j; i < n_; ++i) {
        Vector rest = a[i][j];
        for (int k = 0; k < j; ++k) rest -= a[i][k] * a[j][k];
        if (i == j) failed = failed != 0 || rest > 0 ? failed : Vector(j + 1);
        a[i][j] = i == j ? __builtin_elementwise_sqrt(rest) : rest / a[j][j];
      }
    }
    write(a, to, !is_lower);
    store<int32_t>(info, 0, failed);
  }

  [[gnu::always_inline]] void lu(Stack from, Stack to, Stack pivots, Stack info) const {
    Matrix a;
    read(a, from, false);
    Vector singular = 0;
    for (int j = 0; j < n_; ++j) {
      const Vector pivot = pivot_row(a, j);
      store<int32_t>(pivots, j, pivot + 1);
      for (int i = j + 1; i < n_; ++i) {
        const auto is_pivot = pivot == Vector(i);
        for (int k = 0; k < n_; ++k) swap_where(is_pivot, a[j][k], a[i][k]);
      }
      singular = singular == 0 && a[j][j] == 0 ? Vector(j + 1) : singular;
      const Vector divisor = a[j][j] == 0 ? Vector(1) : a[j][j];
      for (int i = j + 1; i < n_; ++i) {
        const Vector factor = a[i][j] /= divisor;
        for (int k = j + 1; k < n_; ++k) a[i][k] -= factor * a[j][k];
      }
    }
    write(a, to, false);
    store<int32_t>(info, 0, singular);
  }

  /// `x A = b` is `A^T x^T = b^T`, and an upper triangle is a lower one from its last row upwards.
  [[gnu::always_inline]] void solve(const Triangle& form, Stack from, int64_t sides, Stack b,
                                    Stack to) const {
    const bool is_transposed = form.is_transposed == form.is_on_left;
    const auto row = [&](int i) { return form.is_lower != is_transposed ? i : n_ - 1 - i; };
    Matrix a;
    for (int i = 0; i < n_; ++i) {
      for (int k = 0; k <= i; ++k) a[i][k] = load(from, place(row(i), row(k), is_transposed));
    }
    for (int64_t side = 0; side < sides; ++side) {
      Line x;
      for (int i = 0; i < n_; ++i) {
        const int64_t at = form.is_on_left ? side * n_ + row(i) : row(i) * sides + side;
        Vector rest = load(b, at);
        for (int k = 0; k < i; ++k) rest -= a[i][k] * x[k];
        x[i] = form.has_unit_diagonal ? rest : rest / a[i][i];
        store<T>(to, at, x[i]);
      }
    }
  }

  /// Jacobi's method, on a copy whose largest element is about 1, so that no square overflows.
  [[gnu::always_inline]] void eigenvalues(bool is_lower, Stack from, Stack to, Stack info) const {
    Matrix a;
    Vector largest = std::numeric_limits<T>::min();
    Vector invalid = 0;
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j <= i; ++j) {
        a[i][j] = load(from, place(i, j, !is_lower));
        invalid = magnitude(a[i][j]) <= std::numeric_limits<T>::max() ? invalid : Vector(-4);
        largest = magnitude(a[i][j]) > largest ? magnitude(a[i][j]) : largest;
      }
    }
    // The bits of infinity are those of the exponent, and a power of two scales without rounding.
    using Bits = decltype(largest == largest);
    const auto scale = __builtin_bit_cast(
        Vector, __builtin_bit_cast(Bits, largest) &
                    __builtin_bit_cast(Bits, Vector(std::numeric_limits<T>::infinity())));
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j <= i; ++j) a[i][j] = invalid == 0 ? a[i][j] / scale : Vector(0);
    }
    bool has_turned = true;
    for (int sweep = 0; has_turned && sweep < kMostSweeps; ++sweep) {
      has_turned = false;
      for (int q = 1; q < n_; ++q) {
        for (int p = 0; p < q; ++p) has_turned |= rotate(a, p, q);
      }
    }
    for (int i = 0; i < n_; ++i) {
      for (int j = i + 1; j < n_; ++j) swap_where(a[j][j] < a[i][i], a[i][i], a[j][j]);
      store<T>(to, i, a[i][i] * scale);
    }
    store<int32_t>(info, 0, invalid);
  }

 private:
  [[gnu::always_inline]] static Vector magnitude(Vector x) { return __builtin_elementwise_abs(x); }

  template <class Mask>
  [[gnu::always_inline]] static void swap_where(Mask mask, Vector& a, Vector& b) {
    const Vector before = a;
    a = mask ? b : a;
    b = mask ? before : b;
  }

  /// The first row from `j` on that has the largest element of the column `j`.
  [[gnu::always_inline]] Vector pivot_row(const Matrix& a, int j) const {
    Vector row = j;
    Vector largest = magnitude(a[j][j]);
    for (int i = j + 1; i < n_; ++i) {
      const auto is_larger = magnitude(a[i][j]) > largest;
      row = is_larger ? Vector(i) : row;
      largest = is_larger ? magnitude(a[i][j]) : largest;
    }
    return row;
  }

  /// Makes `a[q][p]` zero in the lower triangle of a symmetric matrix, in the lanes where it is not
  /// yet negligible. Gives whether there are any.
  [[gnu::always_inline]] bool rotate(Matrix& a, int p, int q) const {
    constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
    const Vector off = a[q][p];
    const auto counts = off * off > kEpsilon * kEpsilon * magnitude(a[p][p] * a[q][q]);
    if (__builtin_reduce_or(counts) == 0) return false;
    const Vector gap = (a[q][q] - a[p][p]) / 2;
    const Vector root = __builtin_elementwise_sqrt(gap * gap + off * off);
    const Vector tangent = counts ? off / (gap + (gap < 0 ? -root : root)) : Vector(0);
    const Vector cosine = 1 / __builtin_elementwise_sqrt(1 + tangent * tangent);
    const Vector sine = tangent * cosine;
    a[p][p] -= tangent * off;
    a[q][q] += tangent * off;
    a[q][p] = counts ? Vector(0) : off;
    for (int k = 0; k < n_; ++k) {
      if (k == p || k == q) continue;
      Vector& left = k < p ? a[p][k] : a[k][p];
      Vector& right = k < q ? a[q][k] : a[k][q];
      const Vector before = left;
      left = cosine * before - sine * right;
      right = sine * before + cosine * right;
    }
    return true;
  }

  int place(int row, int column, bool is_transposed) const {
    return is_transposed ? row * n_ + column : column * n_ + row;
  }

  [[gnu::always_inline]] Vector load(Stack from, int64_t at) const {
    Vector x;
    for (int lane = 0; lane < kVectorLanes; ++lane)
      x[lane] = reinterpret_cast<const T*>(from[first_ + std::min<int64_t>(lane, last_)])[at];
    return x;
  }

  template <class Element>
  [[gnu::always_inline]] void store(Stack to, int64_t at, Vector x) const {
    for (int lane = 0; lane < kVectorLanes; ++lane) {
      reinterpret_cast<Element*>(to[first_ + std::min<int64_t>(lane, last_)])[at] =
          static_cast<Element>(x[lane]);
    }
  }

  [[gnu::always_inline]] void read(Matrix& a, Stack from, bool is_transposed) const {
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; i < n_; ++i) a[i][j] = load(from, place(i, j, is_transposed));
    }
  }

  [[gnu::always_inline]] void write(const Matrix& a, Stack to, bool is_transposed) const {
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; i < n_; ++i) store<T>(to, place(i, j, is_transposed), a[i][j]);
    }
  }

  const int n_;
  const int64_t first_, last_;
};

/// Calls `body` with each Group. A matrix takes about `cycles`.
template <class Body>
void for_each_group(const Batch& batch, double cycles, const Body& body) {
  const int threads =
      runtime::threads_for(static_cast<double>(batch.count) * cycles, runtime::thread_count());
  const runtime::Cut parts(batch.count, threads == 1 ? 1 : int64_t{4} * threads, kVectorLanes);
  runtime::parallel_for(parts.parts(), threads, [&](int64_t part, int /*thread*/) {
    const auto [begin, size] = parts[part];
    for (int64_t first = begin; first < begin + size; first += kVectorLanes) {
      with_wide_vectors([&] {
        batch.dtype == DType::F32 ? body(Group<float>(batch, first))
                                  : body(Group<double>(batch, first));
      });
    }
  });
}

/// Moving an element to its lane and back takes about 3 cycles.
double cycles_for(int order, double columns) { return order * columns * (3 + order / 4.0); }

}  // namespace

void cholesky(const Batch& batch, bool is_lower, Stack a, Stack factor, Stack info) {
  for_each_group(batch, cycles_for(batch.order, batch.order),
                 [&](const auto& group)
                     __attribute__((always_inline)) { group.cholesky(is_lower, a, factor, info); });
}

void lu(const Batch& batch, Stack a, Stack factors, Stack pivots, Stack info) {
  for_each_group(batch, cycles_for(batch.order, batch.order),
                 [&](const auto& group)
                     __attribute__((always_inline)) { group.lu(a, factors, pivots, info); });
}

void solve(const Batch& batch, const Triangle& form, Stack a, int64_t sides, Stack b, Stack x) {
  for_each_group(batch, cycles_for(batch.order, static_cast<double>(sides) + batch.order / 2.0),
                 [&](const auto& group)
                     __attribute__((always_inline)) { group.solve(form, a, sides, b, x); });
}

void eigenvalues(const Batch& batch, bool is_lower, Stack a, Stack values, Stack info) {
  for_each_group(batch, 8 * cycles_for(batch.order, batch.order),
                 [&](const auto& group) __attribute__((always_inline)) {
                   group.eigenvalues(is_lower, a, values, info);
                 });
}

}  // namespace pliant::library::small
