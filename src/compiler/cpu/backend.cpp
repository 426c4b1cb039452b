#include "compiler/cpu/backend.h"

#include <array>

#include "codegen/cpu/matmul/micro_kernels.h"
#include "compiler/cpu/chaining.h"
#include "compiler/cpu/lowering.h"
#include "passes/arg_extrema.h"
#include "passes/fusion/fuse.h"
#include "passes/matmuls/fuse_matmuls.h"
#include "passes/matmuls/imply_padding.h"
#include "passes/matmuls/pack_nibbles.h"
#include "passes/matmuls/pack_words.h"
#include "passes/matmuls/select_matmuls.h"
#include "passes/simplify/simplify.h"
#include "passes/split_reductions.h"
#include "passes/split_scatters.h"
#include "runtime/cpu/mapped_code.h"
#include "runtime/cpu/matmul/abi.h"
#include "runtime/threads/thread_pool.h"
#include "support/timing.h"

namespace pliant::compiler::cpu {
namespace {

void pack_words(ir::Function& function, const Options& options) {
  passes::pack_words(function, options.target());
}

void pack_nibbles(ir::Function& function, const Options& options) {
  passes::pack_nibbles(function, options.keeps_packed_arguments);
}

constexpr std::array kPasses = {
    Pass{"select_products", for_device<passes::select_matmuls>},
    Pass{"pack_words", pack_words, kOptional},
    Pass{"simplify", plain<passes::simplify>, kOptional},
    Pass{"imply_padding", plain<passes::imply_padding>, kOptional},
    Pass{"fuse_products", plain<passes::fuse_matmuls>, kOptional},
    Pass{"pack_nibbles", pack_nibbles, kOptional},
    Pass{"search_arg_extrema", plain<passes::search_arg_extrema>, kOptional},
    Pass{"split_reductions", for_device<passes::split_reductions>},
    Pass{"split_scatters", plain<passes::split_scatters>, kOptional},
    Pass{"fuse", for_device<passes::fuse>},
    Pass{"chain", plain<chain>, kOptional},
};

class CpuBackend : public Backend {
 public:
  std::span<const Pass> passes() const override { return kPasses; }

  std::unique_ptr<Lowering> start_lowering(const Planning& planning) const override {
    return std::make_unique<CpuLowering>(planning);
  }

  /// Runs the widest gemm micro-kernel on operands that stay in L1.
  double peak_flops(int threads) const override {
    constexpr int kRows = 6;
    constexpr int64_t kTerms = 1 << 18;
    const Target target = Target::native(host_isa());
    const int vectors = codegen::cpu::most_tile_vectors(target);
    const std::array kernels = {program::Kernel{
        "", codegen::cpu::tile_kernel(DType::F32, kRows, vectors, target).generate()}};
    const runtime::cpu::MappedCode code(kernels);
    const auto tile =
        reinterpret_cast<runtime::cpu::TileFunction>(const_cast<void*>(code.entries()[0]));
    const double seconds = least_seconds(20, [&] {
      runtime::parallel_for(threads, threads, [&](int64_t, int) {
        // With no strides, every term reads the same few bytes.
        alignas(64) std::array<std::byte, 256> zeros{};
        runtime::cpu::TileCall call{
            .b = zeros.data(), .panels = 1, .terms = kTerms, .stretch = kTerms};
        call.a.fill(zeros.data());
        call.c.fill(zeros.data());
        tile(&call);
      });
    });
    return 2.0 * threads * kTerms * kRows * vectors * (target.vector_bytes() / 4.0) / seconds;
  }
};

}  // namespace

const Backend& backend() {
  // It is never destroyed, since another thread may still compile while the process exits.
  static const auto* const backend = new CpuBackend();
  return *backend;
}

}  // namespace pliant::compiler::cpu
