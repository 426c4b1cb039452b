#include "passes/common/known_values.h"

#include <algorithm>

#include "ir/comparisons.h"
#include "ir/element.h"
#include "ir/rewrite.h"

namespace pliant::passes {

namespace {

constexpr int64_t kMaxLengthsInASize = 8;
constexpr int64_t kMaxOffsetInASize = 1 << 20;

/// Whether the size is a sum of small multiples of symbols, with no product of two.
bool is_a_few_lengths(const Size& size) {
  const auto within = [](int64_t value, int64_t limit) {
    return -limit <= value && value <= limit;
  };
  return within(size.offset(), kMaxOffsetInASize) &&
         std::ranges::all_of(size.terms(), [&](const shape::Term& term) {
           if (term.factors.size() != 1 || !within(term.coefficient, kMaxLengthsInASize)) {
             return false;
           }
           const shape::Atom& atom = *term.factors[0];
           return is_a_few_lengths(atom.lhs) && is_a_few_lengths(atom.rhs);
         });
}

}  // namespace

Value* broadcast_source(Value* value) {
  while (const Op* broadcast = ir::made_by(value, OpCode::Broadcast)) {
    value = broadcast->operands[0];
  }
  return value;
}

const Tensor* splat_constant(Value* value) {
  const Value* source = broadcast_source(value);
  const Op* constant = ir::made_by(source, OpCode::Constant);
  return constant != nullptr && source->rank() == 0 ? &constant->tensor("value") : nullptr;
}

std::optional<double> splat_number(Value* value) {
  const Tensor* scalar = splat_constant(value);
  return scalar != nullptr ? std::optional(ir::load(*scalar).as_real()) : std::nullopt;
}

std::optional<int64_t> integer_at(const Tensor& tensor, int64_t index) {
  const int64_t value = ir::load(tensor, index).convert(DType::I64).as_signed();
  return value >= 0 || is_signed(tensor.dtype) ? std::optional(value) : std::nullopt;
}

bool fits(const Size& size, DType dtype, const shape::Facts& facts) {
  if (!is_integer(dtype)) return false;
  if (bit_width(dtype) >= 32 && is_a_few_lengths(size)) {
    return is_signed(dtype) || facts.prove_nonnegative(size);
  }
  // Wider values are left alone, so that the sum of two sizes cannot overflow.
  const int bits = std::min(bit_width(dtype) - (is_signed(dtype) ? 1 : 0), 48);
  const int64_t limit = int64_t{1} << bits;
  const shape::Bounds bounds = facts.bounds(size);
  return bounds.low && bounds.high && *bounds.low >= (is_signed(dtype) ? -limit : 0) &&
         *bounds.high < limit;
}

std::optional<Size> as_size(Value* value, const shape::Facts& facts) {
  if (!is_integer(value->dtype())) return std::nullopt;
  std::optional<Size> size;
  if (const Tensor* scalar = splat_constant(value)) {
    size = integer_at(*scalar, 0);
  } else if (const Op* op = ir::made_by(broadcast_source(value), OpCode::SizeValue)) {
    size = op->size("value");
  }
  return size && fits(*size, value->dtype(), facts) ? size : std::nullopt;
}

std::optional<Range> range_of(Value* value, const shape::Facts& facts) {
  if (const std::optional<Size> size = as_size(value, facts)) return Range{*size, *size};
  if (const Op* iota = ir::made_by(broadcast_source(value), OpCode::Iota)) {
    const Size& extent = iota->result()->shape()[iota->integer("axis")];
    if (fits(extent, value->dtype(), facts)) return Range{0, extent - 1};
  }
  // JAX tests each index for being negative, also one that has just been clipped.
  if (const Op* clip = ir::made_by(value, OpCode::Max);
      clip != nullptr && value->dtype() == DType::I32) {
    for (Value* bound : clip->operands) {
      if (splat_number(bound) == 0) return Range{0, INT32_MAX};
    }
  }
  return std::nullopt;
}

std::optional<bool> decide(OpCode comparison, const Range& a, const Range& b,
                           const shape::Facts& facts) {
  return ir::decide(comparison, a, b,
                    [&](const Size& x, const Size& y) { return facts.prove_at_most(x, y); });
}

bool is_static(const Op& op) {
  bool is_fixed = true;
  const auto check_size = [&](const Size& size) { is_fixed &= size.is_constant(); };
  const auto check_op = [&](const Op& each) { ir::visit_sizes(each, check_size); };
  check_op(op);
  for (const Block& region : op.regions) ir::walk(region, check_op);
  for (const Value* operand : op.operands) std::ranges::for_each(operand->shape(), check_size);
  return is_fixed;
}

}  // namespace pliant::passes
