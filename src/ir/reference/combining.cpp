#include <algorithm>
#include <array>
#include <map>

#include "ir/reference/ops.h"

namespace pliant::ir::reference {
namespace {

/// The running values of a combiner.
class Fold {
 public:
  explicit Fold(const Call& call) : combine_(call.region()), arguments_(call.in.size() / 2 * 2) {}

  void start(std::span<const Tensor> values, const Index& index = {}) {
    for (size_t k = 0; k < values.size(); ++k) arguments_[k] = get(values[k], index);
  }
  void add(std::span<const Tensor> values, const Index& index) {
    for (size_t k = 0; k < values.size(); ++k)
      arguments_[values.size() + k] = get(values[k], index);
    std::ranges::copy(combine_(arguments_), arguments_.begin());
  }
  void write(const Tensors& results, const Index& index) const {
    for (size_t k = 0; k < results.size(); ++k) set(results[k], index, arguments_[k]);
  }

 private:
  ScalarFunction combine_;
  Elements arguments_;
};

Element add_product(Element sum, Element a, Element b) {
  const Element product = evaluate(OpCode::Mul, std::array{a, b}, sum.dtype);
  return evaluate(OpCode::Add, std::array{sum, product}, sum.dtype);
}

std::span<const Tensor> inputs(const Call& call) { return call.in.first(call.in.size() / 2); }
std::span<const Tensor> inits(const Call& call) { return call.in.last(call.in.size() / 2); }

}  // namespace

Tensors scatter(const Call& call) {
  const size_t count = call.in.size() / 2;
  const auto updates = call.in.last(count);
  const Index& dims = call.in[0].dims;
  Tensors results;
  for (const Tensor& target : call.in.first(count)) results.push_back(copied(target));
  const Axes& window_axes = call.op.axes("window_axes");
  const Axes batch_axes = other_axes(window_axes, updates[0].dims.size());
  const Axes kept = other_axes(
      join(call.op.axes("inserted_axes"), call.op.axes("operand_batch_axes")), dims.size());
  const Index window = pick(updates[0].dims, window_axes);
  Index extent(dims.size(), 1);
  place(window, kept, extent);
  Fold fold(call);
  Index from(updates[0].dims.size());
  for_each_start(call, call.in[count], [&](const Index& batch, const Index& start) {
    for (size_t d = 0; d < dims.size(); ++d) {
      if (start[d] < 0 || start[d] > dims[d] - extent[d]) return;
    }
    place(batch, batch_axes, from);
    Index to = start;
    for_each_index(window, [&](const Index& offset) {
      for (size_t k = 0; k < kept.size(); ++k) to[kept[k]] = start[kept[k]] + offset[k];
      place(offset, window_axes, from);
      fold.start(results, to);
      fold.add(updates, from);
      fold.write(results, to);
    });
  });
  return results;
}

Tensor dot(const Call& call) {
  const std::array labels = {call.op.axes("lhs_labels"), call.op.axes("rhs_labels")};
  // The result's labels are the lowest, so the summed axes come last.
  std::map<int64_t, int64_t> extents;
  for (const int side : {0, 1}) {
    for (size_t d = 0; d < labels[side].size(); ++d)
      extents[labels[side][d]] = call.in[side].dims[d];
  }
  Index dims;
  for (const auto& [label, extent] : extents) dims.push_back(extent);
  std::array<Axes, 2> axes;
  for (const int side : {0, 1}) {
    for (const int64_t label : labels[side]) {
      axes[side].push_back(std::distance(extents.begin(), extents.find(label)));
    }
  }
  Tensor result = Tensor::zeros(call.in[0].dtype, call.result_dims());
  std::array from = labels;
  Index to = result.dims;
  for_each_index(dims, [&](const Index& i) {
    for (const int side : {0, 1}) {
      for (size_t d = 0; d < axes[side].size(); ++d) from[side][d] = i[axes[side][d]];
    }
    std::copy_n(i.begin(), to.size(), to.begin());
    set(result, to,
        add_product(get(result, to), get(call.in[0], from[0]), get(call.in[1], from[1])));
  });
  return result;
}

Tensor convolution(const Call& call) {
  const auto spatial = [&](std::string_view name, int64_t elsewhere) {
    return join(join({elsewhere}, call.attribute(name)), {elsewhere});
  };
  const Element zero{call.in[0].dtype};
  const Tensor x =
      pad(call.in[0], zero, spatial("low", 0), spatial("high", 0), spatial("input_dilations", 1));
  const Tensor& filter = call.in[1];
  const Index strides = call.attribute("strides");
  const Index dilations = call.attribute("filter_dilations");
  const Index dims = call.result_dims();
  const int64_t outputs_per_feature_group = dims.back() / call.op.integer("feature_groups");
  const int64_t outputs_per_batch_group = dims.back() / call.op.integer("batch_groups");
  const Index taps(filter.dims.begin(), filter.dims.end() - 1);  // [spatial..., input]
  Index from(dims.size());
  Index weight(dims.size());
  return generate(x.dtype, dims, [&](const Index& i) {
    Element sum = zero;
    for_each_index(taps, [&](const Index& tap) {
      from.front() = i.back() / outputs_per_batch_group * dims.front() + i.front();
      for (size_t d = 0; d < strides.size(); ++d) {
        from[d + 1] = i[d + 1] * strides[d] + tap[d] * dilations[d];
      }
      from.back() = i.back() / outputs_per_feature_group * taps.back() + tap.back();
      std::ranges::copy(tap, weight.begin());
      weight.back() = i.back();
      sum = add_product(sum, get(x, from), get(filter, weight));
    });
    return sum;
  });
}

Tensors reduce(const Call& call) {
  const Axes& axes = call.op.axes("axes");
  const Axes kept = other_axes(axes, call.in[0].dims.size());
  Tensors results = zeros_like(inputs(call), call.result_dims());
  Fold fold(call);
  Index from = call.in[0].dims;
  for_each_index(results[0].dims, [&](const Index& i) {
    place(i, kept, from);
    fold.start(inits(call));
    for_each_index(pick(call.in[0].dims, axes), [&](const Index& j) {
      place(j, axes, from);
      fold.add(inputs(call), from);
    });
    fold.write(results, i);
  });
  return results;
}

Tensors reduce_window(const Call& call) {
  Tensors padded;
  for (const Tensor& input : inputs(call)) {
    padded.push_back(pad(input, load(inits(call)[padded.size()]), call.attribute("low"),
                         call.attribute("high"), call.attribute("input_dilations")));
  }
  const Index window = call.attribute("window");
  const Index strides = call.attribute("strides");
  const Index dilations = call.attribute("window_dilations");
  Tensors results = zeros_like(padded, call.result_dims());
  Fold fold(call);
  Index from(window.size());
  for_each_index(results[0].dims, [&](const Index& i) {
    fold.start(inits(call));
    for_each_index(window, [&](const Index& j) {
      for (size_t d = 0; d < from.size(); ++d) from[d] = i[d] * strides[d] + j[d] * dilations[d];
      fold.add(padded, from);
    });
    fold.write(results, i);
  });
  return results;
}

Tensors cumulative(const Call& call) {
  const int64_t axis = call.op.integer("axis");
  const bool is_reversed = call.op.integer("reverse") != 0;
  const Index& dims = call.in[0].dims;
  Tensors results = zeros_like(inputs(call), dims);
  Fold fold(call);
  const int64_t part = shape::evaluate(call.op.size("part"), call.sizes);
  for_each_line(dims, axis, [&](Index i) {
    if (part == 0) fold.start(inits(call));
    for (int64_t step = 0; step < dims[axis]; ++step) {
      if (part != 0 && step % part == 0) {
        i[axis] = step / part;
        fold.start(inits(call), i);
      }
      i[axis] = is_reversed ? dims[axis] - 1 - step : step;
      fold.add(inputs(call), i);
      fold.write(results, i);
    }
  });
  return results;
}

}  // namespace pliant::ir::reference
