#include "ir/reference/scalars.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "support/error.h"

namespace pliant::ir::reference {
namespace {

using enum OpCode;

/// The CPU flushes only what it computes with, and libm and `min` may just pass a number along.
double flushed(double x) {
  constexpr uint64_t kExponent = uint64_t{0x7FF} << 52;
  return (std::bit_cast<uint64_t>(x) & kExponent) == 0 ? std::copysign(0.0, x) : x;
}

/// IEEE 754's `minimum`: a NaN wins, and -0 is below +0.
double minimum(double x, double y) {
  if (std::isnan(x) || std::isnan(y)) return x + y;
  if (x == y) return std::signbit(x) ? x : y;
  return x < y ? x : y;
}

/// A double has more than twice the digits of a float, so rounding its sum, product, quotient or
/// root gives just what f32 arithmetic does.
double evaluate_real(OpCode code, double x, double y) {
  // clang-format off
  switch (code) {
    case Sign:      return std::isnan(x) ? x : std::copysign(x == 0 ? 0.0 : 1.0, x);
    case Floor:     return std::floor(x);
    case Ceil:      return std::ceil(x);
    case RoundAway: return std::round(x);
    case RoundEven: return std::nearbyint(x);
    case Sqrt:      return std::sqrt(x);
    case Rsqrt:     return 1 / std::sqrt(x);
    case Cbrt:      return std::cbrt(x);
    case Exp:       return std::exp(x);
    case Expm1:     return std::expm1(x);
    case Log:       return std::log(x);
    case Log1p:     return std::log1p(x);
    case Logistic:  return 1 / (1 + std::exp(-x));
    case Tanh:      return std::tanh(x);
    case Erf:       return std::erf(x);
    case Erfc:      return std::erfc(x);
    case Sin:       return std::sin(x);
    case Cos:       return std::cos(x);
    case Tan:       return std::tan(x);
    case Add:       return x + y;
    case Sub:       return x - y;
    case Mul:       return x * y;
    case Div:       return x / y;
    case Rem:       return std::fmod(x, y);
    case Pow:       return std::pow(x, y);
    case Atan2:     return std::atan2(x, y);
    case Min:       return minimum(x, y);
    case Max:       return -minimum(-x, -y);
    default:        internal_error("the op is not defined on floats");
  }
  // clang-format on
}

Element evaluate_float(OpCode code, Element a, Element b) {
  const uint64_t sign = uint64_t{1} << (bit_width(a.dtype) - 1);
  const double x = flushed(a.as_real());
  const double y = flushed(b.as_real());
  // clang-format off
  switch (code) {
    case Abs:      return {a.dtype, a.bits & ~sign};
    case Neg:      return {a.dtype, a.bits ^ sign};
    case OrderKey: return {signed_of_same_width(a.dtype),
                           (a.bits & sign) != 0 ? a.bits ^ (sign - 1) : a.bits};
    case IsFinite: return Element::from_bool(std::isfinite(x));
    case Eq:       return Element::from_bool(x == y);
    case Ne:       return Element::from_bool(x != y);
    case Lt:       return Element::from_bool(x < y);
    case Le:       return Element::from_bool(x <= y);
    default:       return Element::from_real(a.dtype, flushed(evaluate_real(code, x, y)));
  }
  // clang-format on
}

bool is_negative(Element x) { return is_signed(x.dtype) && x.as_signed() < 0; }

bool is_less(Element x, Element y) {
  return is_signed(x.dtype) ? x.as_signed() < y.as_signed() : x.bits < y.bits;
}

/// The quotient by 0 has all bits set, and the least integer divided by -1 is itself.
uint64_t quotient(Element x, Element y) {
  if (y.bits == 0) return ~uint64_t{0};
  if (!is_signed(x.dtype)) return x.bits / y.bits;
  return y.as_signed() == -1 ? -x.bits : x.as_signed() / y.as_signed();
}

/// A negative power is 0, unless the base is 1 or -1.
uint64_t power(Element x, Element y) {
  if (is_negative(y) && x.as_signed() != 1 && x.as_signed() != -1) return 0;
  uint64_t result = 1;
  for (uint64_t base = x.bits, exponent = y.bits; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

/// Computes modulo 2^64. The caller keeps the bits that fit, so results wrap around.
uint64_t evaluate_bits(OpCode code, Element x, Element y) {
  const uint64_t width = bit_width(x.dtype);
  // clang-format off
  switch (code) {
    case Abs:                  return is_negative(x) ? -x.bits : x.bits;
    case Neg:                  return -x.bits;
    case Sign:                 return is_negative(x) ? -1 : static_cast<int>(x.bits != 0);
    case Not:                  return ~x.bits;
    case Popcount:             return std::popcount(x.bits);
    case CountLeadingZeros:    return width - std::bit_width(x.bits);
    case Add:                  return x.dtype == DType::Bool ? x.bits | y.bits : x.bits + y.bits;
    case Sub:                  return x.bits - y.bits;
    case Mul:                  return x.bits * y.bits;
    case Div:                  return quotient(x, y);
    case Rem:                  return x.bits - quotient(x, y) * y.bits;
    case Pow:                  return power(x, y);
    case Min:                  return is_less(x, y) ? x.bits : y.bits;
    case Max:                  return is_less(x, y) ? y.bits : x.bits;
    case And:                  return x.bits & y.bits;
    case Or:                   return x.bits | y.bits;
    case Xor:                  return x.bits ^ y.bits;
    case ShiftLeft:            return y.bits < width ? x.bits << y.bits : 0;
    case ShiftRightLogical:    return y.bits < width ? x.bits >> y.bits : 0;
    case ShiftRightArithmetic: return x.as_signed() >> std::min(y.bits, width - 1);
    default:                   internal_error("the op is not defined on integers");
  }
  // clang-format on
}

Element evaluate_integer(OpCode code, Element x, Element y) {
  // clang-format off
  switch (code) {
    case Eq: return Element::from_bool(x == y);
    case Ne: return Element::from_bool(x != y);
    case Lt: return Element::from_bool(is_less(x, y));
    case Le: return Element::from_bool(!is_less(y, x));
    default: return Element::from_bits(x.dtype, evaluate_bits(code, x, y));
  }
  // clang-format on
}

}  // namespace

Element evaluate(OpCode code, std::span<const Element> operands, DType result) {
  const Element x = operands.front();
  if (code == Select) return operands[x.bits != 0 ? 1 : 2];
  if (code == Convert) return x.convert(result);
  if (code == Bitcast) return {result, x.bits};
  if (is_narrow_float(x.dtype)) {
    return evaluate_float(code, x.convert(DType::F32), operands.back().convert(DType::F32))
        .convert(result);
  }
  return is_float(x.dtype) ? evaluate_float(code, x, operands.back())
                           : evaluate_integer(code, x, operands.back());
}

ScalarFunction::ScalarFunction(const Block& region, const shape::Bindings& sizes) {
  std::unordered_map<const Value*, size_t> slot_of;
  const auto add_slot = [&](const Value* value) {
    slots_.push_back({value->dtype()});
    return slot_of[value] = slots_.size() - 1;
  };
  for (const auto& argument : region.arguments) add_slot(argument.get());
  for (const auto& op : region.ops) {
    Step step{op->code, op->result()->dtype(), {}, add_slot(op->result())};
    if (op->code == Constant) {
      slots_.back() = load(op->tensor("value"));
    } else if (op->code == SizeValue) {
      slots_.back() = Element::from_integer(step.dtype, shape::evaluate(op->size("value"), sizes));
    } else {
      for (const Value* operand : op->operands) step.operands.push_back(slot_of.at(operand));
      steps_.push_back(std::move(step));
    }
  }
  for (const Value* result : region.results) result_slots_.push_back(slot_of.at(result));
}

std::span<const Element> ScalarFunction::operator()(std::span<const Element> arguments) {
  std::ranges::copy(arguments, slots_.begin());
  for (const Step& step : steps_) {
    std::array<Element, 3> operands;
    for (size_t i = 0; i < step.operands.size(); ++i) operands[i] = slots_[step.operands[i]];
    slots_[step.result] = evaluate(step.code, {operands.data(), step.operands.size()}, step.dtype);
  }
  results_.clear();
  for (const size_t slot : result_slots_) results_.push_back(slots_[slot]);
  return results_;
}

}  // namespace pliant::ir::reference
