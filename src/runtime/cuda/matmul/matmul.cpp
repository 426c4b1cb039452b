#include "runtime/cuda/matmul/matmul.h"

#include <algorithm>

#include "runtime/cuda/matmul/cublas.h"
#include "runtime/cuda/matmul/plan.h"

namespace pliant::runtime::cuda {
namespace matmul {
namespace {

void multiply(const Matmul& matmul, const Plan& plan, Call call, Queue& queue) {
  constexpr int64_t kMostBlocks = INT32_MAX;
  const int64_t blocks = plan.tiles * plan.parts;
  for (; call.first_block < blocks; call.first_block += kMostBlocks) {
    const Grid grid = {
        .blocks = {static_cast<uint32_t>(std::min(kMostBlocks, blocks - call.first_block)), 1, 1},
        .threads = {static_cast<uint32_t>(plan.threads), 1, 1},
        .shared_bytes = static_cast<uint32_t>(plan.shared_bytes)};
    queue.launch({id_of(plan.module, matmul), "multiply"}, grid, call);
  }
}

void add_parts(const Matmul& matmul, const Gemm& gemm, const std::byte* parts, int64_t count,
               Queue& queue) {
  using enum PartsCall::Type;
  constexpr int64_t kPartsPerThread = 8;
  const DType dtype = gemm.result_dtype;
  const PartsCall call = {.parts = parts,
                          .result = gemm.c,
                          .count = count,
                          .elements = gemm.elements(),
                          .type = dtype == DType::F16    ? F16
                                  : dtype == DType::BF16 ? BF16
                                  : dtype == DType::F32  ? F32
                                                         : F64};
  const int64_t blocks = (call.elements + PartsCall::kResults - 1) / PartsCall::kResults;
  const int64_t threads = std::clamp<int64_t>(count / kPartsPerThread, 1, PartsCall::kMostThreads);
  queue.launch({id_of(Module::AddParts, matmul), "add_parts"},
               {.blocks = {static_cast<uint32_t>(blocks), 1, 1},
                .threads = {PartsCall::kResults, static_cast<uint32_t>(threads), 1}},
               call);
}

void run_own_kernels(const Matmul& matmul, Gemm& gemm, Queue& queue) {
  const Plan plan = matmul::plan(matmul, gemm);
  Call call = gemm.as_call(plan.width);
  if (plan.parts == 1) return multiply(matmul, plan, call, queue);

  const auto parts = queue.temporary(plan.parts * gemm.elements() * gemm.sum_bytes());
  call.c = parts.get();
  call.rounds = false;
  call.part_terms = plan.part_terms;
  call.part_stride = gemm.elements();
  multiply(matmul, plan, call, queue);
  add_parts(matmul, gemm, parts.get(), plan.parts, queue);
}

}  // namespace
}  // namespace matmul

void run(const Matmul& matmul, Queue& queue) {
  matmul::Gemm gemm(matmul, queue.frame());
  if (gemm.elements() == 0) return;
  if (gemm.multiplications() == 0)
    return queue.fill_with_zeros(gemm.c, gemm.elements() * byte_width(gemm.result_dtype));
  if (!matmul::try_cublas(gemm, matmul::uses_tf32(matmul, gemm), queue))
    matmul::run_own_kernels(matmul, gemm, queue);
}

}  // namespace pliant::runtime::cuda
