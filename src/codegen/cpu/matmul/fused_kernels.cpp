#include "codegen/cpu/matmul/fused_kernels.h"

#include <fmt/format.h>

#include <cstddef>
#include <numeric>

#include "codegen/cpu/matmul/emitter.h"
#include "codegen/cpu/matmul/patch_emitter.h"
#include "codegen/cpu/squares.h"
#include "runtime/cpu/matmul/abi.h"

namespace pliant::codegen::cpu {
namespace {

using runtime::cpu::DotCall;
using runtime::cpu::PackCall;
using runtime::cpu::Place;
using runtime::cpu::TileCall;

/// A tile that folds packed panels takes up to this many terms of a group in each iteration.
constexpr int64_t kUnrolledTerms = 8;

/// Adds the call's Place to what all micro-kernels have.
class FusedEmitter : protected Emitter {
 protected:
  FusedEmitter(const Emitter& emitter, size_t place)
      : Emitter(emitter),
        arguments_(pointer_field(place + offsetof(Place, arguments))),
        matrix_(integer_field(place + offsetof(Place, matrix))),
        row_(integer_field(place + offsetof(Place, row))),
        tap_(integer_field(place + offsetof(Place, tap))),
        term_(integer_field(place + offsetof(Place, term))),
        column_(integer_field(place + offsetof(Place, column))) {}

  Value* plus(Value* a, Value* b) { return ir_.CreateAdd(a, b); }
  Value* count(Value* number, int64_t unit) { return ir_.CreateUDiv(number, this->number(unit)); }

  /// In a long unrolled patch, LLVM would put off all the additions, and spill what they add.
  void add_product_here(llvm::AllocaInst* sum, Value* a, Value* b) {
    add_product(sum, a, b);
    ir_.CreateIntrinsic(llvm::Intrinsic::fake_use, {}, {get(sum)});
  }

  PatchEmitter patch_at(const BoundPatch& bound, Value* unit, Value* column) {
    return {
        emission_, *bound.patch, arguments_, bound.first_size, {matrix_, row_, tap_, unit, column}};
  }

  void prefetch_patch(const BoundPatch& bound, Value* unit, Value* column, Cache cache) {
    patch_at(bound, unit, column).prefetch([&](Value* address) { prefetch(address, cache); });
  }

  /// Runs `body` for each patch of the call's `terms`, with the terms before it and its unit.
  void for_each_unit(Value* terms, int64_t unit, llvm::function_ref<void(Value*, Value*)> body) {
    Value* first = count(term_, unit);
    loop(count(plus(terms, number(unit - 1)), unit),
         [&](Value* index) { body(ir_.CreateMul(index, number(unit)), plus(first, index)); });
  }

  Value *arguments_, *matrix_, *row_, *tap_, *term_, *column_;
};

class FusedPackEmitter : FusedEmitter {
 public:
  FusedPackEmitter(const Emitter& emitter, const BoundPatch& b)
      : FusedEmitter(emitter, offsetof(PackCall, place)),
        b_(b),
        panel_(pointer_field(offsetof(PackCall, panel))),
        stride_(integer_field(offsetof(PackCall, panel_k_stride))),
        terms_(integer_field(offsetof(PackCall, k))) {}

  void emit_copy() {
    Value* panel = count(column_, b_->columns);
    Value* ahead = count(integer_field(offsetof(PackCall, b_ahead)), b_->terms);
    pack_or_prefetch(panel, [&](Value* done, Value* unit) {
      prefetch_patch(b_, plus(unit, ahead), panel, Cache::L1);
      PatchEmitter patch = patch_at(b_, unit, panel);
      for (const int64_t term : patch.row_order()) {
        Value* to = at(at(panel_, done, number(b_->columns * element_bytes_)),
                       term * b_->columns * element_bytes_);
        for (Value* vector : patch.row(term, vector_)) {
          store(vector, to);
          to = at(to, vector_bytes_);
        }
      }
    });
  }

  void emit_transpose() {
    loop(integer_field(offsetof(PackCall, columns)), number(lanes_), [&](Value* offset) {
      Value* column = count(plus(column_, offset), lanes_);
      pack_or_prefetch(column, [&](Value* done, Value* unit) {
        PatchEmitter patch = patch_at(b_, unit, column);
        Value* to = at(at(panel_, offset, number(element_bytes_)), done, stride_);
        for (int64_t first = 0; first < b_->terms; first += lanes_) {
          std::vector<Value*> square(lanes_);
          for (int i = 0; i < lanes_; ++i) square[i] = patch.column(i, first, vector_);
          transpose(ir_, square);
          for (Value* row : square) {
            store(row, to);
            to = at(to, stride_);
          }
        }
      });
    });
  }

 private:
  void pack_or_prefetch(Value* column, llvm::function_ref<void(Value*, Value*)> pack) {
    const auto fetch = [&](Value*, Value* unit) { prefetch_patch(b_, unit, column, Cache::L2); };
    branch(
        ir_.CreateIsNull(panel_), [&] { for_each_unit(terms_, b_->terms, fetch); },
        [&] { for_each_unit(terms_, b_->terms, pack); });
  }

  const BoundPatch& b_;
  Value *panel_, *stride_, *terms_;
};

class FusedTileEmitter : FusedEmitter {
 public:
  FusedTileEmitter(const Emitter& emitter, const FusedTile& tile)
      : FusedEmitter(emitter, offsetof(TileCall, place)),
        tile_(tile),
        count_(tile.rows * tile.vectors),
        row_bytes_(tile.vectors * vector_bytes_),
        // A fold needs its totals only once for each group, so they leave the registers to the
        // sums.
        are_totals_in_memory_(tile.fold && 2 * count_ > most_tile_sums(emission_.target)),
        terms_(integer_field(offsetof(TileCall, terms))),
        a_stride_(tile.has_contiguous_a ? number(element_bytes_)
                                        : integer_field(offsetof(TileCall, a_term_stride))) {
    for (int row = 0; row < tile.rows; ++row)
      a_.push_back(pointer_field(offsetof(TileCall, a) + row * sizeof(void*)));
  }

  void emit() {
    const DType dtype =
        tile_.fold ? tile_.fold->kernel.graph[tile_.fold->vectors[0]].dtype : arithmetic_.sums;
    auto* type = llvm::FixedVectorType::get(memory_type(ir_.getContext(), dtype), lanes_);
    panels_ = integer_field(offsetof(TileCall, panels));
    first_panel_ = count(column_, int64_t{tile_.vectors} * lanes_);
    if (tile_.b) ahead_ = count(integer_field(offsetof(TileCall, b_ahead)), tile_.b->terms);
    loop(panels_, [&](Value* panel) {
      panel_ = plus(first_panel_, panel);
      packed_ = at(pointer_field(offsetof(TileCall, b)), panel,
                   integer_field(offsetof(TileCall, b_panel_stride)));
      const Sums totals = start(type);
      branch(ir_.CreateIsNotNull(integer_field(offsetof(TileCall, accumulate))), [&] {
        for (int i = 0; i < count_; ++i)
          set(totals[i], ir_.CreateAlignedLoad(type, c_at(i, panel), alignment()));
      });
      if (tile_.fold) {
        for_each_unit(terms_, tile_.fold->terms,
                      [&](Value* done, Value* group) { add_group(done, group, totals); });
      } else {
        for_each_unit(terms_, tile_.b->terms,
                      [&](Value* done, Value* unit) { add_patch(done, unit, totals); });
      }
      for (int i = 0; i < count_; ++i) store(total(totals[i]), c_at(i, panel));
    });
  }

 private:
  using Sums = std::vector<llvm::AllocaInst*>;

  Sums start(llvm::Type* type) {
    Sums sums(count_);
    for (llvm::AllocaInst*& sum : sums) sum = variable(llvm::Constant::getNullValue(type));
    return sums;
  }

  Value* total(llvm::AllocaInst* slot) {
    return ir_.CreateLoad(slot->getAllocatedType(), slot, /*isVolatile=*/are_totals_in_memory_);
  }

  Value* c_at(int position, Value* panel) {
    Value* row = pointer_field(offsetof(TileCall, c) + position / tile_.vectors * sizeof(void*));
    return at(at(row, panel, number(row_bytes_)), position % tile_.vectors * vector_bytes_);
  }

  /// Adds the outer product for the term `done + term`.
  void add_term(Value* done, int64_t term, const std::vector<Value*>& b, const Sums& sums) {
    for (int row = 0; row < tile_.rows; ++row) {
      Value* a = load_element(at(at(a_[row], done, a_stride_), number(term), a_stride_));
      Value* factor = ir_.CreateVectorSplat(lanes_, a);
      for (int v = 0; v < tile_.vectors; ++v)
        add_product_here(sums[row * tile_.vectors + v], factor, b[v]);
    }
  }

  void add_patch(Value* done, Value* unit, const Sums& sums) {
    patch_at(tile_.b, plus(unit, ahead_), first_panel_)
        .prefetch_in_order(ir_.CreateSub(panel_, first_panel_), panels_,
                           [&](Value* address) { prefetch(address, Cache::L1); });
    PatchEmitter patch = patch_at(tile_.b, unit, panel_);
    for (const int64_t term : patch.row_order())
      add_term(done, term, patch.row(term, vector_), sums);
  }

  void add_packed(Value* done, int64_t terms, const Sums& sums) {
    for (int64_t term = 0; term < terms; ++term) {
      std::vector<Value*> b(tile_.vectors);
      Value* row = at(at(packed_, done, number(row_bytes_)), term * row_bytes_);
      for (int v = 0; v < tile_.vectors; ++v) b[v] = load_vector(at(row, v * vector_bytes_));
      add_term(done, term, b, sums);
    }
  }

  void add_group(Value* done, Value* group, const Sums& totals) {
    const Sums sums = start(vector_);
    const int64_t length = tile_.fold->terms;
    const int64_t step = tile_.b ? tile_.b->terms : std::gcd(length, kUnrolledTerms);
    const auto add_step = [&](Value* index) {
      Value* first = plus(done, ir_.CreateMul(index, number(step)));
      if (!tile_.b) return add_packed(first, step, sums);
      add_patch(first, plus(ir_.CreateMul(group, number(length / step)), index), sums);
    };
    if (step == length) {
      add_step(number(0));
    } else {
      loop(number(length / step), add_step);
    }
    prefetch_patch(tile_.fold, plus(group, number(kGroupsAhead)), panel_, Cache::L1);
    PatchEmitter fold = patch_at(tile_.fold, group, panel_);
    for (int i = 0; i < count_; ++i) set(totals[i], fold.fold(i, get(sums[i]), total(totals[i])));
  }

  static constexpr int64_t kGroupsAhead = 2;

  const FusedTile& tile_;
  const int count_;
  const int64_t row_bytes_;
  const bool are_totals_in_memory_;
  Value *terms_, *a_stride_;
  std::vector<Value*> a_;
  Value *first_panel_ = nullptr, *panels_ = nullptr;
  Value *ahead_ = nullptr, *panel_ = nullptr, *packed_ = nullptr;
};

class FusedDotEmitter : FusedEmitter {
 public:
  FusedDotEmitter(const Emitter& emitter, int rows, const BoundPatch& b, bool is_ragged)
      : FusedEmitter(emitter, offsetof(DotCall, place)),
        rows_(rows),
        b_(b),
        is_ragged_(is_ragged),
        terms_(integer_field(offsetof(DotCall, k))) {
    for (int row = 0; row < rows; ++row)
      a_.push_back(pointer_field(offsetof(DotCall, a) + row * sizeof(void*)));
  }

  void emit() {
    const int64_t width = b_->columns;
    loop(integer_field(offsetof(DotCall, groups)), [&](Value* group) {
      Value* offset = ir_.CreateMul(group, number(width));
      Value* column = plus(column_, offset);
      sums_.resize(rows_ * width);
      for (llvm::AllocaInst*& sum : sums_) sum = variable(zeros());
      for_each_unit(terms_, b_->terms, [&](Value* done, Value* unit) {
        prefetch_patch(b_, unit, plus(column, number(width)), Cache::L1);
        add_patch(done, patch_at(b_, unit, column));
      });
      for (int row = 0; row < rows_; ++row) {
        std::vector<Value*> sums(width);
        for (int64_t i = 0; i < width; ++i) sums[i] = get(sums_[row * width + i]);
        Value* c = pointer_field(offsetof(DotCall, c) + row * sizeof(void*));
        store_totals(sums, at(c, offset, number(element_bytes_)));
      }
    });
  }

 private:
  Value* load_a(int row, Value* term) {
    Value* address = at(a_[row], term, number(element_bytes_));
    if (!is_ragged_) return load_vector(address);
    return load_vector(address, first_lanes(min(ir_.CreateSub(terms_, term), number(lanes_))));
  }

  void add_patch(Value* done, PatchEmitter&& patch) {
    std::vector<Value*> a;
    for (int64_t first = 0; first < b_->terms; first += lanes_) {
      for (int row = 0; row < rows_; ++row) a.push_back(load_a(row, plus(done, number(first))));
    }
    for (int64_t column = 0; column < b_->columns; ++column) {
      for (int64_t first = 0; first < b_->terms; first += lanes_) {
        Value* b = patch.column(column, first, vector_);
        for (int row = 0; row < rows_; ++row)
          add_product_here(sums_[row * b_->columns + column], a[first / lanes_ * rows_ + row], b);
      }
    }
  }

  const int rows_;
  const BoundPatch& b_;
  const bool is_ragged_;
  Value* terms_;
  std::vector<Value*> a_;
  std::vector<llvm::AllocaInst*> sums_;
};

std::string key_of(const BoundPatch& bound) {
  return bound ? fmt::format("\nsizes from {} for a {}", bound.first_size, bound->key) : "\nnone";
}

}  // namespace

MicroKernel fused_pack_kernel(DType dtype, const BoundPatch& b, bool is_along_k,
                              const Target& target) {
  return micro_kernel(
      fmt::format("product fused {} {}", is_along_k ? "transpose" : "copy", name(dtype)), key_of(b),
      dtype, target, [=](const Emitter& emitter) {
        FusedPackEmitter pack(emitter, b);
        is_along_k ? pack.emit_transpose() : pack.emit_copy();
      });
}

MicroKernel fused_tile_kernel(const Arithmetic& arithmetic, const FusedTile& tile,
                              const Target& target) {
  return micro_kernel(
      fmt::format("product fused {} {} {}x{}{}", tile.b ? "stream" : "tile", arithmetic.name(),
                  tile.rows, tile.vectors, tile.fold ? " in groups" : ""),
      fmt::format(" {}{}{}", tile.has_contiguous_a, key_of(tile.b), key_of(tile.fold)), arithmetic,
      target, [=](const Emitter& emitter) { FusedTileEmitter(emitter, tile).emit(); });
}

MicroKernel fused_dots_kernel(const Arithmetic& arithmetic, int rows, const BoundPatch& b,
                              bool is_ragged, const Target& target) {
  return micro_kernel(
      fmt::format("product fused dots {} of {}", arithmetic.name(), rows),
      fmt::format(" {}{}", is_ragged, key_of(b)), arithmetic, target,
      [=](const Emitter& emitter) { FusedDotEmitter(emitter, rows, b, is_ragged).emit(); });
}

}  // namespace pliant::codegen::cpu
