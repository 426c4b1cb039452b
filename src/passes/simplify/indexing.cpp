#include <algorithm>
#include <string>

#include "ir/indexing.h"
#include "passes/common/axes.h"
#include "passes/common/known_values.h"
#include "passes/simplify/rules.h"

namespace pliant::passes {

namespace {

Size clamp_start(const Size& start, const Size& length, const Size& extent,
                 const shape::Facts& facts) {
  return facts.simplify(max(min(start, length - extent), 0));
}

/// The starts of a window of that shape in `x`, clamped, if they are known.
std::optional<Sizes> known_starts(const Value* x, const Shape& window,
                                  std::span<Value* const> starts, const shape::Facts& facts) {
  Sizes known;
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Size& length = x->shape()[axis];
    const std::optional<Size> start = window[axis] == length ? 0 : as_size(starts[axis], facts);
    if (!start) return std::nullopt;
    known.push_back(clamp_start(*start, length, window[axis], facts));
  }
  return known;
}

/// Reads one element of an array of indices as an expression in the element's position.
class IndexReader {
 public:
  explicit IndexReader(const shape::Facts& facts) : facts_(facts) {}

  std::optional<Size> read(Value* value, Sizes at) {
    if (const std::optional<Size> size = as_size(value, facts_)) return size;
    if (value->op == nullptr || --budget_ < 0) return std::nullopt;
    if (const std::optional<Spread> spread = as_spread(value)) {
      Sizes inner(spread->source->rank(), 0);
      const Axes axes = long_axes(spread->source->shape());
      for (size_t i = 0; i < axes.size(); ++i) inner[axes[i]] = at[spread->axes[i]];
      return read(spread->source, std::move(inner));
    }
    const Op& op = *value->op;
    switch (op.code) {
      case OpCode::Constant:
        return read_constant(op.tensor("value"), at);
      case OpCode::Iota:
        return range_of(value, facts_) ? std::optional(at[op.integer("axis")]) : std::nullopt;
      case OpCode::Reverse:
        return read(op.operands[0], ir::operand_index(op, at, facts_));
      case OpCode::Concatenate:
        return read_part(op, std::move(at));
      case OpCode::Add:
      case OpCode::Sub:
      case OpCode::Mul:
        return read_arithmetic(op, at);
      default:
        return std::nullopt;
    }
  }

 private:
  /// With factors no larger, a product of two cannot overflow.
  static bool is_small(const Size& size) {
    const auto small = [](int64_t value) { return value > -(1 << 24) && value < (1 << 24); };
    return small(size.offset()) && size.terms().size() <= 4 &&
           std::ranges::all_of(size.terms(), small, &shape::Term::coefficient);
  }

  std::optional<Size> read_constant(const Tensor& tensor, const Sizes& at) const {
    int64_t flat = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (!at[axis].is_constant()) return std::nullopt;
      flat = flat * tensor.dims[axis] + at[axis].offset();
    }
    const std::optional<Size> element = integer_at(tensor, flat);
    return element && fits(*element, tensor.dtype, facts_) ? element : std::nullopt;
  }

  std::optional<Size> read_part(const Op& concatenate, Sizes at) {
    const int64_t axis = concatenate.integer("axis");
    for (Value* part : concatenate.operands) {
      const Size& length = part->shape()[axis];
      if (!at[axis].is_constant() || !length.is_constant()) break;
      if (at[axis].offset() < length.offset()) return read(part, std::move(at));
      at[axis] = at[axis] - length;
    }
    return std::nullopt;
  }

  /// The op may wrap around where the exact expression does not. The two agree modulo 2^32, so they
  /// are equal if the expression lies within an axis, which the caller proves.
  std::optional<Size> read_arithmetic(const Op& op, const Sizes& at) {
    if (bit_width(op.result()->dtype()) < 32) return std::nullopt;
    const std::optional<Size> a = read(op.operands[0], at);
    const std::optional<Size> b = a ? read(op.operands[1], at) : std::nullopt;
    if (!b || !is_small(*a) || !is_small(*b)) return std::nullopt;
    if (op.code == OpCode::Mul) return *a * *b;
    return op.code == OpCode::Add ? *a + *b : *a - *b;
  }

  const shape::Facts& facts_;
  int budget_ = 64;
};

/// The axes of a Gather's result, by the axes of its operand and of its indices.
struct GatherAxes {
  explicit GatherAxes(const Op& gather)
      : of_indices(other_axes(gather.axes("offset_axes"), gather.result()->rank())),
        of_operand(gather.operands[0]->rank(), -1) {
    const Axes dropped = join(gather.axes("collapsed_axes"), gather.axes("operand_batch_axes"));
    const Axes kept = other_axes(dropped, std::ssize(of_operand));
    for (size_t i = 0; i < kept.size(); ++i) of_operand[kept[i]] = gather.axes("offset_axes")[i];
  }

  Axes of_indices;
  Axes of_operand;  ///< -1 for an axis that is dropped
};

/// Makes a Slice of a Gather whose indices are known, and step evenly along each of their axes.
Value* gather_as_slice(Builder& builder, const Op& gather) {
  const shape::Facts& facts = builder.facts();
  Value* x = gather.operands[0];
  Value* indices = gather.operands[1];
  GatherAxes axes(gather);
  const auto position_symbol = [](size_t axis) { return "index." + std::to_string(axis); };
  Sizes at;
  for (int axis = 0; axis + 1 < indices->rank(); ++axis) {
    at.push_back(is_unit(indices->shape()[axis]) ? 0 : Size::symbol(position_symbol(axis)));
  }

  Sizes start(x->rank(), 0);
  const Axes& start_axes = gather.axes("start_axes");
  for (int64_t i = 0; i < std::ssize(start_axes); ++i) {
    const std::optional<Size> index = IndexReader(facts).read(indices, join(at, {i}));
    if (!index) return nullptr;
    start[start_axes[i]] = *index;
  }
  const Axes& batch_axes = gather.axes("operand_batch_axes");
  for (size_t i = 0; i < batch_axes.size(); ++i) {
    start[batch_axes[i]] = at[gather.axes("index_batch_axes")[i]];
  }

  Shape shape = gather.sizes("slice");
  Sizes strides(x->rank(), 1);
  Axes stepping;
  for (size_t from = 0; from < at.size(); ++from) {
    const std::string symbol = position_symbol(from);
    const auto uses_symbol = [&](const Size& size) { return size.uses(symbol); };
    const int64_t axis = std::ranges::find_if(start, uses_symbol) - start.begin();
    if (axis == x->rank()) continue;
    std::optional<Size> step = start[axis].coefficient(symbol);
    if (step && step->is_constant() && step->offset() < 0) {
      x = builder.apply(OpCode::Reverse, {x}, {Axes{axis}});
      start[axis] = x->shape()[axis] - 1 - start[axis];
      step = -*step;
    }
    if (!step || step->constant() < 1 || !is_unit(shape[axis]) || contains(stepping, axis) ||
        std::ranges::count_if(start, uses_symbol) > 1) {
      return nullptr;
    }
    stepping.push_back(axis);
    start[axis] = start[axis] - *step * at[from];
    strides[axis] = *step;
    shape[axis] = indices->shape()[from];
    axes.of_operand[axis] = axes.of_indices[from];
  }
  // Along a stepping axis, the Slice's obligations prove that no index would be clamped.
  for (const int64_t axis : other_axes(stepping, x->rank())) {
    if (!fits(start[axis], indices->dtype(), facts)) return nullptr;
    start[axis] = clamp_start(start[axis], x->shape()[axis], shape[axis], facts);
  }
  Value* part = builder.apply(OpCode::Slice, {x}, {start, shape, strides});
  const Axes placed = pick(axes.of_operand, long_axes(part->shape()));
  if (contains(placed, -1)) return nullptr;
  return emit_spread(builder, {part, placed}, gather.result()->shape());
}

/// Makes a DynamicSlice of a Gather that takes a single window.
Value* gather_as_dynamic_slice(Builder& builder, const Op& gather) {
  Value* x = gather.operands[0];
  Value* indices = gather.operands[1];
  if (!std::all_of(indices->shape().begin(), indices->shape().end() - 1, is_unit)) return nullptr;
  Values operands(x->rank() + 1, builder.integer(indices->dtype(), 0));
  operands[0] = x;
  const Axes& start_axes = gather.axes("start_axes");
  for (int64_t i = 0; i < std::ssize(start_axes); ++i) {
    Sizes at(indices->rank(), 0);
    at.back() = i;
    Value* start = builder.slice(indices, std::move(at), Shape(indices->rank(), 1));
    operands[1 + start_axes[i]] = builder.reshape(start, {});
  }
  Value* window = builder.apply(OpCode::DynamicSlice, operands, {gather.sizes("slice")});
  return builder.reshape(window, gather.result()->shape());
}

/// The scalar that the value repeats, or null.
Value* splat_source(Value* value) {
  Value* source = broadcast_source(value);
  return source->rank() == 0 ? source : nullptr;
}

}  // namespace

Value* simplify_dynamic_slice(Builder& builder, const Op& op) {
  Value* x = op.operands[0];
  const Shape& shape = op.result()->shape();
  if (Value* scalar = splat_source(x)) return builder.splat(scalar, shape);
  const auto starts = known_starts(x, shape, std::span(op.operands).subspan(1), builder.facts());
  return starts ? builder.slice(x, *starts, shape) : nullptr;
}

Value* simplify_dynamic_update_slice(Builder& builder, const Op& op) {
  Value* x = op.operands[0];
  Value* update = op.operands[1];
  if (is_empty(update->shape())) return x;
  if (update->shape() == x->shape()) return update;
  // Any other update stays, since it can be made in place.
  Value* scalar = splat_source(x);
  if (scalar == nullptr) return nullptr;
  const auto low =
      known_starts(x, update->shape(), std::span(op.operands).subspan(2), builder.facts());
  if (!low) return nullptr;
  Sizes high;
  for (int axis = 0; axis < x->rank(); ++axis) {
    high.push_back(x->shape()[axis] - update->shape()[axis] - (*low)[axis]);
  }
  return builder.pad(update, scalar, *low, std::move(high), Sizes(x->rank(), 0));
}

Value* simplify_gather(Builder& builder, const Op& op) {
  if (Value* scalar = splat_source(op.operands[0])) {
    return builder.splat(scalar, op.result()->shape());
  }
  if (Value* slice = gather_as_slice(builder, op)) return slice;
  return gather_as_dynamic_slice(builder, op);
}

}  // namespace pliant::passes
