#include "codegen/index_emitter.h"

#include <algorithm>

namespace pliant::codegen {

using shape::Atom;
using shape::Size;
using shape::Term;

llvm::Constant* lane_numbers(llvm::Type* type, unsigned lanes) {
  std::vector<llvm::Constant*> numbers;
  numbers.reserve(lanes);
  for (unsigned lane = 0; lane < lanes; ++lane)
    numbers.push_back(llvm::ConstantInt::get(type, lane));
  return llvm::ConstantVector::get(numbers);
}

void IndexEmitter::enter(llvm::BasicBlock* preheader) {
  levels_.push_back({.preheader = preheader});
}

void IndexEmitter::leave() {
  levels_.pop_back();
  if (lane_symbol_ && bindings_.at(*lane_symbol_).level == levels_.size()) lane_symbol_.reset();
}

void IndexEmitter::bind(const std::string& symbol, llvm::Value* value) {
  bindings_[symbol] = {value, levels_.size() - 1};
}

void IndexEmitter::count_lanes_with(const std::string& symbol) { lane_symbol_ = symbol; }

size_t IndexEmitter::level_of(const Atom& atom) const {
  if (atom.kind == Atom::Kind::Symbol) return bindings_.at(atom.name).level;
  return std::max(level_of(atom.lhs), level_of(atom.rhs));
}

size_t IndexEmitter::level_of(const Term& term) const {
  size_t level = 0;
  for (const shape::AtomRef& factor : term.factors) level = std::max(level, level_of(*factor));
  return level;
}

size_t IndexEmitter::level_of(const Size& size) const {
  size_t level = 0;
  for (const Term& term : size.terms()) level = std::max(level, level_of(term));
  return level;
}

std::optional<Size> IndexEmitter::ramp_stride(const Size& size) const {
  if (!lane_symbol_) return Size(0);
  for (const std::string& symbol : size.symbols()) {
    if (bindings_.at(symbol).value->getType()->isVectorTy()) return std::nullopt;
  }
  return size.coefficient(*lane_symbol_);
}

std::optional<int64_t> IndexEmitter::lane_stride(const Size& size) const {
  const std::optional<Size> stride = ramp_stride(size);
  return stride ? stride->constant() : std::nullopt;
}

std::optional<IndexEmitter::Pattern> IndexEmitter::lane_pattern(const Size& size,
                                                                unsigned lanes) const {
  if (!lane_symbol_ || bindings_.at(*lane_symbol_).value != builder_.getInt64(0))
    return std::nullopt;
  for (const std::string& symbol : size.symbols()) {
    if (bindings_.at(symbol).value->getType()->isVectorTy()) return std::nullopt;
  }
  Pattern pattern{.first = size.substitute({{*lane_symbol_, 0}}), .steps = {0}};
  for (int lane = 1, sharers = 1; lane < lanes; ++lane) {
    const std::optional<int64_t> step =
        (size.substitute({{*lane_symbol_, lane}}) - pattern.first).constant();
    if (step != pattern.steps.back() && step != pattern.steps.back() + 1) return std::nullopt;
    sharers = step == pattern.steps.back() ? sharers + 1 : 1;
    pattern.most_sharers = std::max(pattern.most_sharers, sharers);
    pattern.steps.push_back(static_cast<int>(*step));
  }
  return pattern;
}

llvm::Value* IndexEmitter::scalar(const Size& size) {
  if (size.is_constant()) return builder_.getInt64(size.offset());
  const size_t level = level_of(size);
  if (const auto entry = levels_[level].known.find(size); entry != levels_[level].known.end()) {
    return entry->second;
  }
  const llvm::IRBuilderBase::InsertPointGuard restore(builder_);
  if (level + 1 < levels_.size()) {
    builder_.SetInsertPoint(levels_[level + 1].preheader->getTerminator());
  }
  llvm::Value* value = compute(size, level);
  levels_[level].known.emplace(size, value);
  return value;
}

llvm::Value* IndexEmitter::address(llvm::Type* element, llvm::Value* array, const Size& size) {
  const size_t level = level_of(size);
  Size outer, inner;
  for (const Term& term : size.terms()) (level_of(term) < level ? outer : inner) += Size(term);
  for (const Size& part : {outer, inner, Size(size.offset())}) {
    if (part != 0) array = builder_.CreateGEP(element, array, scalar(part));
  }
  return array;
}

/// Groups the terms by their first factor of this level, so that `i * n + i * m + j * n` takes one
/// product and one sum in the loop over `i`.
llvm::Value* IndexEmitter::compute(const Size& size, size_t level) {
  if (const Atom* atom = size.as_atom()) {
    if (atom->kind == Atom::Kind::Symbol) return bindings_.at(atom->name).value;
    llvm::Value* lhs = scalar(atom->lhs);
    return combine(atom->kind, lhs, scalar(atom->rhs));
  }
  const auto is_inner = [&](const shape::AtomRef& factor) { return level_of(*factor) == level; };
  const auto first =
      std::ranges::find_if(size.terms(), [&](const Term& term) { return level_of(term) == level; });
  const Size factor(Term{1, {*std::ranges::find_if(first->factors, is_inner)}});
  Size multiplier = 0;
  for (const Term& term : size.terms()) {
    multiplier += divide_exactly(Size(term), factor).value_or(0);
  }
  const Size rest = size - multiplier * factor;
  llvm::Value* value = scalar(factor);
  if (multiplier != 1) value = builder_.CreateMul(value, scalar(multiplier));
  return rest == 0 ? value : builder_.CreateAdd(value, scalar(rest));
}

llvm::Value* IndexEmitter::vector(const Size& size, unsigned lanes, llvm::Type* type) {
  const auto splat = [&](const Size& uniform) {
    return builder_.CreateVectorSplat(lanes, builder_.CreateTrunc(scalar(uniform), type));
  };
  if (const std::optional<Size> stride = ramp_stride(size)) {
    llvm::Value* first = splat(size);
    if (*stride == 0) return first;
    return builder_.CreateAdd(first, builder_.CreateMul(splat(*stride), lane_numbers(type, lanes)));
  }
  if (const Atom* atom = size.as_atom()) {
    llvm::Value* value = nullptr;
    if (atom->kind == Atom::Kind::Symbol) {
      value = bindings_.at(atom->name).value;
    } else {
      llvm::Value* lhs = vector(atom->lhs, lanes, builder_.getInt64Ty());
      value = combine(atom->kind, lhs, vector(atom->rhs, lanes, builder_.getInt64Ty()));
    }
    return builder_.CreateTrunc(value, llvm::FixedVectorType::get(type, lanes));
  }
  Size ramp = size.offset();
  llvm::Value* sum = nullptr;
  for (const Term& term : size.terms()) {
    if (ramp_stride(Size(term))) {
      ramp += Size(term);
      continue;
    }
    llvm::Value* product = splat(term.coefficient);
    for (const shape::AtomRef& factor : term.factors) {
      product = builder_.CreateMul(product, vector(Size(Term{1, {factor}}), lanes, type));
    }
    sum = sum != nullptr ? builder_.CreateAdd(sum, product) : product;
  }
  return builder_.CreateAdd(sum, vector(ramp, lanes, type));
}

llvm::Value* IndexEmitter::combine(Atom::Kind kind, llvm::Value* lhs, llvm::Value* rhs) {
  if (kind == Atom::Kind::Min || kind == Atom::Kind::Max) {
    return builder_.CreateBinaryIntrinsic(
        kind == Atom::Kind::Min ? llvm::Intrinsic::smin : llvm::Intrinsic::smax, lhs, rhs);
  }
  const auto constant = [&](int64_t value) {
    return llvm::ConstantInt::getSigned(lhs->getType(), value);
  };
  const auto* divisor = llvm::dyn_cast<llvm::Constant>(rhs);
  if (divisor != nullptr && divisor->getUniqueInteger().isStrictlyPositive()) {
    // For a negative `a`, `floor(a / b)` is `~(~a / b)`.
    llvm::Value* sign = builder_.CreateAShr(lhs, 63);
    const llvm::APInt& value = divisor->getUniqueInteger();
    llvm::Value* quotient =
        value.isPowerOf2()
            ? builder_.CreateAShr(lhs, value.logBase2())
            : builder_.CreateXor(builder_.CreateUDiv(builder_.CreateXor(lhs, sign), rhs), sign);
    return kind == Atom::Kind::FloorDiv
               ? quotient
               : builder_.CreateSub(lhs, builder_.CreateMul(quotient, rhs));
  }
  // Indices into an empty array are computed too, and must not trap.
  rhs = builder_.CreateSelect(builder_.CreateICmpEQ(rhs, constant(0)), constant(1), rhs);
  llvm::Value* quotient = builder_.CreateSDiv(lhs, rhs);
  llvm::Value* remainder = builder_.CreateSub(lhs, builder_.CreateMul(quotient, rhs));
  llvm::Value* inexact = builder_.CreateICmpNE(remainder, constant(0));
  llvm::Value* rounded_up = builder_.CreateAnd(
      inexact, builder_.CreateICmpSLT(builder_.CreateXor(lhs, rhs), constant(0)));
  if (kind == Atom::Kind::FloorDiv) {
    return builder_.CreateSub(quotient, builder_.CreateZExt(rounded_up, lhs->getType()));
  }
  return builder_.CreateSelect(rounded_up, builder_.CreateAdd(remainder, rhs), remainder);
}

}  // namespace pliant::codegen
