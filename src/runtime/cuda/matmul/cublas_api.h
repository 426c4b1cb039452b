#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// The part of cuBLASLt's interface that Pliant uses, which is the same in CUDA 12 and 13. It is
/// declared here and found with `dlopen`, so that Pliant neither needs the library nor its headers.
namespace pliant::runtime::cuda::cublas {

enum class Status : int { Success = 0, InvalidValue = 7, NotSupported = 15 };
enum class DataType : int { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };
enum class ComputeType : int { F32 = 68, F64 = 70, Tf32 = 77 };

/// An i32 and an i64.
enum class LayoutAttribute : int { BatchCount = 5, BatchStride = 6 };
/// Each is an i32, which is 1 to transpose.
enum class OperationAttribute : int { TransposeA = 3, TransposeB = 4 };
/// The first is a u64, and the others are u32.
enum class PreferenceAttribute : int {
  MostWorkspaceBytes = 1,
  ReductionSchemes = 3,
  AlignmentOfA = 5,
  AlignmentOfB = 6,
  AlignmentOfC = 7,
  AlignmentOfD = 8,
};
/// The reduction scheme that keeps the parts of a split K in the type of the sums, and adds them in
/// a launch of its own.
inline constexpr uint32_t kReduceInComputeType = 2;
inline constexpr size_t kWorkspaceAlignment = 256;

struct Handle;
struct Layout;
struct Operation;
struct Preference;

using Algorithm = std::array<uint64_t, 8>;

struct Heuristic {
  Algorithm algorithm{};
  size_t workspace_bytes = 0;
  Status status = Status::Success;
  float waves = 0;
  std::array<int, 4> reserved{};
};

/// Pliant's name for each function, the library's, and the parameters.
#define PLIANT_CUBLAS_FUNCTIONS(F)                                                                 \
  F(create, cublasLtCreate, Handle**)                                                              \
  F(create_layout, cublasLtMatrixLayoutCreate, Layout**, DataType, uint64_t, uint64_t, int64_t)    \
  F(set_layout, cublasLtMatrixLayoutSetAttribute, Layout*, LayoutAttribute, const void*, size_t)   \
  F(destroy_layout, cublasLtMatrixLayoutDestroy, Layout*)                                          \
  F(create_operation, cublasLtMatmulDescCreate, Operation**, ComputeType, DataType)                \
  F(set_operation, cublasLtMatmulDescSetAttribute, Operation*, OperationAttribute, const void*,    \
    size_t)                                                                                        \
  F(destroy_operation, cublasLtMatmulDescDestroy, Operation*)                                      \
  F(create_preference, cublasLtMatmulPreferenceCreate, Preference**)                               \
  F(set_preference, cublasLtMatmulPreferenceSetAttribute, Preference*, PreferenceAttribute,        \
    const void*, size_t)                                                                           \
  F(destroy_preference, cublasLtMatmulPreferenceDestroy, Preference*)                              \
  F(choose, cublasLtMatmulAlgoGetHeuristic, Handle*, Operation*, Layout*, Layout*, Layout*,        \
    Layout*, Preference*, int, Heuristic*, int*)                                                   \
  F(multiply, cublasLtMatmul, Handle*, Operation*, const void*, const void*, Layout*, const void*, \
    Layout*, const void*, const void*, Layout*, void*, Layout*, const Algorithm*, void*, size_t,   \
    void*)

struct Library {
  Handle* handle = nullptr;
  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PLIANT_DECLARE(name, symbol, ...) Status (*name)(__VA_ARGS__) = nullptr;
  PLIANT_CUBLAS_FUNCTIONS(PLIANT_DECLARE)
#undef PLIANT_DECLARE
};

/// Null if the library is not installed, or does not start on this GPU. The first call looks for
/// it, with the GPU's context current, and the answer then stays, so that results do not change.
const Library* library();

}  // namespace pliant::runtime::cuda::cublas
