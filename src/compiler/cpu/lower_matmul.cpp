#include "compiler/cpu/lower_matmul.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <vector>

#include "codegen/cpu/matmul/micro_kernels.h"
#include "compiler/cpu/prebuilt/prebuilt.h"
#include "runtime/cpu/matmul/abi.h"
#include "runtime/cpu/matmul/plan.h"
#include "support/error.h"

namespace pliant::compiler::cpu {
namespace {

using codegen::cpu::Packing;

/// From this many rows on, filling the last tile with repeated rows wastes at most 4%.
constexpr int64_t kManyRows = 128;
/// Where the rows are not known, a B that is computed is streamed past one row, or up to this many.
constexpr int64_t kStreamedRows = 4;
/// With AVX-512, a panel this wide is a cache line of 8-bit weights.
constexpr int kStreamedVectors = 4;

using Axes = MatmulLoops::Axes;
using Axis = MatmulLoops::Axis;

int tallest_tile(int vectors, int wanted, const Target& target) {
  const int registers = target.vector_registers();
  if (wanted != 0) return std::clamp((registers - 1) / vectors - 1, 1, wanted);
  return std::min(program::kMaxTileRows, codegen::cpu::most_tile_sums(target) / vectors);
}

/// The width of a tile: the `widest` that there are registers for, unless the columns are known and
/// a narrower one covers them with fewer idle vectors.
int tile_vectors(std::optional<int64_t> most, int lanes, int widest) {
  if (!most || *most > int64_t{3} * widest * lanes) return widest;
  const int needed = std::max(1, static_cast<int>((*most + lanes - 1) / lanes));
  const int panels = (needed + widest - 1) / widest;
  return (needed + panels - 1) / panels;
}

shape::Bounds row_count(const Axes& rows, const shape::Facts& facts) {
  return facts.bounds(MatmulLoops::count(rows));
}

/// The heights of the tiles that these rows can need, tallest first.
std::vector<int> tile_heights(const Axes& rows, int tallest, int vectors, const shape::Facts& facts,
                              bool shapes_change) {
  const int shortest = std::min(tallest, (runtime::cpu::kLeastSums + vectors - 1) / vectors);
  shape::Bounds count = row_count(rows, facts);
  if (shapes_change) count.high.reset();
  // Rows along several axes are many as a rule: the pixels of images.
  if (rows.size() > 1 || count.low.value_or(0) >= kManyRows) return {tallest};

  if (count.high && count.low == count.high) {
    const int64_t tiles = std::max<int64_t>(1, (*count.high + tallest - 1) / tallest);
    return {std::max(1, static_cast<int>((*count.high + tiles - 1) / tiles))};
  }
  std::vector<int> heights;
  for (int height = tallest; height >= shortest; height -= 2) {
    if (count.high && *count.high <= height) heights.clear();
    heights.push_back(height);
  }
  return heights;
}

/// One or two rows have enough sums only in a tile that is wider than `vectors`.
std::vector<int> flat_tile_heights(const MatmulLoops& loops, int vectors, int lanes,
                                   const shape::Facts& facts) {
  std::vector<int> heights;
  if (loops.columns.b != 1 || loops.rows.size() > 1) return heights;
  const shape::Bounds count = row_count(loops.rows, facts);
  const int64_t columns = facts.bounds(loops.columns.extent).high.value_or(INT64_MAX);
  for (const int height : {2, 1}) {
    const int wide = runtime::cpu::kLeastSums / height;
    if (wide > vectors && columns >= int64_t{wide} * lanes && count.low.value_or(0) <= height &&
        count.high.value_or(height) >= height) {
      heights.push_back(height);
    }
  }
  return heights;
}

bool may_suit_dots(const MatmulLoops& loops, const shape::Facts& facts) {
  if (!loops.borders.empty() || loops.k.size() != 1 || loops.k[0].a != 1) return false;
  if (loops.may_be_transposed && !loops.columns.extent.is_constant() &&
      loops.k[0].b == loops.columns.extent) {
    return true;
  }
  return loops.k[0].b == 1 && loops.columns.b != 1 &&
         row_count(loops.rows, facts).low.value_or(0) <= runtime::cpu::kMaxDotRows;
}

codegen::cpu::Arithmetic arithmetic_of(const MatmulLoops& loops, const Target& target) {
  if (loops.word > 1)
    return codegen::cpu::Arithmetic::of_words(loops.a_dtype, loops.b_dtype, target);
  if (loops.a_dtype != loops.b_dtype || (loops.a_dtype != DType::I32 && loops.a_dtype < DType::F32))
    fail("dot: a CPU has no kernels for {} by {}", name(loops.a_dtype), name(loops.b_dtype));
  return loops.a_dtype;
}

}  // namespace

MatmulLowering::MatmulLowering(const Task& task, MatmulLoops loops, const Planning& planning,
                               PatchCache& patches)
    : step(loops.as_step(task, planning.tables)),
      loops_(std::move(loops)),
      planning_(planning),
      target_(planning.target),
      arithmetic_(arithmetic_of(loops_, target_)),
      lanes_(target_.vector_bytes() / byte_width(loops_.dtype)) {
  step.kernels.lanes = lanes_;
  if (loops_.is_fused) {
    patches_ = &patches.entry_for(*task.op, loops_, planning);
    add_fusion(task);
    return;
  }
  const Packing packing = loops_.columns.b == 1 ? Packing::Copy : Packing::Transpose;
  step.kernels.pack = request(codegen::cpu::pack_kernel(loops_.dtype, packing, target_));
  if (may_suit_dots(loops_, planning.facts))
    step.kernels.dots = request(codegen::cpu::dots_kernel(loops_.dtype, target_));
}

void MatmulLowering::add_fusion(const Task& task) {
  const kernel::cpu::Patcher& patcher = patches_->patcher();
  const bool sums_groups = patcher.group_terms() != 0;
  ir::Size bytes;
  for (const ir::Value* source : std::span(task.op->operands).subspan(1))
    bytes += source->type.byte_count();
  // A source may be far larger than the part that is read, as a stack of layers is.
  const ir::Size terms =
      MatmulLoops::count(ir::join(loops_.batch, loops_.k)) * loops_.columns.extent;
  step.fusion = {.buffers = planning_.tables.addresses(std::span(task.operands).subspan(1)),
                 .k_unit = static_cast<uint32_t>(
                     std::lcm(patcher.unit(), sums_groups ? patcher.group_terms() : 1)),
                 .reads_along_k = patcher.reads_along_k(),
                 .sums_groups = sums_groups,
                 .bytes_read = planning_.tables.size(planning_.facts.simplify(
                     min(bytes, terms * loops_.word * byte_width(patcher.source_dtype()) * 2)))};
  step.b_dtype = loops_.b_dtype = patcher.source_dtype();
  if (patcher.reads_along_k()) loops_.columns.b = 0;
  if (loops_.k.size() != 1) return;
  if (!patcher.reads_along_k()) return add_streams();
  if (!sums_groups && loops_.borders.empty() && loops_.k[0].a == loops_.word) add_fused_dots();
}

void MatmulLowering::add_streams() {
  const shape::Bounds rows = expected_rows();
  if (!loops_.borders.empty()) return;
  std::vector<int64_t> heights;
  if (rows.high && rows.low == rows.high) {
    if (*rows.high > 0 && *rows.high <= program::kMaxTileRows) heights = {*rows.high};
  } else if (rows.low.value_or(0) <= kStreamedRows) {
    if (rows.high.value_or(2) > 1)
      heights = {std::min(rows.high.value_or(kStreamedRows), kStreamedRows)};
    if (rows.low.value_or(0) <= 1) heights.push_back(1);
  }
  const int widest =
      tile_vectors(planning_.facts.bounds(loops_.columns.extent).high, lanes_, kStreamedVectors);
  for (const int64_t height : heights) {
    const auto count = static_cast<int>(height);
    const int fitting = std::max(1, codegen::cpu::most_tile_sums(target_) / count);
    const int vectors =
        widest <= fitting ? widest : static_cast<int>(std::bit_floor<unsigned>(fitting));
    const codegen::cpu::FusedTile tile{.rows = count,
                                       .vectors = vectors,
                                       .has_contiguous_a = loops_.k[0].a == loops_.word,
                                       .b = bind(patches_->operand(int64_t{vectors} * lanes_)),
                                       .fold = bind_fold(count, vectors)};
    step.fusion->streams.push_back({static_cast<uint32_t>(count), static_cast<uint32_t>(vectors),
                                    request(fused_tile_kernel(arithmetic_, tile, target_))});
  }
}

void MatmulLowering::add_fused_dots() {
  const shape::Bounds rows = expected_rows();
  if (rows.low.value_or(0) > runtime::cpu::kMaxFusedDotRows) return;
  const bool is_ragged =
      !planning_.facts.prove_equal(mod(loops_.k[0].extent, patches_->patcher().unit()), 0);
  step.kernels.dots = request(fused_dots_kernel(
      arithmetic_, rows.high == 1 ? 1 : runtime::cpu::kDotRows,
      bind(patches_->operand_within(runtime::cpu::dot_columns(target_.vector_bytes()))), is_ragged,
      target_));
}

shape::Bounds MatmulLowering::expected_rows() const {
  const shape::Bounds rows = row_count(loops_.rows, planning_.facts);
  // One row is as a rule a decoder's step, which stays one row.
  if (planning_.scheduling.generalizer == nullptr || rows.high == 1) return rows;
  return {std::min<int64_t>(rows.low.value_or(2), rows.low > program::kMaxTileRows ? INT64_MAX : 2),
          std::nullopt};
}

codegen::cpu::BoundPatch MatmulLowering::bind(PatchCache::Shared patch) {
  program::MatmulFusion& fusion = *step.fusion;
  const std::vector<program::SizeId> sizes = planning_.tables.sizes(patch->sizes);
  const auto known = std::ranges::search(fusion.sizes, sizes);
  const size_t first = known.begin() - fusion.sizes.begin();
  if (known.empty()) fusion.sizes.insert(fusion.sizes.end(), sizes.begin(), sizes.end());
  return {std::move(patch), fusion.buffers.size() + first};
}

codegen::cpu::BoundPatch MatmulLowering::bind_fold(int rows, int vectors) {
  if (!step.fusion || !step.fusion->sums_groups) return {};
  return bind(patches_->fold(rows, vectors));
}

program::Tile MatmulLowering::tile(int rows, int vectors, int unroll) {
  const codegen::cpu::BoundPatch fold = bind_fold(rows, vectors);
  const codegen::cpu::FusedTile folding{
      .rows = rows, .vectors = vectors, .has_contiguous_a = true, .fold = fold};
  return {.rows = static_cast<uint32_t>(rows),
          .vectors = static_cast<uint32_t>(vectors),
          .kernel = request(fold ? fused_tile_kernel(arithmetic_, folding, target_)
                                 : tile_kernel(arithmetic_, rows, vectors, target_, unroll))};
}

program::KernelId MatmulLowering::request(const codegen::cpu::MicroKernel& kernel) const {
  const auto generate = [kernel, target = target_] {
    const std::optional<std::string_view> code = prebuilt::find(kernel.key, target);
    return code ? std::string(*code) : kernel.generate();
  };
  planning_.tables.require(kernel.needs);
  return planning_.tables.kernel(
      {kernel.name, kernel.key + (kernel.needs.empty() ? "" : names_of(kernel.needs)), generate});
}

program::MatmulSchedule MatmulLowering::schedule(const MatmulChoices& choices) {
  const shape::Facts& facts = planning_.facts;
  const bool shapes_change = planning_.scheduling.generalizer != nullptr;
  shape::Bounds columns = facts.bounds(loops_.columns.extent);
  // A power of two is more likely the width of a layer than the length of an input.
  if (shapes_change && columns.high > lanes_ && !std::has_single_bit<uint64_t>(*columns.high)) {
    columns.high.reset();
  }
  const int vectors =
      choices.tile_vectors != 0
          ? choices.tile_vectors
          : tile_vectors(columns.high, lanes_, codegen::cpu::most_tile_vectors(target_));

  program::MatmulSchedule schedule{.blocking = choices.blocking};
  const auto add = [&](int rows, int width) {
    schedule.tiles.push_back(tile(rows, width, std::max(choices.unroll, 1)));
  };
  const int most_rows = tallest_tile(vectors, choices.tile_rows, target_);
  for (const int rows : tile_heights(loops_.rows, most_rows, vectors, facts, shapes_change))
    add(rows, vectors);
  if (step.fusion) {
    const bool is_along_k = step.fusion->reads_along_k;
    const auto b = bind(patches_->operand(int64_t{is_along_k ? 1 : vectors} * lanes_));
    schedule.pack = request(fused_pack_kernel(arithmetic_.sums, b, is_along_k, target_));
    if (step.fusion->sums_groups) return schedule;
  } else if (choices.tile_vectors == 0) {
    for (const int rows : flat_tile_heights(loops_, vectors, lanes_, facts))
      add(rows, runtime::cpu::kLeastSums / rows);
  }
  // Unknown columns may be few, or fill little of their last panel, so a narrow tile is added.
  const int tallest = static_cast<int>(schedule.tiles.front().rows);
  const bool are_known = columns.high && (columns.low == columns.high);
  if (!are_known && tallest * vectors >= 2 * runtime::cpu::kLeastSums) add(tallest, 1);
  return schedule;
}

}  // namespace pliant::compiler::cpu
