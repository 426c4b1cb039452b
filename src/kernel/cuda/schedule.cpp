#include "kernel/cuda/schedule.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

namespace pliant::kernel::cuda {
namespace {

/// What a symbolic extent is taken to be.
constexpr double kTypicalExtent = 256;
/// Costs are in units of one coalesced access of a warp. One that is not coalesced fetches a sector
/// of 32 bytes for each f32.
constexpr double kScatteredCost = 8;
constexpr double kArithmeticCost = 0.05;
constexpr double kCombineCost = 1;
/// A loop of at most so many iterations is not worth a team that neighbouring threads are not in.
constexpr double kShortLoop = 32;
/// Each transposed load takes up to 8 KiB of shared memory.
constexpr size_t kMostTransposedLoads = 4;
/// A longer body is bound by its arithmetic, and would only take longer to compile.
constexpr size_t kMostWidenedNodes = 160;
constexpr int kMostLanes = 8;

bool is_row_loop(const Loop& loop) {
  return loop.kind == Loop::Kind::Rows || loop.kind == Loop::Kind::Items;
}

bool has_inner_loop(const Loop& loop) {
  return std::ranges::any_of(
      loop.body, [](const Statement& inner) { return std::holds_alternative<Loop>(inner.action); });
}

class Scheduler {
 public:
  explicit Scheduler(const Kernel& kernel) : kernel_(kernel), graph_(kernel.graph) {
    flatten(kernel.body);
  }

  Schedule choose(Tiling tiling) && {
    if (loops_.empty()) {
      if (tiling != Tiling::Never) try_tiles();
    } else if (!std::ranges::any_of(loops_,
                                    [&](const Loop* loop) { return stores_in_order(*loop); })) {
      choose_teams();
    }
    return std::move(schedule_);
  }

 private:
  /// A way to share some loops, and the time that a warp then takes.
  struct Sharing {
    std::vector<LoopId> loops;
    double cost = 0;

    void add(const Sharing& other, double times = 1) {
      loops.insert(loops.end(), other.loops.begin(), other.loops.end());
      cost += times * other.cost;
    }
  };

  void flatten(const Body& body) {
    for (const Statement& statement : body) {
      const auto* loop = std::get_if<Loop>(&statement.action);
      if (loop == nullptr) {
        nodes_.push_back(std::get<NodeId>(statement.action));
      } else if (is_row_loop(*loop)) {
        schedule_.rows.push_back(loop->id);
        flatten(loop->body);
      } else {
        loops_.push_back(loop);
      }
    }
  }

  double extent(LoopId loop) const {
    const Size& size = graph_.extents[loop];
    return size.is_constant() ? static_cast<double>(size.offset()) : kTypicalExtent;
  }

  /// All members of a team would run such a loop, and race with each other.
  bool stores_in_order(const Loop& loop) const {
    bool stores = false;
    walk_nodes(loop.body, [&](NodeId id) { stores |= graph_[id].kind == Node::Kind::Store; });
    return stores && loop.kind == Loop::Kind::Serial;
  }

  std::optional<int64_t> stride(NodeId access, LoopId loop) const {
    const std::optional<Size> step = kernel_.dependence.stride(graph_[access].size, loop);
    return step ? step->constant() : std::nullopt;
  }

  /// These give the time of a warp whose threads count along the loop `along`.
  double cost(NodeId id, LoopId along) const {
    if (!graph_[id].is_access()) return kArithmeticCost;
    const std::optional<int64_t> step = stride(id, along);
    return step ? std::clamp(std::abs(static_cast<double>(*step)), 0.25, kScatteredCost)
                : kScatteredCost;
  }

  double iteration_cost(const Loop& loop, LoopId along) const {
    double total = kArithmeticCost;
    for (const Statement& statement : loop.body) {
      const auto* inner = std::get_if<Loop>(&statement.action);
      total += inner != nullptr ? extent(inner->id) * iteration_cost(*inner, along)
                                : cost(std::get<NodeId>(statement.action), along);
    }
    return total;
  }

  /// Shares either this loop or those within it between `width` neighbouring threads.
  Sharing share_along(const Loop& loop, double width) const {
    if (loop.kind == Loop::Kind::Serial)
      return {.cost = extent(loop.id) * iteration_cost(loop, kNoLoop)};
    const Sharing here = {{loop.id},
                          std::ceil(extent(loop.id) / width) * iteration_cost(loop, loop.id) +
                              (loop.accumulators.empty() ? 0 : kCombineCost)};
    Sharing inside;
    for (const Statement& statement : loop.body) {
      const auto* inner = std::get_if<Loop>(&statement.action);
      inside.add(inner != nullptr
                     ? share_along(*inner, width)
                     : Sharing{.cost = cost(std::get<NodeId>(statement.action), kNoLoop)},
                 extent(loop.id));
    }
    return inside.loops.empty() || here.cost <= inside.cost ? here : inside;
  }

  /// Shares the longest of the loop and the reductions that it is nested with.
  LoopId share_across(const Loop& loop) const {
    LoopId longest = loop.id;
    walk_loops(loop.body, [&](const Loop& inner) {
      const bool is_summed = loop.accumulators.size() == 1 && inner.accumulators.size() == 1 &&
                             inner.accumulators[0].result == loop.accumulators[0].next;
      if (is_summed && inner.kind == Loop::Kind::Unordered && extent(inner.id) > extent(longest))
        longest = inner.id;
    });
    return longest;
  }

  void choose_teams() {
    double longest = 1;
    walk_loops(kernel_.body, [&](const Loop& loop) {
      if (loop.kind == Loop::Kind::Unordered) longest = std::max(longest, extent(loop.id));
    });
    const auto width = static_cast<double>(
        std::bit_ceil(static_cast<uint64_t>(std::min<double>(longest, kWarpSize))));

    Sharing along, across;
    const LoopId last_row = schedule_.rows.empty() ? kNoLoop : schedule_.rows.back();
    for (const NodeId id : nodes_) {
      along.cost += cost(id, kNoLoop);
      across.cost += cost(id, last_row);
    }
    for (const Loop* loop : loops_) {
      along.add(share_along(*loop, width));
      across.cost += extent(loop->id) * iteration_cost(*loop, last_row);
      if (loop->kind == Loop::Kind::Unordered) across.loops.push_back(share_across(*loop));
    }
    if (along.loops.empty()) return;
    // A warp of the first kind has `kWarpSize / width` items, and one of the second has
    // `kWarpSize`.
    if (last_row == kNoLoop || along.cost * width < across.cost) {
      schedule_.mapping = Mapping::Along;
      schedule_.shared = std::move(along.loops);
    } else if (longest > kShortLoop) {
      schedule_.mapping = Mapping::Across;
      schedule_.shared = std::move(across.loops);
    }
  }

  void try_tiles() {
    const std::vector<LoopId>& rows = schedule_.rows;
    if (rows.size() < 2 || extent(rows.back()) < kTileSize / 2.0) return;
    for (const LoopId outer : std::span(rows).first(rows.size() - 1)) {
      if (extent(outer) < kTileSize / 2.0) continue;
      for (const NodeId id : nodes_) {
        const bool is_transposed = graph_[id].kind == Node::Kind::Load &&
                                   graph_.inputs(id).empty() && stride(id, outer) == 1 &&
                                   cost(id, rows.back()) > 2;
        if (is_transposed && schedule_.transposed.size() < kMostTransposedLoads)
          schedule_.transposed.push_back(id);
      }
      if (schedule_.transposed.empty()) continue;
      schedule_.mapping = Mapping::Tiles;
      schedule_.tiled = outer;
      return;
    }
  }

  const Kernel& kernel_;
  const Graph& graph_;
  Nodes nodes_;                     ///< what an item runs outside its loops
  std::vector<const Loop*> loops_;  ///< the outermost loops of an item
  Schedule schedule_;
};

void count_work(ScheduledCall& call) {
  const Schedule& schedule = call.schedule;
  Size items = 1, length = 1;
  walk_loops(call.kernel.body, [&](const Loop& loop) {
    const Size steps = floordiv(call.kernel.graph.extents[loop.id], lanes_of(loop));
    if (is_row_loop(loop)) {
      const bool is_tiled = schedule.mapping == Mapping::Tiles &&
                            (loop.id == schedule.tiled || loop.id == schedule.rows.back());
      items *= is_tiled ? ceildiv(steps, kTileSize) : steps;
    } else if (schedule.shares(loop.id)) {
      length = max(length, steps);
    }
  });
  const auto values = call.parameters();
  call.items = items.substitute(values);
  call.team_length = length.substitute(values);
}

/// Gives sizes in the parameters alone, such that whatever divides them all divides `offset` at
/// every index. For `$s0*$i0 + 8*$i1 + $s1`, they are `$s0`, 8 and `$s1`.
ir::Sizes coefficients_of(const Size& offset) {
  std::unordered_map<Size, size_t> positions = {{Size(1), 0}};
  ir::Sizes coefficients = {offset.offset()};
  for (const shape::Term& term : offset.terms()) {
    Size known = term.coefficient, rest = 1;
    for (const shape::AtomRef& atom : term.factors) {
      const Size factor(shape::Term{1, {atom}});
      const bool varies = std::ranges::any_of(factor.symbols(), [](const std::string& symbol) {
        return loop_of_symbol(symbol) || node_of_symbol(symbol);
      });
      (varies ? rest : known) *= factor;
    }
    const auto [entry, is_new] = positions.try_emplace(rest, coefficients.size());
    if (is_new) coefficients.emplace_back(0);
    coefficients[entry->second] += known;
  }
  return coefficients;
}

/// Gives the loop several lanes if it can have them, and appends the conditions for that.
void widen_loop(Loop& loop, const Kernel& kernel, ir::Sizes& remainders) {
  if (has_inner_loop(loop) || loop.body.size() > kMostWidenedNodes) return;
  int widest = 0;
  ir::Sizes aligned = {kernel.graph.extents[loop.id]};
  for (const Statement& statement : loop.body) {
    const NodeId id = std::get<NodeId>(statement.action);
    const Node& node = kernel.graph[id];
    if (!node.is_access()) continue;
    if (node.is_atomic()) return;
    const auto varies = [&](NodeId guard) { return kernel.dependence.varies(guard, loop.id); };
    if (std::ranges::any_of(node.guards(), varies)) return;
    const std::optional<Size> stride = kernel.dependence.stride(node.size, loop.id);
    if (stride == Size(0) && node.kind == Node::Kind::Load) continue;
    if (stride != Size(1)) return;
    widest = std::max(widest, byte_width(node.dtype));
    std::ranges::copy(coefficients_of(node.size - loop_index(loop.id)),
                      std::back_inserter(aligned));
  }
  if (widest == 0) return;
  const int lanes = std::min(kWideAccessBytes / widest, kMostLanes);
  for (Size& size : aligned) size = mod(size, lanes);
  std::erase(aligned, 0);
  if (std::ranges::any_of(aligned, &Size::is_constant)) return;
  loop.vector = {.lanes = lanes, .masked = false};
  for (const Size& remainder : aligned) {
    if (std::ranges::count(remainders, remainder) == 0) remainders.push_back(remainder);
  }
}

}  // namespace

std::string ScheduledCall::print() const {
  constexpr std::array kMappings = {"a thread for each item", "teams along", "teams across",
                                    "tiles"};
  std::string text = kMappings[static_cast<size_t>(schedule.mapping)];
  for (const LoopId loop : schedule.shared) text += " " + loop_symbol(loop);
  if (schedule.mapping == Mapping::Tiles) {
    text += fmt::format(" that read %{} along {}", fmt::join(schedule.transposed, " %"),
                        loop_symbol(schedule.tiled));
  }
  return fmt::format("{}, in a {}", text, kernel::print(kernel));
}

ScheduledCall schedule(Call call, Tiling tiling) {
  ScheduledCall scheduled{std::move(call)};
  scheduled.schedule = Scheduler(scheduled.kernel).choose(tiling);
  count_work(scheduled);
  return scheduled;
}

std::optional<WideVariant> widen(ScheduledCall call) {
  const Schedule& schedule = call.schedule;
  std::vector<LoopId> candidates;
  if (schedule.mapping == Mapping::Along) candidates = schedule.shared;
  if (schedule.mapping == Mapping::Thread && !schedule.rows.empty())
    candidates = {schedule.rows.back()};
  ir::Sizes remainders;
  bool is_wide = false;
  walk_loops(call.kernel.body, [&](Loop& loop) {
    if (std::ranges::count(candidates, loop.id) > 0) widen_loop(loop, call.kernel, remainders);
    is_wide |= loop.vector.has_value();
  });
  if (!is_wide) return std::nullopt;
  count_work(call);
  return WideVariant{std::move(call), std::move(remainders)};
}

}  // namespace pliant::kernel::cuda
