#include "codegen/cpu/loops.h"

#include <llvm/IR/IRBuilder.h>

#include <algorithm>
#include <bit>
#include <map>

#include "codegen/accumulator.h"
#include "codegen/control_flow.h"
#include "codegen/cpu/entry.h"
#include "codegen/cpu/squares.h"
#include "codegen/index_emitter.h"
#include "codegen/node_emitter.h"
#include "codegen/ops/elementwise.h"

namespace pliant::codegen::cpu {
namespace {

using kernel::Accumulator;
using kernel::Loop;
using llvm::AllocaInst;
using llvm::BasicBlock;
using llvm::Value;

/// Within a fused loop, short loops are fully unrolled, up to this many copies of a body. Small
/// arrays then have constant indices, which lets them stay in registers.
constexpr int64_t kMostCopies = 64;
constexpr int64_t kMostUnrolledIterations = 8;
/// A prefetch fetches a cache line, so far ahead that it arrives from memory in time.
constexpr int64_t kLineBytes = 64;
constexpr int64_t kRowsAhead = 16;

class LoopEmitter {
 public:
  LoopEmitter(const kernel::Kernel& kernel, const Entry& entry, std::vector<Value*> buffers,
              size_t first_size)
      : kernel_(kernel),
        graph_(kernel.graph),
        builder_(entry.emission.builder),
        emission_(entry.emission),
        indices_(builder_),
        nodes_(emission_, indices_, kernel.graph, std::move(buffers), entry.scratch()) {
    for (size_t i = 0; i < kernel_.parameters; ++i) {
      indices_.bind(kernel::parameter_symbol(i), entry.size(first_size + i));
    }
  }

  void emit_items(Value* begin, Value* end) {
    done_ = new_block(builder_);
    leave_if(builder_.CreateICmpSGE(begin, end));
    locate_first_item(begin, end);
    emit(kernel_.body);
    builder_.CreateBr(done_);
    builder_.SetInsertPoint(done_);
  }

  void emit_all_items() {
    copies_left_ = kMostCopies;
    emit(kernel_.body);
  }

 private:
  using States = std::vector<AccumulatorState>;

  /// Jumps to `target` if `condition` holds, and else continues in a new block.
  void branch_if(Value* condition, BasicBlock* target) {
    BasicBlock* next = new_block(builder_);
    builder_.CreateCondBr(condition, target, next);
    builder_.SetInsertPoint(next);
  }

  void leave_if(Value* condition) { branch_if(condition, done_); }

  Value* get(AllocaInst* slot) { return load_variable(builder_, slot); }
  Value* plus(Value* index, int64_t step) {
    return builder_.CreateNSWAdd(index, builder_.getInt64(step));
  }
  Value* smaller(Value* a, Value* b) {
    return builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b);
  }

  static int64_t item_length(const Loop& loop) { return loop.vector ? loop.vector->step() : 1; }
  Value* item_count(const Loop& loop) {
    return indices_.scalar(ceildiv(graph_.extents[loop.id], item_length(loop)));
  }

  /// Work items number the iterations of the Items loops in row-major order. This divides the first
  /// item into a position in each loop. A loop starts there when it is first entered, and from 0
  /// after that, so there is no division for each item.
  void locate_first_item(Value* item, Value* end) {
    kernel::walk_loops(kernel_.body, [&](const Loop& loop) {
      if (loop.kind == Loop::Kind::Items) item_loops_.push_back(&loop);
    });
    items_left_ = new_variable(builder_, builder_.CreateSub(end, item));
    for (size_t depth = item_loops_.size(); depth-- > 0;) {
      Value* position = item;
      if (depth > 0) {
        Value* count = item_count(*item_loops_[depth]);
        position = builder_.CreateURem(item, count);
        item = builder_.CreateUDiv(item, count);
      }
      first_item_[item_loops_[depth]] = new_variable(builder_, position);
    }
  }

  void emit(const kernel::Body& body) {
    for (const kernel::Statement& statement : body) {
      if (const auto* loop = std::get_if<Loop>(&statement.action)) {
        emit(*loop);
      } else {
        nodes_.emit(std::get<kernel::NodeId>(statement.action));
      }
    }
  }

  void emit(const Loop& loop) {
    if (try_to_unroll(loop)) return;
    Value* begin = builder_.getInt64(0);
    Value* end = indices_.scalar(graph_.extents[loop.id]);
    if (first_item_.contains(&loop)) {
      begin = get(first_item_.at(&loop));
      builder_.CreateStore(builder_.getInt64(0), first_item_.at(&loop));
    }
    const bool counts_items = !item_loops_.empty() && &loop == item_loops_.back();
    if (counts_items) {
      Value* left = get(items_left_);
      Value* items = smaller(left, builder_.CreateSub(item_count(loop), begin));
      builder_.CreateStore(builder_.CreateSub(left, items), items_left_);
      Value* length = builder_.getInt64(item_length(loop));
      end = smaller(end, builder_.CreateMul(builder_.CreateAdd(begin, items), length));
      begin = builder_.CreateMul(begin, length);
    }
    if (loop.vector) {
      emit_vector_loop(loop, begin, end);
    } else {
      emit_scalar_loop(loop, begin, end);
    }
    if (counts_items) leave_if(builder_.CreateIsNull(get(items_left_)));
  }

  bool try_to_unroll(const Loop& loop) {
    const std::optional<int64_t> extent = graph_.extents[loop.id].constant();
    // A few scalars serve better than a vector that they do not fill.
    const bool is_vector = loop.vector && !loop.vector->masked && loop.vector->step() >= 4;
    const int stride = is_vector ? loop.vector->step() : 1;
    const int64_t steps = extent.value_or(0) / stride;
    if (steps < 1 || steps > std::min(copies_left_, kMostUnrolledIterations)) return false;

    const int64_t copies = std::exchange(copies_left_, copies_left_ / steps);
    if (is_vector) nodes_.lanes = {.count = static_cast<unsigned>(stride)};
    const States states = start_states(loop, stride);
    for (int64_t step = 0; step < steps; ++step) {
      emit_iteration(loop, builder_.getInt64(step * stride), states, close_preheader(builder_),
                     is_vector);
    }
    if (is_vector) nodes_.lanes = {};
    for (size_t i = 0; i < states.size(); ++i) {
      const Accumulator& state = loop.accumulators[i];
      Value* result = states[i].result();
      if (state.result)
        nodes_.values[*state.result] = is_vector ? monoid(state).reduce(result) : result;
    }
    copies_left_ = copies;
    return true;
  }

  /// Repeats `body` while `goes_on` holds for the counter, which grows by `stride`.
  void repeat(AllocaInst* counter, int64_t stride, const std::function<Value*(Value*)>& goes_on,
              const std::function<void(Value*)>& body) {
    BasicBlock* top = new_block(builder_);
    BasicBlock* after = new_block(builder_);
    branch_if(builder_.CreateNot(goes_on(get(counter))), after);
    builder_.CreateBr(top);
    builder_.SetInsertPoint(top);
    Value* index = get(counter);
    body(index);
    index = plus(index, stride);
    builder_.CreateStore(index, counter);
    builder_.CreateCondBr(goes_on(index), top, after);
    builder_.SetInsertPoint(after);
  }

  void emit_scalar_loop(const Loop& loop, Value* begin, Value* end) {
    const States states = start_states(loop, 1);
    AllocaInst* counter = new_variable(builder_, begin);
    const std::map<kernel::NodeId, Squares> squares = squares_of(loop);
    BasicBlock* preheader = close_preheader(builder_);
    const auto iteration = [&](Value* index) {
      for (const auto& [id, own] : squares) nodes_.on_stack[id] = {own.place_of(index), 0};
      emit_iteration(loop, index, states, preheader, false);
      end_blocks(states, index, 1);
    };
    if (!squares.empty()) {
      emit_by_squares(squares, end, iteration);
    } else if (graph_.extents[loop.id] == 1) {
      iteration(begin);
    } else {
      repeat(
          counter, 1, [&](Value* index) { return builder_.CreateICmpSLT(index, end); }, iteration);
    }
    for (size_t i = 0; i < states.size(); ++i) {
      if (const auto result = loop.accumulators[i].result)
        nodes_.values[*result] = states[i].result();
    }
  }

  /// For the rows of an access, from the offset `start` on, with room for at least `steps`.
  Squares squares_from(const kernel::Node& node, const shape::Size& start, uint64_t steps) {
    const Squares::Rows rows{
        .element = memory_type(builder_.getContext(), node.dtype),
        .first = nodes_.address(node, start),
        .stride = indices_.scalar(*kernel_.dependence.stride(node.size, vector_loop_->id)),
        .count = nodes_.lanes.count,
        .live = nodes_.lanes.live != nullptr ? live_count_ : nullptr};
    const auto side = static_cast<unsigned>(vector_loop_->vector->lanes);
    return {builder_, rows, side, std::max<unsigned>(side, std::bit_ceil(steps))};
  }

  /// For the accesses in the loop's own body that the vectorized loop around it transposes.
  std::map<kernel::NodeId, Squares> squares_of(const Loop& loop) {
    std::map<kernel::NodeId, Squares> squares;
    if (vector_loop_ == nullptr) return squares;
    for (const kernel::Statement& statement : loop.body) {
      const auto* id = std::get_if<kernel::NodeId>(&statement.action);
      if (id == nullptr || std::ranges::count(vector_loop_->vector->transposed, *id) == 0) continue;
      const kernel::Node& node = graph_[*id];
      squares.try_emplace(*id, squares_from(node, node.size - kernel::loop_index(loop.id), 1));
    }
    return squares;
  }

  /// Runs the iterations below `end` a square at a time, around which the squares are read and
  /// written.
  void emit_by_squares(const std::map<kernel::NodeId, Squares>& squares, Value* end,
                       llvm::function_ref<void(Value*)> iteration) {
    const int side = vector_loop_->vector->lanes;
    emit_range(builder_, builder_.getInt64(0), end, builder_.getInt64(side), [&](Value* block) {
      Value* steps = smaller(builder_.CreateSub(end, block), builder_.getInt64(side));
      for (const auto& [id, own] : squares) {
        if (graph_[id].kind == kernel::Node::Kind::Load) own.read(block, end);
      }
      emit_for(builder_, steps, builder_.getInt64(1),
               [&](Value* step) { iteration(builder_.CreateNSWAdd(block, step)); });
      for (const auto& [id, own] : squares) {
        if (graph_[id].kind == kernel::Node::Kind::Store) own.write(block, end);
      }
    });
  }

  /// Runs the fast body wherever it fits in the interior, and the masked one everywhere else.
  void emit_vector_loop(const Loop& loop, Value* begin, Value* end) {
    const kernel::Vectorization& vector = *loop.vector;
    const NodeEmitter::VectorBody fast{.count = static_cast<unsigned>(vector.step()),
                                       .assumed = vector.assumed};
    const NodeEmitter::VectorBody masked{.count = static_cast<unsigned>(vector.lanes)};
    const bool has_only_a_tail = vector.unroll > 0 && vector.assumed.empty();
    nodes_.lanes = fast;
    const States fast_states = vector.unroll > 0 ? start_states(loop, vector.step()) : States();
    nodes_.lanes = masked;
    const States masked_states =
        vector.masked ? start_states(loop, vector.lanes, has_only_a_tail) : States();
    Value* fast_begin = indices_.scalar(vector.interior_begin);
    Value* fast_last = plus(smaller(end, indices_.scalar(vector.interior_end)), -vector.step());
    AllocaInst* counter = new_variable(builder_, begin);
    BasicBlock* preheader = close_preheader(builder_);

    const auto run_fast = [&](Value* last) {
      nodes_.lanes = fast;
      repeat(
          counter, vector.step(), [&](Value* index) { return builder_.CreateICmpSLE(index, last); },
          [&](Value* index) {
            emit_iteration(loop, index, fast_states, preheader, true);
            end_blocks(fast_states, index, vector.step());
          });
    };
    const auto masked_iteration = [&](Value* index) {
      nodes_.lanes = masked;
      live_count_ = builder_.CreateSub(end, index);
      nodes_.lanes.live = nodes_.lanes_below(
          has_only_a_tail ? live_count_ : smaller(live_count_, builder_.getInt64(vector.lanes)));
      emit_iteration(loop, index, masked_states, preheader, true);
      end_blocks(masked_states, index, vector.lanes);
    };
    const auto run_masked = [&](Value* stop) {
      repeat(
          counter, vector.lanes, [&](Value* index) { return builder_.CreateICmpSLT(index, stop); },
          masked_iteration);
    };
    if (vector.unroll > 0 && vector.interior_begin != 0) {
      // The masked body is emitted once, and runs both before and after the fast one.
      BasicBlock* again = builder_.GetInsertBlock();
      Value* is_early = builder_.CreateICmpSLT(get(counter), fast_begin);
      run_fast(builder_.CreateSelect(is_early, builder_.getInt64(-1), fast_last));
      run_masked(builder_.CreateSelect(is_early, smaller(fast_begin, end), end));
      branch_if(builder_.CreateICmpSLT(get(counter), end), again);
    } else if (has_only_a_tail && vector.masked && vector.unroll == 1) {
      // Less than a vector is left, which needs no loop.
      run_fast(fast_last);
      BasicBlock* after = new_block(builder_);
      branch_if(builder_.CreateICmpSGE(get(counter), end), after);
      masked_iteration(get(counter));
      builder_.CreateBr(after);
      builder_.SetInsertPoint(after);
    } else if (const auto extent = graph_.extents[loop.id].constant();
               vector.unroll == 0 && extent > 0 && extent <= vector.lanes) {
      // One vector has it all, so its mask is a constant, and whole registers need none.
      end = builder_.getInt64(*extent);
      masked_iteration(builder_.getInt64(0));
    } else {
      if (vector.unroll > 0) run_fast(fast_last);
      if (vector.masked) run_masked(end);
    }
    nodes_.lanes = {};

    for (size_t i = 0; i < loop.accumulators.size(); ++i) {
      const Accumulator& state = loop.accumulators[i];
      Value* lanes = (vector.unroll > 0 ? fast_states : masked_states)[i].result();
      if (vector.unroll > 0 && vector.masked) {
        lanes = monoid(state).narrow(lanes, vector.lanes);
        lanes = monoid(state).combine(lanes, masked_states[i].result());
      }
      nodes_.values[*state.result] = monoid(state).reduce(lanes);
    }
  }

  Monoid monoid(const Accumulator& state) const { return monoid_of(emission_, graph_, state); }

  /// Starts the accumulators of a body that takes `stride` iterations at once. A sum is blocked if
  /// that body may run often enough, which it never does if it serves only the tail.
  States start_states(const Loop& loop, int64_t stride, bool is_tail = false) {
    const int64_t extent = graph_.extents[loop.id].constant().value_or(INT64_MAX);
    const bool is_long = !is_tail && extent > kernel::kSumBlockLength * stride;
    States states;
    for (const Accumulator& state : loop.accumulators) {
      states.emplace_back(emission_, nodes_.splat(nodes_.values[state.init]),
                          is_long && sums_floats(graph_, state));
    }
    return states;
  }

  /// Ends a block of each blocked sum after every `kSumBlockLength` runs of the body. The stride is
  /// a power of two, so the bits of the index above it count those runs, and no counter is needed.
  /// A masked body skips the interior, so one of its blocks may be nearly twice as long.
  void end_blocks(const States& states, Value* index, int64_t stride) {
    if (std::ranges::none_of(states, &AccumulatorState::is_blocked)) return;
    Value* place = builder_.CreateAnd(plus(index, stride), (kernel::kSumBlockLength - 1) * stride);
    emit_if_unlikely(builder_, builder_.CreateIsNull(place), [&] {
      for (const AccumulatorState& state : states) {
        if (state.is_blocked()) state.end_block();
      }
    });
  }

  /// For the vectors that this inner loop will access. A prefetch beyond an array does no harm.
  void prefetch_rows(const Loop& loop) {
    for (const kernel::Statement& statement : loop.body) {
      const auto* id = std::get_if<kernel::NodeId>(&statement.action);
      if (id == nullptr || !graph_[*id].is_access()) continue;
      const kernel::Node& node = graph_[*id];
      const std::optional<shape::Size> step = kernel_.dependence.stride(node.size, loop.id);
      if (!step || *step == 0 || indices_.lane_stride(node.size) != 1) continue;
      for (int64_t lane = 0; lane < nodes_.lanes.count;
           lane += kLineBytes / byte_width(node.dtype)) {
        builder_.CreateIntrinsic(
            llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
            {nodes_.address(node, node.size + kRowsAhead * *step + lane), builder_.getInt32(0),
             builder_.getInt32(3), builder_.getInt32(1)});
      }
    }
  }

  /// Reads the loop's blocks before its body, and writes them after it.
  void emit_vector_body(const Loop& loop) {
    vector_loop_ = &loop;
    const std::vector<kernel::Block>& blocks = loop.vector->blocks;
    std::vector<Squares> squares;
    for (const kernel::Block& block : blocks) {
      squares.push_back(squares_from(graph_[block.accesses[0]], block.start, block.length));
      for (const kernel::NodeId id : block.accesses) {
        nodes_.on_stack[id] = {squares.back().place_of(builder_.getInt64(0)),
                               graph_[id].size - block.start};
      }
    }
    const auto move = [&](kernel::Node::Kind kind, void (Squares::*how)(Value*, Value*) const) {
      for (size_t i = 0; i < blocks.size(); ++i) {
        if (graph_[blocks[i].accesses[0]].kind != kind) continue;
        Value* end = builder_.getInt64(blocks[i].length);
        emit_for(builder_, end, builder_.getInt64(loop.vector->lanes),
                 [&](Value* first) { (squares[i].*how)(first, end); });
      }
    };
    move(kernel::Node::Kind::Load, &Squares::read);
    emit(loop.body);
    move(kernel::Node::Kind::Store, &Squares::write);
    nodes_.on_stack.clear();
    vector_loop_ = nullptr;
  }

  void emit_iteration(const Loop& loop, Value* index, const States& states, BasicBlock* preheader,
                      bool is_vector) {
    indices_.enter(preheader);
    indices_.bind(kernel::loop_symbol(loop.id), index);
    if (is_vector) indices_.count_lanes_with(kernel::loop_symbol(loop.id));
    for (size_t i = 0; i < states.size(); ++i) {
      if (const auto carried = loop.accumulators[i].carried)
        nodes_.values[*carried] = states[i].current();
    }
    is_vector ? emit_vector_body(loop) : emit(loop.body);
    if (!is_vector && vector_loop_ != nullptr && vector_loop_->vector->prefetches)
      prefetch_rows(loop);
    for (size_t i = 0; i < states.size(); ++i) {
      Value* before = states[i].current();
      Value* after = nodes_.next_state(loop.accumulators[i], before);
      if (is_vector && nodes_.lanes.live != nullptr) {
        after = builder_.CreateSelect(nodes_.lanes.live, after, before);
      }
      states[i].set_current(after);
    }
    indices_.leave();
  }

  const kernel::Kernel& kernel_;
  const kernel::Graph& graph_;
  llvm::IRBuilder<>& builder_;
  Emission emission_;
  IndexEmitter indices_;
  NodeEmitter nodes_;
  BasicBlock* done_ = nullptr;
  const Loop* vector_loop_ = nullptr;  ///< the one that is being emitted
  Value* live_count_ = nullptr;        ///< in its masked body, the iterations that are left
  std::vector<const Loop*> item_loops_;
  std::unordered_map<const Loop*, AllocaInst*> first_item_;  ///< where each of those starts
  AllocaInst* items_left_ = nullptr;
  int64_t copies_left_ = 0;  ///< how many copies of the current body unrolling may make
};

}  // namespace

void emit_all_items(const kernel::Kernel& kernel, const Entry& entry, std::vector<Value*> buffers,
                    size_t first_size) {
  LoopEmitter(kernel, entry, std::move(buffers), first_size).emit_all_items();
}

std::string compile_loops(const kernel::Kernel& kernel, const Target& target) {
  return compile_entry(target, Addresses::Indexed, [&](const Entry& entry) {
    LoopEmitter(kernel, entry, entry.buffers(kernel.buffers), kernel.buffers)
        .emit_items(entry.begin(), entry.end());
  });
}

}  // namespace pliant::codegen::cpu
