#include "compiler/cuda/prebuilt/matmul/modules.h"

#include "support/embedded.h"
#include "support/error.h"

namespace pliant::compiler::cuda::prebuilt {

PLIANT_EMBEDDED(add_parts)
PLIANT_EMBEDDED(few_rows_f16)
PLIANT_EMBEDDED(few_rows_bf16)
PLIANT_EMBEDDED(few_rows_f32)
PLIANT_EMBEDDED(few_rows_f64)
PLIANT_EMBEDDED(small_tiles_f16)
PLIANT_EMBEDDED(small_tiles_bf16)
PLIANT_EMBEDDED(small_tiles_tf32)
PLIANT_EMBEDDED(small_tiles_f32)
PLIANT_EMBEDDED(small_tiles_f64)
PLIANT_EMBEDDED(large_tiles_f16)
PLIANT_EMBEDDED(large_tiles_bf16)
PLIANT_EMBEDDED(large_tiles_tf32)
PLIANT_EMBEDDED(large_tiles_f32)

MatmulModule matmul_module(runtime::cuda::matmul::Module module, DType dtype) {
  using enum runtime::cuda::matmul::Module;
  const auto typed = [&](std::string_view kind, std::string_view f16, std::string_view bf16,
                         std::string_view f32, std::string_view f64 = {}) {
    const std::string_view ptx = dtype == DType::F16    ? f16
                                 : dtype == DType::BF16 ? bf16
                                 : dtype == DType::F32  ? f32
                                 : dtype == DType::F64  ? f64
                                                        : "";
    if (ptx.empty()) internal_error("a GPU has no such matmul kernel");
    return MatmulModule{fmt::format("product {} {}", kind, name(dtype)), ptx};
  };
  switch (module) {
    case AddParts:
      return {"product add parts", add_parts()};
    case FewRows:
      return typed("few rows", few_rows_f16(), few_rows_bf16(), few_rows_f32(), few_rows_f64());
    case SmallTiles:
      return typed("small tiles", small_tiles_f16(), small_tiles_bf16(), small_tiles_f32(),
                   small_tiles_f64());
    case LargeTiles:
      return typed("large tiles", large_tiles_f16(), large_tiles_bf16(), large_tiles_f32());
    case SmallTf32Tiles:
      return {"product small tiles tf32", small_tiles_tf32()};
    case LargeTf32Tiles:
      return {"product large tiles tf32", large_tiles_tf32()};
  }
  internal_error("a GPU has no such matmul kernel");
}

}  // namespace pliant::compiler::cuda::prebuilt
