#pragma once

#include <string>
#include <string_view>

#include "runtime/cuda/matmul/plan.h"

namespace pliant::compiler::cuda::prebuilt {

struct MatmulModule {
  std::string name;  ///< such as "product small tiles bf16"
  std::string_view ptx;
};

/// What the build has made of the kernels in this folder, for operands of that type.
MatmulModule matmul_module(runtime::cuda::matmul::Module module, DType dtype);

}  // namespace pliant::compiler::cuda::prebuilt
