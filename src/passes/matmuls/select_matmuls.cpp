#include "passes/matmuls/select_matmuls.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/indexing.h"
#include "ir/rewrite.h"
#include "passes/common/axes.h"
#include "passes/matmuls/narrow_operands.h"
#include "passes/matmuls/producers.h"

namespace pliant::passes {

namespace {

/// An operand with this few elements, as in a rotation of points, cannot fill a register tile.
constexpr double kTinyOperand = 16;
/// Fewer columns than this leave most lanes of a vector idle.
constexpr double kNarrow = 8;
/// With at most this many columns, a matmul takes as long as reading its other operand.
constexpr double kFewColumns = 16;
/// This many columns fill a register tile.
constexpr double kWide = 32;

/// A Dot, with the Transposes of its operands folded into their labels.
struct Matmul {
  explicit Matmul(const Op& dot)
      : lhs(untransposed(dot.operands[0], dot.axes("lhs_labels"))),
        rhs(untransposed(dot.operands[1], dot.axes("rhs_labels"))),
        rank(dot.integer("rank")),
        sizes(dot.result()->shape()),
        precision(dot.text("precision")),
        widens(dot.integer("widen") != 0) {
    // Renumbers the summed labels in the order of the left operand's axes.
    const Axes old_rhs_labels = rhs.labels;
    for (size_t axis = 0; axis < lhs.labels.size(); ++axis) {
      int64_t& label = lhs.labels[axis];
      if (label < rank) continue;
      label = rhs.labels[position(old_rhs_labels, label)] = std::ssize(sizes);
      sizes.push_back(lhs.value->shape()[axis]);
    }
  }

  bool is_batch(int64_t label) const {
    return label < rank && contains(lhs.labels, label) && contains(rhs.labels, label);
  }
  Axes summed() const { return axis_range(rank, std::ssize(sizes)); }
  /// The long axes of the result that the operand alone has.
  Axes own(const Operand& operand) const {
    Axes labels = operand.labels;
    std::erase_if(labels, [&](int64_t l) { return l >= rank || is_batch(l) || is_unit(sizes[l]); });
    return labels;
  }
  double volume(const Axes& labels) const { return volume_of(pick(sizes, labels)); }
  /// The last long axis of the result, were its axes in that order.
  std::optional<int64_t> column(const Axes& order) const {
    const Axes axes = long_axes(pick(sizes, order));
    return axes.empty() ? std::nullopt : std::optional(order[axes.back()]);
  }

  Operand lhs, rhs;
  int64_t rank;
  Shape sizes;  ///< of each label
  std::string precision;
  bool widens;  ///< whether 16-bit operands give an f32 result
};

/// The labels along which the operand's elements are adjacent. Windows have more than one.
Axes contiguous_labels(const Operand& operand, const shape::Facts& facts) {
  const std::optional<ir::StridedView> view = ir::strided_view(operand.value, facts);
  // What no strides describe is copied into a dense array.
  const Sizes strides = view ? view->strides : shape::dense_strides(operand.value->shape());
  Axes axes = long_axes(operand.value->shape());
  std::erase_if(axes, [&](int64_t axis) { return !is_unit(strides[axis]); });
  return pick(operand.labels, axes);
}

/// The type in which the kernels sum products of this one, if they take it.
std::optional<DType> sum_type(DType dtype, const DeviceTraits& device) {
  if (is_float(dtype)) return is_half(dtype) ? DType::F32 : dtype;
  // Narrower integers wrap around, so their sums are the low bits of an i32's.
  const bool fits = device.has_dot_fusions && is_integer(dtype) && bit_width(dtype) <= 32;
  return fits ? std::optional(DType::I32) : std::nullopt;
}

/// Whether `weights` should be the operand with the columns even though `other` has the result's
/// last axis, as in `dequantize(w) @ x`. The kernels can decompress only that operand.
bool should_have_columns(const Matmul& matmul, const Operand& weights, const Operand& other,
                         DType sums) {
  const auto is_fixed = [&](const Axes& labels) {
    return std::ranges::all_of(pick(matmul.sizes, labels), &Size::is_constant);
  };
  // A narrow array of varying size that is computed from a wide one, such as a mask of attention's
  // scores, is better made a few rows at a time.
  const auto is_compressed = [&](const Operand& operand) {
    return is_decompressed(operand.value, sums, Producer::Reach::Whole) ||
           (is_fixed(operand.labels) &&
            is_decompressed(operand.value, sums, Producer::Reach::Decoding));
  };
  if (matmul.own(weights).empty() || ir::made_by(weights.value, OpCode::Windows) != nullptr ||
      !is_compressed(weights)) {
    return false;
  }
  const Axes others = matmul.own(other);
  if (matmul.volume(others) <= kFewColumns) return matmul.volume(matmul.own(weights)) > kFewColumns;
  return is_fixed(weights.labels) &&
         (!is_fixed(others) ||
          (matmul.volume(matmul.own(weights)) >= matmul.volume(others) && !is_compressed(other)));
}

/// The result's last long axes that belong to the same operand as `last`, and to it alone.
Axes last_labels(const Matmul& matmul, int64_t last) {
  const Axes own = matmul.own(contains(matmul.lhs.labels, last) ? matmul.lhs : matmul.rhs);
  Axes labels;
  for (int64_t label = last; label >= 0; --label) {
    if (contains(own, label)) {
      labels.insert(labels.begin(), label);
    } else if (!is_unit(matmul.sizes[label])) {
      break;
    }
  }
  return labels;
}

/// Whether the axis is too short for a tile, in a matmul that is large enough to repay moving an
/// operand or the result. The windows of a convolution are left as they are.
bool is_narrow_but_tall(const Matmul& matmul, int64_t column) {
  const auto is_large = [&](const Operand& operand) {
    return matmul.volume(matmul.own(operand)) >= kWide &&
           ir::made_by(operand.value, OpCode::Windows) == nullptr;
  };
  return matmul.volume({column}) < kFewColumns && matmul.volume(matmul.summed()) >= kFewColumns &&
         is_large(matmul.lhs) && is_large(matmul.rhs);
}

/// The result axis that a matrix kernel would run its vectors along, if the matmul suits one.
std::optional<int64_t> choose_column(const Matmul& matmul, const DeviceTraits& device,
                                     const shape::Facts& facts) {
  const Axes lhs_own = matmul.own(matmul.lhs);
  const Axes rhs_own = matmul.own(matmul.rhs);
  const double k = matmul.volume(matmul.summed());
  const double rows = matmul.volume(lhs_own);
  const double columns = matmul.volume(rhs_own);
  const std::optional<DType> sums = sum_type(matmul.lhs.value->dtype(), device);
  if (!sums || k <= 1 || rows * columns * k <= device.tiny_matmul ||
      std::min(rows, columns) * k <= kTinyOperand ||
      std::ssize(long_axes(matmul.sizes)) > device.most_matmul_axes) {
    return std::nullopt;
  }

  if (device.has_dot_fusions) {
    const bool lhs_is_last =
        contains(lhs_own, matmul.column(axis_range(0, matmul.rank)).value_or(-1));
    const bool tries_lhs = rhs_own.empty() || (!lhs_own.empty() && !lhs_is_last);
    const Operand& weights = tries_lhs ? matmul.lhs : matmul.rhs;
    if (should_have_columns(matmul, weights, tries_lhs ? matmul.rhs : matmul.lhs, *sums))
      return std::ranges::max(matmul.own(weights));
  }

  if (lhs_own.empty() || rhs_own.empty()) {
    // Each element of the matrix is used once, so a kernel pays only if it can read it in place.
    const Axes contiguous = contiguous_labels(lhs_own.empty() ? matmul.rhs : matmul.lhs, facts);
    const bool in_place = contiguous.size() == 1 && contains(join(lhs_own, rhs_own), contiguous[0]);
    return in_place ? std::optional(contiguous[0]) : std::nullopt;
  }

  const int64_t last = *matmul.column(axis_range(0, matmul.rank));
  const auto longest = [&](const Axes& labels) {
    return std::ranges::max(labels, {}, [&](int64_t label) { return matmul.volume({label}); });
  };
  if (matmul.is_batch(last)) return longest(join(rhs_own, lhs_own));
  // The channels of an image that is resized would leave most lanes idle.
  const int64_t other = longest(contains(lhs_own, last) ? rhs_own : lhs_own);
  const bool is_better = is_narrow_but_tall(matmul, last) &&
                         matmul.volume(last_labels(matmul, last)) < kWide &&
                         matmul.volume({other}) >= kWide;
  return is_better ? other : last;
}

/// Makes one axis of the result's last ones, which `column`'s operand alone has. That copies the
/// operand, unless they follow each other in it.
void merge_columns(Builder& builder, Matmul& matmul, int64_t column) {
  Operand& operand = contains(matmul.lhs.labels, column) ? matmul.lhs : matmul.rhs;
  const Axes merged = last_labels(matmul, column);
  Axes labels = operand.labels;
  std::erase_if(labels, [&](int64_t label) { return contains(merged, label); });
  Axes permutation = labels = join(labels, merged);
  for (int64_t& label : permutation) label = position(operand.labels, label);
  const Size columns = element_count(pick(matmul.sizes, merged));
  for (const int64_t label : merged) matmul.sizes[label] = label == column ? columns : 1;
  operand = {
      builder.reshape(builder.transpose(operand.value, permutation), pick(matmul.sizes, labels)),
      labels};
}

/// A Dot whose result has the matmul's axes in that order.
Value* emit_dot(Builder& builder, const Matmul& matmul, const Axes& order) {
  const Axes renamed = join(inverse(order), matmul.summed());
  return builder.apply(OpCode::Dot, {matmul.lhs.value, matmul.rhs.value},
                       {pick(renamed, matmul.lhs.labels), pick(renamed, matmul.rhs.labels),
                        matmul.rank, matmul.precision, int64_t{matmul.widens}});
}

/// The order of the labels in the array of all multiplications. The summed ones come last, unless
/// the larger operand is contiguous along the result's last axis.
Axes loop_order(const Matmul& matmul, const shape::Facts& facts) {
  Axes order = axis_range(0, matmul.rank);
  const std::optional<int64_t> column = matmul.column(order);
  const bool lhs_is_larger = matmul.volume(matmul.lhs.labels) >= matmul.volume(matmul.rhs.labels);
  const Operand& larger = lhs_is_larger ? matmul.lhs : matmul.rhs;
  const bool across = column && contains(contiguous_labels(larger, facts), *column);

  Axes summed = larger.labels;
  std::erase_if(summed, [&](int64_t label) { return label < matmul.rank; });
  order.insert(across ? order.begin() + *column : order.end(), summed.begin(), summed.end());
  return order;
}

Value* emit_loops(Builder& builder, const Matmul& matmul, const Axes& order) {
  const Axes axis_of = inverse(order);
  const auto spread = [&](const Operand& operand) {
    return builder.broadcast(operand.value, pick(matmul.sizes, order),
                             pick(axis_of, operand.labels));
  };
  const DType dtype = matmul.lhs.value->dtype();
  const bool logical = dtype == DType::Bool;
  Value* terms =
      builder.apply(logical ? OpCode::And : OpCode::Mul, {spread(matmul.lhs), spread(matmul.rhs)});
  Axes summed = pick(axis_of, matmul.summed());
  if (summed.empty()) return terms;
  std::ranges::sort(summed);
  return builder.reduce(logical ? OpCode::Or : OpCode::Add, terms, builder.integer(dtype, 0),
                        std::move(summed));
}

/// Gives both operands the type in which the products are summed.
void widen_operands(Builder& builder, Matmul& matmul, DType sums) {
  for (Operand* operand : {&matmul.lhs, &matmul.rhs}) {
    operand->value = builder.convert(operand->value, sums);
  }
  matmul.widens = false;
}

/// Lets tensor cores read the operands as 16-bit floats, if both were widened from one such type.
void narrow_operands(Builder& builder, Matmul& matmul) {
  const std::optional<DType> half = widened_from(matmul.lhs.value);
  if (!half || half != widened_from(matmul.rhs.value)) return;
  for (Operand* operand : {&matmul.lhs, &matmul.rhs}) {
    *operand = untransposed(narrowed(builder, operand->value, *half), operand->labels);
  }
  matmul.precision.clear();
  matmul.widens = true;
}

Value* select_matmul(Builder& builder, const Op& dot, const DeviceTraits& device) {
  Matmul matmul(dot);
  const std::optional<int64_t> column = choose_column(matmul, device, builder.facts());
  Axes order = column ? axis_range(0, matmul.rank) : loop_order(matmul, builder.facts());

  const DType dtype = dot.result()->dtype();
  widen_operands(builder, matmul, column || is_half(dtype) ? *sum_type(dtype, device) : dtype);
  if (!column) return builder.convert(emit_loops(builder, matmul, order), dtype);
  if (device.has_tensor_cores) {
    narrow_operands(builder, matmul);
  } else {
    matmul.precision.clear();
  }
  if (column != matmul.column(order)) {
    order = join(other_axes({*column}, matmul.rank), {*column});
  } else if (is_narrow_but_tall(matmul, *column) && last_labels(matmul, *column).size() > 1) {
    merge_columns(builder, matmul, *column);
  }
  Value* result = builder.convert(emit_dot(builder, matmul, order), dtype);
  return builder.reshape(builder.transpose(result, inverse(order)), dot.result()->shape());
}

/// Whether the matmul is as good with its result's axes in that order.
bool may_reorder(const Matmul& matmul, const Axes& order, const DeviceTraits& device,
                 const shape::Facts& facts) {
  const std::optional<int64_t> before = choose_column(matmul, device, facts);
  if (!before) return true;
  const int64_t after = *matmul.column(order);
  if (after == *before) return true;
  // A convolution's columns stay its channels: as pixels, they would be packed once for each tap.
  if (ir::made_by(matmul.lhs.value, OpCode::Windows) && contains(matmul.lhs.labels, after) &&
      matmul.volume({*before}) >= 2 * kNarrow) {
    return false;
  }
  const bool has_vector = matmul.own(matmul.lhs).empty() || matmul.own(matmul.rhs).empty();
  return !has_vector && !matmul.is_batch(after) &&
         matmul.volume({after}) >= std::min(kNarrow, matmul.volume({*before}));
}

/// Offers `fold` each op of this kind that alone reads a Dot of its block, with that Dot. It gives
/// the value that replaces the op, or null.
template <class Fold>
void fold_into_dots(ir::Function& function, OpCode code, const Fold& fold) {
  const auto uses = ir::count_uses(function.body);
  std::unordered_set<const Op*> readers;
  const auto visit = [&](const Block& block) {
    std::unordered_set<const Op*> dots;
    for (const auto& op : block.ops) {
      if (op->code == OpCode::Dot) dots.insert(op.get());
      if (op->code == code && dots.contains(op->operands[0]->op) && uses.at(op->operands[0]) == 1) {
        readers.insert(op.get());
      }
    }
  };
  // A Dot outside a loop must not move to a reader inside it.
  visit(function.body);
  ir::walk(function.body, [&](const Op& op) { std::ranges::for_each(op.regions, visit); });

  ir::rewrite(function, [&](Builder& builder, Op& op) -> std::optional<Values> {
    if (!readers.contains(&op)) return std::nullopt;
    const Op& dot = *op.operands[0]->op;
    builder.location = dot.location;
    Value* folded = fold(builder, Matmul(dot), op);
    return folded != nullptr ? std::optional(Values{folded}) : std::nullopt;
  });
}

/// Lets the Dot round its f32 sums to the type of its operands itself.
Value* fold_narrowing(Builder& builder, Matmul matmul, const Op& convert) {
  if (!matmul.widens || convert.result()->dtype() != matmul.lhs.value->dtype()) return nullptr;
  matmul.widens = false;
  return emit_dot(builder, matmul, axis_range(0, matmul.rank));
}

std::unordered_set<const Op*> dots_in_independent_loops(const Block& block) {
  std::unordered_set<const Op*> dots;
  ir::walk(block, [&](const Op& loop) {
    if (loop.code != OpCode::While || loop.integer("independent") == 0) return;
    ir::walk(loop.regions[1], [&](const Op& op) {
      if (op.code == OpCode::Dot) dots.insert(&op);
    });
  });
  return dots;
}

}  // namespace

void select_matmuls(ir::Function& function, const DeviceTraits& device) {
  const auto fold_transpose = [&](Builder& builder, const Matmul& matmul, const Op& transpose) {
    const Axes& order = transpose.axes("permutation");
    return may_reorder(matmul, order, device, builder.facts()) ? emit_dot(builder, matmul, order)
                                                               : nullptr;
  };
  fold_into_dots(function, OpCode::Transpose, fold_transpose);
  DeviceTraits in_grid = device;
  in_grid.tiny_matmul = std::max(device.tiny_matmul, device.tiny_matmul_in_grid);
  const std::unordered_set<const Op*> of_grids = dots_in_independent_loops(function.body);
  ir::rewrite(function, [&](Builder& builder, Op& op) -> std::optional<Values> {
    if (op.code != OpCode::Dot) return std::nullopt;
    return Values{select_matmul(builder, op, of_grids.contains(&op) ? in_grid : device)};
  });
  if (device.has_tensor_cores) fold_into_dots(function, OpCode::Convert, fold_narrowing);
}

}  // namespace pliant::passes
