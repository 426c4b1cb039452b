// The matmul kernel for few rows, as when a model decodes one token. The build compiles it once for
// each ELEMENT.
//
// Each element of B is used only a few times, so the kernel's speed is that of reading B. Threads
// read it straight into registers, and share K as well as the columns, so that many loads are in
// flight. The rows, the columns and K must each be one axis.

#include "compiler/cuda/prebuilt/matmul/positions.cuh"

extern __shared__ __attribute__((aligned(16))) char shared_memory[];

namespace pliant::runtime::cuda::matmul {
namespace {

using T = ELEMENT;
using Sum = SumOf<T>;

/// A thread's four positions along one axis. They are neighbours if it can load them as a vector.
/// Otherwise they are spread out, so that the loads of neighbouring threads are neighbours.
struct Quad {
  INLINE Quad(int thread, int threads, bool is_vector)
      : first(is_vector ? thread * kQuad : thread), apart(is_vector ? 1 : threads) {}

  INLINE int operator[](int i) const { return first + i * apart; }

  int first, apart;
};

/// The elements of a line at these positions, with zeros from `end` on.
INLINE Vector<T> load(const T* line, int64_t stride, Quad quad, int end, bool is_vector) {
  Vector<T> elements = {};
  if (is_vector) {
    if (quad.first < end) elements = *reinterpret_cast<const Vector<T>*>(line + quad.first);
    return elements;
  }
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    if (quad[i] < end) elements[i] = line[quad[i] * stride];
  }
  return elements;
}

/// Leaves each thread's sums in shared memory.
template <bool kIsAlongK>
INLINE void sum_own_terms(const Call& call, const Share& share, int columns_left, Sum* shared) {
  const int thread = threadIdx.x;
  const int along = kIsAlongK ? thread % FewRows::kThreadsAlongK : thread / FewRows::kThreadsAcross;
  const int across =
      kIsAlongK ? thread / FewRows::kThreadsAlongK : thread % FewRows::kThreadsAcross;
  const bool is_a_vector = call.a.is_aligned && call.a.is_along_k;
  const bool is_b_vector = call.b.is_aligned && (is_a_vector || !kIsAlongK);
  const bool are_terms_neighbours = is_a_vector && (is_b_vector || !kIsAlongK);
  const Quad columns(across, FewRows::kThreadsAcross, is_b_vector);
  Quad terms(along, FewRows::kThreadsAlongK, are_terms_neighbours);

  const Offsets& k = call.axes[call.k.first].strides;
  const int64_t row_stride = call.axes[call.rows.first].strides.a;
  const int64_t column_stride = call.axes[call.columns.first].strides.b;
  const T* a = in_global<const T>(call.a.data) + share.matrix.a + share.term * k.a;
  const T* b = in_global<const T>(call.b.data) + share.matrix.b + share.term * k.b +
               share.column * column_stride;
  const int rows = call.rows.count;

  Sum sums[FewRows::kMostRows][kQuad] = {};
#pragma unroll 1
  for (; terms.first < share.terms; terms.first += FewRows::kStepTerms) {
    Vector<T> lines[kQuad];
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      lines[i] = kIsAlongK ? load(b + columns[i] * column_stride, k.b, terms,
                                  columns[i] < columns_left ? share.terms : 0, is_b_vector)
                           : load(b + terms[i] * k.b, column_stride, columns,
                                  terms[i] < share.terms ? columns_left : 0, is_b_vector);
    }
#pragma unroll
    for (int row = 0; row < FewRows::kMostRows; ++row) {
      if (row >= rows) break;
      Vector<T> factors = load(a + row * row_stride, k.a, terms, share.terms, are_terms_neighbours);
#pragma unroll
      for (int i = 0; i < kQuad * kQuad; ++i) {
        const int term = i / kQuad, column = i % kQuad;
        const T element = kIsAlongK ? lines[column][term] : lines[term][column];
        sums[row][column] =
            multiply_add(widened(factors[term]), widened(element), sums[row][column]);
      }
    }
  }

#pragma unroll
  for (int row = 0; row < FewRows::kMostRows; ++row) {
    if (row >= rows) break;
#pragma unroll
    for (int i = 0; i < kQuad; ++i)
      shared[along * FewRows::pitch(rows) + row * FewRows::kColumns + columns[i]] = sums[row][i];
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(FewRows::kThreads) void multiply(const Call call) {
  Sum* shared = reinterpret_cast<Sum*>(shared_memory);
  const Share share(call, FewRows::kMostRows, FewRows::kColumns);
  const int columns = least(FewRows::kColumns, call.columns.count - share.column);
  call.b.is_along_k ? sum_own_terms<true>(call, share, columns, shared)
                    : sum_own_terms<false>(call, share, columns, shared);
  __syncthreads();

  static_assert(FewRows::kThreads == FewRows::kMostRows * FewRows::kColumns);
  const int row = threadIdx.x / FewRows::kColumns, column = threadIdx.x % FewRows::kColumns;
  if (row >= call.rows.count || column >= columns) return;
  Sum total = 0;
#pragma unroll
  for (int i = 0; i < FewRows::kThreadsAlongK; ++i)
    total += shared[i * FewRows::pitch(call.rows.count) + threadIdx.x];
  const int64_t offset = share.matrix.c + row * call.axes[call.rows.first].strides.c +
                         (share.column + column) * call.axes[call.columns.first].strides.c;
  store<T>(call, offset, Vector<Sum, 1>{total});
}

}  // namespace pliant::runtime::cuda::matmul
