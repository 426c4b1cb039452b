#include "passes/matmuls/pack_words.h"

#include <algorithm>
#include <optional>

#include "ir/indexing.h"
#include "ir/op_table.h"
#include "passes/common/blocks.h"
#include "passes/matmuls/narrow_operands.h"
#include "support/target/dot_instructions.h"

namespace pliant::passes {
namespace {

/// The types in which a dot instruction takes the operands, and what is added to B to fit its type.
struct Narrowing {
  DType a, b;
  int64_t shift = 0;
};

std::optional<Narrowing> narrow_integers(const Value* a, const Value* b, const Target& target) {
  using enum DType;
  const auto a_bounds = integer_bounds(a), b_bounds = integer_bounds(b);
  if (!a_bounds || !b_bounds) return std::nullopt;
  // The fastest come first.
  for (const Narrowing way : {Narrowing{I8, I8},
                              {I8, U8},
                              {U8, I8},
                              {U8, U8},
                              {I8, U8, 128},
                              {I8, I8, -128},
                              {U8, I8, -128},
                              {U8, U8, 128},
                              {I16, I16}}) {
    if (bounds_of(way.a).contains(*a_bounds) &&
        bounds_of(way.b).contains({b_bounds->low + way.shift, b_bounds->high + way.shift}) &&
        dot_instruction(target, way.a, way.b)) {
      return way;
    }
  }
  return std::nullopt;
}

std::optional<Narrowing> choose_narrowing(const Value* a, const Value* b, const Target& target) {
  if (a->dtype() == DType::I32) return narrow_integers(a, b, target);
  const std::optional<DType> half = widened_from(a);
  if (!half || half != widened_from(b) || !dot_instruction(target, *half, *half))
    return std::nullopt;
  return Narrowing{*half, *half};
}

bool has_windows(const Value* value) {
  for (; ir::is_view(value); value = value->op->operands[0]) {
    if (value->op->code == OpCode::Windows) return true;
  }
  return false;
}

/// The label to make words along: a summed one along which A is contiguous, or else its last.
/// Without such a label or with a ragged last word, A is copied. That is not worth it for the
/// windows of a convolution, whose copy has each element once for every tap.
std::optional<int64_t> choose_label(const Operand& a, int64_t rank, const shape::Facts& facts) {
  Axes summed = long_axes(a.value->shape());
  std::erase_if(summed, [&](int64_t axis) { return a.labels[axis] < rank; });
  const std::optional<ir::StridedView> view = ir::strided_view(a.value, facts);
  const int word = word_length(a.value->dtype());
  for (const int64_t axis : summed) {
    if (!view || view->strides[axis] != 1) continue;
    if (!has_windows(a.value) || facts.prove_equal(mod(a.value->shape()[axis], word), 0))
      return a.labels[axis];
  }
  if (summed.empty() || has_windows(a.value)) return std::nullopt;
  return a.labels[summed.back()];
}

/// Makes two axes of the one with `label`: the words, and the place within one.
Operand cut_into_words(Builder& builder, const Operand& operand, int64_t label, int64_t within) {
  const int64_t axis = position(operand.labels, label);
  const Size& length = operand.value->shape()[axis];
  const int word = word_length(operand.value->dtype());
  const shape::Facts& facts = builder.facts();
  const Size count = facts.simplify(ceildiv(length, word));
  Operand cut = operand;
  cut.labels.insert(cut.labels.begin() + axis + 1, within);
  cut.value =
      facts.prove_equal(count * word, length)
          ? builder.reshape(cut.value, with_axis_as(cut.value->shape(), axis, {count, word}))
          : cut_into_blocks(builder, cut.value, axis, {count, word},
                            builder.integer(cut.value->dtype(), 0));
  return cut;
}

/// `-shift * sum(a)`, in the shape of the Dot's result.
Value* correction(Builder& builder, const Operand& a, int64_t shift, const Shape& shape) {
  Axes summed, kept;
  for (int64_t axis = 0; axis < a.value->rank(); ++axis) {
    if (a.labels[axis] >= std::ssize(shape)) {
      summed.push_back(axis);
    } else {
      kept.push_back(a.labels[axis]);
    }
  }
  Value* sums = builder.reduce(OpCode::Add, builder.convert(a.value, DType::I32),
                               builder.integer(DType::I32, 0), summed);
  Value* factor = builder.splat(builder.integer(DType::I32, -shift), sums->shape());
  return builder.broadcast(builder.apply(OpCode::Mul, {sums, factor}), shape, kept);
}

Value* pack_dot(Builder& builder, const Op& dot, const Target& target) {
  const Shape& shape = dot.result()->shape();
  const int64_t rank = dot.result()->rank();
  Operand a{dot.operands[0], dot.axes("lhs_labels")}, b{dot.operands[1], dot.axes("rhs_labels")};
  const Axes axes = long_axes(shape);
  if (axes.empty() || dot.integer("widen") != 0) return nullptr;
  if (contains(a.labels, axes.back())) std::swap(a, b);
  const std::optional<Narrowing> way = choose_narrowing(a.value, b.value, target);
  if (!way || contains(a.labels, axes.back())) return nullptr;

  a = untransposed(narrowed(builder, a.value, way->a), a.labels);
  b = untransposed(narrowed(builder, b.value, way->b), b.labels);
  const std::optional<int64_t> label = choose_label(a, rank, builder.facts());
  if (!label) return nullptr;
  if (way->shift != 0) {
    Value* shift = builder.splat(builder.integer(way->b, way->shift), b.value->shape());
    b.value = builder.apply(OpCode::Add, {b.value, shift});
  }

  const int64_t within = std::ranges::max(a.labels) + 1;
  const Operand a_words = cut_into_words(builder, a, *label, within);
  const Operand b_words = cut_into_words(builder, b, *label, within);
  const int64_t last = position(a_words.labels, within);
  const Axes order = join(other_axes({last}, a_words.value->rank()), {last});
  Value* sums = builder.apply(
      OpCode::Dot, {builder.transpose(a_words.value, order), b_words.value},
      {pick(a_words.labels, order), b_words.labels, rank, std::string(), int64_t{1}, int64_t{1}});
  if (way->shift == 0) return sums;
  return builder.apply(OpCode::Add, {sums, correction(builder, a, way->shift, shape)});
}

}  // namespace

void pack_words(ir::Function& function, const Target& target) {
  ir::rewrite(function, [&](Builder& builder, Op& op) -> std::optional<Values> {
    Value* packed = op.code == OpCode::Dot ? pack_dot(builder, op, target) : nullptr;
    return packed != nullptr ? std::optional(Values{packed}) : std::nullopt;
  });
}

}  // namespace pliant::passes
