#include <algorithm>

#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/text.h"
#include "passes/common/axes.h"
#include "passes/matmuls/select_matmuls.h"
#include "passes/simplify/simplify.h"
#include "support/error.h"
#include "tests/passes/rewrites_to.h"
#include "tests/testing/random.h"

namespace pliant::passes {
namespace {

using ir::Axes;
using ir::OpCode;
using ir::Shape;
using ir::Size;
using ir::Sizes;
using ir::Value;

/// Chains of views, slices, pads and reductions over integers, which is where rules meet.
class RandomProgram {
 public:
  explicit RandomProgram(uint64_t seed) : random_(seed), builder_(function_.facts, function_.body) {
    values_.push_back(function_.add_parameter({"x", {DType::I32, {n_, m_, 2}}}));
    values_.push_back(function_.add_parameter({"y", {DType::I32, {any_size(), any_size()}}}));
    function_.require(shape::Constraint::at_least(n_, 1), "the test");
    builder_.on_obligation = [&](const shape::Constraint& obligation) {
      if (!function_.facts.prove(obligation)) fail("not proved");
    };
    while (values_.size() < 14) {
      try {
        Value* value = any_op(random_.below(4) > 0 ? values_.back() : random_.pick(values_));
        if (is_small(value->shape())) values_.push_back(value);
      } catch (const UserError&) {
        continue;  // The op is not valid at these sizes.
      }
    }
    function_.body.results = {values_.back(), random_.pick(values_), random_.pick(values_)};
    ir::remove_dead_ops(function_.body);
  }

  std::string text() const { return ir::print(function_); }

 private:
  Size any_size() { return random_.pick<Size>({1, 1, 2, 3, 4, n_, m_, n_ + 1}); }
  Sizes each_of(int rank, const Sizes& choices) {
    Sizes sizes;
    for (int i = 0; i < rank; ++i) sizes.push_back(random_.pick(choices));
    return sizes;
  }
  static bool is_small(const Shape& shape) {
    return shape.size() <= 4 && evaluate(element_count(shape), {{"n", 6}, {"m", 6}}) <= 1000;
  }

  Value* scalar() {
    return random_.below(4) == 0 ? builder_.size_value(DType::I32, any_size())
                                 : builder_.integer(DType::I32, random_.below(4) - 1);
  }

  /// Another value of the same shape.
  Value* partner(Value* x) {
    Value* other = random_.pick(values_);
    if (other->shape() == x->shape()) return other;
    if (x->rank() == 0 || random_.below(2) == 0) return builder_.splat(scalar(), x->shape());
    return builder_.iota(DType::I32, x->shape(), random_.below(x->rank()));
  }

  Value* broadcast(Value* x) {
    Axes axes = random_.subset(x->rank() + 2);
    Shape shape = each_of(x->rank() + 2 - random_.below(2), {1, 1, 2, m_});
    if (axes.size() != x->rank() || contains(axes, std::ssize(shape))) {
      axes = axis_range(0, x->rank());
    }
    for (int i = 0; i < x->rank(); ++i) {
      if (!is_unit(x->shape()[i])) shape[axes[i]] = x->shape()[i];
    }
    return builder_.broadcast(x, shape, axes);
  }

  Value* reshape(Value* x) {
    Shape shape;
    for (const Size& size : x->shape()) {
      const std::optional<Size> half = divide_exactly(size, 2);
      if (!shape.empty() && random_.below(3) == 0) {
        shape.back() *= size;
      } else if (half && random_.below(2) == 0) {
        shape.insert(shape.end(), {*half, 2});
      } else if (!is_unit(size) || random_.below(2) == 0) {
        shape.push_back(size);
      }
      if (random_.below(6) == 0) shape.emplace_back(1);
    }
    return builder_.reshape(x, shape);
  }

  Shape part_of(const Shape& whole) {
    Shape shape = whole;
    for (Size& size : shape) {
      if (random_.below(2) == 0)
        size = random_.pick<Size>({size - 1, size - 2, 1, n_, floordiv(size, 2)});
    }
    return shape;
  }

  Value* slice(Value* x) {
    const Shape shape = part_of(x->shape());
    Sizes start = each_of(x->rank(), {0, 0, 1, n_});
    Sizes strides = each_of(x->rank(), {1, 1, 2});
    for (int i = 0; i < x->rank(); ++i) {
      if (shape[i] != x->shape()[i] && random_.below(3) > 0) continue;
      start[i] = x->shape()[i] - shape[i];
      strides[i] = 1;
    }
    return builder_.apply(OpCode::Slice, {x}, {start, shape, strides});
  }

  Value* gather(Value* x, int64_t axis) {
    const Shape shape = {any_size(), 1};
    Value* steps = builder_.apply(
        OpCode::Mul, {builder_.iota(DType::I32, shape, 0), builder_.splat(scalar(), shape)});
    Value* indices = builder_.apply(OpCode::Add, {steps, builder_.splat(scalar(), shape)});
    Shape window = part_of(x->shape());
    const Axes collapsed = random_.below(2) == 0 ? Axes{axis} : Axes{};
    if (!collapsed.empty()) window[axis] = 1;
    const int64_t rank = x->rank() + 1 - std::ssize(collapsed);
    return builder_.apply(
        OpCode::Gather, {x, indices},
        {other_axes({random_.below(rank)}, rank), collapsed, Axes{}, Axes{}, Axes{axis}, window});
  }

  ir::Values with_starts(ir::Values operands) {
    for (int i = 0, rank = operands[0]->rank(); i < rank; ++i) operands.push_back(scalar());
    return operands;
  }

  /// A matmul with itself, in floats, whose sums of small whole numbers are exact.
  Value* dot(Value* x) {
    Value* seven = builder_.splat(builder_.integer(DType::I32, 7), x->shape());
    Value* real = builder_.convert(builder_.apply(OpCode::Rem, {x, seven}), DType::F32);
    Axes lhs;
    Axes rhs;
    int64_t rank = 0;
    for (int i = 0; i < x->rank(); ++i) {
      const int64_t role = random_.below(3);
      lhs.push_back(role == 0 ? 2 * x->rank() + i : rank++);
      rhs.push_back(role == 1 ? rank++ : lhs.back());
    }
    const Axes renamed = join(random_.permutation(rank), axis_range(rank, 3 * x->rank()));
    const Axes order = random_.permutation(x->rank());
    Value* matmul = builder_.apply(OpCode::Dot, {builder_.transpose(real, order), real},
                                   {pick(pick(renamed, lhs), order), pick(renamed, rhs), rank});
    return builder_.convert(builder_.transpose(matmul, random_.permutation(rank)), DType::I32);
  }

  Value* any_op(Value* x) {
    using enum OpCode;
    const int rank = x->rank();
    switch (random_.below(rank == 0 ? 3 : 15)) {
      case 0:
        return broadcast(x);
      case 1:
      case 2:
        return builder_.apply(random_.pick<OpCode>({Add, Sub, Mul, Max, Div}), {x, partner(x)});
      case 3:
      case 4:
        return reshape(x);
      case 5:
        return builder_.transpose(x, random_.permutation(rank));
      case 6:
      case 7:
        return slice(x);
      case 8:
        return builder_.pad(x, scalar(), each_of(rank, {0, 0, 1, -1}),
                            each_of(rank, {0, 0, 2, m_, -1}), each_of(rank, {0, 0, 0, 0, 0, 1}));
      case 9:
        return builder_.apply(Concatenate, {x, partner(x)}, {random_.below(rank)});
      case 10:
        return builder_.reduce(random_.pick<OpCode>({Add, Max}), x, builder_.integer(DType::I32, 0),
                               random_.subset(rank));
      case 11:
        return builder_.apply(Reverse, {x}, {random_.subset(rank)});
      case 12:
        return gather(x, random_.below(rank));
      case 13: {
        Value* part = builder_.apply(DynamicSlice, with_starts({x}), {part_of(x->shape())});
        return random_.below(2) == 0
                   ? part
                   : builder_.apply(DynamicUpdateSlice, with_starts({partner(x), part}));
      }
      default:
        return dot(x);
    }
  }

  const Size n_ = Size::symbol("n");
  const Size m_ = Size::symbol("m");
  test::Random random_;
  ir::Function function_;
  ir::Builder builder_;
  ir::Values values_;
};

TEST(RandomRewrites, KeepTheResultsAndReachAFixedPoint) {
  const auto passes = [](ir::Function& function) {
    simplify(function);
    select_matmuls(function, kCpuTraits);
    simplify(function);
  };
  for (uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const std::string text = RandomProgram(seed).text();
    SCOPED_TRACE(text);
    ir::Function function = test::checked_rewrite(passes, text);
    const std::string simplified = ir::print(function);
    simplify(function);
    EXPECT_EQ(ir::print(function), simplified);
  }
}

TEST(RewritesTo, RejectsAnotherTextAndOtherResults) {
  constexpr std::string_view sine = "func @f(%x: f32[n]) {\n %y = sin %x\n return %y\n}";
  constexpr std::string_view cosine = "func @f(%x: f32[n]) {\n %y = cos %x\n return %y\n}";
  const auto wrong = [](ir::Function& function) { function.body.ops[0]->code = OpCode::Cos; };
  EXPECT_THAT(sine, ::testing::Not(test::RewritesTo(simplify, cosine)));
  EXPECT_THAT(sine, ::testing::Not(test::RewritesTo(wrong, cosine)));
}

}  // namespace
}  // namespace pliant::passes
