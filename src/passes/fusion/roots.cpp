#include "passes/fusion/roots.h"

#include <algorithm>
#include <unordered_map>

#include "ir/axis_map.h"
#include "ir/indexing.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "passes/common/names.h"
#include "support/hash.h"

namespace pliant::passes::fusion {
namespace {

constexpr size_t kMostReaders = 8;
/// An inlined Concatenate loads from all parts for each element.
constexpr size_t kMostInlinedParts = 4;
/// Bounds a kernel's size, and the recursion that builds it.
constexpr int kDeepestInlining = 100;

/// The cost of computing one element of an inlined value from the stages and arrays below it.
struct Weight {
  int instructions = 0;
  const Value* array = nullptr;  ///< one that is read, of about the value's size
  bool reads_several = false;
  int depth = 0;
};

/// The stages that would compute a value if it were inlined.
struct Readers {
  std::vector<uint64_t> paths;  ///< a hash for each stage, and each way it indexes the value
  bool repeats = false;
  bool is_serial = false;  ///< whether one is a Scatter, which threads cannot share
  size_t last_position = 0;
};

bool is_single(const Value* value) { return long_axes(value->shape()).empty(); }

/// Whether the op is a Broadcast that repeats elements.
bool expands(const Op& op) { return op.code == OpCode::Broadcast && !ir::keeps_order(op); }

/// Whether the op reads elements of its operand many times, and not one after another. An element
/// that repeats only along the last axes is computed outside their loops.
bool repeats(const Op& op, size_t operand) {
  if (op.code == OpCode::Windows || op.code == OpCode::Gather) return operand == 0;
  return op.code == OpCode::Broadcast &&
         ir::kept_rows(op) < long_axes(op.operands[0]->shape()).size();
}

bool is_always_staged(const Op& op) {
  return is_long_reduction(op) || op.code == OpCode::Cumulative || updated_operands(op) > 0 ||
         (op.code == OpCode::Concatenate && op.operands.size() > kMostInlinedParts);
}

class RootChooser {
 public:
  RootChooser(const Block& block, const shape::Facts& facts, const DeviceTraits& device)
      : block_(block), facts_(facts), device_(device) {}

  Roots choose() {
    for (const auto& op : block_.ops) {
      if (is_fusible(*op))
        (is_always_staged(*op) ? roots_.staged : roots_.inlined).insert(op.get());
    }
    store_what_others_need();
    for (const auto& op : block_.ops) {
      if (roots_.inlined.contains(op.get())) weigh(*op);
    }
    for (size_t position = block_.ops.size(); position-- > 0;) {
      if (is_fusible(*block_.ops[position])) decide(*block_.ops[position], position);
    }
    return std::move(roots_);
  }

 private:
  void stage(const Op& op) {
    roots_.inlined.erase(&op);
    roots_.staged.insert(&op);
  }

  /// Notes that the value must be in memory. Returns whether that takes a new stage.
  bool store(const Value* value) {
    roots_.stored.insert(value);
    if (!roots_.is_inlined(value) || value->op->code == OpCode::Constant) return false;
    stage(*value->op);
    return true;
  }

  void store_what_others_need() {
    std::vector<std::pair<const Value*, int64_t>> strided;  // with the axes that must be dense
    for (size_t position = 0; position < block_.ops.size(); ++position) {
      const Op& op = *block_.ops[position];
      if (op.code == OpCode::Dot) {
        for (const Value* operand : op.operands) strided.emplace_back(operand, 0);
      } else if (op.code == OpCode::DotFusion) {
        strided.emplace_back(op.operands[0], op.integer("dense"));
        for (const Value* input : std::span(op.operands).subspan(1)) store(behind_reshapes(input));
      } else if (!is_fusible(op)) {
        for (const Value* input : ir::inputs_of(op)) store(behind_reshapes(input));
      }
      for (size_t i = 0; i < updated_operands(op); ++i) {
        store(behind_reshapes(op.operands[i]));
        updated_at_[behind_reshapes(op.operands[i])] = position;
      }
      if (ir::is_control_flow(op.code)) note_updates_within(op, position);
    }
    for (const Value* result : block_.results) store(behind_reshapes(result));
    // A new stage in the middle of one operand's views may leave no strides for another's.
    for (bool changed = true; changed;) {
      changed = false;
      for (const auto& [operand, dense] : strided) changed |= store(strided_base(operand, dense));
    }
  }

  /// Notes the arrays that a loop or a branch may overwrite.
  void note_updates_within(const Op& flow, size_t position) {
    const auto note = [&](const Op& op) {
      const size_t count = op.code == OpCode::While ? op.operands.size() : updated_operands(op);
      for (size_t i = 0; i < count; ++i)
        updated_within_.try_emplace(behind_reshapes(op.operands[i]), position);
    };
    note(flow);
    for (const Block& region : flow.regions) ir::walk(region, note);
  }

  /// The farthest value that `value` is a strided view of, in which its last `dense` axes are
  /// contiguous.
  const Value* strided_base(const Value* value, int64_t dense) {
    std::vector<const Value*> bases = {value};
    while (roots_.is_inlined(bases.back()) && ir::is_view(bases.back()->op->code)) {
      bases.push_back(bases.back()->op->operands[0]);
    }
    const auto is_base = [&](const Value* candidate) { return candidate == bases.back(); };
    const auto suits = [&] {
      const std::optional<ir::StridedView> view = ir::strided_view(value, facts_, is_base);
      Size stride = 1;
      for (int axis = value->rank() - 1; view && axis >= value->rank() - dense; --axis) {
        const Size& length = value->shape()[axis];
        if (length != 1 && !facts_.prove_equal(view->strides[axis], stride)) return false;
        stride *= length;
      }
      return view.has_value();
    };
    while (bases.size() > 1 && !suits()) bases.pop_back();
    strided_views_.insert(bases.begin(), bases.end() - 1);
    return bases.back();
  }

  Weight weight_of(const Value* value) const {
    if (roots_.is_inlined(value)) return weights_.at(value->op);
    return {.array = is_single(value) ? nullptr : value};
  }

  void weigh(const Op& op) {
    Weight weight;
    for (const Value* operand : op.operands) {
      const Weight below = weight_of(operand);
      weight.depth = std::max(weight.depth, below.depth + 1);
      // What is broadcast is smaller, and has its own reasons to be staged or not.
      if (expands(op)) continue;
      weight.reads_several |= below.reads_several;
      if (op.code == OpCode::Concatenate) {
        weight.instructions = std::max(weight.instructions, below.instructions);
      } else {
        weight.instructions += below.instructions;
        weight.reads_several |= weight.array && below.array && weight.array != below.array;
      }
      if (below.array != nullptr) weight.array = below.array;
    }
    if (ir::is_elementwise(op.code)) {
      weight.instructions += ir::instruction_cost(op.code);
    } else if (op.code == OpCode::Reduce) {
      weight.instructions = (weight.instructions + 1) * static_cast<int>(ir::kUnrolledLength);
    } else if (op.code == OpCode::Gather) {
      weight.instructions += device_.gather_cost;
    } else if (op.code == OpCode::Pad || op.code == OpCode::Concatenate ||
               op.code == OpCode::Load) {
      weight.instructions += 2;
    }
    weight.instructions = std::min(weight.instructions, device_.cheap_scalar + 1);
    weights_[&op] = weight;
    if (weight.depth > kDeepestInlining && !ir::is_view(op.code)) stage(op);
  }

  bool is_worth_staging(const Op& op, const Readers& readers) const {
    if (op.operands.empty() || expands(op) || ir::keeps_order(op) ||
        strided_views_.contains(op.result()))
      return false;
    // An update can be made in place only if what reads the old array has run by then.
    for (const Value* operand : op.operands) {
      const auto update = updated_at_.find(behind_reshapes(operand));
      if (update != updated_at_.end() && update->second <= readers.last_position &&
          op.code != OpCode::Windows) {
        return true;
      }
    }
    if (op.code == OpCode::DynamicSlice || op.code == OpCode::Load) {
      const auto update = updated_within_.find(behind_reshapes(op.operands[0]));
      if (update != updated_within_.end() && update->second <= readers.last_position) return true;
    }
    if (ir::is_view(op.code)) return false;
    if (readers.paths.size() > kMostReaders) return true;
    const Weight& weight = weights_.at(&op);
    if (is_single(op.result())) {
      return readers.paths.size() > 1 && weight.instructions > device_.cheap_scalar;
    }
    if (readers.is_serial && weight.instructions > device_.cheap_scalar) return true;
    const auto exceeds = [&](int cheap) {
      return weight.instructions > cheap || weight.reads_several;
    };
    return (readers.repeats && exceeds(device_.cheap_for_each_repeat)) ||
           (readers.paths.size() > 1 && exceeds(device_.cheap_for_each_reader));
  }

  /// Ops are decided last to first, so a value is staged as late as it can be.
  void decide(const Op& op, size_t position) {
    Readers readers = std::move(readers_[&op]);
    if (roots_.inlined.contains(&op)) {
      if (readers.paths.empty()) return;
      if (is_worth_staging(op, readers)) stage(op);
    }
    if (roots_.staged.contains(&op)) readers = {.paths = {position}, .last_position = position};
    for (size_t i = updated_operands(op); i < op.operands.size(); ++i) {
      if (!roots_.is_inlined(op.operands[i])) continue;
      Readers& below = readers_[op.operands[i]->op];
      below.repeats |= readers.repeats || repeats(op, i);
      below.is_serial |=
          readers.is_serial || (op.code == OpCode::Scatter && device_.has_serial_scatter);
      below.last_position = std::max(below.last_position, readers.last_position);
      const bool reindexes = !ir::is_elementwise(op.code) && !is_single(op.operands[i]);
      const size_t part = op.code == OpCode::Concatenate ? i : 0;
      for (uint64_t path : readers.paths) {
        if (reindexes) path = hash_combine(hash_combine(path, position + 1), part);
        if (below.paths.size() <= kMostReaders && std::ranges::count(below.paths, path) == 0) {
          below.paths.push_back(path);
        }
      }
    }
  }

  const Block& block_;
  const shape::Facts& facts_;
  const DeviceTraits& device_;
  Roots roots_;
  std::unordered_map<const Op*, Weight> weights_;
  std::unordered_map<const Op*, Readers> readers_;
  std::unordered_map<const Value*, size_t> updated_at_;
  std::unordered_map<const Value*, size_t> updated_within_;  ///< a loop or a branch
  std::unordered_set<const Value*> strided_views_;           ///< those that a Dot reads through
};

}  // namespace

bool is_fusible(const Op& op) {
  return ir::can_be_in_kernel(op.code) && (op.code != OpCode::Constant || op.result()->rank() == 0);
}

bool is_long_reduction(const Op& op) {
  return op.code == OpCode::Reduce &&
         ir::fixed_reduction_length(op).value_or(INT64_MAX) > ir::kUnrolledLength;
}

size_t updated_operands(const Op& op) { return ir::is_update(op.code) ? op.results.size() : 0; }

const Value* behind_reshapes(const Value* value) {
  while (value->op != nullptr && ir::keeps_order(*value->op)) value = value->op->operands[0];
  return value;
}

Roots choose_roots(const Block& block, const shape::Facts& facts, const DeviceTraits& device) {
  return RootChooser(block, facts, device).choose();
}

}  // namespace pliant::passes::fusion
