#include "compiler/memory/rematerialize.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <unordered_map>
#include <utility>

#include "compiler/memory/aliasing.h"
#include "compiler/memory/buffers.h"
#include "compiler/memory/lifetimes.h"
#include "compiler/memory/ordering.h"
#include "compiler/memory/slots.h"
#include "compiler/memory/strips.h"
#include "compiler/report/analysis.h"
#include "ir/axes.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/fusion/roots.h"
#include "support/error.h"

namespace pliant::compiler {
namespace {

using ir::Op;
using ir::OpCode;
using ir::Value;
using Kind = program::Buffer::Kind;

/// What a symbol without an upper bound is taken to be.
constexpr int64_t kTypicalSymbol = 256;
/// The most steps that are run again for one value, at the levels 2 and 3.
constexpr size_t kFewSteps = 8;
constexpr size_t kManySteps = 64;
/// About how often the whole plan is made to see what recomputing has gained.
constexpr size_t kMostMeasurements = 200;

/// The call that must fit: each symbol at its upper bound.
class LargestCall {
 public:
  explicit LargestCall(const ir::Function& function) {
    for (const shape::Parameter& parameter : function.parameters) {
      for (const ir::Size& size : parameter.type.shape) bind(size, function.facts);
      if (parameter.value) bind(*parameter.value, function.facts);
    }
    ir::walk(function.body, [&](const Op& op) {
      if (op.code == OpCode::DefineSize) bind(op.size("symbol"), function.facts);
    });
  }

  bool is_bounded() const { return is_bounded_; }

  /// A double holds every plausible size exactly, and sums of absurd ones do not overflow.
  double bytes(const ir::Size& size) const {
    return static_cast<double>(shape::evaluate(size, symbols_));
  }

  /// What `MemoryUse::total` will be for the program that this function becomes.
  double bytes(const ir::Function& function) const {
    const BufferAssignment assignment = assign_buffers(function);
    const std::vector<Lifetime> lifetimes = find_lifetimes(assignment);
    const std::vector<uint32_t> slots = assign_slots(lifetimes, function.facts);
    std::vector<double> slot_bytes(slots.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      slot_bytes[slots[i]] = std::max(slot_bytes[slots[i]], bytes(lifetimes[i].bytes));
    }
    double total = std::accumulate(slot_bytes.begin(), slot_bytes.end(), 0.0);
    for (const Storage& storage : assignment.storages) {
      if (storage.kind != Kind::Arena) total += bytes(storage.bytes);
    }
    return total;
  }

 private:
  void bind(const ir::Size& size, const shape::Facts& facts) {
    for (const std::string& symbol : size.symbols()) {
      const shape::Bounds bounds = facts.bounds(ir::Size::symbol(symbol));
      is_bounded_ &= bounds.high.has_value();
      symbols_[symbol] = bounds.high.value_or(std::max(bounds.low.value_or(0), kTypicalSymbol));
    }
  }

  shape::Bindings symbols_;
  bool is_bounded_ = true;
};

/// The block, and those of the control flow within it.
std::vector<ir::Block*> blocks_of(ir::Block& block) {
  std::vector<ir::Block*> blocks = {&block};
  for (const auto& op : block.ops) {
    if (!ir::is_control_flow(op->code)) continue;
    for (ir::Block& region : op->regions) blocks = ir::join(std::move(blocks), blocks_of(region));
  }
  return blocks;
}

/// The arrays that a block makes, and when it needs them. Time is counted in its ops.
struct Liveness {
  struct Array {
    const Value* value = nullptr;
    size_t birth = 0;
    double bytes = 0;  ///< 0 for a result of the block, whose memory is there all along
    std::vector<size_t> uses;

    size_t last_use() const { return uses.empty() ? birth : uses.back(); }
  };

  Liveness(const ir::Block& block, const LargestCall& call) : dependencies(block) {
    for (size_t time = 0; time < block.ops.size(); ++time) {
      for (const Value* value : dependencies.reads[time]) {
        if (Array* array = find(value)) array->uses.push_back(time);
      }
      const Op& op = *block.ops[time];
      if (ir::is_view(op.code) || op.code == OpCode::Constant) continue;
      for (const auto& result : op.results) {
        positions[result.get()] = arrays.size();
        arrays.push_back({result.get(), time, call.bytes(result->type.byte_count())});
      }
    }
    for (const Value* result : block.results) {
      if (Array* array = find(base_of(result))) {
        array->bytes = 0;
        array->uses.push_back(block.ops.size());
      }
    }
  }

  Array* find(const Value* value) {
    const auto found = positions.find(value);
    return found == positions.end() ? nullptr : &arrays[found->second];
  }

  Dependencies dependencies;
  std::vector<Array> arrays;
  std::unordered_map<const Value*, size_t> positions;  ///< in `arrays`
};

/// Runs next whichever op takes the least memory, less what it frees.
std::vector<size_t> greedy_order(Liveness liveness) {
  const Dependencies& dependencies = liveness.dependencies;
  const size_t count = dependencies.after.size();
  std::vector<double> taken(count);
  for (const Liveness::Array& array : liveness.arrays) taken[array.birth] += array.bytes;
  std::vector<size_t> waiting_for(count);
  std::vector<std::vector<size_t>> followers(count);
  std::set<size_t> ready;
  for (size_t op = 0; op < count; ++op) {
    waiting_for[op] = dependencies.after[op].size();
    for (const size_t earlier : dependencies.after[op]) followers[earlier].push_back(op);
    if (waiting_for[op] == 0) ready.insert(op);
  }
  const auto growth = [&](size_t op) {
    double bytes = taken[op];
    for (const Value* value : dependencies.reads[op]) {
      const Liveness::Array* array = liveness.find(value);
      if (array != nullptr && array->uses.size() == 1) bytes -= array->bytes;
    }
    return bytes;
  };

  std::vector<size_t> order;
  while (!ready.empty()) {
    const size_t op = ready.extract(std::ranges::min_element(ready, {}, growth)).value();
    order.push_back(op);
    for (const Value* value : dependencies.reads[op]) {
      if (Liveness::Array* array = liveness.find(value)) std::erase(array->uses, op);
    }
    for (const size_t follower : followers[op]) {
      if (--waiting_for[follower] == 0) ready.insert(follower);
    }
  }
  return order;
}

/// Finishes all that one op needs before it starts on anything else.
std::vector<size_t> depth_first_order(Liveness liveness) {
  std::vector<std::vector<size_t>>& after = liveness.dependencies.after;
  std::vector<bool> is_needed(after.size());
  for (std::vector<size_t>& earlier : after) {
    for (const size_t op : earlier) is_needed[op] = true;
    std::ranges::reverse(earlier);
  }
  std::vector<size_t> path;
  for (size_t op = after.size(); op-- > 0;) {
    if (!is_needed[op]) path.push_back(op);
  }
  std::vector<size_t> order;
  std::vector<bool> is_seen(after.size());
  while (!path.empty()) {
    std::vector<size_t>& earlier = after[path.back()];
    if (earlier.empty()) {
      order.push_back(path.back());
      path.pop_back();
      continue;
    }
    if (!is_seen[earlier.back()]) path.push_back(earlier.back());
    is_seen[earlier.back()] = true;
    earlier.pop_back();
  }
  return order;
}

/// Finds the array that is most worth dropping while a block's memory is at its peak.
class Recomputation {
 public:
  Recomputation(ir::Block& block, const LargestCall& call, size_t most_steps) : block_(&block) {
    Liveness liveness(block, call);
    std::vector<double> live(block.ops.size() + 2);
    for (const Liveness::Array& array : liveness.arrays) {
      live[array.birth] += array.bytes;
      live[array.last_use() + 1] -= array.bytes;
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    const size_t peak = std::ranges::max_element(live) - live.begin();

    double best = 0;
    for (const Liveness::Array& array : liveness.arrays) {
      const auto next_use = std::ranges::lower_bound(array.uses, peak);
      if (array.birth >= peak || next_use == array.uses.end() || *next_use == peak) continue;
      std::set<size_t> steps;
      if (!extend(steps, array, liveness, peak, most_steps)) continue;
      const double gain = array.bytes / static_cast<double>(steps.size());
      if (gain > best || (gain > 0 && gain == best && *next_use > time_)) {
        best = gain;
        steps_ = std::move(steps);
        time_ = *next_use;
        peak_bytes_ = live[peak];
      }
    }
  }

  /// 0 if nothing can be dropped.
  double peak_bytes() const { return peak_bytes_; }

  /// Runs the steps again just before the array's next use.
  void apply() const {
    ir::ValueMap copies;
    const std::function<void(Op&)> redirect = [&](Op& op) {
      ir::remap(op.operands, copies);
      for (ir::Block& region : op.regions) ir::remap(region.results, copies);
    };

    ir::Block again;
    for (size_t time = 0; time < block_->ops.size(); ++time) {
      Op& op = *block_->ops[time];
      if (time >= time_) {
        redirect(op);
        for (const ir::Block& region : op.regions) ir::walk(region, redirect);
      } else if (steps_.contains(time) ||
                 (ir::is_view(op.code) && copies.contains(op.operands[0]))) {
        ir::clone_into(again, op, copies);
      }
    }
    block_->ops.insert(block_->ops.begin() + static_cast<ptrdiff_t>(time_),
                       std::make_move_iterator(again.ops.begin()),
                       std::make_move_iterator(again.ops.end()));
  }

 private:
  /// Adds the ops that make `array` from what outlives the peak anyway, if they are few and pure.
  static bool extend(std::set<size_t>& steps, const Liveness::Array& array, Liveness& liveness,
                     size_t peak, size_t longest) {
    const OpCode code = array.value->op->code;
    const bool is_repeatable = ir::is_matmul(code) || code == OpCode::ArgSort ||
                               code == OpCode::Chain ||
                               (code == OpCode::Fusion && starts_as(array.value) == nullptr);
    if (!is_repeatable) return false;
    if (!steps.insert(array.birth).second) return true;
    if (steps.size() > longest) return false;
    return std::ranges::all_of(liveness.dependencies.reads[array.birth], [&](const Value* value) {
      const Liveness::Array* input = liveness.find(value);
      return input == nullptr || input->last_use() > peak ||
             extend(steps, *input, liveness, peak, longest);
    });
  }

  ir::Block* block_;
  std::set<size_t> steps_;
  size_t time_ = 0;
  double peak_bytes_ = 0;
};

/// Tries variants of a function, and keeps the one that needs the least memory.
class Rematerializer {
 public:
  Rematerializer(ir::Function& function, int64_t limit)
      : function_(function), call_(function), limit_(limit), least_(call_.bytes(function)) {}

  bool fits() const { return least_ <= static_cast<double>(limit_); }

  void reorder_ops() {
    for (const auto find_order : {greedy_order, depth_first_order}) {
      if (fits()) return;
      ir::Function variant = ir::clone(function_);
      for (ir::Block* block : blocks_of(variant.body)) {
        reorder(*block, find_order(Liveness(*block, call_)));
      }
      order_readers_first(variant);
      keep_if_smaller(variant);
    }
  }

  /// The same variants are tried in the same order under any limit. So if an error has told the
  /// user the least memory that was reached, that limit will be met.
  void recompute(size_t most_steps) {
    if (fits() || !call_.is_bounded()) return;
    // Nothing within a Chain can be dropped, so the function is also tried without its Chains.
    ir::Function unchained = ir::clone(function_);
    recompute_in(ir::clone(function_), most_steps);
    if (!fits() && unchain(unchained)) recompute_in(std::move(unchained), most_steps);
  }

 private:
  void recompute_in(ir::Function variant, size_t most_steps) {
    size_t rounds = 0;
    for (const ir::Block* block : blocks_of(variant.body)) rounds += block->ops.size();
    rounds *= most_steps / kFewSteps;
    for (size_t round = 1; round <= rounds && !fits(); ++round) {
      std::vector<Recomputation> choices;
      for (ir::Block* block : blocks_of(variant.body))
        choices.emplace_back(*block, call_, most_steps);
      const auto best = std::ranges::max_element(choices, {}, &Recomputation::peak_bytes);
      if (best->peak_bytes() == 0) break;
      best->apply();
      ir::remove_dead_ops(variant.body);
      if (round % (1 + rounds / kMostMeasurements) == 0) keep_if_smaller(variant);
    }
    keep_if_smaller(variant);
  }

  void keep_if_smaller(const ir::Function& variant) {
    const double bytes = call_.bytes(variant);
    if (bytes >= least_) return;
    least_ = bytes;
    function_.body = ir::clone(variant.body);
  }

  ir::Function& function_;
  LargestCall call_;
  int64_t limit_;
  double least_;
};

void check_is_fused(ir::Function& function) {
  for (const ir::Block* block : blocks_of(function.body)) {
    for (const auto& op : block->ops) {
      const OpCode code = op->code;
      const bool has_kernel = passes::fusion::is_fusible(*op) || code == OpCode::Convolution ||
                              code == OpCode::ReduceWindow || code == OpCode::Sort ||
                              code == OpCode::TopK;
      if (has_kernel && !ir::is_view(code) && code != OpCode::Constant) {
        fail("the pass fit_memory must follow the passes decompose and fuse");
      }
    }
  }
}

}  // namespace

void fit_memory(ir::Function& function, const Options& options) {
  const int level = options.memory_fitting_level;
  const bool has_limit = options.device_memory_size > 0;
  if (level < (has_limit ? 1 : 3)) return;
  check_is_fused(function);
  try {
    Rematerializer rematerializer(function, options.device_memory_size);
    rematerializer.reorder_ops();
    if (has_limit && level >= 2) rematerializer.recompute(kFewSteps);
    if (has_limit && level >= 3) rematerializer.recompute(kManySteps);
  } catch (const UserError&) {
    // The sizes overflow at their bounds. The function is still valid, and each call is checked.
    return;
  }
}

void limit_memory(program::Program& program, const Options& options) {
  program.memory_limit = options.device_memory_size;
  if (program.memory_limit == 0) return;
  const MemoryUse use = memory_of(program);
  if (use.total().constant().value_or(0) <= program.memory_limit) return;
  fail(ErrorKind::Memory,
       "{} needs {} bytes of memory at memory_fitting_level O{}, {} of them for intermediate "
       "arrays, but device_memory_size is {}",
       program.name, use.total(), options.memory_fitting_level, use.arena, program.memory_limit);
}

}  // namespace pliant::compiler
