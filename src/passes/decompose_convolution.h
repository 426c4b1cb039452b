#pragma once

#include "ir/builder.h"

namespace pliant::passes {

/// A Convolution as products over views of windows.
ir::Value* decompose_convolution(ir::Builder& builder, const ir::Op& convolution);

}  // namespace pliant::passes
