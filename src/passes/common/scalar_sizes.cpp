#include "passes/common/scalar_sizes.h"

#include "ir/op_table.h"
#include "passes/common/known_values.h"

namespace pliant::passes {
namespace {

/// A long chain of arithmetic on scalars would give a size that is too costly to work with.
constexpr int64_t kLargestWeight = 200;

/// 1 if the size is positive, and else 0.
Size is_positive(const Size& size) { return min(max(size, 0), 1); }

}  // namespace

std::optional<Size> ScalarSizes::size_of(Value* value) {
  value = source_of(value);
  const auto [entry, is_new] = sizes_.try_emplace(value);
  std::optional<Size>& size = entry->second;
  const DType dtype = value->dtype();
  if (is_new && value->op != nullptr && value->rank() == 0 &&
      (is_integer(dtype) || dtype == DType::Bool)) {
    const std::optional<Size> exact = before_wrapping(*value->op);
    if (exact && weight(*exact) <= kLargestWeight) size = wrapped(*exact, dtype);
  }
  return size;
}

std::optional<Size> ScalarSizes::before_wrapping(const Op& op) {
  const bool is_bool = op.result()->dtype() == DType::Bool;
  if (op.code == OpCode::Constant) return is_bool ? std::nullopt : as_size(op.result(), facts_);
  if (op.code == OpCode::SizeValue) return op.size("value");
  if (!ir::is_elementwise(op.code)) return std::nullopt;
  const std::optional<Size> a = size_of(op.operands[0]);
  if (!a) return std::nullopt;
  if (op.code == OpCode::Convert) return is_bool ? binary(op, *a, 0) : a;
  if (op.code == OpCode::Not && is_bool) return 1 - *a;
  const std::optional<Size> b = op.operands.size() == 2 ? size_of(op.operands[1]) : std::nullopt;
  return b ? binary(op, *a, *b) : std::nullopt;
}

std::optional<Size> ScalarSizes::binary(const Op& op, const Size& a, const Size& b) const {
  using enum OpCode;
  const bool of_bools = op.operands[0]->dtype() == DType::Bool;
  if (op.code == Max || (op.code == Or && of_bools)) return max(a, b);
  if (op.code == Min || (op.code == And && of_bools)) return min(a, b);
  // Larger numbers could overflow the 64 bits in which sizes are computed.
  const bool are_small = fits(a, DType::I32, facts_) && fits(b, DType::I32, facts_);
  if (are_small || (facts_.prove_nonnegative(a) && facts_.prove_nonnegative(b))) {
    if (op.code == Lt) return is_positive(b - a);
    if (op.code == Le) return 1 - is_positive(a - b);
    Size differ = is_positive(max(a - b, b - a));
    if (op.code == Ne || op.code == Convert) return differ;
    if (op.code == Eq) return 1 - differ;
  }
  if (!are_small || of_bools) return std::nullopt;
  if (op.code == Add) return a + b;
  if (op.code == Sub) return a - b;
  return op.code == Mul ? std::optional(a * b) : std::nullopt;
}

/// What an integer of this type holds in place of the size.
std::optional<Size> ScalarSizes::wrapped(const Size& size, DType dtype) const {
  if (dtype == DType::Bool || dtype == DType::I64 || fits(size, dtype, facts_)) return size;
  if (dtype == DType::U64) return std::nullopt;
  const int64_t values = int64_t{1} << bit_width(dtype);
  const int64_t least = is_signed(dtype) ? -values / 2 : 0;
  return mod(size - least, values) + least;
}

Value* ScalarSizes::source_of(Value* value) {
  if (const auto input = fusion_inputs_.find(value); input != fusion_inputs_.end())
    return source_of(input->second);
  if (const Op* stage = ir::made_by(value, OpCode::Stage)) return source_of(stage->operands[0]);
  const Op* fusion = ir::made_by(value, OpCode::Fusion);
  if (fusion == nullptr) return value;
  const Block& inside = fusion->regions[0];
  for (size_t i = 0; i < inside.arguments.size(); ++i)
    fusion_inputs_[inside.arguments[i].get()] = fusion->operands[i];
  return source_of(inside.results[ir::result_index(value)]);
}

}  // namespace pliant::passes
