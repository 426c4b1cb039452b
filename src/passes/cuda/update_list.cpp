#include "passes/cuda/update_list.h"

#include <algorithm>

#include "ir/formula.h"
#include "passes/common/axes.h"
#include "passes/common/regions.h"

namespace pliant::passes::cuda {
namespace {

using ir::formula::Array;

Array filled(Builder& builder, DType dtype, const Size& size, const Shape& shape) {
  return {builder, builder.splat(builder.size_value(dtype, size), shape)};
}

}  // namespace

ScatterKeys::ScatterKeys(Builder& builder, const Op& scatter)
    : builder_(builder),
      scatter_(scatter),
      spanned_(other_axes(join(scatter.axes("inserted_axes"), scatter.axes("operand_batch_axes")),
                          scatter.result()->rank())),
      window_(scatter.result()->rank(), 1),
      keyed_(scatter.axes("operand_batch_axes")) {
  for (size_t i = 0; i < spanned_.size(); ++i) {
    window_[spanned_[i]] = scatter.operands.back()->shape()[scatter.axes("window_axes")[i]];
  }
  for (const int64_t axis : scatter.axes("start_axes")) {
    const bool is_spanned = contains(spanned_, axis);
    if (is_spanned && builder.facts().prove_equal(window_[axis], target_shape()[axis])) continue;
    keyed_.push_back(axis);
    if (is_spanned) cut_.push_back(axis);
  }
  std::ranges::sort(keyed_);
}

bool ScatterKeys::windows_overlap() const {
  return !std::ranges::all_of(pick(window_, cut_), is_unit);
}

DType ScatterKeys::key_type() const {
  const DType given = scatter_.operands[scatter_.results.size()]->dtype();
  const bool is_one_index =
      keyed_.size() == 1 && scatter_.axes("operand_batch_axes").empty() && !windows_overlap();
  const bool is_short = (is_one_index && (given == DType::I32 || byte_width(given) < 4)) ||
                        builder_.facts().prove_at_most(key_count(), INT32_MAX);
  return is_short ? DType::I32 : DType::I64;
}

Value* ScatterKeys::keys_of(const Shape& shape) const {
  Value* indices = scatter_.operands[scatter_.results.size()];
  const int64_t batch_rank = indices->rank() - 1;
  const Shape batch(shape.begin(), shape.begin() + batch_rank);
  const auto size = [&](const Size& value) { return filled(builder_, DType::I64, value, shape); };
  const auto iota = [&](int64_t axis) {
    return Array(builder_, builder_.iota(DType::I64, shape, axis));
  };

  std::vector<Array> place(window_.size(), size(0));
  Array is_inside(builder_, builder_.splat(builder_.integer(DType::Bool, 1), shape));
  const Axes& start_axes = scatter_.axes("start_axes");
  for (int64_t i = 0; i < std::ssize(start_axes); ++i) {
    const int64_t axis = start_axes[i];
    Value* column = builder_.reshape(
        builder_.slice(indices, join(Sizes(batch_rank, 0), {i}), join(batch, {1})), batch);
    const Array start =
        Array(builder_, builder_.broadcast(column, shape, axis_range(0, batch_rank)))
            .convert(DType::I64);
    is_inside = is_inside & (start > -1) & (start < size(target_shape()[axis] - window_[axis] + 1));
    place[axis] = contains(cut_, axis) ? start + iota(batch_rank + position(cut_, axis)) : start;
  }
  const Axes& batch_axes = scatter_.axes("operand_batch_axes");
  for (size_t i = 0; i < batch_axes.size(); ++i) {
    place[batch_axes[i]] = iota(scatter_.axes("index_batch_axes")[i]);
  }
  Array key = place[keyed_[0]];
  for (const int64_t axis : std::span(keyed_).subspan(1))
    key = key * size(target_shape()[axis]) + place[axis];
  return is_inside.select(key, size(UpdateList::kDropped)).convert(key_type()).value();
}

UpdateList ScatterKeys::list() const {
  const Shape& shape = scatter_.operands.back()->shape();
  const Axes& window_axes = scatter_.axes("window_axes");
  Axes listed = other_axes(window_axes, std::ssize(shape));
  for (const int64_t axis : cut_) listed.push_back(window_axes[position(spanned_, axis)]);
  const Axes rest = other_axes(listed, std::ssize(shape));
  const Size length = element_count(pick(shape, listed));

  UpdateList list{.keys = builder_.reshape(keys_of(pick(shape, listed)), {length})};
  for (Value* updates : std::span(scatter_.operands).last(scatter_.results.size())) {
    list.updates.push_back(builder_.reshape(builder_.transpose(updates, join(listed, rest)),
                                            join({length}, pick(shape, rest))));
  }
  return list;
}

Values ScatterKeys::apply(const Values& targets, const UpdateList& list, const Block& combiner,
                          const std::string& method, bool is_unique) const {
  // The key of a dropped update gives a negative index along some axis.
  const Shape column = {list.length(), 1};
  Array rest(builder_, builder_.reshape(list.keys, column));
  Values columns(keyed_.size());
  for (size_t i = keyed_.size() - 1; i > 0; --i) {
    const Array size = filled(builder_, rest.dtype(), target_shape()[keyed_[i]], column);
    columns[i] = rest.apply(OpCode::Rem, size).value();
    rest = rest / size;
  }
  columns[0] = rest.value();
  Value* indices =
      columns.size() == 1 ? columns[0] : builder_.apply(OpCode::Concatenate, columns, {int64_t{1}});

  Axes inserted =
      join(join(scatter_.axes("inserted_axes"), scatter_.axes("operand_batch_axes")), cut_);
  std::ranges::sort(inserted);
  std::vector<Block> regions;
  regions.push_back(ir::clone(combiner));
  return results_of(builder_.emit(OpCode::Scatter, join(join(targets, {indices}), list.updates),
                                  {axis_range(1, list.updates[0]->rank()), inserted, Axes(), Axes(),
                                   keyed_, Axes(), int64_t{is_unique}, method},
                                  std::move(regions)));
}

}  // namespace pliant::passes::cuda
