#include "runtime/cuda/matmul/cublas.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/cuda/matmul/cublas_api.h"

namespace pliant::runtime::cuda::matmul {
namespace {

using cublas::Library;
using cublas::Status;

/// Any kernel does a smaller product in about the time of its launch.
constexpr double kLeastMultiplications = 1 << 24;
/// The library may add all terms one after another. These limits keep the error within the bounds
/// of docs/numerics.md.
constexpr int64_t kMostFmaTerms = 512, kMostTensorCoreTerms = 32'768;
/// NVIDIA recommends this much for an H100.
constexpr uint64_t kMostWorkspaceBytes = 32 << 20;
constexpr size_t kMostChoices = 4096;

/// A batch of matrices as they lie in memory, in column-major order.
struct Matrix {
  DType dtype = DType::F32;
  int64_t rows = 0, columns = 0, leading = 0, batch_stride = 0;
  bool is_transposed = false;
  /// At most that of every buffer, so the choice of a kernel does not depend on an address.
  uint32_t alignment = 0;

  auto operator<=>(const Matrix&) const = default;
};

/// In column-major order the library's result is the transpose of Pliant's C. So its first operand
/// is Pliant's B, and its second is A.
struct Problem {
  Matrix first, second, result;
  int32_t batch = 1;
  bool uses_tf32 = false;

  auto operator<=>(const Problem&) const = default;
};

/// One array as a matrix of `down` by `across`, unless no leading dimension describes it.
std::optional<Matrix> as_matrix(const Gemm& gemm, int64_t Offsets::* array, const void* data,
                                DType dtype, const Axis& down, const Axis& across) {
  const bool is_transposed = down.strides.*array != 1;
  const Axis& inner = is_transposed ? across : down;
  const Axis& outer = is_transposed ? down : across;
  Matrix matrix = {dtype,
                   inner.extent,
                   outer.extent,
                   outer.strides.*array,
                   gemm.batch.empty() ? 0 : gemm.batch[0].strides.*array,
                   is_transposed};
  if (inner.strides.*array != 1 || matrix.leading < matrix.rows || matrix.batch_stride < 0 ||
      std::max(matrix.leading, matrix.columns) > INT32_MAX) {
    return std::nullopt;
  }
  const uint64_t bits = reinterpret_cast<uintptr_t>(data) | kChunkBytes |
                        (matrix.leading | matrix.batch_stride) * byte_width(dtype);
  matrix.alignment = 1U << std::countr_zero(bits);
  return matrix;
}

std::optional<Problem> as_problem(const Gemm& gemm, bool uses_tf32) {
  const int64_t terms = Gemm::count(gemm.k);
  const bool uses_tensor_cores = uses_tf32 || is_half(gemm.operand_dtype);
  if (!gemm.is_plain() || gemm.batch.size() > 1 || Gemm::count(gemm.batch) > INT32_MAX ||
      gemm.multiplications() < kLeastMultiplications ||
      std::min(Gemm::count(gemm.rows), Gemm::count(gemm.columns)) <= FewRows::kMostRows ||
      terms == 1 || terms > (uses_tensor_cores ? kMostTensorCoreTerms : kMostFmaTerms)) {
    return std::nullopt;
  }
  const Axis &rows = gemm.rows[0], &columns = gemm.columns[0], &k = gemm.k[0];
  const auto first = as_matrix(gemm, &Offsets::b, gemm.b, gemm.operand_dtype, columns, k);
  const auto second = as_matrix(gemm, &Offsets::a, gemm.a, gemm.operand_dtype, k, rows);
  const auto result = as_matrix(gemm, &Offsets::c, gemm.c, gemm.result_dtype, columns, rows);
  if (!first || !second || !result || result->is_transposed) return std::nullopt;
  return Problem{*first, *second, *result, static_cast<int32_t>(Gemm::count(gemm.batch)),
                 uses_tf32};
}

cublas::DataType data_type(DType dtype) {
  using enum cublas::DataType;
  return dtype == DType::F16 ? F16 : dtype == DType::BF16 ? BF16 : dtype == DType::F32 ? F32 : F64;
}

/// One of the library's descriptors. It becomes null once the library refuses anything about it.
template <class Object, class Attribute>
class Descriptor {
 public:
  using Destroy = Status (*)(Object*);
  using Set = Status (*)(Object*, Attribute, const void*, size_t);

  template <class Create, class... Arguments>
  Descriptor(Destroy destroy, Set set, Create create, Arguments... arguments)
      : object_(nullptr, destroy), set_(set) {
    Object* object = nullptr;
    if (create(&object, arguments...) == Status::Success) object_.reset(object);
  }

  template <class Value>
  void set(Attribute attribute, Value value) {
    if (object_ && set_(get(), attribute, &value, sizeof value) != Status::Success) object_.reset();
  }
  Object* get() const { return object_.get(); }

 private:
  std::unique_ptr<Object, Destroy> object_;
  Set set_;
};

/// A problem in the library's own form.
class Product {
 public:
  Product(const Library& library, const Problem& problem)
      : library_(library),
        problem_(problem),
        operation_(describe_operation()),
        first_(describe(problem.first)),
        second_(describe(problem.second)),
        result_(describe(problem.result)) {}

  bool is_described() const {
    return operation_.get() != nullptr && first_.get() != nullptr && second_.get() != nullptr &&
           result_.get() != nullptr;
  }

  std::optional<cublas::Heuristic> choose() const {
    using enum cublas::PreferenceAttribute;
    Descriptor preference(library_.destroy_preference, library_.set_preference,
                          library_.create_preference);
    preference.set(MostWorkspaceBytes, kMostWorkspaceBytes);
    preference.set(ReductionSchemes, cublas::kReduceInComputeType);
    preference.set(AlignmentOfA, problem_.first.alignment);
    preference.set(AlignmentOfB, problem_.second.alignment);
    preference.set(AlignmentOfC, problem_.result.alignment);
    preference.set(AlignmentOfD, problem_.result.alignment);
    if (preference.get() == nullptr) return std::nullopt;
    cublas::Heuristic best;
    int found = 0;
    const Status status =
        library_.choose(library_.handle, operation_.get(), first_.get(), second_.get(),
                        result_.get(), result_.get(), preference.get(), 1, &best, &found);
    if (status != Status::Success || found == 0 || best.status != Status::Success)
      return std::nullopt;
    return best;
  }

  bool multiply(const Gemm& gemm, const cublas::Heuristic& choice, Queue& queue) const {
    size_t room =
        choice.workspace_bytes == 0 ? 0 : choice.workspace_bytes + cublas::kWorkspaceAlignment;
    const std::shared_ptr<std::byte> memory =
        room == 0 ? nullptr : queue.temporary(static_cast<int64_t>(room));
    void* workspace = memory.get();
    std::align(cublas::kWorkspaceAlignment, choice.workspace_bytes, workspace, room);
    const auto run = [&](auto one, decltype(one) zero) {
      return library_.multiply(library_.handle, operation_.get(), &one, gemm.b, first_.get(),
                               gemm.a, second_.get(), &zero, gemm.c, result_.get(), gemm.c,
                               result_.get(), &choice.algorithm, workspace, choice.workspace_bytes,
                               queue.stream());
    };
    return (is_double() ? run(1.0, 0) : run(1.0F, 0)) == Status::Success;
  }

 private:
  using Operation = Descriptor<cublas::Operation, cublas::OperationAttribute>;
  using Layout = Descriptor<cublas::Layout, cublas::LayoutAttribute>;

  bool is_double() const { return problem_.result.dtype == DType::F64; }

  Operation describe_operation() const {
    using enum cublas::ComputeType;
    Operation operation(library_.destroy_operation, library_.set_operation,
                        library_.create_operation,
                        is_double()          ? F64
                        : problem_.uses_tf32 ? Tf32
                                             : F32,
                        data_type(is_double() ? DType::F64 : DType::F32));
    operation.set(cublas::OperationAttribute::TransposeA, int32_t{problem_.first.is_transposed});
    operation.set(cublas::OperationAttribute::TransposeB, int32_t{problem_.second.is_transposed});
    return operation;
  }

  Layout describe(const Matrix& matrix) const {
    Layout layout(library_.destroy_layout, library_.set_layout, library_.create_layout,
                  data_type(matrix.dtype), matrix.rows, matrix.columns, matrix.leading);
    layout.set(cublas::LayoutAttribute::BatchCount, problem_.batch);
    layout.set(cublas::LayoutAttribute::BatchStride, matrix.batch_stride);
    return layout;
  }

  const Library& library_;
  const Problem& problem_;
  Operation operation_;
  Layout first_, second_, result_;
};

/// The library's answer for the problem, which is nothing if it has no kernel for it.
std::optional<cublas::Heuristic> cached_choice(const Problem& problem, const Product& product) {
  struct Cache {
    std::mutex mutex;
    std::map<Problem, std::optional<cublas::Heuristic>> choices;
  };
  // It is never destroyed, since another thread may still run while the process exits.
  static auto* const cache = new Cache();
  const std::scoped_lock lock(cache->mutex);
  if (const auto known = cache->choices.find(problem); known != cache->choices.end())
    return known->second;
  if (cache->choices.size() == kMostChoices) cache->choices.clear();
  return cache->choices[problem] = product.choose();
}

}  // namespace

bool try_cublas(const Gemm& gemm, bool uses_tf32, Queue& queue) {
  const std::optional<Problem> problem = as_problem(gemm, uses_tf32);
  const Library* library = problem ? cublas::library() : nullptr;
  if (library == nullptr) return false;
  const Product product(*library, *problem);
  if (!product.is_described()) return false;
  const std::optional<cublas::Heuristic> choice = cached_choice(*problem, product);
  return choice && product.multiply(gemm, *choice, queue);
}

}  // namespace pliant::runtime::cuda::matmul
