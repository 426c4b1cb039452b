#pragma once

#include <unordered_set>
#include <vector>

#include "passes/common/names.h"

/// The ops that make an operand of a matmul from arrays in memory, one element at a time. For
///
///     %wide = convert %codes f32              # i8[k, n]
///     %each = broadcast %scales [k, n] ...    # f32[n]
///     %w = mul %wide, %each
///
/// all three ops are the producer of `%w`. Its sources are `%codes` and `%scales`, of which it
/// reads about one byte for each element.
namespace pliant::passes {

/// The elements of an array, where a size that is not fixed counts as neither tiny nor huge.
double volume_of(const Shape& shape);

/// Whether a matmul's kernels can compute the op. They cannot call the maths library, which some
/// functions of floats do for rare arguments.
bool can_be_in_matmul(const Op& op);

class Producer {
 public:
  /// How far back from a value its producer goes.
  enum class Reach : uint8_t {
    Views,     ///< through views alone
    Slices,    ///< through views and DynamicSlices
    Decoding,  ///< through views, pads, widening and integer ops with a constant
    Whole,     ///< also through any elementwise op, concatenation or lookup
  };

  Producer() = default;
  Producer(Value* value, Reach reach) { add(value, reach); }

  /// Adds what makes one more value. What is broadcast is smaller, and is only decoded.
  void add(Value* value, Reach reach) { visit(value, reach, volume_of(value->shape())); }

  /// Whether a kernel can afford to compute it each time that it reads an element.
  bool is_cheap(int most_instructions) const {
    return !is_too_long_ && instructions_ <= most_instructions;
  }
  double bytes_read() const { return bytes_read_; }
  /// Whether its sources are narrower or hold several elements in each integer, and clearly less
  /// memory is read than the value would take in that type.
  bool is_compressed(const Value* value, DType dtype) const;

  std::vector<const Op*> ops;  ///< each after those that it reads
  Values sources;

 private:
  /// At most `volume` elements of the value are read.
  void visit(Value* value, Reach reach, double volume);

  std::unordered_set<const Value*> seen_;
  double bytes_read_ = 0;
  int instructions_ = 0;
  bool is_too_long_ = false;
};

/// Decoding an 8-bit float takes some 25 instructions, and a matmul that does so reads a quarter of
/// the memory.
inline constexpr int kMostDecodingInstructions = 96;

/// Whether the value is computed cheaply from far less memory than it would take in that type, as
/// dequantised weights are.
bool is_decompressed(Value* value, DType dtype, Producer::Reach reach);

}  // namespace pliant::passes
