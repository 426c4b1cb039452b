#pragma once

#include <span>

#include "import/ops/op_context.h"

/// The tables of conversion rules. Each file of this folder has one family of ops. Most rules only
/// translate attributes, and an op that the IR lacks is decomposed here into ops that it has.
namespace pliant::importer {

/// Null if the op is not supported.
const Rule* find_rule(std::string_view name);

std::span<const Rule> batch_norm_rules();
std::span<const Rule> collective_rules();
std::span<const Rule> control_rules();
std::span<const Rule> custom_call_rules();
std::span<const Rule> elementwise_rules();
std::span<const Rule> indexing_rules();
std::span<const Rule> precision_rules();
std::span<const Rule> product_rules();
std::span<const Rule> random_rules();
std::span<const Rule> reduction_rules();
std::span<const Rule> shape_rules();
std::span<const Rule> sharding_rules();
std::span<const Rule> special_rules();

/// These rules are for custom calls, and are named by the call's target.
std::span<const Rule> data_size_targets();
std::span<const Rule> pallas_targets();
std::span<const Rule> sharding_targets();

/// Converts any op of a module that is to be partitioned, and applies the shardings of its results.
Items convert_annotated(OpContext& context);

/// Converts a function of CHLO's whose operand is complex.
Items convert_complex_function(OpContext& context);

/// The rules that custom calls and composites share with ops.
Items convert_identity(OpContext& context);
Items convert_elementwise(OpContext& context);
Items convert_ragged_dot(OpContext& context);
Items convert_top_k(OpContext& context);
Items convert_approx_top_k(OpContext& context);
Items convert_dynamic_top_k(OpContext& context);
Items convert_dynamic_reduce_window(OpContext& context);
Items convert_dynamic_rng_bit_generator(OpContext& context);

}  // namespace pliant::importer
