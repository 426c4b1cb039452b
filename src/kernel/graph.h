#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/opcode.h"
#include "shape/size.h"
#include "support/dtype.h"

namespace pliant::kernel {

using shape::Size;
using NodeId = int32_t;
using LoopId = int32_t;
using Nodes = std::vector<NodeId>;

constexpr LoopId kNoLoop = -1;
/// The buffer that stands for the thread's scratch memory.
constexpr int64_t kScratch = -1;
/// The rounding error of a float sum or product grows with each term, so no more terms than this
/// are combined one after another in their own type. XLA's blocks are as long. It must be a power
/// of two.
constexpr int64_t kSumBlockLength = 32;

/// One scalar instruction of a kernel. Each kind below lists its operands in brackets. A guard is a
/// Bool node that predicates another node.
struct Node {
  enum class Kind : uint8_t {
    Constant,   ///< has the bits in `size`
    SizeValue,  ///< is `size` as an integer
    /// Tests `size >= 0`. It `is_likely` if it holds everywhere but at a border.
    InRange,
    /// (x): clamps the integer `x` to `0..size`. Other nodes use it in sizes, as `data_index(id)`.
    /// If it `is_likely`, it is not clamped, and a guard keeps each access that uses it in bounds.
    Index,
    Apply,   ///< (operands...): is the elementwise `op`
    Choose,  ///< (a, b, guards...): is `a` where all guards hold, and else `b`
    /// (guards...): reads the element `size` of `buffer` if all guards hold. If the kernel also
    /// writes that element, the read may not be hoisted out of `loop`.
    Load,
    /// (x, guards...): writes `x` to the element that Load would read. If `op` is a monoid, it
    /// combines `x` into that element atomically instead, which only a GPU can do.
    Store,
    /// (start, term): combines `term` over `loop` with the monoid `op`. `start` is an identity, so
    /// that each lane or block may begin with it.
    Reduce,
    Carried,  ///< is a `state` of `loop` at the start of an iteration
    /// (inits..., carried..., nexts...): is a `state` after `loop`, which runs in order.
    Fold,
    /// (x): is `x` as the iteration `size` of `loop` has it, modulo the loop's extent. That is the
    /// innermost Rows loop, whose iterations must be neighbouring threads of one warp on a GPU.
    Shuffle,
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::Bool;
  ir::OpCode op = ir::OpCode::Constant;
  bool is_likely = false;
  int32_t state = 0;  ///< a position among the values that the loop carries
  int64_t buffer = 0;
  Size size;
  LoopId loop = kNoLoop;
  Nodes operands;

  std::span<const NodeId> guards() const;
  bool is_access() const { return kind == Kind::Load || kind == Kind::Store; }
  bool is_atomic() const { return kind == Kind::Store && op != ir::OpCode::Constant; }
  bool writes_scratch() const { return kind == Kind::Store && buffer == kScratch; }
  friend bool operator==(const Node&, const Node&) = default;
};

/// Offsets and bounds in a kernel are sizes, so the size algebra simplifies them. Their symbols are
/// loop indices (`$i0`), Index nodes (`$d0`) and parameters (`$s0`). No symbol of a program starts
/// with `$`.
std::string loop_symbol(LoopId loop);
std::string data_symbol(NodeId index);
std::string parameter_symbol(size_t position);
inline Size loop_index(LoopId loop) { return Size::symbol(loop_symbol(loop)); }
inline Size data_index(NodeId index) { return Size::symbol(data_symbol(index)); }
std::optional<LoopId> loop_of_symbol(std::string_view symbol);
std::optional<NodeId> node_of_symbol(std::string_view symbol);

/// The nodes of a kernel in SSA form, each after its inputs, and the extents of its loops.
class Graph {
 public:
  /// Gives the earlier node if there is an equal one, which eliminates common subexpressions (CSE).
  NodeId add(Node node);
  LoopId add_loop(Size extent);

  const Node& operator[](NodeId id) const { return nodes[id]; }
  /// Gives a node's operands, and the Index nodes that its size uses.
  Nodes inputs(NodeId id) const;

  std::vector<Node> nodes;
  std::vector<Size> extents;  ///< by LoopId

 private:
  std::unordered_multimap<uint64_t, NodeId> by_hash_;
};

/// Tells for each node which loop indices it depends on. It is invariant in all other loops.
/// A load from the offset `$s0*$i0 + $i1` varies in the loops 0 and 1, with the strides `$s0`
/// and 1. A Reduce of that load over loop 1 varies only in loop 0.
class Dependence {
 public:
  Dependence() = default;
  explicit Dependence(const Graph& graph);

  const std::vector<LoopId>& loops(NodeId id) const { return loops_[id]; }
  bool varies(NodeId id, LoopId loop) const;
  /// Gives what `size` grows by in an iteration of `loop`, if that is the same in all of them.
  std::optional<Size> stride(const Size& size, LoopId loop) const;

 private:
  std::vector<std::vector<LoopId>> loops_;
};

}  // namespace pliant::kernel
