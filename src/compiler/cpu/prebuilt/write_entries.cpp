// Runs during the build, and writes the table of prebuilt.cpp to the file that it is given.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>
#include <string>
#include <vector>

#include "codegen/cpu/matmul/micro_kernels.h"
#include "runtime/cpu/matmul/abi.h"
#include "support/files.h"

namespace pliant::prebuilt {
namespace {

using codegen::cpu::MicroKernel;
using codegen::cpu::Packing;

/// Those that untuned matmuls ask for, and a few more.
std::vector<MicroKernel> usual_kernels(const Target& target) {
  constexpr DType kType = DType::F32;
  std::vector kernels = {codegen::cpu::dots_kernel(kType, target),
                         codegen::cpu::pack_kernel(kType, Packing::Copy, target),
                         codegen::cpu::pack_kernel(kType, Packing::Transpose, target)};
  for (int rows = 1; rows <= program::kMaxTileRows; ++rows) {
    for (int vectors = 1; rows * vectors <= codegen::cpu::most_tile_sums(target); ++vectors) {
      if (vectors <= codegen::cpu::most_tile_vectors(target) ||
          rows * vectors == runtime::cpu::kLeastSums)
        kernels.push_back(codegen::cpu::tile_kernel(kType, rows, vectors, target));
    }
  }
  return kernels;
}

std::string entries() {
  const std::vector isas =
      host_isa() == Isa::Neon ? std::vector{Isa::Neon} : std::vector{Isa::Avx2, Isa::Avx512};
  std::string text;
  for (const Isa isa : isas) {
    for (const MicroKernel& kernel : usual_kernels(Target::native(isa))) {
      const std::string code = kernel.generate();
      const std::span bytes(reinterpret_cast<const uint8_t*>(code.data()), code.size());
      text += fmt::format(R"({{Isa{{{}}}, "{}", {{"\x{:02x}", {}}}}},)"
                          "\n",
                          static_cast<int>(isa), kernel.key, fmt::join(bytes, "\\x"), code.size());
    }
  }
  return text;
}

}  // namespace
}  // namespace pliant::prebuilt

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): it fails the build
  if (count != 2) return 2;
  pliant::write_file(arguments[1], pliant::prebuilt::entries());
}
