#pragma once

#include <cstdint>

namespace pliant::ir {

/// Every op. Each comment gives `(operands) {attributes} [regions]`; the meaning is StableHLO's
/// unless it says otherwise. A region marked "scalar" is closed and holds only scalar constants,
/// sizes and elementwise ops. The others may use values from around them, except a Fusion's, a
/// DotFusion's or a Chain's.
enum class OpCode : uint8_t {
  // Sources.
  Constant,   ///< () {value: Tensor}
  SizeValue,  ///< () {dtype, value: Size}: a size as an integer scalar
  Iota,       ///< () {dtype, shape: Sizes, axis}
  Empty,      ///< () {type: Types}: memory that is yet to be written, with any elements

  // Elementwise: the operands all have the result's shape.
  Abs,
  Neg,
  Sign,
  Not,
  Popcount,
  CountLeadingZeros,
  Floor,
  Ceil,
  RoundAway,
  RoundEven,
  IsFinite,
  Sqrt,
  Rsqrt,
  Cbrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Logistic,
  Tanh,
  Erf,
  Erfc,
  Sin,
  Cos,
  Tan,
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  Pow,
  Atan2,
  Min,
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRightLogical,
  ShiftRightArithmetic,
  Eq,
  Ne,
  Lt,
  Le,
  Select,    ///< (condition, if_true, if_false)
  Convert,   ///< (x) {dtype}. Float to integer saturates, and NaN gives 0.
  Bitcast,   ///< (x) {dtype}, of the same width
  OrderKey,  ///< (x): a float as the signed integer of its width that sorts in IEEE total order
  Real,      ///< (z)
  Imag,      ///< (z)
  Complex,   ///< (real, imaginary)

  // Views: each element is one element of the operand, found from the index alone.
  Broadcast,  ///< (x) {shape: Sizes, axes}: operand axis `i` is result axis `axes[i]`; the axes
              ///< rise, and each keeps its size or has the constant size 1
  Reshape,    ///< (x) {shape: Sizes}
  Transpose,  ///< (x) {permutation}
  Slice,      ///< (x) {start: Sizes, shape: Sizes, strides: Sizes}: `x[start + i * strides]`
  Reverse,    ///< (x) {axes}
  Windows,  ///< (x) {axes, window: Sizes, strides: Sizes, dilations: Sizes}: each of `axes` counts
            ///< the windows that fit, and a new last axis for each runs over one window:
            ///< `result[i, k] = x[i * stride + k * dilation]`
  Margin,  ///< (x) {low: Sizes, high: Sizes}: a Pad with zeros that only a Dot's left side may read

  // Other data movement.
  Pad,                 ///< (x, value) {low: Sizes, high: Sizes, interior: Sizes}
  Concatenate,         ///< (parts...) {axis}
  DynamicSlice,        ///< (x, starts...) {shape: Sizes}
  DynamicUpdateSlice,  ///< (x, update, starts...)
  /// (x, fill, starts...) {shape: Sizes, before, beyond}: a DynamicSlice whose window may start
  /// before `x` along the axes `before`, and end beyond it along `beyond`. It has `fill` there.
  Load,
  /// (x, update, mask, starts...) {before, beyond}: a DynamicUpdateSlice with such a window. It
  /// touches only the elements that are within `x` and whose `mask` is true.
  Store,
  /// (x, indices) {offset_axes, collapsed_axes, operand_batch_axes, index_batch_axes, start_axes,
  /// slice: Sizes}. The last axis of `indices` is always the index vector.
  Gather,
  /// (targets..., indices, updates...) {window_axes, inserted_axes, operand_batch_axes,
  /// index_batch_axes, start_axes, reach, unique, method: text} [scalar combiner]. Indices are as
  /// for Gather. Updates apply in the row-major order of the indices; a window that is partly out
  /// of range is dropped whole. The last three attributes serve a GPU; see docs/ir.md.
  Scatter,

  // Matmuls and reductions.
  /// (lhs, rhs) {lhs_labels, rhs_labels, rank, precision: text, widen, words}: an einsum. Each
  /// operand
  /// axis has a label. A label
  /// below `rank` is that axis of the result; any other is on both operands, and is summed over.
  /// Operands and result have one element type. But with `widen=1`, 16-bit floats give an f32, and
  /// narrow integers of one width give an i32. With `words=1`, the last axis of `lhs` is what one
  /// lane of
  /// a dot instruction multiplies. matmuls/precision.h has the precisions.
  Dot,
  /// (x, filter) {strides: Sizes, low: Sizes, high: Sizes, input_dilations: Sizes,
  /// filter_dilations: Sizes, feature_groups, batch_groups, precision: text}, in one element type.
  /// `x` and the
  /// result are [batch, spatial..., feature]; `filter` is [spatial..., input, output].
  Convolution,
  Reduce,  ///< (inputs..., inits...) {axes, lanes} [scalar combiner]; the axes rise
  /// (inputs..., inits...) {window: Sizes, strides: Sizes, low: Sizes, high: Sizes,
  /// input_dilations: Sizes, window_dilations: Sizes} [scalar combiner]
  ReduceWindow,
  /// (inputs..., inits...) {axis, reverse: 0 or 1, lanes, part: Size} [scalar combiner]: the
  /// inclusive running
  /// reduction along `axis`. `lanes` and `part` serve a GPU; see docs/ir.md.
  Cumulative,

  // Ordering.
  Sort,  ///< (inputs...) {axis} [scalar comparator (a0, b0, a1, b1, ...)]; always stable
  TopK,  ///< (x) {count: Size}: the largest along the last axis in total order, and i32 indices
  /// (keys...) {count: Size} [optional scalar comparator]: the first `count` i32 indices of the
  /// stable order along the last axis. Without a comparator the keys are signed integers, compared
  /// ascending with the first the most significant.
  ArgSort,

  // Control flow.
  /// (inits...) {independent, cost} [condition, body], both taking the carried values. With
  /// `independent=1`, the first is an i32 that counts down to 0, and no step reads or writes an
  /// element of the others that another step writes. `cost` is empty, or its author's estimate of
  /// the FLOPs, transcendentals and bytes of all steps.
  While,
  Case,  ///< (i32 index) [branches...]; an index out of range takes the last

  /// (operands...) {target: text, results: Types, declared: Types, config: text, aliases, effects}:
  /// calls the host's handler for `target`. If given, `declared` has the types that the handler is
  /// told for the same bytes, operands first. `aliases` has, for each result, the operand that it
  /// starts as and shares memory with, or -1. With `effects=1` it runs whenever control reaches it,
  /// in order with the others that have effects.
  CustomCall,

  /// (condition, i32 scalars...) {message: text}: stops the call unless the condition holds. The
  /// error has the message and the numbers. It has effects.
  Assert,

  // Sizes that depend on data; see shape/epochs.h. All but Compact have effects.
  /// (count) {symbol: Size}: gives a data-dependent symbol the value of an integer scalar, for the
  /// rest of the block. A negative count is an error.
  DefineSize,
  /// () {constraint: text, origin: text, guard}: stops the call unless the constraint holds, which
  /// the rest of the block may rely on. With `guard=1` it says only that the program is the wrong
  /// one for the call.
  CheckSize,
  Compact,  ///< (mask) {count: Size}: the first `count` i32 indices where a vector is true, then 0
  /// (x) {cell, append}: a cell holds bytes that may grow from one step of a loop to the next. This
  /// replaces them by those of `x`, or appends those in amortised constant time for each.
  Put,
  /// () {cell, type: Types}: the start of the cell, without a copy. It stays valid until a Put
  /// replaces the cell's bytes and the cell is used again after that.
  Get,

  // For the `partition` pass, which leaves none. Each axis is cut into `parts`, and `tiles` has the
  // row-major number of each device's tile; see spmd/sharding.h.
  Reshard,  ///< (x) {parts, tiles}: `x` itself, spread in this way
  /// (x) {parts, tiles, shape: Sizes}: the block of this shape that holds each device's tile. From
  /// here on, devices with different blocks compute different values.
  ToShard,
  FromShards,  ///< (x) {parts, tiles, shape: Sizes}: undoes a ToShard, to give this shape

  // Made by the `fuse` pass.
  /// (inputs...) {rows} [body taking the inputs]: one kernel. Each result of the body is a Stage.
  /// All stages share their first `rows` axes, not counting axes of the constant size 1.
  Fusion,
  Stage,  ///< (x): `x` itself, computed once and kept rather than recomputed by each reader

  /// Made by the `fuse_products` pass. (lhs, inputs...) {dense} [body taking the operands]: one Dot
  /// of `lhs` itself, with the ops that compute its right operand and any that sum its result over
  /// groups; see matmuls/dot_fusion.h. The last `dense` axes of `lhs` must be contiguous in memory.
  DotFusion,

  /// Made by the `pack_nibbles` pass. (x): the low halves of the bytes of a parameter, two in each
  /// byte of the result as support/nibbles.h says. The last axis has whole blocks.
  PackNibbles,

  /// Made by the `chain` pass. (inputs...) {rows: Size} [body taking the inputs]: matmuls and
  /// Fusions,
  /// with their views, each of which makes `rows` rows and reads the others only at its own row.
  Chain,
};

}  // namespace pliant::ir
