#pragma once

#include <cstdint>
#include <limits>

#include "codegen/ops/elementwise.h"

namespace pliant::codegen {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// An LLVM scalar or vector whose operators emit code, so that formulas read as formulas.
class Lanes {
 public:
  Lanes(const Emission& emission, llvm::Value* value) : emission_(&emission), value_(value) {}

  const Emission& emission() const { return *emission_; }
  llvm::IRBuilder<>& builder() const { return emission_->builder; }
  Isa isa() const { return emission_->target.isa; }
  const IsaFeatures& features() const { return emission_->target.features(); }
  llvm::Value* value() const { return value_; }
  llvm::Type* type() const { return value_->getType(); }

  int count() const;
  /// The width of one lane.
  int bits() const { return static_cast<int>(type()->getScalarSizeInBits()); }
  bool is_float() const { return type()->isFPOrFPVectorTy(); }
  bool is_constant() const { return llvm::isa<llvm::Constant>(value_); }

  /// Wraps another value of the same function.
  Lanes with(llvm::Value* value) const { return {*emission_, value}; }
  /// The types that have as many lanes as this.
  llvm::Type* integers(int bits) const { return type()->getWithNewType(builder().getIntNTy(bits)); }
  llvm::Type* floats(int bits) const;

  Lanes cast(llvm::Instruction::CastOps how, llvm::Type* type) const {
    return with(builder().CreateCast(how, value_, type));
  }
  /// The same bits, read the other way.
  Lanes as_integer() const { return cast(llvm::Instruction::BitCast, integers(bits())); }
  Lanes as_float() const { return cast(llvm::Instruction::BitCast, floats(bits())); }
  /// The nearest float of another width.
  Lanes to_float(int bits) const { return with(builder().CreateFPCast(value_, floats(bits))); }

 private:
  const Emission* emission_;
  llvm::Value* value_;
};

/// Lanes, or a number that takes the type of the lanes that it meets.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Lanes lanes) : value_(lanes.value()) {}
  Operand(double number) : real_(number) {}
  Operand(int64_t number) : real_(static_cast<double>(number)), integer_(number) {}
  Operand(int number) : Operand(int64_t{number}) {}
  // NOLINTEND(google-explicit-constructor)

  Lanes like(Lanes other) const;

 private:
  llvm::Value* value_ = nullptr;
  double real_ = 0;
  int64_t integer_ = 0;
};

/// Gives one of many constants, such as a polynomial's coefficient. With AVX2 it becomes a memory
/// operand of the instruction that uses it. LLVM would otherwise keep it in one of the 16
/// registers, and spill the values that are being computed.
Lanes constant_in_memory(double value, Lanes like);

/// Integers wrap, and count as signed. A comparison with NaN is false, except for `!=`.
Lanes operator-(Lanes a);
Lanes operator+(Lanes a, Operand b);
Lanes operator-(Lanes a, Operand b);
Lanes operator*(Lanes a, Operand b);
Lanes operator==(Lanes a, Operand b);
Lanes operator!=(Lanes a, Operand b);
Lanes operator<(Lanes a, Operand b);
Lanes operator<=(Lanes a, Operand b);
Lanes operator>(Lanes a, Operand b);
Lanes operator>=(Lanes a, Operand b);
Lanes select(Lanes condition, Lanes if_true, Operand if_false);
Lanes intrinsic(llvm::Intrinsic::ID id, Lanes a);
Lanes intrinsic(llvm::Intrinsic::ID id, Lanes a, Operand b);

/// For integers and conditions.
Lanes operator~(Lanes a);
Lanes operator&(Lanes a, Operand b);
Lanes operator|(Lanes a, Operand b);
Lanes operator^(Lanes a, Operand b);
Lanes operator<<(Lanes a, Operand b);
Lanes operator>>(Lanes a, Operand b);
Lanes shift_right_logical(Lanes a, Operand b);
Lanes unsigned_less(Lanes a, Operand b);
/// The integer of this width with only its highest bit set.
constexpr int64_t sign_bit(int bits) { return std::numeric_limits<int64_t>::min() >> (64 - bits); }
/// Gives whether the condition holds in any lane, as one `i1` that is safe to branch on.
llvm::Value* any(Lanes condition);

/// Applies `emit`, which stands for one instruction, to each register's worth of the operands. Its
/// pieces are vectors of 128, 256 or 512 bits, and it gives one of the same type.
Lanes per_register(std::initializer_list<Lanes> operands,
                   llvm::function_ref<llvm::Value*(llvm::ArrayRef<llvm::Value*> pieces)> emit);

/// For floats.
Lanes operator/(Lanes a, Operand b);
Lanes reciprocal(Lanes a);
/// `a * b + c`, which is rounded once if the target has FMA, and else twice.
Lanes fma(Lanes a, Operand b, Operand c);
Lanes abs(Lanes a);
Lanes copy_sign(Lanes magnitude, Lanes sign);
Lanes is_number(Lanes a);
/// Each clamps with one instruction. A NaN stays a NaN, and it is not defined which zero wins.
Lanes at_least(Lanes a, double bound);
Lanes at_most(Lanes a, double bound);

}  // namespace pliant::codegen
