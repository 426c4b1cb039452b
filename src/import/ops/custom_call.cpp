// Custom calls and composites. Those with a known target have a rule, and the others become calls
// to a handler or are inlined.

#include <algorithm>
#include <array>

#include "import/ops/calls.h"
#include "import/ops/rules.h"
#include "support/error.h"

namespace pliant::importer {
namespace {

/// The message of a shape assertion, with each `{i}` as the size that it stands for, and without
/// the long account of the specification that JAX appends.
std::string assertion_reason(const OpContext& context) {
  if (context.attribute("error_message") == nullptr) return "";
  std::string_view message = context.string("error_message");
  message = message.substr(0, message.find(" Using the following polymorphic"));
  message = message.substr(0, message.find_last_not_of(". ") + 1);
  std::string reason(message.substr(0, message.find('\n')));
  for (size_t index = 1; index < context.operand_count(); ++index) {
    const std::string mark = fmt::format("{{{}}}", index - 1);
    const size_t at = reason.find(mark);
    if (at == std::string::npos) continue;
    reason.replace(at, mark.size(), to_string(context.sizes(index, 1)[0]));
  }
  return reason;
}

Items convert_shape_assertion(OpContext& context) {
  const SizeTensor* condition = context.operand(0).sizes;
  if (condition == nullptr || condition->dtype != DType::Bool || !condition->dims.empty()) {
    fail(ErrorKind::Unsupported, "its condition is not a comparison of sizes");
  }
  for (const auto& constraint :
       context.converter.scalars().as_constraints(condition->elements[0])) {
    context.converter.require(constraint, assertion_reason(context));
  }
  return {};
}

/// Any operands after the first give the result's shape, which is the operand's.
Items convert_annotation(OpContext& context) { return {context.operand(0)}; }

/// A hint to XLA's passes, which changes no result.
Items convert_hint(OpContext& /*context*/) { return {}; }

Items refuse_device_code(OpContext& context) {
  fail(ErrorKind::Unsupported,
       "`{}` holds a Pallas kernel that is already compiled for a {}. Give Pliant the function "
       "itself",
       context.string("call_target_name"),
       context.string("call_target_name").starts_with("tpu") ? "TPU" : "GPU");
}

/// The targets of custom calls, and the composites that have an op of their own.
constexpr auto kTargets = std::to_array<Rule>({
    {"ApproxTopK", Rule::kVariadic, convert_approx_top_k},
    {"LayoutConstraint", Rule::kVariadic, convert_annotation},
    {"Sharding", Rule::kVariadic, convert_annotation},
    {"__gpu$xla.gpu.triton", Rule::kVariadic, refuse_device_code},
    {"annotate_device_placement", Rule::kVariadic, convert_annotation},
    {"chlo.erf", 1, convert_elementwise, ir::OpCode::Erf},
    {"chlo.tan", 1, convert_elementwise, ir::OpCode::Tan},
    {"chlo.top_k", 1, convert_top_k},
    {"control_dep", Rule::kVariadic, convert_hint},
    {"dce_sink", Rule::kVariadic, convert_hint},
    {"mhlo.erf", 1, convert_elementwise, ir::OpCode::Erf},
    {"mhlo.tan", 1, convert_elementwise, ir::OpCode::Tan},
    {"mhlo.topk", 1, convert_top_k},
    {"mosaic_gpu_v2", Rule::kVariadic, refuse_device_code},
    {"pliant.erfc", 1, convert_elementwise, ir::OpCode::Erfc},
    {"pliant.exp", 1, convert_elementwise, ir::OpCode::Exp},
    {"pliant.log", 1, convert_elementwise, ir::OpCode::Log},
    {"pliant.log1p", 1, convert_elementwise, ir::OpCode::Log1p},
    {"pliant.ragged_dot", 4, convert_ragged_dot},
    {"pliant.sqrt", 1, convert_elementwise, ir::OpCode::Sqrt},
    {"shape_assertion", Rule::kVariadic, convert_shape_assertion},
    {"stablehlo.dynamic_approx_top_k", Rule::kVariadic, convert_approx_top_k},
    {"stablehlo.dynamic_reduce_window", Rule::kVariadic, convert_dynamic_reduce_window},
    {"stablehlo.dynamic_rng_bit_generator", 2, convert_dynamic_rng_bit_generator},
    {"stablehlo.dynamic_top_k", 2, convert_dynamic_top_k},
    {"tpu_custom_call", Rule::kVariadic, refuse_device_code},
    {"triton_kernel_call", Rule::kVariadic, refuse_device_code},
    {"triton_kernel_call_ffi", Rule::kVariadic, refuse_device_code},
});

const Rule* target_named(std::string_view name) {
  for (const std::span<const Rule> targets : {std::span<const Rule>(kTargets), data_size_targets(),
                                              pallas_targets(), sharding_targets()}) {
    const auto found = std::ranges::find(targets, name, &Rule::name);
    if (found != targets.end()) return &*found;
  }
  return nullptr;
}

Items convert_custom_call(OpContext& context) {
  const std::string_view target = context.string("call_target_name");
  // The oldest JAX has no way to write `stablehlo.exp2`.
  const Rule* rule = target == "pliant.exp2" ? find_rule("stablehlo.exp2") : target_named(target);
  if (rule == nullptr) return convert_call_to_handler(context);
  return OpContext(context.converter, context.op, *rule).convert();
}

Items convert_composite(OpContext& context) {
  const std::string_view name = context.string("name");
  if (const Rule* rule = name.starts_with("chlo.") ? target_named(name) : nullptr) {
    return OpContext(context.converter, context.op, *rule).convert();
  }
  return context.converter.inline_call(context.string("decomposition"), context.operands());
}

constexpr auto kRules = std::to_array<Rule>({
    {"stablehlo.after_all", Rule::kVariadic, convert_token},
    {"stablehlo.cholesky", 1, convert_cholesky},
    {"stablehlo.composite", Rule::kVariadic, convert_composite},
    {"stablehlo.create_token", 0, convert_token},
    {"stablehlo.custom_call", Rule::kVariadic, convert_custom_call},
    {"stablehlo.fft", 1, convert_fft},
    {"stablehlo.triangular_solve", 2, convert_triangular_solve},
});

}  // namespace

std::span<const Rule> custom_call_rules() { return kRules; }

}  // namespace pliant::importer
