#include "codegen/cuda/loops.h"

#include <llvm/IR/IRBuilder.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "codegen/accumulator.h"
#include "codegen/control_flow.h"
#include "codegen/cuda/module.h"
#include "codegen/cuda/team.h"
#include "codegen/node_emitter.h"

namespace pliant::codegen::cuda {
namespace {

using kernel::Accumulator;
using kernel::Loop;
using kernel::LoopId;
using kernel::Node;
using kernel::NodeId;
using kernel::Statement;
using kernel::cuda::kTileSize;
using kernel::cuda::kWarpSize;
using kernel::cuda::lanes_of;
using kernel::cuda::Mapping;
using llvm::BasicBlock;
using llvm::Value;

/// A thread must have several loads in flight to keep the memory busy, so a short loop that only
/// reads is unrolled. In one that stores, a load could not move ahead of the last iteration's
/// store.
constexpr int kUnroll = 4;
constexpr size_t kMostUnrolledNodes = 12;

/// Memory is read and written in sectors of this size.
constexpr int kSectorBytes = 32;

/// As `emit_range`, with a main loop that has `kUnroll` copies of the body.
void emit_unrolled_range(llvm::IRBuilder<>& builder, Value* begin, Value* end, Value* step,
                         llvm::function_ref<void(Value*)> body) {
  const auto steps = [&](int count) { return builder.CreateMul(step, builder.getInt64(count)); };
  llvm::AllocaInst* rest = new_variable(builder, begin);
  emit_range(builder, begin, builder.CreateSub(end, steps(kUnroll - 1)), steps(kUnroll),
             [&](Value* first) {
               for (int copy = 0; copy < kUnroll; ++copy)
                 body(builder.CreateAdd(first, steps(copy)));
               builder.CreateStore(builder.CreateAdd(first, steps(kUnroll)), rest);
             });
  emit_range(builder, load_variable(builder, rest), end, step, body);
}

/// What the members of a team have done to memory since their last barrier.
struct Accesses {
  bool reads = false;
  std::set<int64_t> written;  ///< buffers
};

class ItemEmitter {
 public:
  ItemEmitter(const Emission& emission, const kernel::cuda::ScheduledCall& call,
              const Invocation& invocation)
      : kernel_(call.kernel),
        graph_(call.kernel.graph),
        schedule_(call.schedule),
        invocation_(invocation),
        emission_(emission),
        builder_(emission.builder),
        team_(make_team()),
        indices_(builder_),
        nodes_(emission, indices_, graph_, invocation.buffers,
               builder_.CreatePtrAdd(
                   invocation.scratch,
                   builder_.CreateMul(wide(team_.index), invocation.scratch_bytes))) {
    for (size_t i = 0; i < kernel_.parameters; ++i)
      indices_.bind(kernel::parameter_symbol(i), invocation.sizes[i]);
    kernel::walk_loops(kernel_.body, [&](const Loop& loop) { lanes_[loop.id] = lanes_of(loop); });
  }

  void emit() {
    Value* teams = wide(team_.count);
    Value* begin = builder_.CreateMul(invocation_.block, teams);
    Value* step = builder_.CreateMul(invocation_.blocks, teams);
    if (schedule_.mapping == Mapping::Thread) begin = builder_.CreateAdd(begin, wide(team_.index));
    BasicBlock* preheader = close_preheader(builder_);
    emit_range(builder_, begin, invocation_.items, step, [&](Value* item) {
      indices_.enter(preheader);
      if (schedule_.mapping == Mapping::Tiles) {
        emit_tile(item);
      } else {
        locate(has_teams() ? item_of_team(item) : item);
        emit(kernel_.body);
      }
      indices_.leave();
    });
  }

 private:
  using States = std::vector<AccumulatorState>;

  Value* wide(Value* x) const { return builder_.CreateZExt(x, builder_.getInt64Ty()); }
  Value* extent(LoopId loop) { return indices_.scalar(graph_.extents[loop]); }
  Value* smaller(Value* a, Value* b) {
    return builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b);
  }
  bool has_teams() const { return !schedule_.shared.empty(); }

  Team make_team() const {
    if (schedule_.mapping == Mapping::Thread) return Team::along(builder_, builder_.getInt32(1));
    if (schedule_.mapping == Mapping::Tiles) return Team::along(builder_, thread_count(builder_));
    Value* size = builder_.CreateTrunc(invocation_.team_size, builder_.getInt32Ty());
    return schedule_.mapping == Mapping::Along ? Team::along(builder_, size)
                                               : Team::across(builder_, size);
  }

  Value* item_of_team(Value* first) {
    Value* item = builder_.CreateAdd(first, wide(team_.index));
    has_item_ = builder_.CreateICmpSLT(item, invocation_.items);
    nodes_.lanes.live = builder_.CreateAnd(has_item_, builder_.CreateIsNull(team_.member));
    // The block's last item may still be using the scratch.
    pending_.reads = std::ranges::any_of(graph_.nodes, &Node::writes_scratch);
    return smaller(item, builder_.CreateSub(invocation_.items, builder_.getInt64(1)));
  }

  /// Divides a work item into the first index that it has in each loop over rows.
  void locate(Value* item) {
    for (const LoopId loop : std::views::reverse(schedule_.rows)) {
      const bool is_tiled = schedule_.mapping == Mapping::Tiles &&
                            (loop == schedule_.tiled || loop == schedule_.rows.back());
      const int length = is_tiled ? kTileSize : lanes_.at(loop);
      Value* position = item;
      if (loop != schedule_.rows.front()) {
        Value* count = indices_.scalar(ceildiv(graph_.extents[loop], length));
        item = builder_.CreateUDiv(position, count);
        position = builder_.CreateSub(position, builder_.CreateMul(item, count));
      }
      first_index_[loop] = builder_.CreateMul(position, builder_.getInt64(length));
      indices_.bind(kernel::loop_symbol(loop), first_index_[loop]);
    }
  }

  /// Each warp reads rows of the tile into shared memory, and then computes its columns.
  void emit_tile(Value* item) {
    locate(item);
    const LoopId outer = schedule_.tiled, inner = schedule_.rows.back();
    Value* lane = wide(builder_.CreateURem(team_.member, builder_.getInt32(kWarpSize)));
    Value* warp = wide(builder_.CreateUDiv(team_.member, builder_.getInt32(kWarpSize)));
    Value* warps = wide(builder_.CreateUDiv(team_.size, builder_.getInt32(kWarpSize)));
    // With one more column, the elements of a column lie in different banks.
    constexpr int kPitch = kTileSize + 1;
    const auto place = [&](size_t tile, Value* row, Value* column) {
      const DType dtype = graph_[schedule_.transposed[tile]].dtype;
      const std::string name = fmt::format("tile{}_{}", tile, byte_width(dtype));
      return builder_.CreateGEP(
          memory_type(builder_.getContext(), dtype),
          shared_array(builder_, name, int64_t{kTileSize} * kPitch * byte_width(dtype)),
          builder_.CreateAdd(builder_.CreateMul(row, builder_.getInt64(kPitch)), column));
    };
    const auto for_each_row = [&](LoopId of_lanes, LoopId of_warps, auto emit_loop, auto body) {
      Value* along = builder_.CreateAdd(first_index_[of_lanes], lane);
      Value* rows = smaller(builder_.CreateSub(extent(of_warps), first_index_[of_warps]),
                            builder_.getInt64(kTileSize));
      rows = builder_.CreateSelect(builder_.CreateICmpSLT(along, extent(of_lanes)), rows,
                                   builder_.getInt64(0));
      emit_barrier(builder_);
      BasicBlock* preheader = close_preheader(builder_);
      emit_loop(builder_, warp, rows, warps, [&](Value* row) {
        indices_.enter(preheader);
        indices_.bind(kernel::loop_symbol(of_lanes), along);
        indices_.bind(kernel::loop_symbol(of_warps),
                      builder_.CreateAdd(first_index_[of_warps], row));
        body(row);
        indices_.leave();
      });
    };

    const kernel::Nodes& loads = schedule_.transposed;
    for_each_row(outer, inner, emit_unrolled_range, [&](Value* row) {
      for (size_t i = 0; i < loads.size(); ++i) {
        nodes_.emit(loads[i]);
        builder_.CreateStore(to_memory(emission_, graph_[loads[i]].dtype, nodes_.values[loads[i]]),
                             place(i, row, lane));
      }
    });
    for_each_row(inner, outer, emit_range, [&](Value* column) {
      kernel::walk_nodes(kernel_.body, [&](NodeId id) {
        const size_t tile = std::ranges::find(loads, id) - loads.begin();
        if (tile == loads.size()) return nodes_.emit(id);
        const DType dtype = graph_[id].dtype;
        Value* stored = builder_.CreateLoad(memory_type(builder_.getContext(), dtype),
                                            place(tile, lane, column));
        nodes_.values[id] = from_memory(emission_, dtype, stored);
      });
    });
  }

  void emit(const kernel::Body& body) {
    for (const Statement& statement : body) {
      const auto* loop = std::get_if<Loop>(&statement.action);
      if (loop != nullptr && first_index_.contains(loop->id)) {
        emit_row(*loop);
        continue;
      }
      if (has_teams() && !is_in_shared_loop_) order_accesses(statement);
      if (loop != nullptr) {
        emit(*loop);
      } else {
        emit(std::get<NodeId>(statement.action));
      }
    }
  }

  void emit(NodeId id) {
    const Node& node = graph_[id];
    if (node.kind != Node::Kind::Shuffle) return nodes_.emit(id);
    nodes_.values[id] = shuffle_among(builder_, extent(node.loop), nodes_.values[node.operands[0]],
                                      indices_.scalar(node.size));
  }

  /// The item has only one iteration of a loop over rows, or one for each lane.
  void emit_row(const Loop& loop) {
    if (!loop.vector) return emit(loop.body);
    nodes_.lanes = wide_lanes(loop);
    emit_iteration(loop, first_index_[loop.id], {}, close_preheader(builder_));
  }

  static NodeEmitter::VectorBody wide_lanes(const Loop& loop) {
    return {.count = static_cast<unsigned>(lanes_of(loop)), .is_aligned = true};
  }

  /// Emits a barrier if the statement might otherwise race with an earlier one of another member.
  /// Any read might be of what a store replaces, since a result may have its operand's memory.
  void order_accesses(const Statement& statement) {
    Accesses next;
    bool reads_written = false;
    kernel::walk_nodes({statement}, [&](NodeId id) {
      const Node& node = graph_[id];
      if (node.kind == Node::Kind::Store) next.written.insert(node.buffer);
      next.reads |= node.kind == Node::Kind::Load;
      reads_written |= node.kind == Node::Kind::Load && pending_.written.contains(node.buffer);
    });
    if (reads_written || (!next.written.empty() && pending_.reads)) {
      emit_barrier(builder_);
      pending_ = {};
    }
    pending_.reads |= next.reads;
    pending_.written.merge(next.written);
  }

  void emit(const Loop& loop) {
    const bool is_shared = schedule_.shares(loop.id);
    const NodeEmitter::VectorBody outside = nodes_.lanes;
    Value* begin = builder_.getInt64(0);
    Value* end = extent(loop.id);
    Value* step = builder_.getInt64(lanes_of(loop));
    if (is_shared) {
      begin = builder_.CreateMul(wide(team_.member), step);
      end = builder_.CreateSelect(has_item_, end, builder_.getInt64(0));
      step = builder_.CreateMul(wide(team_.size), step);
      nodes_.lanes = wide_lanes(loop);
      is_in_shared_loop_ = true;
    }

    const bool is_long = graph_.extents[loop.id].constant().value_or(INT64_MAX) >
                         kernel::kSumBlockLength * lanes_of(loop);
    States states;
    for (const Accumulator& state : loop.accumulators) {
      states.emplace_back(emission_, nodes_.splat(nodes_.values[state.init]),
                          is_long && sums_floats(graph_, state));
    }
    // What is hoisted into the preheader may reuse any index, so none is computed after this.
    Value* skew = skew_of(loop);
    BasicBlock* preheader = close_preheader(builder_);
    const Accesses before = pending_;
    const auto run = [&](Value* from, Value* to) {
      (is_worth_unrolling(loop) ? emit_unrolled_range : emit_range)(
          builder_, from, to, step,
          [&](Value* index) { emit_iteration(loop, index, states, preheader); });
    };
    if (loop.continues) {
      llvm::AllocaInst* counter = new_variable(builder_, begin);
      emit_do_while(builder_, [&] {
        Value* index = load_variable(builder_, counter);
        emit_iteration(loop, index, states, preheader);
        builder_.CreateStore(builder_.CreateNSWAdd(index, step), counter);
        return nodes_.values[*loop.continues];
      });
    } else if (skew != nullptr) {
      emit_range(builder_, builder_.CreateSub(begin, skew), end, step, [&](Value* index) {
        emit_if(builder_, builder_.CreateIsNotNeg(index),
                [&] { emit_iteration(loop, index, states, preheader); });
      });
    } else if (std::ranges::none_of(states, &AccumulatorState::is_blocked)) {
      run(begin, end);
    } else {
      // The inner loop has no branch, so that its loads can overlap.
      Value* block = builder_.CreateMul(step, builder_.getInt64(kernel::kSumBlockLength));
      emit_range(builder_, begin, end, block, [&](Value* first) {
        Value* last = builder_.CreateAdd(first, block);
        run(first, smaller(last, end));
        emit_if(builder_, builder_.CreateICmpSLT(last, end), [&] {
          for (const AccumulatorState& state : states) {
            if (state.is_blocked()) state.end_block();
          }
        });
      });
    }
    // The barriers within a loop do not count after it, as it may have had no iterations.
    pending_ = before;
    nodes_.lanes = outside;
    if (is_shared) is_in_shared_loop_ = false;

    for (size_t i = 0; i < states.size(); ++i)
      finish(loop, loop.accumulators[i], states[i].result());
  }

  /// If a row may start within a sector, gives how far. Whole warps then start so much earlier, and
  /// write whole sectors. A loop that sums does not, or equal rows could get different sums.
  Value* skew_of(const Loop& loop) {
    if (schedule_.mapping != Mapping::Along || !schedule_.shares(loop.id) || loop.vector ||
        !loop.accumulators.empty())
      return nullptr;
    const NodeId* last = std::get_if<NodeId>(&loop.body.back().action);
    if (last == nullptr || !graph_[*last].guards().empty()) return nullptr;
    const Node& store = graph_[*last];
    if (store.kind != Node::Kind::Store || store.writes_scratch() ||
        graph_.inputs(*last).size() > 1 ||
        kernel_.dependence.stride(store.size, loop.id) != shape::Size(1)) {
      return nullptr;
    }
    const shape::Size skew =
        mod(store.size - kernel::loop_index(loop.id), kSectorBytes / byte_width(store.dtype));
    if (skew == 0) return nullptr;
    Value* has_whole_warps = builder_.CreateICmpUGE(team_.size, builder_.getInt32(kWarpSize));
    return builder_.CreateSelect(has_whole_warps, indices_.scalar(skew), builder_.getInt64(0));
  }

  bool is_worth_unrolling(const Loop& loop) const {
    const auto only_reads = [&](const Statement& statement) {
      const NodeId* id = std::get_if<NodeId>(&statement.action);
      return id != nullptr && graph_[*id].kind != Node::Kind::Store;
    };
    const int64_t least = kUnroll * (schedule_.shares(loop.id) ? kWarpSize : 1);
    return emission_.target.optimization_level >= 2 && !loop.vector &&
           loop.body.size() <= kMostUnrolledNodes &&
           graph_.extents[loop.id].constant().value_or(least) >= least &&
           std::ranges::all_of(loop.body, only_reads);
  }

  void emit_iteration(const Loop& loop, Value* index, const States& states, BasicBlock* preheader) {
    indices_.enter(preheader);
    indices_.bind(kernel::loop_symbol(loop.id), index);
    if (loop.vector) indices_.count_lanes_with(kernel::loop_symbol(loop.id));
    for (size_t i = 0; i < states.size(); ++i) {
      if (const auto carried = loop.accumulators[i].carried)
        nodes_.values[*carried] = states[i].current();
    }
    for (const Accumulator& state : loop.accumulators) {
      if (only_sums_up(state)) uncombined_.insert(state.next);
    }
    emit(loop.body);
    for (size_t i = 0; i < states.size(); ++i)
      states[i].set_current(nodes_.next_state(loop.accumulators[i], states[i].current()));
    indices_.leave();
  }

  /// Whether the accumulator's term is an inner reduction of the same kind that nothing else reads.
  /// The members then need not combine their parts of that, but only those of the whole.
  bool only_sums_up(const Accumulator& state) const {
    const Node& term = graph_[state.next];
    const auto reads_term = [&](const Node& node) {
      return std::ranges::count(node.operands, state.next) > 0;
    };
    return state.result && term.kind == Node::Kind::Reduce && term.op == state.monoid &&
           kernel_.dependence.varies(state.next, graph_[*state.result].loop) &&
           reads_term(graph_[*state.result]) &&
           std::ranges::count_if(graph_.nodes, reads_term) == 1;
  }

  void finish(const Loop& loop, const Accumulator& state, Value* value) {
    if (!state.result) return;
    if (schedule_.shares(loop.id) || partial_.contains(state.next)) {
      const Monoid monoid = monoid_of(emission_, graph_, state);
      if (loop.vector) value = monoid.reduce(value);
      if (uncombined_.contains(*state.result)) {
        partial_.insert(*state.result);
      } else {
        value = team_.combine(monoid, value);
      }
    }
    nodes_.values[*state.result] = value;
  }

  const kernel::Kernel& kernel_;
  const kernel::Graph& graph_;
  const kernel::cuda::Schedule& schedule_;
  const Invocation& invocation_;
  const Emission& emission_;
  llvm::IRBuilder<>& builder_;
  const Team team_;
  IndexEmitter indices_;
  NodeEmitter nodes_;
  std::unordered_map<LoopId, int> lanes_;
  std::unordered_map<LoopId, Value*> first_index_;  ///< of the item, in each loop over rows
  Value* has_item_ = nullptr;                       ///< false for a team past the last item
  bool is_in_shared_loop_ = false;
  Accesses pending_;
  std::set<NodeId> uncombined_;  ///< reductions that may be left in parts
  std::set<NodeId> partial_;     ///< those that have been
};

}  // namespace

void emit_items(const Emission& emission, const kernel::cuda::ScheduledCall& call,
                const Invocation& invocation) {
  ItemEmitter(emission, call, invocation).emit();
}

std::string compile_launch(const Target& target, size_t buffers, size_t sizes, bool has_scratch,
                           const std::function<void(const Emission&, const Invocation&)>& emit) {
  return compile_module(target, buffers + 1, sizes + 3, [&](const Entry& entry) {
    llvm::IRBuilder<>& builder = entry.emission.builder;
    const auto wide = [&](Value* x) { return builder.CreateZExt(x, builder.getInt64Ty()); };
    const std::span<Value* const> rest = std::span(entry.numbers).subspan(sizes);
    Invocation invocation{.buffers = entry.addresses,
                          .sizes = entry.numbers,
                          .items = rest[0],
                          .team_size = rest[1],
                          .block = wide(block_index(builder)),
                          .blocks = wide(block_count(builder)),
                          .scratch = entry.addresses.back(),
                          .scratch_bytes = rest[2]};
    if (has_scratch) {
      Value* teams = builder.CreateUDiv(wide(thread_count(builder)), invocation.team_size);
      Value* offset = builder.CreateMul(builder.CreateMul(invocation.block, teams), rest[2]);
      invocation.scratch = builder.CreateSelect(builder.CreateIsNull(invocation.scratch),
                                                shared_array(builder, "scratch", 0),
                                                builder.CreatePtrAdd(invocation.scratch, offset));
    }
    emit(entry.emission, invocation);
  });
}

std::string compile_loops(const kernel::cuda::ScheduledCall& call, const Target& target) {
  const kernel::Kernel& kernel = call.kernel;
  return compile_launch(target, kernel.buffers, kernel.parameters,
                        std::ranges::any_of(kernel.graph.nodes, &Node::writes_scratch),
                        [&](const Emission& emission, const Invocation& launch) {
                          if (!call.schedule.shared.empty()) allow_all_registers(emission.builder);
                          emit_items(emission, call, launch);
                        });
}

}  // namespace pliant::codegen::cuda
