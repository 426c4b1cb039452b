#include "codegen/node_emitter.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "codegen/accumulator.h"
#include "codegen/control_flow.h"
#include "codegen/ops/lanes.h"
#include "support/error.h"

namespace pliant::codegen {
namespace {

using kernel::Node;
using kernel::NodeId;
using llvm::Value;

bool is_vector(const Value* value) { return value != nullptr && value->getType()->isVectorTy(); }

llvm::AtomicRMWInst::BinOp atomic_op(const Node& store) {
  using Atomic = llvm::AtomicRMWInst;
  switch (store.op) {
    case ir::OpCode::Add:
      return Atomic::Add;
    case ir::OpCode::Min:
      return is_signed(store.dtype) ? Atomic::Min : Atomic::UMin;
    case ir::OpCode::Max:
      return is_signed(store.dtype) ? Atomic::Max : Atomic::UMax;
    case ir::OpCode::And:
      return Atomic::And;
    case ir::OpCode::Or:
      return Atomic::Or;
    case ir::OpCode::Xor:
      return Atomic::Xor;
    default:
      internal_error("the op has no atomic form");
  }
}

template <class Element>
auto generate(unsigned count, const Element& element) {
  std::vector<decltype(element(0))> elements;
  elements.reserve(count);
  for (int i = 0; i < count; ++i) elements.push_back(element(i));
  return elements;
}

}  // namespace

NodeEmitter::NodeEmitter(const Emission& emission, IndexEmitter& indices,
                         const kernel::Graph& graph, std::vector<Value*> buffers, Value* scratch)
    : values(graph.nodes.size()),
      emission_(emission),
      builder_(emission.builder),
      indices_(indices),
      graph_(graph),
      buffers_(std::move(buffers)),
      scratch_(scratch) {}

void NodeEmitter::emit(NodeId id) {
  const Node& node = graph_[id];
  if (const auto place = on_stack.find(id); place != on_stack.end()) {
    access_stack(id, place->second);
  } else if (node.is_atomic()) {
    update_atomically(node);
  } else if (node.kind == Node::Kind::Store) {
    store(node);
  } else if (std::ranges::count(lanes.assumed, id) == 0) {
    values[id] = compute(node);
    if (node.kind == Node::Kind::Index) indices_.bind(kernel::data_symbol(id), values[id]);
  }
}

Value* NodeEmitter::next_state(const kernel::Accumulator& state, Value* before) const {
  const auto value_of = [&](NodeId id) { return splat(values[id]); };
  if (!state.monoid) return value_of(state.next);
  // Only a product that is summed becomes an FMA. If any product might, then a value that two
  // kernels both compute could come out differently in each.
  const Node& term = graph_[state.next];
  if (sums_floats(graph_, state) && term.kind == Node::Kind::Apply && term.op == ir::OpCode::Mul) {
    const Lanes sum(emission_, before);
    return fma(sum.with(value_of(term.operands[0])), sum.with(value_of(term.operands[1])), sum)
        .value();
  }
  return monoid_of(emission_, graph_, state).combine(before, value_of(state.next));
}

Value* NodeEmitter::splat(Value* value) const {
  return is_vector(value) || lanes.count == 1 ? value
                                              : builder_.CreateVectorSplat(lanes.count, value);
}

Value* NodeEmitter::first_lanes(Value* count) const {
  count = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, builder_.getInt64(0));
  return lanes_below(
      builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, count, builder_.getInt64(lanes.count)));
}

Value* NodeEmitter::lanes_below(Value* count) const {
  return builder_.CreateICmpSLT(lane_numbers(builder_.getInt32Ty(), lanes.count),
                                splat(builder_.CreateTrunc(count, builder_.getInt32Ty())));
}

Value* NodeEmitter::compute(const Node& node) {
  llvm::Type* type = memory_type(builder_.getContext(), node.dtype);
  switch (node.kind) {
    case Node::Kind::Constant: {
      Value* bits = builder_.CreateTrunc(indices_.scalar(node.size),
                                         builder_.getIntNTy(bit_width(node.dtype)));
      return from_memory(emission_, node.dtype, builder_.CreateBitCast(bits, type));
    }
    case Node::Kind::SizeValue:
      return indices_.lane_stride(node.size) == 0
                 ? builder_.CreateTrunc(indices_.scalar(node.size), type)
                 : indices_.vector(node.size, lanes.count, type);
    case Node::Kind::InRange:
      return in_range(node.size);
    case Node::Kind::Index:
      return clamp(node);
    case Node::Kind::Choose: {
      Value* inside = values[node.operands[0]];
      Value* outside = values[node.operands[1]];
      Value* condition = guarded(node);
      if (condition == nullptr) return inside;
      if (is_vector(condition) || is_vector(inside) || is_vector(outside)) {
        inside = splat(inside);
        outside = splat(outside);
      }
      return builder_.CreateSelect(condition, inside, outside);
    }
    case Node::Kind::Load:
      return from_memory(emission_, node.dtype, load(node));
    default:
      return apply(node);
  }
}

Value* NodeEmitter::in_range(const shape::Size& size) {
  const std::optional<int64_t> stride = indices_.lane_stride(size);
  if (stride == 1) return builder_.CreateNot(first_lanes(indices_.scalar(-size)));
  if (stride == -1) return first_lanes(indices_.scalar(size + 1));
  return builder_.CreateIsNotNeg(stride == 0
                                     ? indices_.scalar(size)
                                     : indices_.vector(size, lanes.count, builder_.getInt64Ty()));
}

Value* NodeEmitter::clamp(const Node& node) {
  const bool has_sign = is_signed(graph_[node.operands[0]].dtype);
  Value* index = values[node.operands[0]];
  index = builder_.CreateIntCast(index, index->getType()->getWithNewBitWidth(64), has_sign);
  if (node.is_likely) return index;
  if (has_sign) {
    index = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, index,
                                           llvm::Constant::getNullValue(index->getType()));
  }
  Value* largest = indices_.scalar(node.size);
  return builder_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, index,
                                        is_vector(index) ? splat(largest) : largest);
}

Value* NodeEmitter::apply(const Node& node) {
  std::vector<Value*> operands;
  for (const NodeId operand : node.operands) operands.push_back(values[operand]);
  if (std::ranges::any_of(operands, is_vector)) {
    for (Value*& operand : operands) operand = splat(operand);
  }
  return emit_elementwise(emission_, node.op, graph_[node.operands.back()].dtype, node.dtype,
                          operands);
}

Value* NodeEmitter::guarded(const Node& node, Value* mask) const {
  for (const NodeId guard : node.guards()) {
    if (std::ranges::count(lanes.assumed, guard) > 0) continue;
    Value* holds = values[guard];
    if (mask == nullptr) {
      mask = holds;
    } else if (is_vector(mask) || is_vector(holds)) {
      mask = splat(mask);
      mask = builder_.CreateAnd(mask, splat(holds));
    } else {
      mask = builder_.CreateAnd(mask, holds);
    }
  }
  return mask;
}

Value* NodeEmitter::buffer(const Node& node) const {
  return node.buffer == kernel::kScratch ? scratch_ : buffers_[node.buffer];
}

Value* NodeEmitter::address(const Node& node, const shape::Size& offset) const {
  return indices_.address(memory_type(builder_.getContext(), node.dtype), buffer(node), offset);
}

Value* NodeEmitter::addresses_of_lanes(const Node& node) const {
  return builder_.CreateGEP(memory_type(builder_.getContext(), node.dtype), buffer(node),
                            indices_.vector(node.size, lanes.count, builder_.getInt64Ty()));
}

llvm::Align NodeEmitter::alignment(const llvm::Type* type) const {
  return llvm::Align(
      (lanes.is_aligned ? type->getPrimitiveSizeInBits() : type->getScalarSizeInBits()) / 8);
}

Value* NodeEmitter::read(llvm::Type* type, Value* pointer, Value* mask) {
  llvm::Constant* zeros = llvm::Constant::getNullValue(type);
  if (is_vector(mask))
    return builder_.CreateMaskedLoad(type, pointer, alignment(type), mask, zeros);
  if (mask != nullptr && emission_.target.features().has_predication) {
    llvm::AllocaInst* loaded = new_variable(builder_, zeros);
    emit_if(builder_, mask, [&] { builder_.CreateStore(read(type, pointer, nullptr), loaded); });
    return load_variable(builder_, loaded);
  }
  if (mask != nullptr) {
    // If the guard fails, this reads a constant instead, which needs neither a branch nor a masked
    // load. The constant is an array of bytes, since LLVM would align a vector to its whole length.
    auto* bytes = llvm::ArrayType::get(builder_.getInt8Ty(), type->getPrimitiveSizeInBits() / 8);
    auto* elsewhere = new llvm::GlobalVariable(*builder_.GetInsertBlock()->getModule(), bytes, true,
                                               llvm::GlobalValue::PrivateLinkage,
                                               llvm::Constant::getNullValue(bytes));
    elsewhere->setAlignment(alignment(type));
    pointer = builder_.CreateSelect(mask, pointer, elsewhere);
  }
  llvm::LoadInst* load = builder_.CreateAlignedLoad(type, pointer, alignment(type));
  if (only_reads) mark_invariant(load);
  return load;
}

void NodeEmitter::write(Value* value, Value* pointer, Value* mask) {
  if (is_vector(mask)) {
    builder_.CreateMaskedStore(value, pointer, alignment(value->getType()), mask);
  } else if (mask == nullptr) {
    builder_.CreateAlignedStore(value, pointer, alignment(value->getType()));
  } else {
    emit_if(builder_, mask, [&] { write(value, pointer, nullptr); });
  }
}

Value* NodeEmitter::load(const Node& node) {
  llvm::Type* element = memory_type(builder_.getContext(), node.dtype);
  const std::optional<int64_t> stride = indices_.lane_stride(node.size);
  if (stride == 0) {
    Value* mask = guarded(node);
    if (is_vector(mask)) mask = builder_.CreateOrReduce(guarded(node, lanes.live));
    return read(element, address(node, node.size), mask);
  }

  const auto count = static_cast<int>(lanes.count);
  auto* type = llvm::FixedVectorType::get(element, count);
  Value* mask = guarded(node, lanes.live);
  if (stride == 1) return read(type, address(node, node.size), mask);
  if (stride == -1) {
    if (is_vector(mask)) mask = builder_.CreateVectorReverse(mask);
    return builder_.CreateVectorReverse(read(type, address(node, node.size - (count - 1)), mask));
  }
  if (kernel::is_shuffled(stride) && !is_vector(mask)) {
    // The last vector starts early, so that it ends with the last element that is wanted.
    const auto step = static_cast<int>(*stride);
    Value* result = llvm::PoisonValue::get(type);
    for (int part = 0; part < step; ++part) {
      const int start = std::min(part * count, (count - 1) * (step - 1));
      Value* loaded = read(type, address(node, node.size + start), mask);
      result = builder_.CreateShuffleVector(
          result, loaded, generate(count, [&](int lane) {
            const int position = lane * step - start;
            return position >= 0 && position < count ? count + position : lane;
          }));
    }
    return result;
  }
  if (const auto pattern = indices_.lane_pattern(node.size, lanes.count))
    return load_shared(node, *pattern, mask);
  Value* pointers = addresses_of_lanes(node);
  return builder_.CreateMaskedGather(type, pointers, alignment(type),
                                     mask != nullptr ? splat(mask) : nullptr,
                                     llvm::Constant::getNullValue(type));
}

Value* NodeEmitter::load_shared(const Node& node, const IndexEmitter::Pattern& pattern,
                                Value* mask) {
  const int count = pattern.steps.back() + 1;
  if (is_vector(mask)) {
    // An element is read if any of its lanes is live. Its lanes are neighbours.
    Value* needed = nullptr;
    for (int sharer = 0; sharer < pattern.most_sharers; ++sharer) {
      Value* live = builder_.CreateShuffleVector(
          mask, generate(count, [&](int element) {
            const auto own = std::ranges::equal_range(pattern.steps, element);
            return static_cast<int>(std::min(own.begin() - pattern.steps.begin() + sharer,
                                             own.end() - pattern.steps.begin() - 1));
          }));
      needed = needed != nullptr ? builder_.CreateOr(needed, live) : live;
    }
    mask = needed;
  }
  auto* type = llvm::FixedVectorType::get(memory_type(builder_.getContext(), node.dtype), count);
  return builder_.CreateShuffleVector(read(type, address(node, pattern.first), mask),
                                      pattern.steps);
}

void NodeEmitter::access_stack(NodeId id, const Place& where) {
  const Node& node = graph_[id];
  llvm::Type* element = memory_type(builder_.getContext(), node.dtype);
  Value* place =
      builder_.CreateGEP(element, where.vectors, indices_.scalar(where.position * lanes.count));
  if (node.kind == Node::Kind::Store) {
    write(splat(to_memory(emission_, node.dtype, values[node.operands[0]])), place, nullptr);
    return;
  }
  auto* type = llvm::FixedVectorType::get(element, lanes.count);
  values[id] =
      from_memory(emission_, node.dtype, builder_.CreateAlignedLoad(type, place, alignment(type)));
}

void NodeEmitter::update_atomically(const Node& node) {
  Value* pointer = address(node, node.size);
  Value* mask = guarded(node, lanes.live);
  emit_if(builder_, mask != nullptr ? mask : builder_.getTrue(), [&] {
    // No other device shares the memory, and nothing reads it until the kernel has ended.
    builder_.CreateAtomicRMW(atomic_op(node), pointer, values[node.operands[0]], llvm::MaybeAlign(),
                             llvm::AtomicOrdering::Monotonic,
                             builder_.getContext().getOrInsertSyncScopeID("device"));
  });
}

void NodeEmitter::store(const Node& node) {
  Value* value = splat(to_memory(emission_, node.dtype, values[node.operands[0]]));
  Value* mask = guarded(node, lanes.live);
  const std::optional<int64_t> stride = indices_.lane_stride(node.size);
  const auto count = static_cast<int>(lanes.count);
  if (count == 1 || stride == 1) {
    write(value, address(node, node.size), mask);
  } else if (kernel::is_shuffled(stride) && mask == nullptr &&
             emission_.target.features().has_cheap_masks) {
    const auto step = static_cast<int>(*stride);
    for (int start = 0; start < count * step; start += count) {
      const auto lane_at = [&](int i) { return (start + i) / step; };
      const auto is_wanted = [&](int i) -> llvm::Constant* {
        return builder_.getInt1((start + i) % step == 0);
      };
      Value* part = builder_.CreateShuffleVector(value, generate(count, lane_at));
      write(part, address(node, node.size + start),
            llvm::ConstantVector::get(generate(count, is_wanted)));
    }
  } else {
    Value* pointers = addresses_of_lanes(node);
    builder_.CreateMaskedScatter(value, pointers, alignment(value->getType()),
                                 mask != nullptr ? splat(mask) : nullptr);
  }
}

}  // namespace pliant::codegen
