#include "codegen/cpu/matmul/micro_kernels.h"

#include <fmt/format.h>

#include <cstddef>
#include <vector>

#include "codegen/cpu/matmul/emitter.h"
#include "codegen/cpu/squares.h"
#include "runtime/cpu/matmul/abi.h"
#include "support/error.h"

namespace pliant::codegen::cpu {
namespace {

using runtime::cpu::DotCall;
using runtime::cpu::PackCall;
using runtime::cpu::TileCall;

/// A tile that also packs B prefetches this many rows ahead into L1. That cache has at least 8
/// ways, so it holds them even if their stride maps them all to one set.
constexpr int64_t kRowsAhead = 8;

class TileEmitter : Emitter {
 public:
  TileEmitter(const Emitter& emitter, int rows, int vectors, int unroll)
      : Emitter(emitter), rows_(rows), vectors_(vectors), unroll_(unroll) {}

  void emit() {
    b_copy_ = variable(pointer_field(offsetof(TileCall, b_copy)));
    is_first_reader_ =
        ir_.CreateOr(ir_.CreateIsNotNull(get(b_copy_)),
                     ir_.CreateIsNotNull(integer_field(offsetof(TileCall, b_ahead))));
    loop(integer_field(offsetof(TileCall, panels)), [&](Value* panel) {
      for (int i = 0; i < rows_ * vectors_; ++i) {
        sums_.push_back(variable(zeros()));
      }
      branch(
          ir_.CreateIsNotNull(integer_field(offsetof(TileCall, accumulate))),
          [&] {
            for_each_sum(panel, [&](llvm::AllocaInst* sum, Value* c) { set(sum, load_vector(c)); });
          },
          [&] { prefetch_c(panel); });
      emit_sums(panel);
      for_each_sum(panel, [&](llvm::AllocaInst* sum, Value* c) { store(get(sum), c); });
    });
  }

 private:
  Value* row_of_c(int row, Value* panel) {
    Value* c = pointer_field(offsetof(TileCall, c) + row * sizeof(void*));
    return at(c, panel, number(vectors_ * vector_bytes_));
  }

  void prefetch_panel_row(Value* start, Cache cache = Cache::L2) {
    for (int64_t byte = 0; byte < vectors_ * vector_bytes_; byte += runtime::cpu::kCacheLineBytes)
      prefetch(at(start, byte), cache);
  }

  /// Without this, the final stores would miss the cache and hold up those of the next tile.
  void prefetch_c(Value* panel) {
    for (int row = 0; row < rows_; ++row) prefetch_panel_row(row_of_c(row, panel));
  }

  void for_each_sum(Value* panel, llvm::function_ref<void(llvm::AllocaInst*, Value*)> visit) {
    for (int row = 0; row < rows_; ++row) {
      Value* c = row_of_c(row, panel);
      for (int v = 0; v < vectors_; ++v) visit(sums_[row * vectors_ + v], at(c, v * vector_bytes_));
    }
  }

  /// Emits the loop along K. It is cut into stretches, such as the rows of a convolution's filter,
  /// and A and B may jump between them.
  void emit_sums(Value* panel) {
    llvm::AllocaInst* b = variable(at(pointer_field(offsetof(TileCall, b)), panel,
                                      integer_field(offsetof(TileCall, b_panel_stride))));
    llvm::AllocaInst* a_offset = variable(number(0));
    llvm::AllocaInst* k_left = variable(integer_field(offsetof(TileCall, terms)));
    Value* a_stride = integer_field(offsetof(TileCall, a_term_stride));
    Value* b_stride = integer_field(offsetof(TileCall, b_term_stride));
    std::vector<Value*> a(rows_);
    for (int row = 0; row < rows_; ++row) {
      a[row] = pointer_field(offsetof(TileCall, a) + row * sizeof(void*));
    }

    repeat([&] {
      emit_prefetch();
      Value* stretch = min(get(k_left), integer_field(offsetof(TileCall, stretch)));
      Value* k_after = advance(k_left, ir_.CreateNeg(stretch));
      llvm::AllocaInst* left_in_stretch = variable(stretch);
      // An unrolled loop leaves at least one index for the plain one, which always runs once.
      const auto emit_stretch = [&](bool is_first_reader, int unroll) {
        repeat([&] {
          for (int i = 0; i < unroll; ++i) {
            emit_step(a, get(a_offset), get(b), b_stride, is_first_reader);
            advance(a_offset, a_stride);
            advance(b, b_stride);
          }
          Value* left = advance(left_in_stretch, number(-unroll));
          return unroll == 1 ? left : ir_.CreateICmpSGT(left, number(unroll));
        });
      };
      const auto emit_stretch_by_lane = [&] {
        repeat([&] {
          emit_steps_by_lane(a, get(a_offset), get(b), b_stride);
          advance(a_offset, number(vector_bytes_));
          advance(b, ir_.CreateMul(b_stride, number(lanes_)));
          return ir_.CreateICmpSGT(advance(left_in_stretch, number(-lanes_)), number(lanes_));
        });
      };
      branch(
          is_first_reader_, [&] { emit_stretch(true, 1); },
          [&] {
            if (has_registers_for_lanes()) {
              branch(ir_.CreateAnd(ir_.CreateICmpEQ(a_stride, number(element_bytes_)),
                                   ir_.CreateICmpSGT(stretch, number(lanes_))),
                     emit_stretch_by_lane);
            } else if (unroll_ > 1) {
              branch(ir_.CreateICmpSGT(stretch, number(unroll_)),
                     [&] { emit_stretch(false, unroll_); });
            }
            emit_stretch(false, 1);
          });
      advance(a_offset, integer_field(offsetof(TileCall, a_gap)));
      advance(b, integer_field(offsetof(TileCall, b_gap)));
      return k_after;
    });
  }

  void emit_step(const std::vector<Value*>& a, Value* a_offset, Value* b, Value* b_stride,
                 bool is_first_reader) {
    std::vector<Value*> b_row(vectors_);
    for (int v = 0; v < vectors_; ++v) b_row[v] = load_vector(at(b, v * vector_bytes_));
    if (is_first_reader) {
      prefetch_panel_row(at(b, integer_field(offsetof(TileCall, b_ahead))));
      Value* copy = get(b_copy_);
      branch(ir_.CreateIsNotNull(copy), [&] {
        prefetch_panel_row(at(b, number(kRowsAhead), b_stride), Cache::L1);
        for (int v = 0; v < vectors_; ++v) store(b_row[v], at(copy, v * vector_bytes_));
        advance(b_copy_, number(vectors_ * vector_bytes_));
      });
    }
    for (int row = 0; row < rows_; ++row) {
      Value* factor = ir_.CreateVectorSplat(lanes_, load_element(at(a[row], a_offset)));
      for (int v = 0; v < vectors_; ++v) add_product(sums_[row * vectors_ + v], factor, b_row[v]);
    }
  }

  /// Where an FMA can take one lane of a register, one vector load from a row of A serves as many
  /// indices along K as it has lanes. B is loaded a vector at a time, which leaves the other
  /// registers to A and the sums.
  void emit_steps_by_lane(const std::vector<Value*>& a, Value* a_offset, Value* b,
                          Value* b_stride) {
    std::vector<Value*> a_vectors(rows_);
    for (int row = 0; row < rows_; ++row) a_vectors[row] = load_vector(at(a[row], a_offset));
    for (int lane = 0; lane < lanes_; ++lane, b = at(b, b_stride)) {
      for (int v = 0; v < vectors_; ++v) {
        Value* b_vector = load_vector(at(b, v * vector_bytes_));
        for (int row = 0; row < rows_; ++row) {
          Value* factor = ir_.CreateShuffleVector(a_vectors[row], std::vector(lanes_, lane));
          add_product(sums_[row * vectors_ + v], factor, b_vector);
        }
      }
    }
  }

  bool has_registers_for_lanes() const {
    const IsaFeatures& features = emission_.target.features();
    return features.has_fma_by_lane && 8 * vector_bytes_ == features.vector_bits &&
           rows_ * (vectors_ + 1) + 2 <= emission_.target.vector_registers();
  }

  void emit_prefetch() {
    constexpr size_t kRows = offsetof(TileCall, prefetch.rows);
    constexpr size_t kAddress = offsetof(TileCall, prefetch.address);
    Value* rows = integer_field(kRows);
    branch(ir_.CreateIsNotNull(rows), [&] {
      Value* address = pointer_field(kAddress);
      Value* bytes = integer_field(offsetof(TileCall, prefetch.row_bytes));
      loop(bytes, number(runtime::cpu::kCacheLineBytes),
           [&](Value* offset) { prefetch(at(address, offset)); });
      store(at(address, integer_field(offsetof(TileCall, prefetch.row_stride))), field(kAddress));
      store(ir_.CreateSub(rows, number(1)), field(kRows));
    });
  }

  const int rows_, vectors_, unroll_;
  std::vector<llvm::AllocaInst*> sums_;
  llvm::AllocaInst* b_copy_ = nullptr;
  /// Whether this tile is the first to read its part of B, and so prefetches it and may pack it.
  Value* is_first_reader_ = nullptr;
};

class DotEmitter : Emitter {
 public:
  explicit DotEmitter(const Emitter& emitter)
      : Emitter(emitter), columns_(runtime::cpu::dot_columns(vector_bytes_)) {}

  void emit() {
    Value* length = integer_field(offsetof(DotCall, k));
    // The first step takes what would be left over, so that no step reads past the end.
    Value* rest = ir_.CreateAnd(ir_.CreateSub(length, number(1)), number(-lanes_));
    Value* head = ir_.CreateSub(length, rest);
    Value* live = first_lanes(head);
    Value* stride = integer_field(offsetof(DotCall, b_column_stride));
    for (int row = 0; row < runtime::cpu::kDotRows; ++row) {
      a_.push_back(pointer_field(offsetof(DotCall, a) + row * sizeof(void*)));
    }
    Value* first_b = pointer_field(offsetof(DotCall, b));
    for (int column = 0; column < columns_; ++column) {
      column_offsets_.push_back(ir_.CreateMul(stride, number(column)));
    }

    loop(integer_field(offsetof(DotCall, groups)), [&](Value* group) {
      Value* first_column = ir_.CreateMul(group, number(columns_));
      Value* b = at(first_b, first_column, stride);
      for (int i = 0; i < runtime::cpu::kDotRows * columns_; ++i)
        sums_.push_back(variable(zeros()));
      emit_step(b, number(0));
      for (llvm::AllocaInst* sum : sums_) set(sum, ir_.CreateSelect(live, get(sum), zeros()));
      loop(rest, number(lanes_), [&](Value* k) { emit_step(b, ir_.CreateAdd(head, k)); });
      for (int row = 0; row < runtime::cpu::kDotRows; ++row) {
        Value* c = pointer_field(offsetof(DotCall, c) + row * sizeof(void*));
        std::vector<Value*> sums(columns_);
        for (int column = 0; column < columns_; ++column)
          sums[column] = get(sums_[row * columns_ + column]);
        store_totals(sums, at(c, first_column, number(element_bytes_)));
      }
    });
  }

 private:
  void emit_step(Value* b, Value* k) {
    Value* offset = ir_.CreateMul(k, number(element_bytes_));
    std::vector<Value*> a_vectors;
    for (Value* a : a_) a_vectors.push_back(load_vector(at(a, offset)));
    for (int column = 0; column < columns_; ++column) {
      Value* b_vector = load_vector(at(at(b, offset), column_offsets_[column]));
      for (int row = 0; row < runtime::cpu::kDotRows; ++row)
        add_product(sums_[row * columns_ + column], a_vectors[row], b_vector);
    }
  }

  const int columns_;
  std::vector<Value*> a_, column_offsets_;
  std::vector<llvm::AllocaInst*> sums_;
};

class PackEmitter : Emitter {
 public:
  explicit PackEmitter(const Emitter& emitter)
      : Emitter(emitter),
        b_(pointer_field(offsetof(PackCall, b))),
        panel_(pointer_field(offsetof(PackCall, panel))),
        k_length_(integer_field(offsetof(PackCall, k))),
        columns_(integer_field(offsetof(PackCall, columns))),
        k_stride_(integer_field(offsetof(PackCall, b_k_stride))),
        column_stride_(integer_field(offsetof(PackCall, b_column_stride))),
        panel_stride_(integer_field(offsetof(PackCall, panel_k_stride))) {}

  void emit_copy() {
    Value* ahead = integer_field(offsetof(PackCall, b_ahead));
    Value* rest = ir_.CreateURem(columns_, number(lanes_));
    Value* whole = ir_.CreateSub(columns_, rest);
    Value* live = first_lanes(rest);
    // This goes row by row, so that each line of B comes into the cache once.
    loop(k_length_, [&](Value* k) {
      const auto copy = [&](Value* column, Value* mask) {
        prefetch(at(source(k, column), ahead));
        store(
            mask != nullptr ? load_vector(source(k, column), mask) : load_vector(source(k, column)),
            destination(k, column));
      };
      branch(ir_.CreateIsNotNull(whole),
             [&] { loop(whole, number(lanes_), [&](Value* column) { copy(column, nullptr); }); });
      branch(ir_.CreateIsNotNull(rest), [&] { copy(whole, live); });
    });
  }

  void emit_transpose() {
    Value* has_squares = ir_.CreateAnd(ir_.CreateICmpEQ(k_stride_, number(element_bytes_)),
                                       ir_.CreateICmpSGE(k_length_, number(lanes_)));
    branch(has_squares, [&] { transpose_squares(); }, [&] { gather_elements(); });
  }

 private:
  Value* source(Value* k, Value* column) {
    return at(at(b_, column, column_stride_), k, k_stride_);
  }
  Value* destination(Value* k, Value* column) {
    return at(at(panel_, column, number(element_bytes_)), k, panel_stride_);
  }

  void gather_elements() {
    loop(k_length_, [&](Value* k) {
      loop(columns_,
           [&](Value* column) { store(load_element(source(k, column)), destination(k, column)); });
    });
  }

  /// Transposes squares of `lanes_` by `lanes_` in registers. This needs no masks: the last column
  /// is read again for those past it, and the last square along K overlaps the one before.
  void transpose_squares() {
    Value* last_column = ir_.CreateSub(columns_, number(1));
    loop(columns_, number(lanes_), [&](Value* column) {
      std::vector<Value*> starts(lanes_);
      for (int i = 0; i < lanes_; ++i) {
        starts[i] = at(b_, min(ir_.CreateAdd(column, number(i)), last_column), column_stride_);
      }
      loop(k_length_, number(lanes_), [&](Value* next) {
        Value* k = min(next, ir_.CreateSub(k_length_, number(lanes_)));
        std::vector<Value*> square(lanes_);
        for (int i = 0; i < lanes_; ++i) {
          square[i] = load_vector(at(starts[i], k, number(element_bytes_)));
        }
        transpose(ir_, square);
        Value* to = destination(k, column);
        for (Value* row : square) {
          store(row, to);
          to = at(to, panel_stride_);
        }
      });
    });
  }

  Value *b_, *panel_, *k_length_, *columns_, *k_stride_, *column_stride_, *panel_stride_;
};

}  // namespace

Arithmetic Arithmetic::of_words(DType a, DType b, const Target& target) {
  Arithmetic arithmetic(is_half(a) ? DType::F32 : DType::I32);
  arithmetic.a = a;
  arithmetic.instruction = dot_instruction(target, a, b);
  if (!arithmetic.instruction)
    fail("dot: {} has no instruction for words of {} and {}", target.name(), pliant::name(a),
         pliant::name(b));
  return arithmetic;
}

std::string Arithmetic::name() const {
  if (!instruction) return std::string(pliant::name(sums));
  return fmt::format("{} by {}", pliant::name(a), instruction->mnemonic);
}

MicroKernel tile_kernel(const Arithmetic& arithmetic, int rows, int vectors, const Target& target,
                        int unroll) {
  return micro_kernel(fmt::format("product tile {} {}x{}{}", arithmetic.name(), rows, vectors,
                                  unroll > 1 ? fmt::format(" by {} terms", unroll) : ""),
                      "", arithmetic, target, [=](const Emitter& emitter) {
                        TileEmitter(emitter, rows, vectors, unroll).emit();
                      });
}

MicroKernel dots_kernel(DType dtype, const Target& target) {
  return micro_kernel(fmt::format("product dots {}", name(dtype)), "", dtype, target,
                      [](const Emitter& emitter) { DotEmitter(emitter).emit(); });
}

MicroKernel pack_kernel(DType dtype, Packing packing, const Target& target) {
  if (packing == Packing::Copy) {
    return micro_kernel(fmt::format("product copy {}", name(dtype)), "", dtype, target,
                        [](const Emitter& emitter) { PackEmitter(emitter).emit_copy(); });
  }
  return micro_kernel(fmt::format("product transpose {}", name(dtype)), "", dtype, target,
                      [](const Emitter& emitter) { PackEmitter(emitter).emit_transpose(); });
}

}  // namespace pliant::codegen::cpu
