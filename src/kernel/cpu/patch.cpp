#include "kernel/cpu/patch.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "ir/indexing.h"
#include "ir/matmuls/dot_fusion.h"
#include "kernel/elements.h"
#include "kernel/parameters.h"
#include "support/target/dot_instructions.h"

namespace pliant::kernel::cpu {
namespace {

/// A patch takes at most this many elements along K, to keep its code short. Longer groups still
/// load a scale only once for each patch.
constexpr int64_t kMostUnitElements = 32;
/// With fewer, a tile that streams B would mostly load and store its sums.
constexpr int64_t kLeastUnitElements = 4;
constexpr int kLeastLanes = 8;

/// Whether the size is no linear function of the loop's index.
bool divides(const Size& size, LoopId loop) { return !size.coefficient(loop_symbol(loop)); }

/// Whether the node chooses between the parts of a concatenation by the loop's index.
bool chooses_by(const Node& node, LoopId loop) {
  return node.kind == Node::Kind::InRange && !node.is_likely && node.size.uses(loop_symbol(loop));
}

/// Whether neighbours along the loop are neighbours in memory, or share their bytes.
bool is_contiguous(const Node& load, LoopId loop) {
  const auto offset_at = [&](int64_t index) {
    std::map<std::string, Size, std::less<>> values;
    for (const std::string& symbol : load.size.symbols()) {
      if (loop_of_symbol(symbol) || node_of_symbol(symbol)) values[symbol] = 0;
    }
    values[loop_symbol(loop)] = index;
    return load.size.substitute(values);
  };
  const std::optional<int64_t> distance = (offset_at(4) - offset_at(0)).constant();
  return distance && *distance != 0 && std::abs(*distance) <= 4;
}

}  // namespace

/// Builds one patch.
class Patcher::Builder {
 public:
  /// `lanes` is the length of its vectors, and `units` and `columns` are the extents of those
  /// loops.
  Builder(const Patcher& patcher, int lanes, const Size& units, const Size& columns)
      : patcher_(patcher),
        labels_(patcher.labels_),
        dot_(patcher.dot_),
        facts_(with_loops(lanes, units, columns)),
        elements_(patch.kernel.graph, planner_, facts_) {
    patch.lanes = lanes;
    const auto& arguments = patcher.fusion_.regions[0].arguments;
    patch.kernel.buffers = arguments.size() - 1;
    for (int64_t i = 1; i < std::ssize(arguments); ++i) {
      const ir::Value* source = arguments[i].get();
      elements_.set_reader(source, [this, source, i](const ir::Sizes& index, const Nodes& guards) {
        return elements_.load(source->dtype(), i - 1, ir::linearize(index, source->shape()),
                              guards);
      });
    }
  }

  static Size count(const ir::Op& dot, const ir::Axes& labels) {
    Size product = 1;
    for (const int64_t label : labels) product *= extent(dot, label);
    return product;
  }

  /// The element of B that is `position` elements into the innermost axis of K.
  NodeId b_at(const Size& position, const Size& column, const Nodes& guards) {
    const Size term = facts_.simplify(floordiv(position, patcher_.word_));
    Index index = index_of(column);
    count_with(labels_.taps, loop_index(kTapLoop), index);
    count_with(labels_.k, term, index);
    if (patcher_.word_ > 1)
      index[dot_.axes("lhs_labels").back()] = position - term * patcher_.word_;
    ir::Sizes place;
    for (const int64_t label : dot_.axes("rhs_labels")) place.push_back(index[label]);
    return elements_.at(dot_.operands[1], place, guards);
  }

  /// The term of the fold's sum for one group, with a new node in the place of the Dot's result.
  NodeId term_at(const Size& row, const Size& column, const Nodes& guards) {
    const ir::Op& sum = *ir::fold_of(patcher_.fusion_);
    Index index = index_of(column);
    count_with(labels_.rows, row, index);
    index[ir::group_label(dot_, sum)] = loop_index(kUnitLoop);
    const NodeId sums = patch.kernel.graph.add({.kind = Node::Kind::Carried,
                                                .dtype = dot_.result()->dtype(),
                                                .state = static_cast<int32_t>(patch.sums.size())});
    patch.sums.push_back(sums);
    elements_.set_reader(dot_.result(), [sums](const ir::Sizes&, const Nodes&) { return sums; });

    const ir::Axes axes = ir::long_axes(sum.operands[0]->shape());
    const ir::Axes labels = ir::long_axes(dot_.result()->shape());
    ir::Sizes place(sum.operands[0]->rank(), 0);
    for (size_t i = 0; i < axes.size(); ++i) place[axes[i]] = index[labels[i]];
    return elements_.at(sum.operands[0], place, guards);
  }

  /// The guard for `position < extent`, unless that always holds. Gives nothing if it never does.
  std::optional<Nodes> below(const Size& position, const Size& extent) {
    Nodes guards;
    if (!elements_.require(guards, extent - 1 - position, /*likely=*/true)) return std::nullopt;
    return guards;
  }

  NodeId zero(DType dtype) {
    return patch.kernel.graph.add({.kind = Node::Kind::Constant, .dtype = dtype, .size = 0});
  }
  NodeId zero_unless(const Nodes& guards, NodeId element) {
    return elements_.choose(guards, element, zero(patch.kernel.graph[element].dtype));
  }
  /// `position`, but at most the last one below `extent`.
  Size clamped(const Size& position, const Size& extent) const {
    return facts_.simplify(min(position, extent - 1));
  }

  Patch finish(int64_t terms, int64_t columns) && {
    Kernel& kernel = patch.kernel;
    patch.terms = terms;
    patch.columns = columns;
    // The micro-kernel has the loops, so their extents must not become parameters.
    kernel.graph.extents.assign(kPatchLoops, 0);
    patch.sizes = extract_parameters(kernel, patcher_.generalizer_);
    for (NodeId id = 0; id < std::ssize(kernel.graph.nodes); ++id) kernel.body.push_back({id});
    kernel.dependence = Dependence(kernel.graph);
    if (patch.sums.empty())
      patch.tables = find_nibble_tables(kernel.graph, kernel.dependence, kLaneLoop);
    patch.key = fmt::format("patch of {} by {} in {} lanes: {} from {}\n{}", terms, columns,
                            patch.lanes, patch.vectors, patch.sums, print(kernel));
    return std::move(patch);
  }

  Patch patch;

 private:
  using Index = std::map<int64_t, Size>;  ///< by label

  static const Size& extent(const ir::Op& dot, int64_t label) {
    const bool is_right = ir::contains(dot.axes("rhs_labels"), label);
    const ir::Axes& labels = dot.axes(is_right ? "rhs_labels" : "lhs_labels");
    return dot.operands[is_right ? 1 : 0]->shape()[ir::position(labels, label)];
  }

  shape::Facts with_loops(int lanes, const Size& units, const Size& columns) {
    shape::Facts facts = patcher_.facts_;
    for (const Size& extent : {count(dot_, labels_.batch), count(dot_, labels_.rows),
                               count(dot_, labels_.taps), units, columns, Size(lanes)}) {
      facts.assume_index(loop_symbol(patch.kernel.graph.add_loop(extent)), extent);
    }
    return facts;
  }

  /// Splits a row-major position into an index along each of the labels.
  void count_with(const ir::Axes& labels, Size position, Index& index) const {
    for (const int64_t label : labels | std::views::reverse) {
      const Size& length = extent(dot_, label);
      const Size rest = label == labels.front() ? 0 : facts_.simplify(floordiv(position, length));
      index[label] = position - rest * length;
      position = rest;
    }
  }

  Index index_of(const Size& column) const {
    Index index;
    count_with(labels_.batch, loop_index(kMatrixLoop), index);
    count_with(labels_.columns, column, index);
    return index;
  }

  const Patcher& patcher_;
  const MatmulLabels& labels_;
  const ir::Op& dot_;
  const shape::Facts facts_;
  LoopPlanner planner_;
  ElementBuilder elements_;
};

Patcher::Patcher(const ir::Op& fusion, const MatmulLabels& labels, int lanes,
                 const shape::Facts& facts, Generalizer* generalizer)
    : fusion_(fusion),
      dot_(ir::dot_of(fusion)),
      labels_(labels),
      facts_(facts),
      generalizer_(generalizer),
      lanes_(lanes),
      word_(dot_.integer("words") != 0 ? word_length(dot_.operands[0]->dtype()) : 1),
      source_dtype_(dot_.operands[1]->dtype()) {
  if (ir::fold_of(fusion) != nullptr) {
    const ir::Axes within(labels.k.begin() + 1, labels.k.end());
    group_terms_ = Builder::count(dot_, within).offset();
  }
  survey();
}

void Patcher::survey() {
  const Size elements = Builder::count(dot_, labels_.k) * word_;
  Builder probe(*this, 1, elements, Builder::count(dot_, labels_.columns));
  probe.b_at(loop_index(kUnitLoop), loop_index(kColumnLoop), {});
  const Node* largest = nullptr;
  double most_bytes = 0;
  bool has_period = false;
  for (const Node& node : probe.patch.kernel.graph.nodes) {
    has_period |= divides(node.size, kUnitLoop) || chooses_by(node, kUnitLoop);
    if (node.kind != Node::Kind::Load || !node.size.uses(loop_symbol(kUnitLoop)) ||
        !node.size.uses(loop_symbol(kColumnLoop))) {
      continue;
    }
    double bytes = byte_width(node.dtype);
    for (const Size& size : fusion_.operands[1 + node.buffer]->shape())
      bytes *= static_cast<double>(size.constant().value_or(INT32_MAX));
    if (bytes <= most_bytes) continue;
    most_bytes = bytes;
    largest = &node;
  }
  if (largest != nullptr) {
    source_dtype_ = largest->dtype;
    reads_along_k_ = !is_contiguous(*largest, kColumnLoop) && is_contiguous(*largest, kUnitLoop);
  }

  const int64_t wanted = (has_period ? kMostUnitElements : kLeastUnitElements) / word_;
  unit_ = reads_along_k_ ? std::max<int64_t>(wanted, lanes_) : wanted;
  // A tile that streams B has no guard for the end of K or of a group.
  const Size length = group_terms_ != 0 ? group_terms_ : Builder::count(dot_, labels_.k);
  while (!reads_along_k_ && !facts_.prove_equal(mod(length, unit_), 0)) unit_ /= 2;

  // Narrow elements are computed in vectors that fill a register. But a vector that lies within one
  // part of a concatenation needs no masks and no gathers.
  most_lanes_ = lanes_ * word_;
  const auto chooses = [&](const Node& node) {
    return chooses_by(node, reads_along_k_ ? kUnitLoop : kColumnLoop);
  };
  if (std::ranges::none_of(probe.patch.kernel.graph.nodes, chooses)) return;
  const auto is_split = [](const Node& node) { return chooses_by(node, kLaneLoop); };
  for (int lanes = most_lanes_; lanes >= (reads_along_k_ ? kLeastLanes : lanes_); lanes /= 2) {
    const Patch patch =
        reads_along_k_ ? along_k(1, lanes, /*may_start_anywhere=*/true)
                       : along_columns(std::max<int64_t>(most_lanes_, kMostUnitElements), lanes);
    if (std::ranges::any_of(patch.kernel.graph.nodes, is_split)) continue;
    most_lanes_ = lanes;
    break;
  }
}

Patch Patcher::operand(int64_t columns) const {
  return reads_along_k_ ? along_k(columns, most_lanes_, /*may_start_anywhere=*/false)
                        : along_columns(columns, std::gcd(most_lanes_, static_cast<int>(columns)));
}

Patch Patcher::operand_within(int64_t columns) const {
  return along_k(columns, most_lanes_, /*may_start_anywhere=*/true);
}

Patch Patcher::along_columns(int64_t columns, int lanes) const {
  const Size all = Builder::count(dot_, labels_.columns);
  Builder builder(*this, lanes, floordiv(Builder::count(dot_, labels_.k), unit_),
                  ceildiv(all, columns));
  for (int64_t element = 0; element < unit_ * word_; ++element) {
    for (int64_t first = 0; first < columns; first += lanes) {
      const Size column = loop_index(kColumnLoop) * columns + first + loop_index(kLaneLoop);
      const Size position = loop_index(kUnitLoop) * unit_ * word_ + element;
      const std::optional<Nodes> guards = builder.below(column, all);
      builder.patch.vectors.push_back(guards ? builder.b_at(position, column, *guards)
                                             : builder.zero(dot_.operands[1]->dtype()));
    }
  }
  return std::move(builder).finish(unit_, columns);
}

Patch Patcher::along_k(int64_t columns, int lanes, bool may_start_anywhere) const {
  const Size all = Builder::count(dot_, labels_.columns);
  const Size terms = Builder::count(dot_, labels_.k);
  Builder builder(*this, lanes, ceildiv(terms, unit_),
                  may_start_anywhere ? all : ceildiv(all, columns));
  for (int64_t i = 0; i < columns; ++i) {
    const Size column = may_start_anywhere
                            ? loop_index(kColumnLoop) + i
                            : builder.clamped(loop_index(kColumnLoop) * columns + i, all);
    for (int64_t first = 0; first < unit_ * word_; first += lanes) {
      const Size position = loop_index(kUnitLoop) * unit_ * word_ + first + loop_index(kLaneLoop);
      const std::optional<Nodes> guards = builder.below(position, terms * word_);
      builder.patch.vectors.push_back(
          guards ? builder.zero_unless(*guards, builder.b_at(position, column, *guards))
                 : builder.zero(dot_.operands[1]->dtype()));
    }
  }
  return std::move(builder).finish(unit_, columns);
}

Patch Patcher::fold(int rows, int vectors) const {
  const int64_t columns = int64_t{vectors} * lanes_;
  const Size all = Builder::count(dot_, labels_.columns);
  Builder builder(*this, lanes_, Builder::count(dot_, {labels_.k.front()}), ceildiv(all, columns));
  for (int i = 0; i < rows; ++i) {
    const Size row = builder.clamped(loop_index(kRowLoop) + i, Builder::count(dot_, labels_.rows));
    for (int64_t first = 0; first < columns; first += lanes_) {
      const Size column = loop_index(kColumnLoop) * columns + first + loop_index(kLaneLoop);
      // A vector that lies past the last column in every panel still needs a guard that fails.
      const Nodes guards = builder.below(column, all).value_or(Nodes{builder.zero(DType::Bool)});
      builder.patch.vectors.push_back(builder.term_at(row, column, guards));
    }
  }
  return std::move(builder).finish(group_terms_, columns);
}

}  // namespace pliant::kernel::cpu
