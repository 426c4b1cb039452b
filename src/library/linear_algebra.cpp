#include "library/linear_algebra.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <optional>

#include "library/reflectors.h"
#include "library/small_matrices.h"
#include "support/call_config.h"
#include "support/error.h"

namespace pliant::library {
namespace {

using Dims = std::initializer_list<int64_t>;
using Tensors = std::span<const Tensor>;

constexpr std::string_view kCholeskyTarget = "pliant.cholesky";

/// One call. It checks each array as it hands it out, since a module may declare any types.
class Problem : public BatchedRoutine {
 public:
  /// The matrices of `leader` give the batch and the sizes `m` and `n`.
  Problem(Routine routine, DType dtype, const CallConfig& config, Tensors operands, Tensors results,
          const Tensor& leader)
      : Problem(routine, dtype, config, operands, results, leader, matrix_count(leader)) {}
  Problem(Routine routine, DType dtype, const CallConfig& config, Tensors operands, Tensors results,
          const Tensor& leader, int64_t count)
      : BatchedRoutine(routine, dtype, count, leader.dims.end()[-2], leader.dims.back()),
        dtype(dtype),
        m(leader.dims.end()[-2]),
        n(leader.dims.back()),
        config_(config),
        operands_(operands),
        results_(results),
        batch_(leader.dims.data(), leader.dims.size() - 2) {}

  DType dtype;
  int64_t m, n;

  /// The batch, if it is better run across lanes than by LAPACK. The matrices are of this order.
  std::optional<small::Batch> small_batch(int64_t order, int64_t largest = small::kLargest) const {
    const bool suits =
        !is_complex(dtype) && count() >= small::kFewest && order >= 1 && order <= largest;
    return suits ? std::optional(small::Batch{dtype, count(), static_cast<int>(order)})
                 : std::nullopt;
  }

  DType real() const { return part_type(dtype); }
  bool has(std::string_view name) const {
    return std::ranges::count(config_, name, &CallAttribute::name) > 0;
  }
  int64_t integer(std::string_view name) const { return integer_attribute(config_, name); }

  char letter(std::string_view name, std::string_view allowed) const {
    const int64_t code = integer(name);
    if (std::ranges::count(allowed, code) == 0) {
      fail("`{}` is {}, which is the code of none of the letters {}", name, code, allowed);
    }
    return static_cast<char>(code);
  }

  /// Counts axes from the end, so a matrix has its rows at -2.
  static int64_t size_of(const Tensor& tensor, int axis) {
    if (std::ssize(tensor.dims) < -axis) fail("an array needs at least {} axes", -axis);
    return tensor.dims.end()[axis];
  }
  int64_t operand_size(size_t index, int axis) const { return size_of(operands_[index], axis); }
  int64_t result_size(size_t index, int axis) const { return size_of(results_[index], axis); }

  Stack input(size_t index, Dims dims, std::optional<DType> type = {}) const {
    return checked(operands_[index], dims, type.value_or(dtype), "operand", index);
  }
  Stack output(size_t index, Dims dims, std::optional<DType> type = {}) const {
    return checked(results_[index], dims, type.value_or(dtype), "result", index);
  }
  /// LAPACK's `info`, which is the last result.
  Stack status() const { return output(results_.size() - 1, {}, DType::I32); }
  Stack no_status() { return scratch(DType::I32, 1); }

  /// A result that starts as an operand.
  Stack updated(size_t operand, size_t result, Dims dims, std::optional<DType> type = {}) const {
    return copied(input(operand, dims, type), output(result, dims, type));
  }
  /// An operand that the routine may overwrite.
  Stack copy_of(size_t operand, int64_t rows, int64_t columns) {
    const Stack source = input(operand, {rows, columns});
    return copied(source, temporary(dtype, rows * columns));
  }

  Argument if_complex(Argument argument) const { return is_complex(dtype) ? argument : Argument(); }
  Argument real_workspace(int64_t elements) {
    return is_complex(dtype) ? scratch(real(), elements) : Argument();
  }

  /// Fails the matrices with a NaN or an infinity in `triangle`, or anywhere. On those, the
  /// iterative routines may never return, or may end the process.
  void skip_unless_finite(Stack matrices, char triangle = 0) {
    const int64_t width = byte_width(dtype);
    const Stack info = status();
    for (int64_t index = 0; index < count(); ++index) {
      for (int64_t column = 0; column < n; ++column) {
        const std::byte* top = matrices[index] + column * m * width;
        const std::byte* begin = top + (triangle == 'L' ? column : 0) * width;
        const std::byte* end = top + (triangle == 'U' ? column + 1 : m) * width;
        if (real() == DType::F32 ? all_finite<float>(begin, end) : all_finite<double>(begin, end)) {
          continue;
        }
        skip(index);
        *reinterpret_cast<int32_t*>(info[index]) = -4;
        break;
      }
    }
  }

 private:
  static int64_t matrix_count(const Tensor& tensor) {
    if (tensor.dims.size() < 2) fail("it takes matrices, not the rank {}", tensor.dims.size());
    const Tensor batch{tensor.dtype, {tensor.dims.begin(), tensor.dims.end() - 2}};
    if (!batch.has_byte_count()) fail("its batch is too large");
    return batch.element_count();
  }

  template <class T>
  static bool all_finite(const std::byte* begin, const std::byte* end) {
    return std::all_of(reinterpret_cast<const T*>(begin), reinterpret_cast<const T*>(end),
                       [](T x) { return std::isfinite(x); });
  }

  Stack copied(Stack from, Stack to) const {
    const int64_t bytes = count() * from.stride;
    if (from.data != to.data && bytes > 0) std::memcpy(to.data, from.data, bytes);
    return to;
  }

  Stack checked(const Tensor& tensor, Dims dims, DType type, std::string_view role,
                size_t index) const {
    const std::span<const int64_t> given = tensor.dims;
    if (tensor.dtype != type || given.size() != batch_.size() + dims.size() ||
        !std::ranges::equal(given.first(batch_.size()), batch_) ||
        !std::ranges::equal(given.last(dims.size()), dims)) {
      std::vector<int64_t> expected(batch_.begin(), batch_.end());
      expected.insert(expected.end(), dims);
      fail("{} {} must be {}{}, but is {}{}", role, index, name(type), expected, name(tensor.dtype),
           tensor.dims);
    }
    return {tensor.data.get(), count() == 0 ? 0 : tensor.byte_count() / count()};
  }

  const CallConfig& config_;
  Tensors operands_, results_;
  std::span<const int64_t> batch_;
};

/// A leading dimension, which must be positive even for an empty matrix.
int64_t lead(int64_t rows) { return std::max<int64_t>(rows, 1); }
int64_t one_less(int64_t n) { return std::max<int64_t>(n - 1, 0); }
bool succeeded(const std::byte* info) { return *reinterpret_cast<const int32_t*>(info) == 0; }

void factor(Problem& p, char triangle, Stack info) {
  if (const auto batch = p.small_batch(p.n)) {
    small::cholesky(*batch, triangle == 'L', p.input(0, {p.n, p.n}), p.output(0, {p.n, p.n}), info);
  } else {
    p.run({triangle, p.n, p.updated(0, 0, {p.n, p.n}), lead(p.n), info});
  }
}

void potrf(Problem& p) { factor(p, p.letter("uplo", "LU"), p.status()); }

template <class T>
void fill_with_nan(std::byte* data, int64_t bytes) {
  std::fill_n(reinterpret_cast<T*>(data), bytes / sizeof(T), std::numeric_limits<T>::quiet_NaN());
}

/// Read as column-major, a Hermitian matrix is its conjugate, with the triangles swapped.
void cholesky(Problem& p) {
  const bool lower = p.integer("lower") != 0;
  const Stack a = p.output(0, {p.n, p.n});
  const Stack info = p.temporary(DType::I32, 1);
  factor(p, lower ? 'U' : 'L', info);
  const int64_t width = byte_width(p.dtype);
  for (int64_t index = 0; index < p.count(); ++index) {
    if (!succeeded(info[index])) {
      (p.real() == DType::F32 ? fill_with_nan<float> : fill_with_nan<double>)(a[index], a.stride);
      continue;
    }
    for (int64_t row = 0; row < p.n; ++row) {
      std::memset(a[index] + (row * p.n + (lower ? row + 1 : 0)) * width, 0,
                  (lower ? p.n - row - 1 : row) * width);
    }
  }
}

void trsm(Problem& p) {
  const char side = p.letter("side", "LR");
  const int64_t order = side == 'L' ? p.m : p.n;
  const char triangle = p.letter("uplo", "LU");
  const char transpose = p.letter("trans_x", "NTC");
  const char diagonal = p.letter("diag", "NU");
  if (const auto batch = p.small_batch(order)) {
    const small::Triangle form{.is_on_left = side == 'L',
                               .is_lower = triangle == 'L',
                               .is_transposed = transpose != 'N',
                               .has_unit_diagonal = diagonal == 'U'};
    small::solve(*batch, form, p.input(0, {order, order}), side == 'L' ? p.n : p.m,
                 p.input(1, {p.m, p.n}), p.output(0, {p.m, p.n}));
    return;
  }
  std::array<float, 2> one_f32 = {1, 0};
  std::array<double, 2> one_f64 = {1, 0};
  const Stack one = {p.real() == DType::F32 ? reinterpret_cast<std::byte*>(one_f32.data())
                                            : reinterpret_cast<std::byte*>(one_f64.data())};
  p.run({side, triangle, transpose, diagonal, p.m, p.n, one, p.input(0, {order, order}),
         lead(order), p.updated(1, 0, {p.m, p.n}), lead(p.m)});
}

void getrf(Problem& p) {
  if (const auto batch = p.small_batch(p.n); batch && p.m == p.n) {
    small::lu(*batch, p.input(0, {p.n, p.n}), p.output(0, {p.n, p.n}),
              p.output(1, {p.n}, DType::I32), p.status());
    return;
  }
  p.run({p.m, p.n, p.updated(0, 0, {p.m, p.n}), lead(p.m),
         p.output(1, {std::min(p.m, p.n)}, DType::I32), p.status()});
}

void geqrf(Problem& p) {
  p.run({p.m, p.n, p.updated(0, 0, {p.m, p.n}), lead(p.m), p.output(1, {std::min(p.m, p.n)}),
         Workspace(), p.no_status()});
}

void geqp3(Problem& p) {
  const Stack a = p.updated(0, 0, {p.m, p.n});
  const Stack pivots = p.updated(1, 1, {p.n}, DType::I32);
  p.run({p.m, p.n, a, lead(p.m), pivots, p.output(2, {std::min(p.m, p.n)}), Workspace(),
         p.real_workspace(2 * p.n), p.no_status()});
}

void orgqr(Problem& p) {
  const int64_t k = p.operand_size(1, -1);
  if (p.m < p.n || p.n < k) fail("{} reflectors cannot make a matrix of {} by {}", k, p.m, p.n);
  p.run({p.m, p.n, k, p.updated(0, 0, {p.m, p.n}), lead(p.m), p.input(1, {k}), Workspace(),
         p.no_status()});
}

void ormqr(Problem& p) {
  const bool left = p.integer("left") != 0;
  const char adjoint = is_complex(p.dtype) ? 'C' : 'T';
  const int64_t order = left ? p.m : p.n;
  const int64_t columns = p.operand_size(0, -1);
  const int64_t k = p.operand_size(1, -1);
  if (k > std::min(order, columns)) {
    fail("a matrix of {} by {} cannot hold {} reflectors", order, columns, k);
  }
  if (left && p.n == 1 && !is_complex(p.dtype)) {
    const Stack a = p.input(0, {order, columns});
    const Stack factors = p.input(1, {k});
    const Stack x = p.updated(2, 0, {p.m, p.n});
    for (int64_t i = 0; i < p.count(); ++i)
      reflect({p.dtype, a[i], factors[i], order, k}, p.integer("transpose") != 0, x[i]);
    return;
  }
  // The routine writes to the reflectors while it works.
  p.run({left ? 'L' : 'R', p.integer("transpose") != 0 ? adjoint : 'N', p.m, p.n, k,
         p.copy_of(0, order, columns), lead(order), p.input(1, {k}), p.updated(2, 0, {p.m, p.n}),
         lead(p.m), Workspace(), p.no_status()});
}

void fill_with_identity(const Problem& p, Stack matrices, int64_t order) {
  if (order == 0) return;
  const auto set_one = [&](std::byte* element) {
    if (p.real() == DType::F32) {
      *reinterpret_cast<float*>(element) = 1;
    } else {
      *reinterpret_cast<double*>(element) = 1;
    }
  };
  for (int64_t index = 0; index < p.count(); ++index) {
    std::memset(matrices[index], 0, matrices.stride);
    for (int64_t i = 0; i < order; ++i) {
      set_one(matrices[index] + i * (order + 1) * byte_width(p.dtype));
    }
  }
}

/// What the two SVDs share.
struct Svd {
  explicit Svd(Problem& p)
      : mode(p.letter("mode", "ASN")),
        least(std::min(p.m, p.n)),
        vt_rows(mode == 'N' ? p.result_size(3, -2) : (mode == 'A' ? p.n : least)),
        a(p.updated(0, 0, {p.m, p.n})),
        s(p.output(1, {least}, p.real())),
        u(p.output(2, {p.m, mode == 'N' ? p.result_size(2, -1) : (mode == 'A' ? p.m : least)})),
        vt(p.output(3, {vt_rows, p.n})) {
    p.skip_unless_finite(a);
    if (least == 0 && mode == 'A') {  // LAPACK writes no vectors for an empty matrix.
      fill_with_identity(p, u, p.m);
      fill_with_identity(p, vt, p.n);
    }
  }

  char mode;
  int64_t least, vt_rows;
  Stack a, s, u, vt;
};

void gesdd(Problem& p) {
  const Svd svd(p);
  const int64_t k = svd.least;
  const int64_t reals =
      svd.mode == 'N' ? 7 * k : k * std::max(5 * k + 7, 2 * std::max(p.m, p.n) + 2 * k + 1);
  p.run({svd.mode, p.m, p.n, svd.a, lead(p.m), svd.s, svd.u, lead(p.m), svd.vt, lead(svd.vt_rows),
         Workspace(), p.real_workspace(reals), p.scratch(DType::I32, 8 * k), p.status()});
}

void gesvd(Problem& p) {
  const Svd svd(p);
  p.run({svd.mode, svd.mode, p.m, p.n, svd.a, lead(p.m), svd.s, svd.u, lead(p.m), svd.vt,
         lead(svd.vt_rows), Workspace(), p.real_workspace(5 * svd.least), p.status()});
}

void syevd(Problem& p) {
  const char triangle = p.letter("uplo", "LU");
  const char mode = p.letter("mode", "NV");
  if (const auto batch = p.small_batch(p.n, small::kLargestForJacobi); batch && mode == 'N') {
    small::eigenvalues(*batch, triangle == 'L', p.input(0, {p.n, p.n}), p.output(1, {p.n}),
                       p.status());
    return;
  }
  const Stack a = p.updated(0, 0, {p.n, p.n});
  p.skip_unless_finite(a, triangle);
  const int64_t reals = 1 + 5 * p.n + 2 * p.n * p.n;
  const int64_t integers = 3 + 5 * p.n;
  p.run({mode, triangle, p.n, a, lead(p.n), p.output(1, {p.n}, p.real()), Workspace(),
         p.real_workspace(reals), p.if_complex(reals), p.scratch(DType::I32, integers), integers,
         p.status()});
}

/// A real routine stores a conjugate pair of vectors as a real part and then an imaginary one.
template <class T>
void unpack_eigenvectors(int64_t n, const std::byte* imaginary_values, const std::byte* packed,
                         std::byte* unpacked) {
  const auto* imaginary = reinterpret_cast<const T*>(imaginary_values);
  for (int64_t column = 0; column < n; ++column) {
    const T* from = reinterpret_cast<const T*>(packed) + column * n;
    auto* to = reinterpret_cast<std::complex<T>*>(unpacked) + column * n;
    if (imaginary[column] == 0 || std::isnan(imaginary[column]) || column + 1 == n) {
      std::copy_n(from, n, to);
      continue;
    }
    for (int64_t row = 0; row < n; ++row) {
      to[row] = {from[row], from[n + row]};
      to[n + row] = std::conj(to[row]);
    }
    ++column;
  }
}

void geev(Problem& p) {
  const int64_t n = p.n;
  const std::array jobs = {p.letter("compute_left", "NV"), p.letter("compute_right", "NV")};
  const Stack a = p.copy_of(0, n, n);
  p.skip_unless_finite(a);
  if (is_complex(p.dtype)) {
    p.run({jobs[0], jobs[1], n, a, lead(n), p.output(0, {n}), p.output(1, {n, n}), lead(n),
           p.output(2, {n, n}), lead(n), Workspace(), p.real_workspace(2 * n), p.status()});
    return;
  }
  const bool is_f32 = p.dtype == DType::F32;
  const Stack imaginary = p.output(1, {n});
  const Stack info = p.status();
  const std::array packed = {p.temporary(p.dtype, jobs[0] == 'V' ? n * n : 0),
                             p.temporary(p.dtype, jobs[1] == 'V' ? n * n : 0)};
  p.run({jobs[0], jobs[1], n, a, lead(n), p.output(0, {n}), imaginary, packed[0], lead(n),
         packed[1], lead(n), Workspace(), info});
  const auto unpack = is_f32 ? unpack_eigenvectors<float> : unpack_eigenvectors<double>;
  for (const size_t side : {0, 1}) {
    const Stack vectors = p.output(2 + side, {n, n}, is_f32 ? DType::C64 : DType::C128);
    for (int64_t i = 0; jobs[side] == 'V' && i < p.count(); ++i) {
      if (succeeded(info[i])) unpack(n, imaginary[i], packed[side][i], vectors[i]);
    }
  }
}

void gees(Problem& p) {
  const bool is_real = !is_complex(p.dtype);
  const Stack a = p.updated(0, 0, {p.n, p.n});
  p.skip_unless_finite(a);
  const Stack only_to_sort;
  p.run({p.letter("mode", "NV"), p.letter("sort", "N"), only_to_sort, p.n, a, lead(p.n),
         p.output(is_real ? 4 : 3, {}, DType::I32), p.output(2, {p.n}),
         is_real ? p.output(3, {p.n}) : Argument(), p.output(1, {p.n, p.n}), lead(p.n), Workspace(),
         p.real_workspace(p.n), only_to_sort, p.status()});
}

void gehrd(Problem& p) {
  const int64_t low = p.integer("low");
  // An attribute cannot hold a symbolic size, so Pliant's own lowering omits the last row.
  const int64_t high = p.has("high") ? p.integer("high") : p.n;
  if (low < 1 || low > lead(p.n) || high < std::min(low, p.n) || high > p.n) {
    fail("rows {} to {} are not within a matrix of {} rows", low, high, p.n);
  }
  p.run({p.n, low, high, p.updated(0, 0, {p.n, p.n}), lead(p.n), p.output(1, {one_less(p.n)}),
         Workspace(), p.status()});
}

void sytrd(Problem& p) {
  p.run({p.letter("uplo", "LU"), p.n, p.updated(0, 0, {p.n, p.n}), lead(p.n),
         p.output(1, {p.n}, p.real()), p.output(2, {one_less(p.n)}, p.real()),
         p.output(3, {one_less(p.n)}), Workspace(), p.status()});
}

void gtsv(Problem& p) {
  Stack below = p.updated(0, 0, {p.m});
  // JAX pads that diagonal at its start.
  if (p.m > 0 && p.count() > 0) below.data += byte_width(p.dtype);
  p.run({p.m, p.n, below, p.updated(1, 1, {p.m}), p.updated(2, 2, {p.m}),
         p.updated(3, 3, {p.m, p.n}), lead(p.m), p.status()});
}

struct Solver {
  std::string_view real_name, complex_name;
  void (*solve)(Problem&) = nullptr;
  size_t operands = 1;
  size_t results = 1;
  size_t leader = 0;  ///< see Problem
  /// A real routine gives the two parts of its eigenvalues as two results.
  bool splits_eigenvalues = false;
};

constexpr auto kSolvers = std::to_array<Solver>({
    {"gees", "gees", gees, 1, 5, 0, true},
    {"geev", "geev", geev, 1, 4, 0, true},
    {"gehrd", "gehrd", gehrd, 1, 3},
    {"geqp3", "geqp3", geqp3, 2, 3},
    {"geqrf", "geqrf", geqrf, 1, 2},
    {"gesdd", "gesdd", gesdd, 1, 5},
    {"gesvd", "gesvd", gesvd, 1, 5},
    {"getrf", "getrf", getrf, 1, 3},
    {"gtsv", "gtsv", gtsv, 4, 5, 3},
    {"orgqr", "ungqr", orgqr, 2, 1},
    {"ormqr", "unmqr", ormqr, 3, 1, 2},
    {"potrf", "potrf", potrf, 1, 2},
    {"syevd", "heevd", syevd, 1, 3},
    {"sytrd", "hetrd", sytrd, 1, 5},
    {"trsm", "trsm", trsm, 2, 1, 1},
});
constexpr Solver kCholesky = {"potrf", "potrf", cholesky};

/// A solver for one element type.
struct Choice {
  const Solver* solver = nullptr;
  DType dtype = DType::F32;

  std::string routine() const {
    const char real_letter = dtype == DType::F32 ? 's' : 'd';
    const char complex_letter = dtype == DType::C64 ? 'c' : 'z';
    return is_complex(dtype) ? complex_letter + std::string(solver->complex_name)
                             : real_letter + std::string(solver->real_name);
  }
};

constexpr std::array kDTypes = {DType::F32, DType::F64, DType::C64, DType::C128};

std::optional<Choice> lapack_target(std::string_view target) {
  for (const Solver& solver : kSolvers) {
    for (const DType dtype : kDTypes) {
      const Choice choice{&solver, dtype};
      if (target == "lapack_" + choice.routine() + "_ffi") return choice;
    }
  }
  return std::nullopt;
}

Choice choose(const program::CustomCall& call) {
  if (const std::optional<Choice> choice = lapack_target(call.target)) return *choice;
  if (call.operands.empty() || std::ranges::count(kDTypes, call.operands[0].dtype) == 0) {
    fail("it takes an array of f32, f64, c64 or c128");
  }
  return {&kCholesky, call.operands[0].dtype};
}

}  // namespace

bool is_linear_algebra(std::string_view target) {
  return target == kCholeskyTarget || (target.starts_with("lapack_") && lapack_target(target));
}

runtime::Handler make_linear_algebra_handler(const program::CustomCall& call,
                                             Routine (*find_routine)(std::string_view name)) {
  const Choice choice = choose(call);
  const Solver& solver = *choice.solver;
  const size_t result_count =
      solver.results + (solver.splits_eigenvalues && !is_complex(choice.dtype) ? 1 : 0);
  if (call.operands.size() != solver.operands || call.results.size() != result_count) {
    fail("it takes {} operands and gives {} results, not {} and {}", solver.operands, result_count,
         call.operands.size(), call.results.size());
  }
  return [choice, routine = find_routine(choice.routine()), config = decode_config(call.config)](
             Tensors operands, Tensors results, runtime::MemorySource& /*memory*/) {
    Problem problem(routine, choice.dtype, config, operands, results,
                    operands[choice.solver->leader]);
    choice.solver->solve(problem);
  };
}

}  // namespace pliant::library
