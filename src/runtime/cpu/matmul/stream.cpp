#include "runtime/cpu/matmul/stream.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "runtime/cpu/matmul/abi.h"
#include "runtime/threads/thread_pool.h"

namespace pliant::runtime::cpu {
namespace {

constexpr int64_t kMostRows = 4;
/// Narrow panels read a line from each row of B. Streams gain 20% on them at 5 and 6 rows on Zen 3.
constexpr int64_t kMostNarrowRows = 6;
/// A B that tiles can read as it is takes streams from this size on.
constexpr int64_t kLeastBytes = 512 << 10;
/// A strip's sums for one row. With half of this, `[4096, 4096]` in 8 bits is 10% slower, since no
/// task then reads one stretch of memory. With all of `[576, 49152]` in one strip, that is too.
constexpr int64_t kStripBytes = 16 << 10;
/// Threads may cut K until there are this many tasks, as long as each still reads so much of B.
constexpr int64_t kEnoughTasks = 8;
constexpr int64_t kPieceBytes = 48 << 10;
/// A B in memory is read in this many streams, which the hardware prefetches. Prefetching them
/// here as well costs a tenth on Zen 5.
constexpr int64_t kStreams = 8;
/// A step of a kernel that computes B takes about this much, and prefetches so far beyond its end.
/// Without prefetching, 8-bit weights arrive at half the speed.
constexpr int64_t kStepBytes = 3 << 10;
constexpr int64_t kAheadBytes = 4 << 10;

/// The shortest tile that streams all rows at once.
const Tile& streaming_tile(const MatmulShape& shape) {
  if (shape.fusion == nullptr) return shortest_tile(shape, shape.rows);
  const std::vector<Tile>& tiles = shape.fusion->streams;
  return *std::find_if(tiles.rbegin(), tiles.rend(),
                       [&](const Tile& tile) { return tile.rows >= shape.rows; });
}

/// The segments depend on B alone, so that some rows of a matmul round as all of them do.
struct StreamPlan {
  explicit StreamPlan(const MatmulShape& shape)
      : tile(streaming_tile(shape)), panel_bytes(tile.vectors * shape.vector_bytes) {
    const int64_t strip_count = ceil_div(shape.columns * shape.element_bytes, kStripBytes);
    strips = Cut(shape.columns, strip_count, panel_bytes / shape.element_bytes);
    const int64_t strip_bytes = shape.b_bytes / (shape.matrices * strip_count);
    most_pieces = kEnoughTasks / std::min(shape.matrices * strip_count, kEnoughTasks);
    const int64_t for_threads = std::clamp<int64_t>(strip_bytes / kPieceBytes, 1, most_pieces);
    const int64_t for_accuracy =
        ceil_div(shape.k, whole_units(shape.segment_terms, shape.k_unit()));
    const auto count =
        std::max(std::bit_floor<uint64_t>(for_threads), std::bit_ceil<uint64_t>(for_accuracy));
    segments = Cut(shape.k, static_cast<int64_t>(count), shape.k_unit());
    if (shape.fusion != nullptr) {
      const int64_t term_bytes = std::max<int64_t>(strip_bytes / shape.k, 1);
      step = round_up(ceil_div(kStepBytes, term_bytes), shape.k_unit());
      ahead = step + kAheadBytes / (term_bytes * shape.k_unit()) * shape.k_unit();
    } else {
      streams = kStreams;
    }
    row_bytes = round_up(strips.longest() * shape.element_bytes, panel_bytes);
    sums_bytes = shape.rows * row_bytes;
    levels = spare_levels(segments.parts());
  }

  const Tile& tile;
  int64_t panel_bytes;  ///< of one row of its sums
  Cut strips, segments;
  int64_t most_pieces = 1;  ///< that threads may cut K into
  int64_t streams = 1;
  int64_t step = 1, ahead = 0;            ///< in terms of one stream
  int64_t row_bytes = 0, sums_bytes = 0;  ///< of a task's sums, which have whole panels
  int levels = 0;
};

/// Each thread's scratch has the sums of its task and their spare levels. If K is cut, the first
/// thread's also keeps the sums of all tasks after those.
class StreamDriver {
 public:
  StreamDriver(const Matmul& matmul, const Frame& frame, const MatmulPart& part)
      : matmul_(matmul),
        part_(part),
        shape_(part.shape),
        plan_(shape_),
        strides_(matmul, frame.sizes),
        term_(strides_.step(matmul.k)),
        column_(strides_.step({&matmul.columns, 1})),
        pack_(frame.kernel<PackFunction>(shape_.schedule->pack.value_or(0))),
        tile_(frame.kernel<TileFunction>(plan_.tile.kernel)) {}

  void run() const {
    const int threads = threads_for_reading(shape_, part_.threads());
    const int64_t strips = shape_.batch * plan_.strips.parts(), segments = plan_.segments.parts();
    // A piece is a subtree of the segments, so their number changes no bit.
    const int64_t wanted =
        std::min<int64_t>(threads / std::gcd<int64_t>(strips, threads), plan_.most_pieces);
    const auto each = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(segments, wanted)));
    const int64_t pieces = ceil_div(segments, each);
    const auto kept = [&](int64_t task) {
      return part_.scratch[0] + (1 + plan_.levels + task) * plan_.sums_bytes;
    };
    parallel_for(strips * pieces, threads, [&](int64_t task, int thread) {
      std::byte* const own = part_.scratch[thread];
      std::byte* const sums = pieces == 1 ? own : kept(task);
      const int64_t first = task % pieces * each;
      sum_piece(task / pieces, {first, std::min(each, segments - first)}, sums, own);
      if (pieces == 1) copy_result(task, sums);
    });
    for (int64_t strip = 0; pieces > 1 && strip < strips; ++strip) {
      const auto sums_of = [&](int64_t piece) { return kept(strip * pieces + piece); };
      add_pairwise(pieces, sums_of, plan_.sums_bytes, shape_.dtype);
      copy_result(strip, sums_of(0));
    }
  }

 private:
  /// Strips are numbered through all matrices. Gives one's columns, and where its first lies.
  std::pair<int64_t, Offsets> locate(int64_t strip) const {
    const Range columns = plan_.strips[take_digit(strip, plan_.strips.parts())];
    return {columns.size, part_.addresses + column_ * columns.begin +
                              strides_.offsets(matmul_.batch, part_.first_matrix + strip)};
  }

  Offsets row_at(int64_t row) const {
    return strides_.offsets(matmul_.rows, part_.first_row + std::min(row, shape_.rows - 1));
  }

  /// The columns that fill no panel of a B in memory. They are the end of one more panel, which
  /// overlaps the one before it. A kernel that computes B masks them instead.
  int64_t edge_of(int64_t columns) const {
    return shape_.fusion != nullptr ? 0 : columns % shape_.tile_columns;
  }

  void sum_piece(int64_t strip, Range segments, std::byte* sums, std::byte* scratch) const {
    const auto [columns, origin] = locate(strip);
    const auto sums_at = [&](int level) {
      return level == 0 ? sums : scratch + level * plan_.sums_bytes;
    };
    const Offsets first = origin + term_ * plan_.segments[segments.begin].begin;
    const int64_t edge = edge_of(columns);
    const int64_t whole_bytes = (columns - edge) * shape_.element_bytes;
    TileCall call{.b = to_pointer(first.b),
                  .panels = whole_bytes == 0 ? 0 : ceil_div(whole_bytes, plan_.panel_bytes),
                  .stretch = plan_.streams,
                  .b_panel_stride = plan_.panel_bytes,
                  .place = part_.place(part_.first_row, first.b)};
    for (int64_t i = 0; i < plan_.tile.rows; ++i) call.a[i] = to_pointer(first.a + row_at(i).a);

    if (shape_.fusion != nullptr) fetch_start(call.place, columns);
    for (int64_t i = 0; i < segments.size; ++i) {
      const Carry carry(i, segments.size);
      for (int64_t row = 0; row < plan_.tile.rows; ++row)
        call.c[row] = sums_at(carry.top) + std::min(row, shape_.rows - 1) * plan_.row_bytes;
      sum_segment(call, plan_.segments[segments.begin + i].size, edge, i + 1 == segments.size);
      for (int level = carry.top; level > carry.bottom; --level)
        add_to(sums_at(level - 1), sums_at(level), plan_.sums_bytes, shape_.dtype);
    }
  }

  /// Leaves the call at the start of the next segment.
  void sum_segment(TileCall& call, int64_t terms, int64_t edge, bool is_last) const {
    const int64_t length = ceil_div(terms, plan_.streams);
    const int64_t spacing = plan_.streams > 1 ? length : 1;
    call.a_term_stride = spacing * term_.a;
    call.b_term_stride = spacing * term_.b;
    for (int64_t done = 0; done < length; done += plan_.step) {
      const int64_t taken = std::min(plan_.step, length - done);
      call.terms = plan_.streams > 1 ? ceil_div(terms - done, length) : taken;
      call.accumulate = done;
      // What follows a piece is another thread's, and would only take the memory's time.
      call.b_ahead = is_last && done + plan_.ahead >= length ? 0 : plan_.ahead;
      add_step(call, edge);
      advance(call, taken);
    }
    advance(call, terms - length);
  }

  /// No step comes before a piece's first, so the kernel that packs B is asked to prefetch it.
  void fetch_start(const Place& place, int64_t columns) const {
    PackCall call{.k = std::min(plan_.ahead, shape_.k - place.term), .place = place};
    for (; columns > 0; columns -= shape_.tile_columns) {
      call.columns = std::min(columns, shape_.tile_columns);
      pack_(&call);
      call.place.column += shape_.tile_columns;
    }
  }

  void add_step(TileCall& call, int64_t edge) const {
    if (call.panels > 0) tile_(&call);
    if (edge != 0) {
      TileCall last = call;
      last.panels = 1;
      last.b += call.panels * plan_.panel_bytes - (shape_.tile_columns - edge) * column_.b;
      for (int64_t i = 0; i < plan_.tile.rows; ++i) last.c[i] += call.panels * plan_.panel_bytes;
      tile_(&last);
    }
  }

  void advance(TileCall& call, int64_t terms) const {
    const auto moved = [](const std::byte* address, int64_t bytes) {
      return to_pointer(reinterpret_cast<intptr_t>(address) + bytes);
    };
    for (int64_t i = 0; i < plan_.tile.rows; ++i) call.a[i] = moved(call.a[i], terms * term_.a);
    call.b = moved(call.b, terms * term_.b);
    call.place.term += terms;
  }

  void copy_result(int64_t strip, const std::byte* sums) const {
    const auto [columns, origin] = locate(strip);
    const int64_t edge = edge_of(columns) * shape_.element_bytes;
    const int64_t whole = columns * shape_.element_bytes - edge;
    for (int64_t row = 0; row < shape_.rows; ++row, sums += plan_.row_bytes) {
      std::byte* const result = to_pointer(origin.c + row_at(row).c);
      std::memcpy(result, sums, whole);
      if (edge != 0) std::memcpy(result + whole, sums + whole + plan_.panel_bytes - edge, edge);
    }
  }

  const Matmul& matmul_;
  const MatmulPart& part_;
  const MatmulShape& shape_;
  const StreamPlan plan_;
  const Strides strides_;
  const Offsets term_, column_;
  const PackFunction pack_;
  const TileFunction tile_;
};

}  // namespace

bool suits_streams(const MatmulShape& shape) {
  if (shape.terms() != shape.k) return false;
  if (shape.fusion != nullptr) {
    const std::vector<Tile>& tiles = shape.fusion->streams;
    return !tiles.empty() && shape.rows <= tiles.front().rows &&
           given_or(shape.blocking().few_rows, true);
  }
  const int64_t most_rows = shape.vector_bytes >= kWideVectorBytes ? kMostRows : kMostNarrowRows;
  const bool pays = shape.rows <= most_rows && shape.b_bytes >= shape.batch * kLeastBytes;
  return shape.rows <= shape.tile_rows && shape.b_suits_tiles() &&
         shape.columns >= shape.tile_columns && given_or(shape.blocking().few_rows, pays);
}

int64_t stream_scratch_bytes(const MatmulShape& shape) {
  const StreamPlan plan(shape);
  const int64_t kept =
      plan.most_pieces == 1 ? 0 : shape.batch * plan.strips.parts() * plan.most_pieces;
  // Fewer rows may take a wider tile, whose last panel is longer.
  return (1 + plan.levels + kept) * shape.rows * (plan.row_bytes + kLeastSums * shape.vector_bytes);
}

void multiply_by_streams(const Matmul& matmul, const Frame& frame, const MatmulPart& part) {
  StreamDriver(matmul, frame, part).run();
}

}  // namespace pliant::runtime::cpu
