// The matmul kernel for few rows, as when a model decodes one token. The build compiles it once for
// each ELEMENT.
//
// Each element of B is used only a few times, so the kernel's speed is that of reading B. Threads
// read it straight into registers, and share K as well as the columns, so that many loads are in
// flight. A passes through shared memory. The rows, the columns and K must each be one axis.

#include "compiler/cuda/prebuilt/matmul/positions.cuh"

extern __shared__ __attribute__((aligned(16))) char shared_memory[];

namespace pliant::runtime::cuda::matmul {
namespace {

using T = ELEMENT;
using Sum = SumOf<T>;
/// The terms of each row of A that are in shared memory at once.
constexpr int kHeldTerms = FewRows::kThreadsAlongK * FewRows::kColumns;

/// Four f64 would take two loads, each of which uses half of its sectors.
INLINE bool loads_vectors(const Call& call) {
  return kQuad * sizeof(T) <= kChunkBytes && call.b.is_aligned;
}

/// Written as C++, this load would be split up and merged with the one for unaligned elements.
INLINE Vector<T> load_quad(const T* from) {
  uint32_t words[sizeof(T)] = {};
  if constexpr (sizeof(T) == 2) {
    asm volatile("ld.global.v2.b32 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "l"(global_address(from)));
  } else {
    asm volatile("ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(global_address(from)));
  }
  return __builtin_bit_cast(Vector<T>, words);
}

/// A thread's four positions along one axis of B. They are neighbours, unless it must load them one
/// by one along that axis. Then they are spread out, so that neighbouring threads load neighbours.
struct Quad {
  int first, apart;
  int end;  ///< of the axis
  int64_t stride;

  INLINE int operator[](int i) const { return first + i * apart; }
  /// A position beyond the end reads the first element instead, so that no load needs a branch.
  INLINE int64_t offset(int i) const { return ((*this)[i] < end ? (*this)[i] : 0) * stride; }
};

/// Copies A's terms from `first` on to shared memory, with zeros up to the end of the last step.
/// Each thread's terms become neighbours there.
INLINE void hold_terms(const Call& call, const Share& share, int first, bool is_spread, Sum* held) {
  const int64_t row_stride = call.axes[call.rows.first].strides.a;
  const int64_t stride = call.axes[call.k.first].strides.a;
  const T* a = in_global<const T>(call.a.data) + share.matrix.a + (share.term + first) * stride;
  const int terms = least<int64_t>(kHeldTerms, share.terms - first);
#pragma unroll 1
  for (uint32_t term = threadIdx.x; term < kHeldTerms; term += FewRows::kThreads) {
    const int in_step = term % FewRows::kStepTerms, step = term - in_step;
    if (step >= terms) break;
    const int place = is_spread ? step + in_step % FewRows::kThreadsAlongK * kQuad +
                                      in_step / FewRows::kThreadsAlongK
                                : term;
    T elements[FewRows::kMostRows] = {};
#pragma unroll
    for (int row = 0; row < FewRows::kMostRows; ++row) {
      if (row < call.rows.count && int(term) < terms)
        elements[row] = a[row * row_stride + term * stride];
    }
#pragma unroll
    for (int row = 0; row < FewRows::kMostRows; ++row) {
      if (row < call.rows.count) held[row * kHeldTerms + place] = widened(elements[row]);
    }
  }
}

/// Gives B's elements by term and by column, with zeros beyond the last term.
INLINE void load(const Call& call, const T* b, const Quad& terms, const Quad& columns,
                 Sum (&elements)[kQuad][kQuad]) {
  const Quad outer = call.b.is_along_k ? columns : terms,
             inner = call.b.is_along_k ? terms : columns;
  Vector<T> lines[kQuad];
  if (loads_vectors(call)) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) lines[i] = load_quad(b + outer.offset(i) + inner.offset(0));
  } else {
#pragma unroll
    for (int i = 0; i < kQuad * kQuad; ++i)
      lines[i / kQuad][i % kQuad] = b[outer.offset(i / kQuad) + inner.offset(i % kQuad)];
  }
#pragma unroll
  for (int i = 0; i < kQuad * kQuad; ++i) {
    const int term = i / kQuad, column = i % kQuad;
    const Sum element =
        call.b.is_along_k ? widened(lines[column][term]) : widened(lines[term][column]);
    elements[term][column] = terms[term] < terms.end ? element : 0;
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(FewRows::kThreads,
                                        sizeof(T) < 8 ? 2 : 1) void multiply(const Call call) {
  Sum* shared = reinterpret_cast<Sum*>(shared_memory);
  const Share share(call, FewRows::kMostRows, FewRows::kColumns);
  const int rows = call.rows.count;
  const Offsets &term_strides = call.axes[call.k.first].strides,
                &column_strides = call.axes[call.columns.first].strides;
  const T* b = in_global<const T>(call.b.data) + share.matrix.b + share.term * term_strides.b +
               share.column * column_strides.b;

  const uint32_t thread = threadIdx.x;
  const bool is_along_k = call.b.is_along_k;
  const int along =
      is_along_k ? thread % FewRows::kThreadsAlongK : thread / FewRows::kThreadsAcross;
  const int across =
      is_along_k ? thread / FewRows::kThreadsAlongK : thread % FewRows::kThreadsAcross;
  const bool spreads_terms = is_along_k && !loads_vectors(call),
             spreads_columns = !is_along_k && !loads_vectors(call);
  Quad terms = {spreads_terms ? along : along * kQuad, spreads_terms ? FewRows::kThreadsAlongK : 1,
                share.terms, term_strides.b};
  const Quad columns = {
      spreads_columns ? across : across * kQuad, spreads_columns ? FewRows::kThreadsAcross : 1,
      int(least<int64_t>(FewRows::kColumns, call.columns.count - share.column)), column_strides.b};

  Sum sums[FewRows::kMostRows][kQuad] = {};
#pragma unroll 1
  for (int first = 0; first < share.terms;
       first += FewRows::kStepTerms, terms.first += FewRows::kStepTerms) {
    const int in_held = uint32_t(first) % kHeldTerms;
    if (in_held == 0) {
      __syncthreads();
      hold_terms(call, share, first, spreads_terms, shared);
      __syncthreads();
    }
    if (terms.first >= terms.end || columns.first >= columns.end) continue;
    Sum elements[kQuad][kQuad];
    load(call, b, terms, columns, elements);
#pragma unroll
    for (int row = 0; row < FewRows::kMostRows; ++row) {
      if (row >= rows) break;
      Vector<Sum> factors = Vector<Sum>::load(shared + row * kHeldTerms + in_held + along * kQuad);
#pragma unroll
      for (int i = 0; i < kQuad * kQuad; ++i) {
        Sum& sum = sums[row][i % kQuad];
        sum = multiply_add(factors[i / kQuad], elements[i / kQuad][i % kQuad], sum);
      }
    }
  }

  // The threads along K leave their sums in shared memory, where one thread adds those of a result.
  __syncthreads();
  const int pitch = FewRows::pitch(rows);
#pragma unroll
  for (int i = 0; i < FewRows::kMostRows * kQuad; ++i) {
    const int row = i / kQuad;
    if (row < rows)
      shared[along * pitch + row * FewRows::kColumns + columns[i % kQuad]] = sums[row][i % kQuad];
  }
  __syncthreads();
  static_assert(FewRows::kThreads == FewRows::kMostRows * FewRows::kColumns);
  const int row = thread / FewRows::kColumns, column = thread % FewRows::kColumns;
  if (row >= rows || column >= columns.end) return;
  Sum total = 0;
#pragma unroll
  for (int i = 0; i < FewRows::kThreadsAlongK; ++i) total += shared[i * pitch + thread];
  const int64_t offset = share.matrix.c + row * call.axes[call.rows.first].strides.c +
                         (share.column + column) * column_strides.c;
  store<T>(call, offset, Vector<Sum, 1>{total});
}

}  // namespace pliant::runtime::cuda::matmul
