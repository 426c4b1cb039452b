#pragma once

#include "ir/reference/arrays.h"

/// The reference semantics of the ops on arrays, a function for each.
namespace pliant::ir::reference {

// Ops whose elements each stand alone, in movement.cpp.
Tensor elementwise(const Call& call);
Tensor size_value(const Call& call);
Tensor iota(const Call& call);
Tensor broadcast(const Call& call);
Tensor reshape(const Call& call);
Tensor transpose(const Call& call);
Tensor slice(const Call& call);
Tensor reverse(const Call& call);
Tensor windows(const Call& call);
Tensor margin(const Call& call);
Tensor pad(const Call& call);
Tensor concatenate(const Call& call);
Tensor dynamic_slice(const Call& call);
Tensor dynamic_update_slice(const Call& call);
Tensor load_window(const Call& call);
Tensor store_window(const Call& call);
Tensor gather(const Call& call);

// Ops that combine elements, in combining.cpp.
Tensors scatter(const Call& call);
Tensor dot(const Call& call);
Tensor convolution(const Call& call);
Tensors reduce(const Call& call);
Tensors reduce_window(const Call& call);
Tensors cumulative(const Call& call);

// Ops that order elements, in ordering.cpp.
Tensors sort(const Call& call);
Tensors top_k(const Call& call);
Tensor arg_sort(const Call& call);
Tensor compact(const Call& call);

}  // namespace pliant::ir::reference
