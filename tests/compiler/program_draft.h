#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "ir/builder.h"
#include "ir/op_table.h"
#include "support/error.h"
#include "tests/compiler/random_program.h"
#include "tests/testing/random.h"

namespace pliant::test {

/// What is known of the elements of a float array. A compiler may reorder sums, fuse products into
/// them and approximate transcendentals; these say which uses would let that show.
struct Traits {
  static constexpr double kNotWhole = std::numeric_limits<double>::infinity();
  /// Sums and products of whole numbers are exact in f32 up to here, in any order.
  static constexpr double kExact = 1 << 24;

  /// The elements are whole numbers of at most this magnitude.
  double bound = 0;
  /// They may be rounded products, which a fused multiply-add would not round.
  bool rounded_product = false;
  Match match = Match::Bits;

  bool is_whole() const { return bound != kNotWhole; }
  /// For an array whose elements come from either.
  friend Traits operator|(const Traits& a, const Traits& b) {
    return {std::max(a.bound, b.bound), a.rounded_product || b.rounded_product,
            std::max(a.match, b.match)};
  }
};

struct Item {
  ir::Value* value = nullptr;
  Traits traits;

  DType dtype() const { return value->dtype(); }
  const ir::Shape& shape() const { return value->shape(); }
  int rank() const { return value->rank(); }
};

/// Gives up an op that does not suit its operands, as the builder does where their sizes are fixed.
[[noreturn]] inline void give_up() { fail("the op does not suit its operands"); }

/// A random program while it is written: the values so far, and ways to get one of a needed kind.
class ProgramDraft {
 public:
  /// The most terms that a sum over symbolic sizes is run with.
  static constexpr int64_t kLongestSum = 1 << 16;

  explicit ProgramDraft(uint64_t seed);
  RandomProgram finish() &&;

  Random random;

  ir::Builder& builder() { return builder_; }
  ir::Size simplify(const ir::Size& size) const { return program_.function.facts.simplify(size); }
  int depth() const { return depth_; }

  DType random_dtype(ir::TypeSet set = ir::TypeSet::Any);
  ir::Size random_size();
  ir::Size random_symbol();
  ir::Shape random_shape(int least_rank = 0);

  /// Offers a value to later ops.
  Item keep(const Item& item);
  /// Emits and keeps an op with one result.
  Item apply(ir::OpCode code, ir::Values operands, std::vector<ir::Attribute> attributes,
             Traits traits);

  /// A value so far, most often a late one. Only ops that move elements may take any at all.
  Item any_value(int least_rank = 0);
  /// One that compiled code must get exactly.
  Item exact_value(int least_rank = 0, ir::TypeSet set = ir::TypeSet::Any);
  /// An exact value of just that type: an old one, converted or broadcast, or a new source.
  Item operand(DType dtype, const ir::Shape& shape);
  /// An `operand` that most often depends on the latest value, whatever its shape.
  Item digest(DType dtype, const ir::Shape& shape);
  Item source(DType dtype, const ir::Shape& shape);
  Item constant(DType dtype, const ir::Shape& shape, int64_t value);
  Item convert(const Item& x, DType dtype);
  /// Integers, many of them below `extent`.
  ir::Value* indices(DType dtype, const ir::Shape& shape, const ir::Size& extent);

  /// These change only floats that are not so already.
  Item whole(const Item& x, double bound);
  Item with_exact_bits(const Item& x);

  /// `x` or `-x`, as an argument decides, so that the compiler knows nothing of it.
  Item hidden(const Item& x);

  /// The most terms that a sum over `count` will have.
  double terms(const ir::Size& count);
  void note_trip_count(const ir::Size& count) { program_.trip_counts.push_back(count); }

  /// A size that depends on data: the scalar `count`, which is at most `limit`.
  ir::Size define_size(ir::Value* count, const ir::Size& limit);

  /// Has `write` emit into a region, which sees the values so far and gives the region's results.
  void fill_region(ir::Block& region, const std::function<ir::Values()>& write);

 private:
  bool is_manageable(const ir::Shape& shape) const;
  Item parameter(DType dtype, const ir::Shape& shape);
  Item masked(const Item& x, double bound);
  std::optional<Item> recent(const std::function<bool(const Item&)>& suits);
  std::optional<ir::Axes> axes_within(const ir::Shape& part, const ir::Shape& shape);

  RandomProgram program_;
  ir::Builder builder_;
  std::vector<ir::Size> symbols_;
  DType favourite_dtype_ = DType::F32;
  std::vector<Item> pool_;
  int depth_ = 0;
};

}  // namespace pliant::test
