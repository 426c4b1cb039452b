#include "codegen/ops/elementwise.h"

#include <llvm/IR/Constants.h>

#include <cmath>
#include <optional>
#include <utility>

#include "codegen/control_flow.h"
#include "codegen/ops/convert.h"
#include "codegen/ops/lanes.h"
#include "codegen/ops/math/math.h"
#include "codegen/ops/x86.h"
#include "support/error.h"

namespace pliant::codegen {
namespace {

using ir::OpCode;
using llvm::Instruction;

/// The number in every lane of `x`, if it is a constant and not NaN.
std::optional<double> known_number(Lanes x) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(x.value());
  if (constant != nullptr && x.type()->isVectorTy()) constant = constant->getSplatValue();
  const auto* number = llvm::dyn_cast_or_null<llvm::ConstantFP>(constant);
  if (number == nullptr || number->isNaN()) return std::nullopt;
  return number->getValue().convertToDouble();
}

// x86's minimum and maximum give their second operand if the two are equal or unordered. So each is
// taken both ways round. The two results differ only for zeros of both signs and for NaN, and
// bitwise logic then picks the right one.

Lanes float_min(Lanes a, Lanes b) {
  if (a.features().has_ieee_min_max) return intrinsic(llvm::Intrinsic::minimum, a, b);
  if (known_number(a)) std::swap(a, b);
  if (const std::optional<double> bound = known_number(b)) {
    return *bound == 0 && std::signbit(*bound) ? select(a >= b, b, a) : at_most(a, *bound);
  }
  const Lanes one_way = select(a < b, a, b).as_integer();
  return (one_way | select(b < a, b, a).as_integer()).as_float();
}

Lanes float_max(Lanes a, Lanes b) {
  if (a.features().has_ieee_min_max) return intrinsic(llvm::Intrinsic::maximum, a, b);
  if (known_number(a)) std::swap(a, b);
  if (const std::optional<double> bound = known_number(b)) {
    return *bound == 0 && !std::signbit(*bound) ? select(a <= b, b, a) : at_least(a, *bound);
  }
  const Lanes one_way = select(a > b, a, b);
  const Lanes other_way = select(b > a, b, a);
  if (a.isa() == Isa::Avx512) {
    constexpr uint8_t kAndWhereThirdElseOr = 0b1101'0100;
    return x86::ternary_logic(one_way, other_way, Operand(-0.0).like(a), kAndWhereThirdElseOr);
  }
  const Lanes both = one_way.as_integer() & other_way.as_integer();
  const Lanes unordered = a.with(a.builder().CreateFCmpUNO(a.value(), b.value()));
  return (both | unordered.cast(Instruction::SExt, both.type())).as_float();
}

/// The float ops whose results are the same in any precision. For a unary op, `b` is `a`.
std::optional<Lanes> exact_float_op(OpCode code, Lanes a, Lanes b) {
  switch (code) {
    case OpCode::Abs:
      return abs(a);
    case OpCode::Neg:
      return -a;
    case OpCode::Sign:
      return select(abs(a) > 0, copy_sign(Operand(1).like(a), a), a * 0);
    case OpCode::Floor:
      return round(llvm::Intrinsic::floor, a);
    case OpCode::Ceil:
      return round(llvm::Intrinsic::ceil, a);
    case OpCode::RoundAway:
      return round(llvm::Intrinsic::round, a);
    case OpCode::RoundEven:
      return round(llvm::Intrinsic::roundeven, a);
    case OpCode::IsFinite:
      return abs(a) < kInfinity;
    case OpCode::Rem:
      return math::fmod(a, b);
    case OpCode::Min:
      return float_min(a, b);
    case OpCode::Max:
      return float_max(a, b);
    case OpCode::Eq:
      return a == b;
    case OpCode::Ne:
      return a != b;
    case OpCode::Lt:
      return a < b;
    case OpCode::Le:
      return a <= b;
    default:
      return std::nullopt;
  }
}

Lanes math_function(OpCode code, Lanes a, Lanes b) {
  switch (code) {
    case OpCode::Rsqrt:
      return math::rsqrt(a);
    case OpCode::Cbrt:
      return math::cbrt(a);
    case OpCode::Exp:
      return math::exp(a);
    case OpCode::Expm1:
      return math::expm1(a);
    case OpCode::Log:
      return math::log(a);
    case OpCode::Log1p:
      return math::log1p(a);
    case OpCode::Logistic:
      return math::logistic(a);
    case OpCode::Tanh:
      return math::tanh(a);
    case OpCode::Erf:
      return math::erf(a);
    case OpCode::Erfc:
      return math::erfc(a);
    case OpCode::Sin:
      return math::sin(a);
    case OpCode::Cos:
      return math::cos(a);
    case OpCode::Tan:
      return math::tan(a);
    case OpCode::Pow:
      return math::pow(a, b);
    case OpCode::Atan2:
      return math::atan2(a, b);
    default:
      internal_error("not an elementwise op on floats");
  }
}

/// The formulas in math.cpp count on denormals being flushed, in their arguments and their results.
Lanes flushed(Lanes x) {
  if (x.bits() != 64 || !x.features().keeps_f64_denormals) return x;
  return select(abs(x) < std::numeric_limits<double>::min(), x * 0, x);
}

Lanes rounding_float_op(OpCode code, Lanes a, Lanes b) {
  switch (code) {
    case OpCode::Add:
      return a + b;
    case OpCode::Sub:
      return a - b;
    case OpCode::Mul:
      return a * b;
    case OpCode::Div:
      return a / b;
    case OpCode::Sqrt:
      return intrinsic(llvm::Intrinsic::sqrt, a);
    default:
      a = flushed(a);
      return flushed(math_function(code, a, flushed(b)));
  }
}

/// `a / b`, where that cannot trap. LLVM divides by a constant with a product.
Lanes quotient(Lanes a, Lanes b, DType dtype, bool by_constant) {
  if (a.count() == 1 || a.bits() == 64 || by_constant) {
    const auto divide = is_signed(dtype) ? Instruction::SDiv : Instruction::UDiv;
    return a.with(a.builder().CreateBinOp(divide, a.value(), b.value()));
  }
  // No instruction divides vectors of integers, but a float that holds them loses nothing.
  const DType real = a.bits() == 32 ? DType::F64 : DType::F32;
  const Lanes dividend = convert(a, dtype, real);
  const Lanes ratio = dividend / convert(b, dtype, real);
  return ratio.cast(is_signed(dtype) ? Instruction::FPToSI : Instruction::FPToUI, a.type());
}

/// Emits Div or Rem without a trap. `x / 0` is -1 and `x % 0` is `x`, as in XLA. The least integer
/// is divided by 1 in place of -1, which gives the quotient that has wrapped.
Lanes divide(OpCode code, Lanes a, Lanes b, DType dtype) {
  // Poison in a dead lane would make the whole division undefined.
  a = a.with(a.builder().CreateFreeze(a.value()));
  if (!b.is_constant()) b = b.with(b.builder().CreateFreeze(b.value()));
  Lanes safe = b != 0;
  if (is_signed(dtype)) safe = safe & ((b != -1) | (a != sign_bit(a.bits())));
  const Lanes divisor = select(safe, b, 1);
  const Lanes whole = quotient(a, divisor, dtype, b.is_constant());
  return code == OpCode::Div ? select(b != 0, whole, -1) : select(b != 0, a - whole * divisor, a);
}

/// Squares and multiplies until no lane's exponent has bits left.
Lanes integer_pow(Lanes base, Lanes exponent, DType dtype) {
  llvm::IRBuilder<>& builder = base.builder();
  Lanes one = Operand(1).like(base);
  if (is_signed(dtype)) {
    // A negative power truncates to 0, unless the base is 1 or -1.
    one = select((exponent >= 0) | (base == 1) | (base == -1), one, 0);
    exponent = select(exponent < 0, exponent & 1, exponent);
  }
  llvm::BasicBlock* before = builder.GetInsertBlock();
  const auto variable = [&](Lanes initial) {
    llvm::PHINode* phi = builder.CreatePHI(initial.type(), 2);
    phi->addIncoming(initial.value(), before);
    return initial.with(phi);
  };
  const auto update = [&](Lanes phi, Lanes next) {
    llvm::cast<llvm::PHINode>(phi.value())->addIncoming(next.value(), builder.GetInsertBlock());
    return next;
  };
  Lanes result = one;
  emit_do_while(builder, [&] {
    const Lanes product = variable(one);
    const Lanes square = variable(base);
    const Lanes bits = variable(exponent);
    result = update(product, select((bits & 1) != 0, product * square, product));
    update(square, square * square);
    return any(update(bits, shift_right_logical(bits, 1)) != 0);
  });
  return result;
}

/// Applies a shift that fills with zeros, and gives 0 if the count is at least the width.
Lanes shift_out(Lanes (*shift)(Lanes, Operand), Lanes a, Lanes count) {
  if (a.isa() != Isa::Sm80 || a.bits() < 64)
    return select(unsigned_less(count, a.bits()), shift(a, count), 0);
  // LLVM 22 would turn that into a plain shift of PTX, which ignores the count's upper 32 bits.
  const Lanes most = intrinsic(llvm::Intrinsic::umin, count, a.bits() - 1);
  return shift(shift(a, most), intrinsic(llvm::Intrinsic::umin, count - most, 1));
}

/// Also for Bool, as an unsigned integer of one bit. For a unary op, `b` is `a`.
Lanes integer_op(OpCode code, DType dtype, Lanes a, Lanes b) {
  llvm::IRBuilder<>& builder = a.builder();
  const bool has_sign = is_signed(dtype);
  switch (code) {
    case OpCode::Abs:
      return has_sign ? select(a < 0, -a, a) : a;
    case OpCode::Neg:
      return -a;
    case OpCode::Sign:
      return has_sign ? intrinsic(llvm::Intrinsic::smax, intrinsic(llvm::Intrinsic::smin, a, 1), -1)
                      : intrinsic(llvm::Intrinsic::umin, a, 1);
    case OpCode::Not:
      return ~a;
    case OpCode::Popcount:
      return intrinsic(llvm::Intrinsic::ctpop, a);
    case OpCode::CountLeadingZeros:
      return intrinsic(llvm::Intrinsic::ctlz, a, a.with(builder.getFalse()));
    case OpCode::Add:
      return a + b;
    case OpCode::Sub:
      return a - b;
    case OpCode::Mul:
      return a * b;
    case OpCode::Div:
    case OpCode::Rem:
      return divide(code, a, b, dtype);
    case OpCode::Pow:
      return integer_pow(a, b, dtype);
    case OpCode::Min:
      return intrinsic(has_sign ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, a, b);
    case OpCode::Max:
      return intrinsic(has_sign ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, a, b);
    case OpCode::And:
      return a & b;
    case OpCode::Or:
      return a | b;
    case OpCode::Xor:
      return a ^ b;
    case OpCode::ShiftLeft:
      return shift_out(operator<<, a, b);
    case OpCode::ShiftRightLogical:
      return shift_out(shift_right_logical, a, b);
    case OpCode::ShiftRightArithmetic:
      return a >> intrinsic(llvm::Intrinsic::umin, b, a.bits() - 1);
    case OpCode::Eq:
      return a == b;
    case OpCode::Ne:
      return a != b;
    case OpCode::Lt:
      return has_sign ? a < b : unsigned_less(a, b);
    case OpCode::Le:
      return has_sign ? a <= b : ~unsigned_less(b, a);
    default:
      internal_error("not an elementwise op on integers");
  }
}

/// What arithmetic means for Bool.
OpCode as_logic(OpCode code) {
  if (code == OpCode::Add || code == OpCode::Max) return OpCode::Or;
  if (code == OpCode::Mul || code == OpCode::Min) return OpCode::And;
  return code;
}

Lanes stored_bits(Lanes x, DType dtype) {
  return x.with(to_memory(x.emission(), dtype, x.value())).as_integer();
}

Lanes bitcast(Lanes x, DType from, DType to) {
  llvm::Type* type = x.type()->getWithNewType(memory_type(x.type()->getContext(), to));
  const Lanes stored = stored_bits(x, from).cast(Instruction::BitCast, type);
  return x.with(from_memory(x.emission(), to, stored.value()));
}

/// Maps a float to an integer with the same order. Negative floats fall as their bits rise, so all
/// their bits but the sign are inverted.
Lanes order_key(Lanes x, DType dtype) {
  const Lanes bits = stored_bits(x, dtype);
  return bits ^ shift_right_logical(bits >> (bits.bits() - 1), 1);
}

}  // namespace

llvm::Type* register_type(llvm::LLVMContext& context, DType dtype) {
  if (dtype == DType::Bool) return llvm::Type::getInt1Ty(context);
  return memory_type(context, is_half(dtype) ? DType::F32 : dtype);
}

llvm::Type* memory_type(llvm::LLVMContext& context, DType dtype) {
  if (dtype == DType::F32) return llvm::Type::getFloatTy(context);
  if (dtype == DType::F64) return llvm::Type::getDoubleTy(context);
  return llvm::Type::getIntNTy(context, bit_width(dtype));
}

llvm::Value* from_memory(const Emission& emission, DType dtype, llvm::Value* value) {
  const Lanes x(emission, value);
  switch (dtype) {
    case DType::Bool:
      return (x != 0).value();
    case DType::F16:
      return from_half(x).value();
    case DType::BF16:
      return (x.cast(Instruction::ZExt, x.integers(32)) << 16).as_float().value();
    default:
      return value;
  }
}

llvm::Value* to_memory(const Emission& emission, DType dtype, llvm::Value* value) {
  const Lanes x(emission, value);
  switch (dtype) {
    case DType::Bool:
      return x.cast(Instruction::ZExt, x.integers(8)).value();
    case DType::F16:
      return to_half(x).value();
    case DType::BF16:
      return shift_right_logical(x.as_integer(), 16)
          .cast(Instruction::Trunc, x.integers(16))
          .value();
    default:
      return value;
  }
}

llvm::Value* emit_elementwise(const Emission& emission, OpCode code, DType operand_type,
                              DType result_type, std::span<llvm::Value* const> operands) {
  const Lanes a(emission, operands.front());
  const Lanes b(emission, operands.back());
  switch (code) {
    case OpCode::Select:
      return select(a, a.with(operands[1]), b).value();
    case OpCode::Convert:
      return convert(a, operand_type, result_type).value();
    case OpCode::Bitcast:
      return bitcast(a, operand_type, result_type).value();
    case OpCode::OrderKey:
      return order_key(a, operand_type).value();
    default:
      break;
  }
  if (operand_type == DType::Bool) code = as_logic(code);
  if (!is_float(operand_type)) return integer_op(code, operand_type, a, b).value();
  if (const std::optional<Lanes> exact = exact_float_op(code, a, b)) return exact->value();
  return round_to(result_type, rounding_float_op(code, a, b)).value();
}

}  // namespace pliant::codegen
