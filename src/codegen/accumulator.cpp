#include "codegen/accumulator.h"

#include <llvm/Analysis/VectorUtils.h>

#include "codegen/control_flow.h"
#include "codegen/ops/lanes.h"

namespace pliant::codegen {

AccumulatorState::AccumulatorState(const Emission& emission, llvm::Value* start, bool is_blocked)
    : emission_(&emission), start_(start), current_(new_variable(emission.builder, start)) {
  if (!is_blocked) return;
  has_total_ = new_variable(emission.builder, emission.builder.getFalse());
  total_ = new_variable(emission.builder, start->getType());
  lost_ = new_variable(emission.builder, start->getType());
}

llvm::Value* AccumulatorState::get(llvm::AllocaInst* variable) const {
  // A volatile load keeps these two out of a CPU's few registers, where they would slow the
  // compile.
  const bool stays_in_memory =
      (variable == total_ || variable == lost_) && emission_->target.device() == DeviceKind::Cpu;
  return emission_->builder.CreateLoad(variable->getAllocatedType(), variable, stays_in_memory);
}

void AccumulatorState::set_current(llvm::Value* value) const {
  emission_->builder.CreateStore(value, current_);
}

void AccumulatorState::end_block() const {
  llvm::IRBuilder<>& builder = emission_->builder;
  emit_if_unlikely(builder, builder.CreateNot(get(has_total_)), [&] {
    builder.CreateStore(start_, total_);
    builder.CreateStore(start_, lost_);
  });
  const Lanes before(*emission_, get(total_));
  const Lanes addend = before.with(current()) + before.with(get(lost_));
  const Lanes total = before + addend;
  const Lanes lost = addend - (total - before);
  builder.CreateStore(builder.getTrue(), has_total_);
  builder.CreateStore(total.value(), total_);
  // An infinite total must stay infinite, and what it has lost would make it NaN.
  builder.CreateStore(select(abs(lost) < kInfinity, lost, 0.0).value(), lost_);
  set_current(start_);
}

llvm::Value* AccumulatorState::result() const {
  if (!is_blocked()) return current();
  llvm::IRBuilder<>& builder = emission_->builder;
  llvm::AllocaInst* sum = new_variable(builder, current());
  emit_if_unlikely(builder, get(has_total_),
                   [&] { builder.CreateStore(builder.CreateFAdd(get(total_), current()), sum); });
  return get(sum);
}

llvm::Value* Monoid::combine(llvm::Value* a, llvm::Value* b) const {
  return emit_elementwise(emission, op, dtype, dtype, std::array{a, b});
}

llvm::Value* Monoid::narrow(llvm::Value* vector, int lanes) const {
  for (int half = Lanes(emission, vector).count() / 2; half >= lanes; half /= 2) {
    const auto from = [&](int first) {
      return emission.builder.CreateShuffleVector(vector,
                                                  llvm::createSequentialMask(first, half, 0));
    };
    llvm::Value* low = from(0);
    vector = combine(low, from(half));
  }
  return vector;
}

llvm::Value* Monoid::reduce(llvm::Value* vector) const {
  // LLVM would take a shorter vector apart, and send its lanes through the integer registers. So
  // the last steps keep the width, and combine each lane with a partner.
  constexpr int kLeastLanes = 4;
  vector = narrow(vector, kLeastLanes);
  std::vector<int> partners(Lanes(emission, vector).count());
  for (size_t distance = partners.size() / 2; distance > 0; distance /= 2) {
    for (size_t i = 0; i < partners.size(); ++i) partners[i] = static_cast<int>(i ^ distance);
    vector = combine(vector, emission.builder.CreateShuffleVector(vector, partners));
  }
  return emission.builder.CreateExtractElement(vector, uint64_t{0});
}

Monoid monoid_of(const Emission& emission, const kernel::Graph& graph,
                 const kernel::Accumulator& state) {
  return {emission, *state.monoid, graph[state.next].dtype};
}

bool sums_floats(const kernel::Graph& graph, const kernel::Accumulator& state) {
  return state.monoid == ir::OpCode::Add && is_float(graph[state.next].dtype);
}

}  // namespace pliant::codegen
