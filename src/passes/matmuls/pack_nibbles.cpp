#include "passes/matmuls/pack_nibbles.h"

#include <algorithm>
#include <unordered_map>

#include "ir/formula.h"
#include "passes/common/blocks.h"
#include "passes/common/names.h"
#include "support/nibbles.h"

namespace pliant::passes {
namespace {

/// Smaller arrays stay in the cache anyway.
constexpr int64_t kLeastBytes = 4096;

bool has_whole_blocks(const Value* value) {
  return value->rank() > 0 && (value->dtype() == DType::U8 || value->dtype() == DType::I8) &&
         element_count(value->shape()).constant().value_or(0) >= kLeastBytes &&
         value->shape().back().offset() % kNibbleBlock == 0;
}

bool fits_nibbles(const Tensor& tensor) {
  const int shift = is_signed(tensor.dtype) ? 8 : 0;
  return std::ranges::all_of(tensor.bytes(), [&](std::byte element) {
    return static_cast<uint8_t>(std::to_integer<int>(element) + shift) < 16;
  });
}

Tensor packed_constant(const Tensor& tensor) {
  std::vector<int64_t> dims = tensor.dims;
  dims.back() /= 2;
  const Tensor packed = Tensor::zeros(DType::U8, std::move(dims));
  pliant::pack_nibbles(packed.data.get(), tensor.data.get(), tensor.byte_count());
  return packed;
}

Value* unpack(Builder& builder, Value* packed, const ir::Type& type) {
  using ir::formula::Array;
  const int64_t last = type.rank() - 1;
  const Size blocks = floordiv(type.shape[last], kNibbleBlock);
  const Array bytes(
      builder, builder.reshape(packed, with_axis_as(type.shape, last, {blocks, kNibbleBlock / 2})));
  Value* halves = builder.apply(
      OpCode::Concatenate,
      {(bytes & 15).value(), bytes.apply(OpCode::ShiftRightLogical, 4).value()}, {last + 1});
  const Array elements(builder, builder.reshape(halves, type.shape));
  if (!is_signed(type.dtype)) return elements.value();
  return (elements.bitcast(type.dtype) << 4).apply(OpCode::ShiftRightArithmetic, 4).value();
}

/// Gives the DotFusion the packed form of each operand that has one.
void read_packed(Op& fusion, const ValueMap& packed, const shape::Facts& facts) {
  const Block& old = fusion.regions[0];
  Block body;
  Builder builder(facts, body);
  ValueMap inside;
  for (size_t i = 0; i < fusion.operands.size(); ++i) {
    const Value* argument = old.arguments[i].get();
    const bool has_packed = i > 0 && packed.contains(fusion.operands[i]);
    if (has_packed) fusion.operands[i] = packed.at(fusion.operands[i]);
    Value* own = body.add_argument(has_packed ? fusion.operands[i]->type : argument->type);
    inside[argument] = has_packed ? unpack(builder, own, argument->type) : own;
  }
  for (const auto& op : old.ops) ir::clone_into(body, *op, inside);
  body.results = {inside.at(old.results[0])};
  fusion.regions[0] = std::move(body);
}

}  // namespace

void pack_nibbles(ir::Function& function, bool packs_parameters) {
  std::vector<Op*> fusions;
  Values sources;
  std::unordered_map<const Value*, int> reads;
  ir::walk(function.body, [&](Op& op) {
    if (op.code != OpCode::DotFusion) return;
    fusions.push_back(&op);
    for (Value* source : std::span(op.operands).subspan(1)) {
      if (has_whole_blocks(source) && reads[source]++ == 0) sources.push_back(source);
    }
  });
  if (sources.empty()) return;

  Block first;
  Builder builder(function.facts, first);
  ValueMap packed;
  const auto uses = ir::count_uses(function.body);
  for (Value* source : sources) {
    const Op* constant = ir::made_by(source, OpCode::Constant);
    if (constant != nullptr && uses.at(source) == reads.at(source) &&
        fits_nibbles(constant->tensor("value")))
      packed[source] = builder.constant(packed_constant(constant->tensor("value")));
  }
  for (size_t i = 0; packs_parameters && i < function.parameters.size(); ++i) {
    const shape::Parameter& parameter = function.parameters[i];
    Value* argument = function.body.arguments[i].get();
    if (reads.contains(argument) && bit_width(parameter.type.dtype) == 4 &&
        parameter.aliasing == shape::Aliasing::None)
      packed[argument] = builder.apply(OpCode::PackNibbles, {argument});
  }
  if (packed.empty()) return;
  for (Op* fusion : fusions) read_packed(*fusion, packed, function.facts);
  std::ranges::move(first.ops, std::inserter(function.body.ops, function.body.ops.begin()));
  ir::remove_dead_ops(function.body);
}

}  // namespace pliant::passes
