#include "tests/cuda/cublas/double.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <vector>

#include "runtime/cuda/matmul/cublas_api.h"

namespace pliant::runtime::cuda::cublas {

struct Handle {};

struct Layout {
  DataType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Operation {
  ComputeType compute;
  DataType scale;
  std::array<int32_t, 2> transposes{};
};

struct Preference {
  uint64_t most_workspace = 0;
  uint32_t reduction_schemes = 7;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

namespace {

using Refusal = CublasDouble::Refusal;
constexpr size_t kWorkspaceBytes = 1000;

CublasDouble& state() { return *cublas_double(); }

Status broken(const char* rule) {
  state().fault = rule;
  return Status::InvalidValue;
}

template <class Object>
Status create(Object** to, const Object& object) {
  *to = new Object(object);
  ++state().live_descriptors;
  return Status::Success;
}

template <class Object>
Status destroy(Object* object) {
  delete object;
  --state().live_descriptors;
  return Status::Success;
}

template <class Value>
Status set(Value& to, const void* from, size_t bytes) {
  if (state().refusal == Refusal::Descriptor) return Status::NotSupported;
  if (bytes != sizeof to) return broken("an attribute has the wrong size");
  std::memcpy(&to, from, bytes);
  return Status::Success;
}

/// Calls a function of the driver that the process has loaded.
template <class... Arguments>
void drive(const char* name, Arguments... arguments) {
  void* const function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  if (reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) state().fault = name;
}

/// A copy on the host of all the memory that a layout covers.
class Matrices {
 public:
  Matrices(const Layout& layout, const void* address, bool is_transposed, void* stream)
      : layout_(layout),
        is_transposed_(is_transposed),
        width_(layout.type == DataType::F64   ? 8
               : layout.type == DataType::F32 ? 4
                                              : 2),
        bytes_(width_ * ((layout.batch - 1) * layout.batch_stride +
                         (layout.columns - 1) * layout.leading + layout.rows)) {
    drive("cuMemcpyDtoHAsync_v2", bytes_.data(), address, bytes_.size(), stream);
    drive("cuStreamSynchronize", stream);
  }

  int64_t rows() const { return is_transposed_ ? layout_.columns : layout_.rows; }
  int64_t columns() const { return is_transposed_ ? layout_.rows : layout_.columns; }

  /// One matrix, dense and in column-major order.
  std::vector<double> read(int64_t matrix) {
    std::vector<double> values;
    for (int64_t j = 0; j < columns(); ++j) {
      for (int64_t i = 0; i < rows(); ++i) values.push_back(decode(at(matrix, i, j)));
    }
    return values;
  }

  void write(int64_t matrix, int64_t i, int64_t j, double value) {
    const auto single = std::bit_cast<uint32_t>(static_cast<float>(value));
    uint64_t bits = layout_.type == DataType::F64 ? std::bit_cast<uint64_t>(value) : single;
    if (layout_.type == DataType::BF16) bits = (single + 0x7fff + (single >> 16 & 1)) >> 16;
    if (layout_.type == DataType::F16) bits = std::bit_cast<uint16_t>(static_cast<_Float16>(value));
    std::memcpy(at(matrix, i, j), &bits, width_);
  }

  void upload(void* address, void* stream) const {
    drive("cuMemcpyHtoDAsync_v2", address, bytes_.data(), bytes_.size(), stream);
    drive("cuStreamSynchronize", stream);
  }

 private:
  std::byte* at(int64_t matrix, int64_t i, int64_t j) {
    if (is_transposed_) std::swap(i, j);
    return &bytes_[width_ * (matrix * layout_.batch_stride + j * layout_.leading + i)];
  }

  double decode(const std::byte* element) const {
    uint64_t bits = 0;
    std::memcpy(&bits, element, width_);
    if (layout_.type == DataType::F64) return std::bit_cast<double>(bits);
    if (layout_.type == DataType::F16) return std::bit_cast<_Float16>(static_cast<uint16_t>(bits));
    return std::bit_cast<float>(
        static_cast<uint32_t>(layout_.type == DataType::BF16 ? bits << 16 : bits));
  }

  Layout layout_;
  bool is_transposed_;
  int64_t width_;
  std::vector<std::byte> bytes_;
};

bool has_supported_types(const Operation& operation, const Layout& a, const Layout& b,
                         const Layout& d) {
  if (a.type != b.type) return false;
  if (a.type == DataType::F64)
    return operation.compute == ComputeType::F64 && operation.scale == a.type && d.type == a.type;
  return operation.scale == DataType::F32 && (d.type == a.type || d.type == DataType::F32) &&
         (operation.compute == ComputeType::F32 ||
          (operation.compute == ComputeType::Tf32 && a.type == DataType::F32));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): These have the library's names.
extern "C" {

Status cublasLtCreate(Handle** handle) {
  static Handle only;
  *handle = &only;
  return Status::Success;
}

Status cublasLtMatrixLayoutCreate(Layout** layout, DataType type, uint64_t rows, uint64_t columns,
                                  int64_t leading) {
  if (leading < static_cast<int64_t>(rows)) return broken("the columns of a matrix overlap");
  return create(layout, {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}
Status cublasLtMatrixLayoutSetAttribute(Layout* layout, LayoutAttribute attribute,
                                        const void* value, size_t bytes) {
  return attribute == LayoutAttribute::BatchCount ? set(layout->batch, value, bytes)
                                                  : set(layout->batch_stride, value, bytes);
}
Status cublasLtMatrixLayoutDestroy(Layout* layout) { return destroy(layout); }

Status cublasLtMatmulDescCreate(Operation** operation, ComputeType compute, DataType scale) {
  return create(operation, {compute, scale});
}
Status cublasLtMatmulDescSetAttribute(Operation* operation, OperationAttribute attribute,
                                      const void* value, size_t bytes) {
  return set(operation->transposes[attribute == OperationAttribute::TransposeA ? 0 : 1], value,
             bytes);
}
Status cublasLtMatmulDescDestroy(Operation* operation) { return destroy(operation); }

Status cublasLtMatmulPreferenceCreate(Preference** preference) { return create(preference, {}); }
Status cublasLtMatmulPreferenceSetAttribute(Preference* preference, PreferenceAttribute attribute,
                                            const void* value, size_t bytes) {
  using enum PreferenceAttribute;
  if (attribute == MostWorkspaceBytes) return set(preference->most_workspace, value, bytes);
  if (attribute == ReductionSchemes) return set(preference->reduction_schemes, value, bytes);
  return set(
      preference->alignments.at(static_cast<int>(attribute) - static_cast<int>(AlignmentOfA)),
      value, bytes);
}
Status cublasLtMatmulPreferenceDestroy(Preference* preference) { return destroy(preference); }

/// The algorithm relies on all the alignment that it was promised, and on a workspace.
Status cublasLtMatmulAlgoGetHeuristic(Handle* /*handle*/, Operation* operation, Layout* a,
                                      Layout* b, Layout* /*c*/, Layout* d, Preference* preference,
                                      int /*wanted*/, Heuristic* results, int* count) {
  ++state().heuristics;
  if (!has_supported_types(*operation, *a, *b, *d)) return broken("the types do not go together");
  if (preference->reduction_schemes != kReduceInComputeType)
    return broken("it may round the parts of a sum");
  if (state().refusal == Refusal::Heuristic) return Status::NotSupported;
  *count = state().refusal == Refusal::NoAlgorithm || preference->most_workspace < kWorkspaceBytes
               ? 0
               : 1;
  results[0] = {.workspace_bytes = kWorkspaceBytes};
  std::ranges::copy(preference->alignments, results[0].algorithm.begin());
  return Status::Success;
}

Status cublasLtMatmul(Handle* /*handle*/, Operation* operation, const void* alpha, const void* a,
                      Layout* a_layout, const void* b, Layout* b_layout, const void* beta,
                      const void* c, Layout* /*c_layout*/, void* d, Layout* d_layout,
                      const Algorithm* algorithm, void* workspace, size_t workspace_bytes,
                      void* stream) {
  ++state().matmuls;
  if (state().refusal == Refusal::Matmul) return Status::NotSupported;
  const std::array<const void*, 4> addresses = {a, b, c, d};
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (reinterpret_cast<uintptr_t>(addresses[i]) % (*algorithm)[i] != 0)
      return broken("a matrix is less aligned than was promised");
  }
  if (workspace_bytes < kWorkspaceBytes ||
      reinterpret_cast<uintptr_t>(workspace) % kWorkspaceAlignment != 0)
    return broken("the workspace is too small or misaligned");
  drive("cuMemsetD8Async", workspace, uint8_t{0}, workspace_bytes, stream);
  const auto scalar = [&](const void* value) {
    return operation->scale == DataType::F64 ? *static_cast<const double*>(value)
                                             : *static_cast<const float*>(value);
  };
  if (scalar(beta) != 0) return broken("it reads a result that was never written");

  Matrices left(*a_layout, a, operation->transposes[0] == 1, stream),
      right(*b_layout, b, operation->transposes[1] == 1, stream),
      result(*d_layout, d, false, stream);
  const int64_t m = result.rows(), n = result.columns(), k = left.columns();
  if (left.rows() != m || right.rows() != k || right.columns() != n ||
      a_layout->batch != d_layout->batch || b_layout->batch != d_layout->batch)
    return broken("the shapes do not fit");
  for (int64_t matrix = 0; matrix < d_layout->batch; ++matrix) {
    const std::vector<double> x = left.read(matrix), y = right.read(matrix);
    for (int64_t j = 0; j < n; ++j) {
      std::vector<double> sums(m);
      for (int64_t term = 0; term < k; ++term) {
        for (int64_t i = 0; i < m; ++i) sums[i] += x[term * m + i] * y[j * k + term];
      }
      for (int64_t i = 0; i < m; ++i) result.write(matrix, i, j, scalar(alpha) * sums[i]);
    }
  }
  result.upload(d, stream);
  state().used_tf32 = operation->compute == ComputeType::Tf32;
  return Status::Success;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PLIANT_CHECK(name, symbol, ...) \
  static_assert(std::is_same_v<decltype(symbol), Status(__VA_ARGS__)>);
PLIANT_CUBLAS_FUNCTIONS(PLIANT_CHECK)

}  // namespace pliant::runtime::cuda::cublas

CublasDouble* cublas_double() {
  static CublasDouble state;
  return &state;
}
