#include "ir/reference/interpreter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "ir/data_sizes.h"
#include "ir/op_table.h"
#include "ir/reference/ops.h"
#include "ir/rewrite.h"
#include "support/denormals.h"
#include "support/error.h"
#include "support/nibbles.h"

namespace pliant::ir {
namespace {

using namespace reference;

Tensor packed_nibbles(const Call& call) {
  const Tensor packed = Tensor::zeros(DType::U8, call.result_dims());
  pack_nibbles(packed.data.get(), call.in[0].data.get(), call.in[0].byte_count());
  return packed;
}

Tensors dispatch(const Call& call) {
  using enum OpCode;
  if (is_elementwise(call.op.code)) return {elementwise(call)};
  // clang-format off
  switch (call.op.code) {
    case Constant:           return {call.op.tensor("value")};
    case SizeValue:          return {size_value(call)};
    case Iota:               return {iota(call)};
    case Broadcast:          return {broadcast(call)};
    case Reshape:            return {reshape(call)};
    case Transpose:          return {transpose(call)};
    case Slice:              return {slice(call)};
    case Reverse:            return {reverse(call)};
    case Windows:            return {windows(call)};
    case Margin:             return {margin(call)};
    case Pad:                return {pad(call)};
    case Concatenate:        return {concatenate(call)};
    case DynamicSlice:       return {dynamic_slice(call)};
    case DynamicUpdateSlice: return {dynamic_update_slice(call)};
    case Empty:              return {Tensor::zeros(call.op.result()->dtype(), call.result_dims())};
    case Load:               return {load_window(call)};
    case Store:              return {store_window(call)};
    case Gather:             return {gather(call)};
    case Scatter:            return scatter(call);
    case Dot:                return {dot(call)};
    case Convolution:        return {convolution(call)};
    case Reduce:             return reduce(call);
    case ReduceWindow:       return reduce_window(call);
    case Cumulative:         return cumulative(call);
    case Sort:               return sort(call);
    case TopK:               return top_k(call);
    case ArgSort:            return {arg_sort(call)};
    case Compact:            return {compact(call)};
    case PackNibbles:        return {packed_nibbles(call)};
    case Stage:              return {call.in[0]};
    default:                 internal_error("the op runs its regions on whole arrays");
  }
  // clang-format on
}

/// Whether the op is a sum or product of floats, whose order and precision are left open.
bool accumulates_floats(const Op& op) {
  using enum OpCode;
  if (op.code == Dot || op.code == Convolution) return is_float(op.result()->dtype());
  if (op.code != Reduce && op.code != ReduceWindow && op.code != Cumulative) return false;
  const std::optional<OpCode> monoid = as_monoid(op.regions.front());
  return (monoid == Add || monoid == Mul) && is_float(op.result()->dtype());
}

Tensors compute(const Op& op, std::span<const Tensor> operands, const shape::Bindings& sizes) {
  const bool widens = op.code == OpCode::Dot && op.integer("widen") != 0;
  if (!accumulates_floats(op) && !widens) return dispatch({op, operands, sizes});
  const DType working = accumulates_floats(op) ? DType::F64 : op.result()->dtype();
  Tensors wide;
  for (const Tensor& operand : operands) wide.push_back(converted(operand, working));
  return {converted(dispatch({op, wide, sizes}).front(), op.result()->dtype())};
}

class Interpreter {
 public:
  explicit Interpreter(shape::Bindings sizes) : sizes_(std::move(sizes)) {}

  Tensors run(const Block& block, std::span<const Tensor> arguments) {
    if (arguments.size() != block.arguments.size()) {
      fail("expected {} arguments, but got {}", block.arguments.size(), arguments.size());
    }
    for (size_t i = 0; i < arguments.size(); ++i) define(*block.arguments[i], arguments[i]);
    for (const auto& op : block.ops) {
      const Tensors results = run(*op, look_up(op->operands));
      for (size_t i = 0; i < results.size(); ++i) define(*op->results[i], results[i]);
    }
    return look_up(block.results);
  }

  Tensors run(const Op& op, std::span<const Tensor> operands) {
    switch (op.code) {
      case OpCode::While: {
        Tensors carried(operands.begin(), operands.end());
        while (load(run(op.regions[0], carried).front()).bits != 0) {
          carried = run(op.regions[1], carried);
        }
        return carried;
      }
      case OpCode::Case:
        // Read as unsigned, a negative index is out of range too.
        return run(op.regions[std::min<uint64_t>(load(operands[0]).bits, op.regions.size() - 1)],
                   {});
      case OpCode::CustomCall:
        fail(ErrorKind::Unsupported, "the interpreter cannot call `{}`", op.text("target"));
      case OpCode::Fusion:
      case OpCode::DotFusion:
      case OpCode::Chain:
        return run(op.regions[0], operands);
      case OpCode::Assert:
        if (load(operands[0]).bits == 0) fail("{}", op.text("message"));
        return {};
      case OpCode::DefineSize:
        define_size(op, operands[0]);
        return {};
      case OpCode::CheckSize:
        check_size(op);
        return {};
      case OpCode::Put:
        put(op, operands[0]);
        return {};
      case OpCode::Get:
        return {get(op)};
      default:
        return compute(op, operands, sizes_);
    }
  }

 private:
  void define_size(const Op& op, const Tensor& count) {
    const auto value = static_cast<int64_t>(load(converted(count, DType::I64)).bits);
    if (value < 0) fail("a size is {}", value);
    sizes_[to_string(op.size("symbol"))] = value;
  }

  void check_size(const Op& op) const {
    const auto [lhs, relation, rhs] = constraint_of(op);
    if (!shape::Constraint::holds(relation, evaluate(lhs, sizes_), evaluate(rhs, sizes_))) {
      fail("`{}` does not hold", op.text("constraint"));
    }
  }

  void put(const Op& op, const Tensor& x) {
    std::vector<std::byte>& cell = cells_[op.integer("cell")];
    if (op.integer("append") == 0) cell.clear();
    std::ranges::copy(x.bytes(), std::back_inserter(cell));
  }

  Tensor get(const Op& op) {
    const std::vector<std::byte>& cell = cells_[op.integer("cell")];
    std::vector<int64_t> dims;
    for (const Size& size : op.result()->shape()) dims.push_back(evaluate(size, sizes_));
    Tensor x = Tensor::zeros(op.result()->dtype(), std::move(dims));
    if (x.byte_count() > std::ssize(cell)) fail("a cell holds less than is read from it");
    std::copy_n(cell.begin(), x.byte_count(), x.data.get());
    return x;
  }

  void define(const Value& value, const Tensor& tensor) {
    const auto evaluated = [&](const Size& size) { return shape::evaluate(size, sizes_); };
    if (tensor.dtype != value.dtype() ||
        !std::ranges::equal(tensor.dims, value.shape(), {}, {}, evaluated)) {
      fail("expected {}, but got {}{}", to_string(value.type), name(tensor.dtype), tensor.dims);
    }
    values_[&value] = tensor;
  }

  Tensors look_up(const Values& values) const {
    Tensors tensors;
    for (const Value* value : values) tensors.push_back(values_.at(value));
    return tensors;
  }

  shape::Bindings sizes_;
  std::unordered_map<int64_t, std::vector<std::byte>> cells_;
  std::unordered_map<const Value*, Tensor> values_;
};

}  // namespace

std::vector<Tensor> interpret(const Function& function, std::span<const Tensor> arguments,
                              const shape::Bindings& sizes) {
  const FlushDenormals flush;
  return Interpreter(sizes).run(function.body, arguments);
}

std::vector<Tensor> interpret(const Op& op, std::span<const Tensor> operands,
                              const shape::Bindings& sizes) {
  const FlushDenormals flush;
  return Interpreter(sizes).run(op, operands);
}

}  // namespace pliant::ir
