#include "codegen/cpu/matmul/patch_emitter.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "codegen/control_flow.h"
#include "codegen/ops/x86.h"
#include "runtime/cpu/matmul/abi.h"

namespace pliant::codegen::cpu {
namespace {

using kernel::Node;
using kernel::NodeId;
using kernel::cpu::kColumnLoop;
using kernel::cpu::kLaneLoop;
using kernel::cpu::kUnitLoop;
using llvm::Value;
using runtime::cpu::kCacheLineBytes;
using shape::Size;
using Vectors = std::vector<Value*>;

Value* argument(llvm::IRBuilder<>& builder, llvm::Type* type, Value* arguments, size_t position) {
  llvm::LoadInst* load = builder.CreateLoad(
      type, builder.CreateConstGEP1_64(builder.getInt64Ty(), arguments, position));
  mark_invariant(load);
  return load;
}

Vectors addresses(llvm::IRBuilder<>& builder, Value* arguments, size_t count) {
  Vectors buffers(count);
  for (size_t i = 0; i < count; ++i)
    buffers[i] = argument(builder, builder.getPtrTy(), arguments, i);
  return buffers;
}

unsigned lanes_of(const Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

/// Shuffles the vectors as if their lanes had that many bits.
Value* shuffle(llvm::IRBuilder<>& builder, Value* a, Value* b, unsigned bits,
               llvm::ArrayRef<int> picks) {
  auto* type = llvm::FixedVectorType::get(builder.getIntNTy(bits), picks.size());
  return builder.CreateShuffleVector(builder.CreateBitCast(a, type), builder.CreateBitCast(b, type),
                                     picks);
}

/// Interleaves the rows within each block of `block_bits`. Result `i` has the `i`-th part of each
/// block, and wider lanes that hold one element of every row.
Vectors unpack(llvm::IRBuilder<>& builder, std::span<Value* const> rows, unsigned block_bits) {
  if (rows.size() == 1) return {rows[0]};
  const Vectors low = unpack(builder, rows.first(rows.size() / 2), block_bits);
  const Vectors high = unpack(builder, rows.last(rows.size() / 2), block_bits);
  const unsigned bits = rows[0]->getType()->getScalarSizeInBits() * low.size();
  const auto lanes = static_cast<int>(lanes_of(rows[0]) / low.size());
  const auto block = static_cast<int>(block_bits / bits);
  Vectors words;
  for (size_t i = 0; i < low.size(); ++i) {
    for (const int half : {0, block / 2}) {
      std::vector<int> picks(lanes);
      for (int lane = 0; lane < lanes; ++lane)
        picks[lane] = lane / block * block + half + lane % block / 2 + lane % 2 * lanes;
      words.push_back(shuffle(builder, low[i], high[i], bits, picks));
    }
  }
  return words;
}

/// A vector of i32 whose value LLVM does not know.
Lanes hidden_constant(const Emission& emission, llvm::ArrayRef<int> values) {
  llvm::IRBuilder<>& builder = emission.builder;
  llvm::Constant* contents = llvm::ConstantDataVector::get(
      builder.getContext(), std::vector<uint32_t>(values.begin(), values.end()));
  auto* table =
      new llvm::GlobalVariable(*builder.GetInsertBlock()->getModule(), contents->getType(), true,
                               llvm::GlobalValue::PrivateLinkage, contents);
  return {emission, builder.CreateLoad(contents->getType(), table, /*isVolatile=*/true)};
}

/// Turns 1, 2 or 4 rows of a matrix into as many vectors of words, each word with one column. CPUs
/// interleave cheaply only within blocks of 128 bits, so each row's parts are first dealt out to
/// the blocks in which their words belong.
Vectors interleave(const Emission& emission, Vectors rows) {
  llvm::IRBuilder<>& builder = emission.builder;
  if (rows.size() == 1) return rows;
  const auto count = static_cast<int>(rows.size());
  const unsigned all_bits = rows[0]->getType()->getPrimitiveSizeInBits();
  const unsigned block_bits = std::min(all_bits, 128U);
  const auto blocks = static_cast<int>(all_bits / block_bits);
  std::vector<int> picks(blocks * count);
  for (int part = 0; part < blocks * count; ++part)
    picks[part] = part % count * blocks + part / count;
  // LLVM would split the shuffle of a whole AVX-512 register in three, unless it cannot see the
  // picks.
  const bool hides_picks = emission.target.isa == Isa::Avx512 && picks.size() == 16;
  const std::optional<Lanes> hidden =
      hides_picks ? std::optional(hidden_constant(emission, picks)) : std::nullopt;
  for (Value*& row : rows) {
    Value* dealt =
        hidden ? x86::look_up(hidden->with(builder.CreateBitCast(row, hidden->type())), *hidden)
                     .value()
               : shuffle(builder, row, row, block_bits / count, picks);
    row = builder.CreateBitCast(dealt, row->getType());
  }
  return unpack(builder, rows, block_bits);
}

/// The elements that a patch reads from one buffer, if they are several evenly spaced rows.
struct Rows {
  int64_t count = 1, width = 0;
  Size pitch;
};

std::optional<Rows> as_rows(const kernel::Graph& graph, const kernel::Nodes& loads) {
  constexpr int64_t kLeastRows = 4;
  if (loads.empty()) return std::nullopt;
  const Size& first = graph[loads[0]].size;
  const std::optional<Size> width = first.coefficient(kernel::loop_symbol(kColumnLoop));
  if (!width || width->constant().value_or(0) <= 0) return std::nullopt;
  Rows rows{.width = width->offset()};
  for (const NodeId load : loads) {
    const Size distance = graph[load].size - first;
    const auto is_in_row = [&](int64_t row) {
      const std::optional<int64_t> along = (distance - rows.pitch * row).constant();
      return along && *along >= 0 && *along < rows.width;
    };
    if (std::ranges::any_of(std::views::iota(int64_t{0}, rows.count), is_in_row)) continue;
    if (rows.count == 1) rows.pitch = distance;
    if (distance != rows.pitch * rows.count++) return std::nullopt;
  }
  return rows.count >= kLeastRows ? std::optional(rows) : std::nullopt;
}

Value* joined(llvm::IRBuilder<>& builder, llvm::ArrayRef<Value*> parts, llvm::Type* type) {
  return builder.CreateBitCast(
      parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder, parts), type);
}

}  // namespace

PatchEmitter::PatchEmitter(const Emission& emission, const kernel::cpu::Patch& patch,
                           Value* arguments, size_t first_size, const PatchIndices& indices)
    : emission_(emission),
      builder_(emission.builder),
      patch_(patch),
      graph_(patch.kernel.graph),
      can_look_up_(emission.target.isa == Isa::Avx512 && patch.lanes == 16),
      indices_(builder_),
      buffers_(addresses(builder_, arguments, patch.kernel.buffers)),
      nodes_(emission, indices_, graph_, buffers_, nullptr) {
  for (size_t i = 0; i < patch.kernel.parameters; ++i) {
    indices_.bind(kernel::parameter_symbol(i),
                  argument(builder_, builder_.getInt64Ty(), arguments, first_size + i));
  }
  for (kernel::LoopId loop = 0; loop < kLaneLoop; ++loop)
    indices_.bind(kernel::loop_symbol(loop), indices[loop]);
  indices_.bind(kernel::loop_symbol(kLaneLoop), builder_.getInt64(0));
  indices_.count_lanes_with(kernel::loop_symbol(kLaneLoop));
  nodes_.lanes = {.count = static_cast<unsigned>(patch.lanes)};
  nodes_.only_reads = true;
}

void PatchEmitter::emit(NodeId id) {
  if (nodes_.values[id] != nullptr) return;
  if (const auto found = patch_.tables.find(id); found != patch_.tables.end() && can_look_up_)
    return look_up(id, found->second);
  for (const NodeId input : graph_.inputs(id)) emit(input);
  nodes_.emit(id);
}

void PatchEmitter::look_up(NodeId id, const kernel::cpu::NibbleTable& table) {
  emit(table.source);
  const Lanes source(emission_, nodes_.splat(nodes_.values[table.source]));
  Value*& entries = tables_[table.contents];
  if (entries == nullptr) entries = fill(table, source);
  const Lanes wide = source.with(builder_.CreateZExtOrTrunc(source.value(), source.integers(32)));
  nodes_.values[id] =
      x86::look_up(source.with(entries), shift_right_logical(wide, table.shift)).value();
}

/// Runs the steps on a vector of all 16 nibbles. LLVM folds that, or hoists it out of the loops.
Value* PatchEmitter::fill(const kernel::cpu::NibbleTable& table, Lanes source) {
  for (const NodeId step : table.steps) {
    for (const NodeId input : graph_.inputs(step)) {
      if (!std::ranges::binary_search(table.steps, input)) emit(input);
    }
  }
  Vectors known = nodes_.values;
  const Lanes nibbles = source.with(lane_numbers(source.type()->getScalarType(), patch_.lanes));
  nodes_.values[table.source] = (nibbles << table.shift).value();
  for (const NodeId step : table.steps) nodes_.emit(step);
  return std::exchange(nodes_.values, std::move(known))[table.steps.back()];
}

Value* PatchEmitter::stored(size_t position) {
  const NodeId id = patch_.vectors[position];
  emit(id);
  return nodes_.splat(to_memory(emission_, graph_[id].dtype, nodes_.values[id]));
}

Vectors PatchEmitter::row(int64_t term, llvm::FixedVectorType* type) {
  const int64_t parts = patch_.columns / patch_.lanes;
  const int64_t word = std::ssize(patch_.vectors) / (parts * patch_.terms);
  Vectors terms;
  for (int64_t part = 0; part < parts; ++part) {
    Vectors rows(word);
    for (int64_t i = 0; i < word; ++i) rows[i] = stored((term * word + i) * parts + part);
    const Vectors words = interleave(emission_, rows);
    const size_t each =
        type->getPrimitiveSizeInBits() / words[0]->getType()->getPrimitiveSizeInBits();
    for (size_t i = 0; i < words.size(); i += each)
      terms.push_back(joined(builder_, llvm::ArrayRef(words).slice(i, each), type));
  }
  return terms;
}

std::vector<int64_t> PatchEmitter::row_order() const {
  std::vector<NodeId> last_load(graph_.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
    if (graph_[id].kind == Node::Kind::Load) last_load[id] = id;
    for (const NodeId operand : graph_[id].operands)
      last_load[id] = std::max(last_load[id], last_load[operand]);
  }
  const int64_t each = std::ssize(patch_.vectors) / patch_.terms;
  std::vector<int64_t> order(patch_.terms);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t term) {
    return std::pair(last_load[patch_.vectors[term * each]], term);
  });
  return order;
}

Value* PatchEmitter::column(int64_t column, int64_t first, llvm::FixedVectorType* type) {
  const int64_t parts = std::ssize(patch_.vectors) / patch_.columns;
  Vectors pieces(parts * type->getNumElements() / patch_.terms);
  for (int64_t i = 0; i < std::ssize(pieces); ++i)
    pieces[i] = stored(column * parts + parts * first / patch_.terms + i);
  return joined(builder_, pieces, type);
}

Value* PatchEmitter::fold(size_t position, Value* sums, Value* total) {
  const NodeId term = patch_.vectors[position];
  nodes_.values[patch_.sums[position]] = sums;
  emit(term);
  return nodes_.next_state({.init = term, .next = term, .monoid = ir::OpCode::Add}, total);
}

std::vector<kernel::Nodes> PatchEmitter::moving_loads() {
  std::vector<kernel::Nodes> loads(buffers_.size());
  for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
    const Node& load = graph_[id];
    if (load.kind != Node::Kind::Load || !load.size.uses(kernel::loop_symbol(kUnitLoop))) continue;
    const kernel::Nodes inputs = graph_.inputs(id);
    const auto indices = std::span(inputs).subspan(load.operands.size());
    const auto is_loaded_for_each_patch = [&](NodeId index) {
      return std::ranges::any_of(patch_.kernel.dependence.loops(index),
                                 [](kernel::LoopId loop) { return loop >= kUnitLoop; });
    };
    if (std::ranges::any_of(indices, is_loaded_for_each_patch)) continue;
    for (const NodeId index : indices) emit(index);
    loads[load.buffer].push_back(id);
  }
  return loads;
}

void PatchEmitter::fetch_lines(const kernel::Nodes& loads, const Size& column, Fetch fetch) {
  std::unordered_set<Size> fetched;
  for (const NodeId id : loads) {
    const Node& load = graph_[id];
    const int64_t line = kCacheLineBytes / byte_width(load.dtype);
    const int64_t length = indices_.lane_stride(load.size) == 1 ? patch_.lanes : 1;
    for (int64_t lane = 0; lane < length; lane += line) {
      const Size offset = load.size.substitute({{kernel::loop_symbol(kColumnLoop), column}}) + lane;
      if (!fetched.insert(offset - mod(Size(offset.offset()), line)).second) continue;
      fetch(indices_.address(memory_type(builder_.getContext(), load.dtype), buffers_[load.buffer],
                             offset));
    }
  }
}

void PatchEmitter::prefetch(Fetch fetch) {
  for (const kernel::Nodes& loads : moving_loads())
    fetch_lines(loads, kernel::loop_index(kColumnLoop), fetch);
}

void PatchEmitter::prefetch_in_order(Value* position, Value* count, Fetch fetch) {
  indices_.bind("$position", position);
  for (const kernel::Nodes& loads : moving_loads()) {
    const std::optional<Rows> rows = as_rows(graph_, loads);
    if (!rows) {
      fetch_lines(loads, kernel::loop_index(kColumnLoop) + Size::symbol("$position"), fetch);
      continue;
    }
    // The patches' rows, one after another, are cut into as many shares as there are patches.
    llvm::Type* narrow = builder_.getInt32Ty();
    Value* start =
        builder_.CreateTrunc(builder_.CreateMul(position, builder_.getInt64(rows->count)), narrow);
    Value* row = builder_.CreateUDiv(start, builder_.CreateTrunc(count, narrow));
    Value* patch = builder_.CreateURem(start, builder_.CreateTrunc(count, narrow));
    const Node& load = graph_[loads[0]];
    const std::string name = fmt::format("${}", load.buffer);
    indices_.bind(name + "row", builder_.CreateZExt(row, builder_.getInt64Ty()));
    indices_.bind(name + "patch", builder_.CreateZExt(patch, builder_.getInt64Ty()));
    const Size first = load.size + Size::symbol(name + "row") * rows->pitch +
                       Size::symbol(name + "patch") * rows->width;
    for (int64_t i = 0; i < rows->count * rows->width;
         i += kCacheLineBytes / byte_width(load.dtype))
      fetch(indices_.address(memory_type(builder_.getContext(), load.dtype), buffers_[load.buffer],
                             first + i));
  }
}

}  // namespace pliant::codegen::cpu
