#include "runtime/cpu/matmul/tiles.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/cpu/matmul/abi.h"
#include "runtime/cpu/matmul/border.h"
#include "runtime/threads/thread_pool.h"

namespace pliant::runtime::cpu {
namespace {

/// A kernel that computes a panel prefetches what it will read this many terms later.
constexpr int64_t kTermsAhead = 16;

/// A thread's scratch holds a tile of C for the columns that fill no panel, then the stretches of A
/// that meet a border, then a block of B, and then the spare levels of the sums.
int64_t edge_tile_bytes(const MatmulShape& shape) { return kMaxTileRows * shape.panel_row_bytes(); }

int64_t border_stretch_bytes(const MatmulShape& shape) {
  if (!shape.has_borders) return 0;
  return round_up(most_block_terms(shape) * shape.element_bytes, kCacheLineBytes);
}

int64_t bytes_before_b(const MatmulShape& shape) {
  return edge_tile_bytes(shape) + kMaxTileRows * border_stretch_bytes(shape);
}

int64_t bytes_before_levels(const MatmulShape& shape) {
  return round_up(bytes_before_b(shape) + packed_block_bytes(shape), kCacheLineBytes);
}

using Rows = std::array<std::byte*, kMaxTileRows>;

/// The part of the matmul that multiplies one cached piece of B.
struct Block {
  Offsets origin;  ///< the addresses of its first column and term, in row 0
  Range rows;
  int64_t columns = 0, taps = 0, k = 0;
  int64_t first_term = 0;
  bool accumulate = false;  ///< whether it goes on with a segment that another block has started
  /// Where it leaves its sums, and the level that those are then carried down to.
  int level = 0, last_level = 0;
  int64_t level_row_bytes = 0;
};

/// The rows and columns of one matrix that a thread takes through the sum.
struct Task {
  Offsets origin;  ///< the addresses of its first column, in row 0
  Range rows;
  int64_t columns = 0;
  int64_t level_row_bytes = 0;  ///< A spare level is dense, but has rows of whole vectors.
};

/// A segment of the sum, and the blocks that each of its passes is cut into.
struct Segment {
  Terms terms;
  Cut taps, k;
  Carry carry;

  int64_t blocks() const { return terms.passes.size * taps.parts() * k.parts(); }
};

class TileDriver {
 public:
  TileDriver(const Matmul& matmul, const Frame& frame, const MatmulPart& part)
      : matmul_(matmul),
        frame_(frame),
        part_(part),
        shape_(part.shape),
        plan_(plan_matmul(shape_, part.threads())),
        pack_(frame.kernel<PackFunction>(shape_.schedule->pack.value_or(matmul.kernels.pack))),
        strides_(matmul, frame.sizes),
        column_stride_(strides_.step({&matmul.columns, 1})),
        tap_stride_(strides_.step(outer(matmul.k))),
        k_stride_(strides_.step(matmul.k)),
        tasks_(shape_.batch * plan_.rows.parts() * plan_.columns.parts()),
        levels_start_(part.segments.size > 1 ? bytes_before_levels(shape_) : 0) {}

  void run() const {
    parallel_for(tasks_, plan_.threads,
                 [this](int64_t task, int thread) { run_task(task, part_.scratch[thread]); });
  }

 private:
  static Range take_part(int64_t& number, const Cut& cut) {
    return cut[take_digit(number, cut.parts())];
  }

  Task task_of(int64_t number) const {
    Range rows = plan_.rows_inside ? take_part(number, plan_.rows) : Range();
    const Range columns = take_part(number, plan_.columns);
    if (!plan_.rows_inside) rows = take_part(number, plan_.rows);
    return {.origin = part_.addresses +
                      strides_.offsets(matmul_.batch, part_.first_matrix + number) +
                      column_stride_ * columns.begin,
            .rows = {part_.first_row + rows.begin, rows.size},
            .columns = columns.size,
            .level_row_bytes = round_up(columns.size * shape_.element_bytes, shape_.vector_bytes)};
  }

  /// `number` counts from the part's first segment.
  Segment segment_of(int64_t number) const {
    const Terms terms = plan_.segments[part_.segments.begin + number];
    return {terms, Cut(terms.taps.size, plan_.tap_parts),
            Cut(terms.k.size, plan_.k_parts, shape_.k_unit()), Carry(number, part_.segments.size)};
  }

  Block block_of(const Task& task, const Segment& segment, int64_t number) const {
    int64_t rest = number;
    const Range k = take_part(rest, segment.k);
    const Range taps = take_part(rest, segment.taps);
    const int64_t pass = segment.terms.passes.begin + rest;
    const int64_t first_tap = segment.terms.taps.begin + taps.begin;
    const int64_t first_k = segment.terms.k.begin + k.begin;
    return {.origin = task.origin + strides_.offsets(outer(outer(matmul_.k)), pass) +
                      tap_stride_ * first_tap + k_stride_ * first_k,
            .rows = task.rows,
            .columns = task.columns,
            .taps = taps.size,
            .k = k.size,
            .first_term = (pass * shape_.taps + first_tap) * shape_.k + first_k,
            .accumulate = number > 0,
            .level = segment.carry.top,
            .last_level = number + 1 == segment.blocks() ? segment.carry.bottom : segment.carry.top,
            .level_row_bytes = task.level_row_bytes};
  }

  /// A block is multiplied only once the next one is known, so that it can prefetch that.
  void run_task(int64_t number, std::byte* scratch) const {
    const Task task = task_of(number);
    Segment segment = segment_of(0);
    Block block = block_of(task, segment, 0);
    for (int64_t i = 0; i < part_.segments.size; ++i) {
      if (i > 0) segment = segment_of(i);
      for (int64_t j = i == 0 ? 1 : 0; j < segment.blocks(); ++j) {
        const Block next = block_of(task, segment, j);
        multiply(block, plan_.fetches_blocks ? &next : nullptr, scratch);
        block = next;
      }
    }
    if (!plan_.fetches_blocks || number + 1 == tasks_) return multiply(block, nullptr, scratch);
    const Block next = block_of(task_of(number + 1), segment_of(0), 0);
    multiply(block, &next, scratch);
  }

  /// A row of the task's sums at a spare level. Rows are counted from the task's first.
  std::byte* spare_row(const Block& block, int level, int64_t row, std::byte* scratch) const {
    return scratch + levels_start_ + ((level - 1) * block.rows.size + row) * block.level_row_bytes;
  }

  /// Adds up the levels that the block completes, for a band that is still in the cache.
  void carry(const Block& block, Range band, const Rows& results, std::byte* scratch) const {
    const auto sums = [&](int level, int64_t row) {
      return spare_row(block, level, band.begin + row, scratch);
    };
    for (int level = block.level; level > std::max(block.last_level, 1); --level) {
      add_to(sums(level - 1, 0), sums(level, 0), band.size * block.level_row_bytes, shape_.dtype);
    }
    for (int64_t row = 0; block.last_level == 0 && row < band.size; ++row)
      add_to(results[row], sums(1, row), block.columns * shape_.element_bytes, shape_.dtype);
  }

  Prefetch rows_of_b(const Block& block) const {
    const std::byte* first = to_pointer(block.origin.b);
    if (shape_.b_has_contiguous_rows) {
      return rows_of(first, block.k, block.columns, k_stride_.b);
    }
    if (k_stride_.b != shape_.b_element_bytes) return {};
    return rows_of(first, block.columns, block.k, column_stride_.b);
  }

  Prefetch rows_of(const std::byte* first, int64_t rows, int64_t length, int64_t stride) const {
    const auto into_line =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(first) % kCacheLineBytes);
    return {first, rows, into_line + length * shape_.b_element_bytes, stride};
  }

  /// The shortest tile for the rows, or for half of them if two tiles will do: 7 rows are done
  /// sooner as 4 and 3 than as 6 and 1.
  const Tile& tile_for(int64_t rows) const {
    if (rows >= 2 * shape_.tile_rows) return shape_.schedule->tiles.front();
    if (rows > shape_.tile_rows) rows = (rows + 1) / 2;
    return shortest_tile(shape_, rows);
  }

  /// How far ahead of each read of B to prefetch. Whatever copies a panel fetches the next one,
  /// since its rows are too far apart for the hardware's prefetcher.
  int64_t ahead_of(const Block& block) const {
    if (shape_.fusion != nullptr) return round_up(kTermsAhead, shape_.k_unit());
    if (plan_.fetches_rows) return block.k * k_stride_.b;
    return plan_.b_in_place ? 0 : shape_.tile_columns * column_stride_.b;
  }

  void pack(const Block& block, int64_t first_column, std::byte* panel) const {
    for (int64_t tap = 0; tap < block.taps; ++tap) {
      const int64_t b = block.origin.b + first_column * column_stride_.b + tap * tap_stride_.b;
      const PackCall call{.b = to_pointer(b),
                          .panel = panel + tap * block.k * shape_.panel_row_bytes(),
                          .k = block.k,
                          .columns = std::min(shape_.tile_columns, block.columns - first_column),
                          .b_k_stride = k_stride_.b,
                          .b_column_stride = column_stride_.b,
                          .panel_k_stride = shape_.panel_row_bytes(),
                          .b_ahead = ahead_of(block),
                          .place = part_.place(0, b)};
      pack_(&call);
    }
  }

  /// Tiles cannot prefetch a B that is computed, so its pack kernel does that between the bands.
  /// This fetches the share of the next block that is due once `band` of all `rows` is done.
  void fetch_share(const Block& next, Range band, int64_t rows) const {
    const int64_t units = ceil_div(next.k, shape_.k_unit());
    const int64_t begin = units * band.begin / rows * shape_.k_unit();
    const int64_t end = std::min(units * (band.begin + band.size) / rows * shape_.k_unit(), next.k);
    if (begin >= end) return;
    PackCall call{.k = end - begin, .place = part_.place(0, next.origin.b + begin * k_stride_.b)};
    for (int64_t left = next.columns; left > 0; left -= shape_.tile_columns) {
      call.columns = std::min(left, shape_.tile_columns);
      pack_(&call);
      call.place.column += shape_.tile_columns;
    }
  }

  void read_in_place(TileCall& call, const Block& block) const {
    call.b = to_pointer(block.origin.b);
    call.b_ahead = ahead_of(block);
    call.b_term_stride = k_stride_.b;
    call.b_gap = block.taps == 1 ? 0 : tap_stride_.b - block.k * k_stride_.b;
    call.b_panel_stride = shape_.panel_row_bytes();
  }

  void read_packed(TileCall& call, const std::byte* panels) const {
    call.b = panels;
    call.b_copy = nullptr;
    call.b_ahead = 0;
    call.b_term_stride = shape_.panel_row_bytes();
    call.b_gap = 0;
    call.b_panel_stride = call.terms * call.b_term_stride;
  }

  /// What all bands of the block have in common.
  TileCall call_for(const Block& block, const Prefetch& prefetch) const {
    TileCall call;
    call.terms = block.taps * block.k;
    call.stretch = block.k;
    call.a_term_stride = k_stride_.a;
    call.a_gap = block.taps == 1 ? 0 : tap_stride_.a - block.k * k_stride_.a;
    call.accumulate = block.accumulate ? 1 : 0;
    call.place = part_.place(0, block.origin.b);
    if (prefetch.rows != 0 && block.taps == 1) {
      // Stretches of this length spread the fetching over the whole block.
      const int64_t tiles = ceil_div(block.rows.size, shape_.tile_rows) *
                            ceil_div(block.columns, shape_.tile_columns);
      call.stretch = std::max<int64_t>(1, tiles * block.k / prefetch.rows);
      call.prefetch = prefetch;
    }
    return call;
  }

  /// Packs the block of B if it needs that, and runs a band of tiles over it for each MR rows.
  /// Meanwhile it prefetches the `next` block, unless that is null.
  void multiply(const Block& block, const Block* next, std::byte* scratch) const {
    const int64_t panels = block.columns / shape_.tile_columns;
    const int64_t edge_columns = block.columns % shape_.tile_columns;
    const int64_t panel_bytes = block.taps * block.k * shape_.panel_row_bytes();
    std::byte* const packed = scratch + bytes_before_b(shape_);
    std::byte* const edge_panel = plan_.b_in_place ? packed : packed + panels * panel_bytes;
    // Whole panels with contiguous rows need no pass of their own: the first band copies them.
    bool is_packed = !shape_.b_suits_tiles();
    for (int64_t i = 0; is_packed && i < panels; ++i) {
      pack(block, i * shape_.tile_columns, packed + i * panel_bytes);
    }
    if (edge_columns != 0) pack(block, panels * shape_.tile_columns, edge_panel);

    const bool is_computed = shape_.fusion != nullptr;
    TileCall call =
        call_for(block, next != nullptr && !is_computed ? rows_of_b(*next) : Prefetch());
    Walk rows(strides_, matmul_.rows, block.rows.begin);
    std::optional<BlockBorders> borders;
    if (shape_.has_borders)
      borders.emplace(matmul_, frame_.sizes, block.first_term, block.taps, block.k);
    for (int64_t left = block.rows.size; left > 0;) {
      const Tile& tile = tile_for(left);
      const int64_t height = std::min<int64_t>(tile.rows, left);
      const int64_t done = block.rows.size - left;
      const Range band = {block.rows.begin + done, height};
      left -= height;
      call.place.row = band.begin;
      if (next != nullptr && is_computed) fetch_share(*next, {done, height}, block.rows.size);
      Offsets row;
      for (int64_t i = 0; i < shape_.tile_rows; ++i) {
        if (i < height) row = block.origin + rows.next();
        call.a[i] = to_pointer(row.a);
        call.c[i] = to_pointer(row.c);
      }
      // Above level 0 the tiles write to the scratch, and `results` remembers the rows of C.
      Rows results;
      for (int64_t i = 0; block.level > 0 && i < shape_.tile_rows; ++i) {
        std::byte* const sums =
            spare_row(block, block.level, done + std::min(i, height - 1), scratch);
        results[i] = std::exchange(call.c[i], sums);
      }

      if (borders && !borders->are_inside(band)) {
        multiply_at_border(call, tile, band, block, *borders, scratch);
      } else {
        if (panels != 0) {
          call.panels = panels;
          if (is_packed) {
            read_packed(call, packed);
          } else {
            read_in_place(call, block);
            is_packed = !plan_.b_in_place;
            call.b_copy = is_packed ? packed : nullptr;
          }
          frame_.kernel<TileFunction>(tile.kernel)(&call);
        }
        if (edge_columns != 0) {
          read_packed(call, edge_panel);
          multiply_edge(call, tile, height, {panels * shape_.tile_columns, edge_columns}, scratch);
        }
      }
      if (block.last_level < block.level) carry(block, {done, height}, results, scratch);
    }
  }

  /// Goes tap by tap, so that only the stretches which meet a border are copied.
  void multiply_at_border(TileCall call, const Tile& tile, Range rows, const Block& block,
                          BlockBorders& borders, std::byte* scratch) const {
    std::array<BlockBorders::Point, kMaxTileRows> places;
    for (int64_t i = 0; i < rows.size; ++i) places[i] = borders.place_of(rows.begin + i);
    const auto a = call.a;
    const auto c = call.c;
    const int64_t panels = block.columns / shape_.tile_columns;
    const int64_t panel_bytes = call.terms * shape_.panel_row_bytes();
    const int64_t stretch_bytes = border_stretch_bytes(shape_);
    const std::byte* b = scratch + bytes_before_b(shape_);
    call.terms = call.stretch = block.k;
    call.prefetch = {};
    for (int64_t tap = 0; tap < block.taps; ++tap) {
      std::byte* room = scratch + edge_tile_bytes(shape_);
      for (int64_t i = 0; i < shape_.tile_rows; ++i, room += stretch_bytes) {
        call.a[i] =
            i >= rows.size
                ? call.a[i - 1]
                : borders.with_zeros(
                      places[i], tap,
                      to_pointer(reinterpret_cast<intptr_t>(a[i]) + tap * tap_stride_.a), room);
      }
      call.c = c;
      read_packed(call, b);
      call.b_panel_stride = panel_bytes;
      call.panels = panels;
      if (panels != 0) frame_.kernel<TileFunction>(tile.kernel)(&call);
      if (const int64_t edge = block.columns % shape_.tile_columns; edge != 0) {
        call.b = b + panels * panel_bytes;
        multiply_edge(call, tile, rows.size, {block.columns - edge, edge}, scratch);
      }
      b += block.k * shape_.panel_row_bytes();
      call.accumulate = 1;
    }
  }

  /// Tiles store whole vectors, so the columns that fill no panel go through a tile in scratch.
  void multiply_edge(TileCall& call, const Tile& tile, int64_t height, Range columns,
                     std::byte* scratch) const {
    const Rows c = call.c;
    const int64_t start = columns.begin * shape_.element_bytes;
    const int64_t bytes = columns.size * shape_.element_bytes;
    for (int64_t i = 0; i < shape_.tile_rows; ++i) {
      call.c[i] = scratch + i * shape_.panel_row_bytes();
      if (call.accumulate != 0) std::memcpy(call.c[i], c[i] + start, bytes);
    }

    // If few vectors are left, a tile that is one vector wide does less idle work than a whole one.
    const Tile& narrow = shape_.schedule->tiles.back();
    const int64_t vectors = ceil_div(bytes, shape_.vector_bytes);
    const bool by_vector =
        narrow.vectors < tile.vectors && vectors * kLeastSums < tile.rows * tile.vectors;
    call.panels = by_vector ? vectors : 1;
    call.b_panel_stride = shape_.vector_bytes;
    call.place.column += columns.begin;
    frame_.kernel<TileFunction>(by_vector ? narrow.kernel : tile.kernel)(&call);
    call.place.column -= columns.begin;
    for (int64_t i = 0; i < height; ++i) std::memcpy(c[i] + start, call.c[i], bytes);
  }

  const Matmul& matmul_;
  const Frame& frame_;
  const MatmulPart& part_;
  const MatmulShape& shape_;
  const MatmulPlan plan_;
  const PackFunction pack_;
  const Strides strides_;
  const Offsets column_stride_, tap_stride_, k_stride_;
  const int64_t tasks_;
  const int64_t levels_start_;  ///< in the scratch
};

}  // namespace

int64_t tile_scratch_bytes(const MatmulShape& shape) {
  return bytes_before_levels(shape) + spare_level_bytes(shape);
}

void multiply_by_tiles(const Matmul& matmul, const Frame& frame, const MatmulPart& part) {
  TileDriver(matmul, frame, part).run();
}

}  // namespace pliant::runtime::cpu
