#include "kernel/cpu/transposes.h"

#include <algorithm>
#include <vector>

#include "kernel/cpu/cost_model.h"
#include "support/target/isa_features.h"

namespace pliant::kernel::cpu {
namespace {

/// Each adds about a millisecond to the compile.
constexpr size_t kMostTransposes = 8;
/// The blocks of all lanes must fit into L1 with room to spare.
constexpr int64_t kLongestBlock = 144;

class Finder {
 public:
  Finder(const Kernel& kernel, const Loop& loop, const Target& target, Vectorization& vector)
      : kernel_(kernel), graph_(kernel.graph), loop_(loop), target_(target), vector_(vector) {}

  void find() {
    visit(loop_.body);
    for (const Candidate& candidate : candidates_) {
      if (is_worthwhile(candidate)) {
        vector_.blocks.push_back({candidate.accesses, candidate.base + candidate.first,
                                  candidate.last - candidate.first + 1});
        std::erase_if(vector_.transposed,
                      [&](NodeId id) { return std::ranges::count(candidate.accesses, id) > 0; });
      }
    }
    if (vector_.blocks.size() + vector_.transposed.size() > kMostTransposes) {
      vector_.blocks.clear();
      vector_.transposed.clear();
    }
  }

 private:
  /// Accesses to the elements from `base + first` to `base + last` of one buffer.
  struct Candidate {
    Nodes accesses;
    Size base;
    int64_t first = 0, last = 0;
    int64_t count = 1;  ///< how often they run in an iteration of the vectorized loop
  };

  void visit(const Body& body) {
    for (const Statement& statement : body) {
      if (const auto* inner = std::get_if<Loop>(&statement.action)) {
        around_.push_back(inner);
        visit(inner->body);
        around_.pop_back();
      } else if (const NodeId id = std::get<NodeId>(statement.action);
                 has_long_stride(graph_[id])) {
        if (walks_along_a_row(id)) vector_.transposed.push_back(id);
        add_to_block(id);
      }
    }
  }

  /// Squares are moved with masks, as a row may end within one.
  bool has_long_stride(const Node& node) const {
    if (!node.is_access() || !node.guards().empty()) return false;
    const IsaFeatures& features = target_.features();
    const bool has_masks = features.least_masked_bits != 0 &&
                           8 * byte_width(node.dtype) >= features.least_masked_bits &&
                           (node.kind == Node::Kind::Load || features.has_cheap_masks);
    const std::optional<Size> stride = kernel_.dependence.stride(node.size, loop_.id);
    return has_masks && stride &&
           !(stride->constant() >= -1 && stride->constant() <= kLargestShuffledStride);
  }

  /// Whether the order of these accesses and any other in `body` could matter.
  bool conflict(const Nodes& accesses, const Body& body) const {
    const Node& node = graph_[accesses[0]];
    bool found = false;
    walk_nodes(body, [&](NodeId id) {
      const Node& other = graph_[id];
      found |= other.is_access() && other.buffer == node.buffer &&
               (node.kind == Node::Kind::Store || other.kind == Node::Kind::Store) &&
               std::ranges::count(accesses, id) == 0;
    });
    return found;
  }

  bool walks_along_a_row(NodeId id) const {
    if (around_.empty()) return false;
    const Loop& inner = *around_.back();
    // A square costs as much however few of its steps are used.
    return 3 * typical_extent(kernel_, inner) >= vector_.lanes &&
           kernel_.dependence.stride(graph_[id].size, inner.id) == Size(1) &&
           !conflict({id}, inner.body);
  }

  void add_to_block(NodeId id) {
    const Node& node = graph_[id];
    const int64_t offset = node.size.offset();
    Candidate own{{id}, node.size - offset, offset, offset};
    for (const Loop* inner : around_) {
      const std::optional<Size> stride = kernel_.dependence.stride(node.size, inner->id);
      const int64_t extent = graph_.extents[inner->id].constant().value_or(0);
      if (!stride || !stride->is_constant() || std::abs(stride->offset()) > kLongestBlock ||
          extent < 1 || extent > kLongestBlock) {
        return;
      }
      own.base = own.base - *stride * loop_index(inner->id);
      (stride->offset() < 0 ? own.first : own.last) += stride->offset() * (extent - 1);
      own.count = std::min(own.count * extent, int64_t{INT32_MAX});
    }
    // An index from data may be computed within the iteration, and so after the block is read.
    if (graph_.inputs(id).size() > node.operands.size()) return;
    const auto same = std::ranges::find_if(candidates_, [&](const Candidate& other) {
      const Node& model = graph_[other.accesses[0]];
      return model.buffer == node.buffer && model.kind == node.kind && model.dtype == node.dtype &&
             other.base == own.base;
    });
    if (same == candidates_.end()) return candidates_.push_back(own);
    same->accesses.push_back(id);
    same->first = std::min(same->first, own.first);
    same->last = std::max(same->last, own.last);
    same->count += own.count;
  }

  /// A block is written whole, so its stores, of which no two meet, must be as many as it is long.
  bool is_worthwhile(const Candidate& candidate) const {
    const int64_t length = candidate.last - candidate.first + 1;
    const bool stores = graph_[candidate.accesses[0]].kind == Node::Kind::Store;
    const int gather_cost = cost(kernel_, candidate.accesses[0], {loop_.id, vector_.lanes});
    return length <= kLongestBlock && (!stores || candidate.count == length) &&
           block_cost(length, vector_.lanes) < candidate.count * gather_cost &&
           !conflict(candidate.accesses, loop_.body);
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const Loop& loop_;
  const Target& target_;
  Vectorization& vector_;
  std::vector<const Loop*> around_;  ///< the loops within `loop_` that are being visited
  std::vector<Candidate> candidates_;
};

}  // namespace

void find_transposes(const Kernel& kernel, const Loop& loop, const Target& target,
                     Vectorization& vector) {
  Finder(kernel, loop, target, vector).find();
}

}  // namespace pliant::kernel::cpu
