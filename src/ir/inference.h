#pragma once

#include <vector>

#include "ir/checker.h"
#include "ir/ir.h"

/// The rules that the op table names. Each checks an op and gives the types of its results. `infer`
/// has already checked what the row states: counts, kinds of attributes and the regions' arguments.
namespace pliant::ir {

// Sources.
Types infer_constant(Checker& check);
Types infer_size_value(Checker& check);
Types infer_iota(Checker& check);

// Elementwise ops.
Types infer_same_type(Checker& check);
Types infer_predicate(Checker& check);
Types infer_select(Checker& check);
Types infer_convert(Checker& check);
Types infer_bitcast(Checker& check);
Types infer_order_key(Checker& check);
Types infer_part(Checker& check);
Types infer_complex(Checker& check);

// Views.
Types infer_broadcast(Checker& check);
Types infer_reshape(Checker& check);
Types infer_transpose(Checker& check);
Types infer_slice(Checker& check);
Types infer_reverse(Checker& check);
Types infer_windows(Checker& check);
Types infer_margin(Checker& check);

// Other data movement.
Types infer_pad(Checker& check);
Types infer_concatenate(Checker& check);
Types infer_dynamic_slice(Checker& check);
Types infer_dynamic_update_slice(Checker& check);
Types infer_gather(Checker& check);
Types infer_scatter(Checker& check);

// Products and reductions.
Types infer_dot(Checker& check);
Types infer_convolution(Checker& check);
Types infer_reduce(Checker& check);
Types infer_reduce_window(Checker& check);
Types infer_cumulative(Checker& check);

// Ordering.
Types infer_sort(Checker& check);
Types infer_top_k(Checker& check);
Types infer_arg_sort(Checker& check);

// Calls out of the program.
Types infer_custom_call(Checker& check);

// Sizes that depend on data.
Types infer_define_size(Checker& check);
Types infer_check_size(Checker& check);
Types infer_compact(Checker& check);
Types infer_put(Checker& check);
Types infer_get(Checker& check);

// Ops that run their regions on whole arrays.
Types infer_while(Checker& check);
Types infer_case(Checker& check);
Types infer_fusion(Checker& check);
Types infer_chain(Checker& check);

// Ops that change how an array is shared between devices.
Types infer_sharding(Checker& check);

// What Pallas kernels need, in refs.cpp.
Types infer_empty(Checker& check);
Types infer_load(Checker& check);
Types infer_store(Checker& check);
Types infer_assert(Checker& check);

}  // namespace pliant::ir
