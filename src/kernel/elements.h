#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "ir/ir.h"
#include "kernel/graph.h"
#include "kernel/loop_planner.h"

namespace pliant::kernel {

/// Builds the nodes that compute one element of a value in a Fusion's body.
///
/// It works backwards from the index that is wanted. A view changes the index, an elementwise op
/// applies itself to its operands' elements, and so on until an array in memory is reached. An op
/// that reads only a part of its operand adds guards, which keep the loads within bounds. With `x`
/// of shape `[n]`, the element `i` of `pad(exp(x), 0, low=2)` is
///
///     inside = i - 2 >= 0
///     choose(inside, exp(load x[i - 2] if inside), 0)
class ElementBuilder {
 public:
  /// Gives the element of an array that is stored somewhere, and so is not inlined.
  using Reader = std::function<NodeId(const ir::Sizes& index, const Nodes& guards)>;

  ElementBuilder(Graph& graph, LoopPlanner& planner, const shape::Facts& facts);

  /// Whether a Pad checks its lower bounds even where its low padding is 0. A strided convolution's
  /// padding changes with the parity of its input's size, and one general kernel should serve both.
  bool keeps_lower_bounds = false;

  void set_reader(const ir::Value* value, Reader reader);
  /// Calls `build` for each index of the nest. Meanwhile, proofs may use the bounds of its loops.
  void within(const LoopNest& nest, const std::function<void(const ir::Sizes&)>& build);

  /// Gives the element at `index`. Memory is read only where all `guards` hold, and elsewhere the
  /// element may be anything.
  NodeId at(const ir::Value* value, const ir::Sizes& index, const Nodes& guards = {});
  /// Inlines a region of scalar ops, such as the combiner of a reduction.
  Nodes call(const ir::Block& region, const Nodes& arguments);

  NodeId load(DType dtype, int64_t buffer, const Size& offset, Nodes guards,
              LoopId stays_within = kNoLoop);
  NodeId store(int64_t buffer, const Size& offset, NodeId value, const Nodes& guards = {});
  NodeId apply(ir::OpCode op, DType dtype, Nodes operands);
  NodeId convert(NodeId x, DType dtype);
  NodeId size_value(DType dtype, const Size& size);
  /// Gives `inside` where all guards hold, and else `outside`.
  NodeId choose(const Nodes& guards, NodeId inside, NodeId outside);
  /// Gives the type in which a monoid combines `count` elements, one after another. A long product
  /// uses f64, since many factors near 1 would each be rounded in the same direction.
  DType accumulator_type(ir::OpCode monoid, DType dtype, const Size& count) const;
  /// Whether `count` terms may be too many to combine one after another in their own type.
  bool is_long(const Size& count) const { return !facts().prove_at_most(count, kSumBlockLength); }
  /// Gives the integer `x` as an index, clamped to `0..largest`.
  Size clamped(NodeId x, const Size& largest);
  /// Adds the guard `size >= 0` unless it always holds. Returns false if it never does.
  bool require(Nodes& guards, const Size& size, bool likely);

  /// Maps an index into the window of a Load or Store op to one into its array, and adds the guards
  /// under which that is in bounds. Gives nothing if it never is.
  std::optional<ir::Sizes> place_in_array(const ir::Op& op, const ir::Shape& window,
                                          const ir::Sizes& index, Nodes& guards);

 private:
  struct Element {
    const ir::Value* value;
    ir::Sizes index;
    Nodes guards;
    friend bool operator==(const Element&, const Element&) = default;
  };
  struct ElementHash {
    size_t operator()(const Element& element) const;
  };
  struct Scope {
    shape::Facts facts;
    std::vector<LoopId> maybe_empty;  ///< enclosing loops that may have no iterations
    std::unordered_map<Element, NodeId, ElementHash> known;
  };

  const shape::Facts& facts() const { return scopes_.back().facts; }
  NodeId compute(const ir::Value* value, const ir::Sizes& index, const Nodes& guards);
  NodeId source(const ir::Op& op);
  NodeId constant(const Tensor& scalar);
  NodeId pad(const ir::Op& op, const ir::Sizes& index, const Nodes& guards);
  NodeId concatenate(const ir::Op& op, const ir::Sizes& index, const Nodes& guards);
  NodeId dynamic_slice(const ir::Op& op, const ir::Sizes& index, const Nodes& guards);
  NodeId load_window(const ir::Op& op, const ir::Sizes& index, const Nodes& guards);
  NodeId gather(const ir::Op& op, const ir::Sizes& index, const Nodes& guards);
  Nodes reduce(const ir::Op& op, const ir::Sizes& index, const Nodes& guards);
  NodeId reduce_monoid(const LoopNest& nest, ir::OpCode monoid, NodeId init, NodeId term);
  Nodes fold(std::span<const LoopId> loops, const ir::Block& combiner, const Nodes& inits,
             const Nodes& terms);

  Graph& graph_;
  LoopPlanner& planner_;
  std::unordered_map<const ir::Value*, Reader> readers_;
  std::vector<Scope> scopes_;
};

/// Splits an index into its positions along `axes`, which are sorted, and those along the others.
std::pair<ir::Sizes, ir::Sizes> partition(const ir::Sizes& index, const ir::Axes& axes);
/// This is the inverse of `partition`.
ir::Sizes interleave(const ir::Sizes& along, const ir::Sizes& others, const ir::Axes& axes);

/// Gives the part of the operand's index, in a Gather or Scatter, that does not depend on data:
/// `window` along the axes that are neither `dropped` nor batch axes, and `batch` along the latter.
ir::Sizes window_index(const ir::Op& op, const ir::Axes& dropped, const ir::Sizes& window,
                       const ir::Sizes& batch);

}  // namespace pliant::kernel
