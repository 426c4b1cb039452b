#include "runtime/product.h"

#include <algorithm>
#include <cstring>

#include "runtime/product_abi.h"
#include "runtime/product_border.h"
#include "runtime/product_part.h"
#include "runtime/product_stream.h"
#include "runtime/thread_pool.h"

namespace pliant::runtime {
namespace {

/// A thread's scratch holds a tile of C for the columns that fill no panel, then the runs of A that
/// meet a border, and then a block of B.
int64_t edge_tile_bytes(const ProductShape& shape) {
  return kMaxTileRows * shape.panel_row_bytes();
}

int64_t border_run_bytes(const ProductShape& shape) {
  if (!shape.has_borders) return 0;
  return round_up(most_block_terms(shape) * shape.element_bytes, kCacheLineBytes);
}

int64_t bytes_before_b(const ProductShape& shape) {
  return edge_tile_bytes(shape) + kMaxTileRows * border_run_bytes(shape);
}

/// The part of the product that multiplies one cached piece of B.
struct Block {
  Offsets origin;  ///< the addresses of its first column and term, in row 0
  Range rows;
  int64_t columns = 0, taps = 0, depth = 0;
  int64_t first_term = 0;
  bool accumulate = false;
};

/// Multiplies by register tiles, each a sum of outer products.
class TileDriver {
 public:
  TileDriver(const Product& product, const Frame& frame, const ProductPart& part)
      : product_(product),
        frame_(frame),
        part_(part),
        shape_(part.shape),
        plan_(plan_product(shape_, part.threads())),
        strides_(product, frame.sizes),
        column_stride_(strides_.step({&product.columns, 1})),
        tap_stride_(strides_.step(outer(product.depth))),
        depth_stride_(strides_.step(product.depth)),
        tasks_(shape_.batch * plan_.rows.parts() * plan_.columns.parts()) {}

  void run() const {
    parallel_for(tasks_, plan_.threads,
                 [this](int64_t task, int thread) { run_task(task, part_.scratch[thread]); });
  }

 private:
  Block block_of(int64_t task, int64_t step) const {
    const bool accumulate = step > 0;
    const auto next = [&](const Cut& cut) { return cut[take_digit(task, cut.parts())]; };
    Range rows = plan_.rows_inside ? next(plan_.rows) : Range();
    const Range columns = next(plan_.columns);
    if (!plan_.rows_inside) rows = next(plan_.rows);
    const Range depth = plan_.depth[take_digit(step, plan_.depth.parts())];
    const Range taps = plan_.taps[take_digit(step, plan_.taps.parts())];
    return {.origin = part_.addresses +
                      strides_.offsets(product_.batch, part_.first_matrix + task) +
                      strides_.offsets(outer(outer(product_.depth)), step) +
                      column_stride_ * columns.begin + tap_stride_ * taps.begin +
                      depth_stride_ * depth.begin,
            .rows = {part_.first_row + rows.begin, rows.size},
            .columns = columns.size,
            .taps = taps.size,
            .depth = depth.size,
            .first_term = (step * shape_.taps + taps.begin) * shape_.depth + depth.begin,
            .accumulate = accumulate};
  }

  void run_task(int64_t task, std::byte* scratch) const {
    const int64_t steps = shape_.passes * plan_.taps.parts() * plan_.depth.parts();
    Block block = block_of(task, 0);
    for (int64_t step = 1; step < steps; ++step) {
      const Block next = block_of(task, step);
      multiply(block, plan_.prefetch ? rows_of_b(next) : Prefetch(), scratch);
      block = next;
    }
    const bool fetches = plan_.prefetch && task + 1 < tasks_;
    multiply(block, fetches ? rows_of_b(block_of(task + 1, 0)) : Prefetch(), scratch);
  }

  Prefetch rows_of_b(const Block& block) const {
    const std::byte* first = to_pointer(block.origin.b);
    if (shape_.b_has_contiguous_rows) {
      return rows_of(first, block.depth, block.columns, depth_stride_.b);
    }
    if (depth_stride_.b != shape_.b_element_bytes) return {};
    return rows_of(first, block.columns, block.depth, column_stride_.b);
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

  /// What copies a panel fetches the next. No CPU foresees that, with its rows so far apart.
  int64_t ahead_of(const Block& block) const {
    if (plan_.streams) return block.depth * depth_stride_.b;
    return plan_.b_in_place ? 0 : shape_.tile_columns * column_stride_.b;
  }

  void pack(const Block& block, int64_t first_column, std::byte* panel) const {
    for (int64_t tap = 0; tap < block.taps; ++tap) {
      const PackCall call{
          .b = to_pointer(block.origin.b + first_column * column_stride_.b + tap * tap_stride_.b),
          .panel = panel + tap * block.depth * shape_.panel_row_bytes(),
          .depth = block.depth,
          .columns = std::min(shape_.tile_columns, block.columns - first_column),
          .b_depth_stride = depth_stride_.b,
          .b_column_stride = column_stride_.b,
          .panel_depth_stride = shape_.panel_row_bytes(),
          .b_ahead = ahead_of(block)};
      frame_.kernel<PackFunction>(product_.pack)(&call);
    }
  }

  void read_in_place(TileCall& call, const Block& block) const {
    call.b = to_pointer(block.origin.b);
    call.b_ahead = ahead_of(block);
    call.b_term_stride = depth_stride_.b;
    call.b_gap = block.taps == 1 ? 0 : tap_stride_.b - block.depth * depth_stride_.b;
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

  /// What all strips of the block have in common.
  TileCall call_for(const Block& block, const Prefetch& prefetch) const {
    TileCall call;
    call.terms = block.taps * block.depth;
    call.run = block.depth;
    call.a_term_stride = depth_stride_.a;
    call.a_gap = block.taps == 1 ? 0 : tap_stride_.a - block.depth * depth_stride_.a;
    call.accumulate = block.accumulate ? 1 : 0;
    if (prefetch.rows != 0 && block.taps == 1) {
      // Runs of this length spread the fetching over the whole block.
      const int64_t tiles = ceil_div(block.rows.size, shape_.tile_rows) *
                            ceil_div(block.columns, shape_.tile_columns);
      call.run = std::max<int64_t>(1, tiles * block.depth / prefetch.rows);
      call.prefetch = prefetch;
    }
    return call;
  }

  void multiply(const Block& block, const Prefetch& prefetch, std::byte* scratch) const {
    const int64_t panels = block.columns / shape_.tile_columns;
    const int64_t edge_columns = block.columns % shape_.tile_columns;
    const int64_t panel_bytes = block.taps * block.depth * shape_.panel_row_bytes();
    std::byte* const packed = scratch + bytes_before_b(shape_);
    std::byte* const edge_panel = plan_.b_in_place ? packed : packed + panels * panel_bytes;
    // Whole panels with contiguous rows need no pass of their own: the first strip copies them.
    bool is_packed = !shape_.b_suits_tiles();
    for (int64_t i = 0; is_packed && i < panels; ++i) {
      pack(block, i * shape_.tile_columns, packed + i * panel_bytes);
    }
    if (edge_columns != 0) pack(block, panels * shape_.tile_columns, edge_panel);

    TileCall call = call_for(block, prefetch);
    Walk rows(strides_, product_.rows, block.rows.begin);
    std::optional<BlockBorders> borders;
    if (shape_.has_borders)
      borders.emplace(product_, frame_.sizes, block.first_term, block.taps, block.depth);
    for (int64_t left = block.rows.size; left > 0;) {
      const Tile& tile = tile_for(left);
      const int64_t height = std::min<int64_t>(tile.rows, left);
      const Range strip = {block.rows.begin + block.rows.size - left, height};
      left -= height;
      Offsets row;
      for (int64_t i = 0; i < shape_.tile_rows; ++i) {
        if (i < height) row = block.origin + rows.next();
        call.a[i] = to_pointer(row.a);
        call.c[i] = to_pointer(row.c);
      }

      if (borders && !borders->are_inside(strip)) {
        multiply_at_border(call, tile, strip, block, *borders, scratch);
        continue;
      }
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
  }

  /// Goes tap by tap, so that only the runs which meet a border are copied.
  void multiply_at_border(TileCall call, const Tile& tile, Range rows, const Block& block,
                          BlockBorders& borders, std::byte* scratch) const {
    std::array<BlockBorders::Point, kMaxTileRows> places;
    for (int64_t i = 0; i < rows.size; ++i) places[i] = borders.place_of(rows.begin + i);
    const auto a = call.a;
    const auto c = call.c;
    const int64_t panels = block.columns / shape_.tile_columns;
    const int64_t panel_bytes = call.terms * shape_.panel_row_bytes();
    const int64_t run_bytes = border_run_bytes(shape_);
    const std::byte* b = scratch + bytes_before_b(shape_);
    call.terms = call.run = block.depth;
    call.prefetch = {};
    for (int64_t tap = 0; tap < block.taps; ++tap) {
      std::byte* room = scratch + edge_tile_bytes(shape_);
      for (int64_t i = 0; i < shape_.tile_rows; ++i, room += run_bytes) {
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
      b += block.depth * shape_.panel_row_bytes();
      call.accumulate = 1;
    }
  }

  /// Tiles store whole vectors, so the columns that fill no panel go through a tile in scratch.
  void multiply_edge(TileCall& call, const Tile& tile, int64_t height, Range columns,
                     std::byte* scratch) const {
    const std::array<std::byte*, kMaxTileRows> c = call.c;
    const int64_t start = columns.begin * shape_.element_bytes;
    const int64_t bytes = columns.size * shape_.element_bytes;
    for (int64_t i = 0; i < shape_.tile_rows; ++i) {
      call.c[i] = scratch + i * shape_.panel_row_bytes();
      if (call.accumulate != 0) std::memcpy(call.c[i], c[i] + start, bytes);
    }

    const Tile& narrow = shape_.schedule->tiles.back();
    const int64_t vectors = ceil_div(bytes, shape_.vector_bytes);
    const bool by_vector =
        narrow.vectors < tile.vectors && vectors * kLeastSums < tile.rows * tile.vectors;
    call.panels = by_vector ? vectors : 1;
    call.b_panel_stride = shape_.vector_bytes;
    frame_.kernel<TileFunction>(by_vector ? narrow.kernel : tile.kernel)(&call);
    for (int64_t i = 0; i < height; ++i) std::memcpy(c[i] + start, call.c[i], bytes);
  }

  const Product& product_;
  const Frame& frame_;
  const ProductPart& part_;
  const ProductShape& shape_;
  const ProductPlan plan_;
  const Strides strides_;
  const Offsets column_stride_, tap_stride_, depth_stride_;
  const int64_t tasks_;
};

/// Multiplies by dot products along the depth, which saves transposing B for the sake of few rows.
void multiply_by_dots(const Product& product, const Frame& frame, const ProductPart& part) {
  const ProductShape& shape = part.shape;
  const DotPlan plan = plan_dots(shape, part.threads());
  const Strides strides(product, frame.sizes);
  const Offsets column_stride = strides.step({&product.columns, 1});
  const auto multiply = [&](const Offsets& batch, int64_t first_column, int64_t groups) {
    const Offsets origin = batch + column_stride * first_column;
    DotCall call{.b = to_pointer(origin.b),
                 .groups = groups,
                 .depth = shape.depth,
                 .b_column_stride = column_stride.b};
    Walk rows(strides, product.rows, part.first_row);
    for (int64_t first_row = 0; first_row < shape.rows; first_row += kDotRows) {
      Offsets row;
      for (int i = 0; i < kDotRows; ++i) {
        if (first_row + i < shape.rows) row = origin + rows.next();
        call.a[i] = to_pointer(row.a);
        call.c[i] = to_pointer(row.c);
      }
      frame.kernel<DotFunction> (*product.dots)(&call);
    }
  };

  const int64_t width = dot_columns(shape.vector_bytes);
  parallel_for(shape.batch * plan.groups.parts(), plan.threads, [&](int64_t task, int) {
    const Range groups = plan.groups[take_digit(task, plan.groups.parts())];
    const Offsets batch = part.addresses + strides.offsets(product.batch, part.first_matrix + task);
    const int64_t end = groups.begin + groups.size;
    for (int64_t group = groups.begin; group < end; group += plan.groups_in_block) {
      multiply(batch, group * width, std::min(plan.groups_in_block, end - group));
    }
    // The columns that fill no group overlap the last that does.
    const int64_t left = shape.columns - end * width;
    if (left > 0 && left < width) multiply(batch, shape.columns - width, 1);
  });
}

/// Each rounds in its own way.
enum class Driver : uint8_t { Tiles, Streams, Dots };

Driver driver_for(const Product& product, const ProductShape& shape,
                  std::span<const int64_t> sizes) {
  if (product.dots && sizes[product.depth[0].b] == 1 && suits_dots(shape)) return Driver::Dots;
  return suits_streams(shape) ? Driver::Streams : Driver::Tiles;
}

bool can_be_transposed(const Product& product) {
  return product.dots && product.b_dtype == product.dtype && product.rows.size() == 1;
}

/// Whether it has one column, and can instead be dots with one row, whose vectors are full.
bool is_better_transposed(const Product& product, ProductShape shape,
                          std::span<const int64_t> sizes) {
  if (shape.columns != 1 || !can_be_transposed(product)) return false;
  std::swap(shape.rows, shape.columns);
  return sizes[product.rows[0].c] == 1 && sizes[product.depth[0].b] == 1 && suits_dots(shape);
}

/// The `whole` product's shape chooses the driver, so that all parts round alike.
void multiply(const Product& product, const Frame& frame, const ProductShape& whole,
              const ProductPart& part) {
  switch (driver_for(product, whole, frame.sizes)) {
    case Driver::Tiles:
      TileDriver(product, frame, part).run();
      break;
    case Driver::Streams:
      multiply_by_streams(product, frame, part);
      break;
    case Driver::Dots:
      multiply_by_dots(product, frame, part);
      break;
  }
}

/// The widest tile that covers the rows and leaves few columns over, or else the tallest.
const Tile& leading_tile(std::span<const Tile> tiles, int64_t lanes, int64_t rows,
                         int64_t columns) {
  const Tile* leading = &tiles.front();
  for (const Tile& tile : tiles) {
    if (tile.rows < rows || tile.vectors <= leading->vectors) continue;
    const int64_t width = tile.vectors * lanes;
    if (columns % width * 8 <= columns) leading = &tile;
  }
  return *leading;
}

}  // namespace

std::optional<ProductShape> shape_of(const Product& product, std::span<const int64_t> sizes) {
  const int64_t rows = count(product.rows, sizes);
  const ProductSchedule& schedule = product.schedules.at(sizes);
  const Tile& tallest =
      leading_tile(schedule.tiles, product.lanes, rows, sizes[product.columns.extent]);
  const int64_t element_bytes = byte_width(product.dtype);
  const ProductShape shape{.batch = count(product.batch, sizes),
                           .rows = rows,
                           .columns = sizes[product.columns.extent],
                           .depth = count(innermost(product.depth), sizes),
                           .taps = count(innermost(outer(product.depth)), sizes),
                           .passes = count(outer(outer(product.depth)), sizes),
                           .element_bytes = element_bytes,
                           .b_element_bytes = byte_width(product.b_dtype),
                           .tile_rows = tallest.rows,
                           .tile_columns = int64_t{tallest.vectors} * product.lanes,
                           .vector_bytes = product.lanes * element_bytes,
                           .b_has_contiguous_rows = sizes[product.columns.b] == 1,
                           .has_borders = !product.borders.empty(),
                           .schedule = &schedule};
  const bool is_empty = shape.batch == 0 || shape.rows == 0 || shape.columns == 0 ||
                        shape.depth == 0 || shape.taps == 0 || shape.passes == 0;
  return is_empty ? std::nullopt : std::optional(shape);
}

int64_t scratch_bytes(const Product& product, std::span<const int64_t> sizes) {
  const std::optional<ProductShape> shape = shape_of(product, sizes);
  if (!shape) return 0;
  if (suits_streams(*shape)) return stream_scratch_bytes(*shape);
  return bytes_before_b(*shape) + packed_block_bytes(*shape);
}

bool rounds_alike(const Product& product, std::span<const int64_t> a, std::span<const int64_t> b) {
  const std::optional<ProductShape> x = shape_of(product, a), y = shape_of(product, b);
  if (!x || !y) return !x && !y;
  // Streams cut the depth by the size of B.
  const Driver driver = driver_for(product, *x, a);
  return x->schedule == y->schedule && driver != Driver::Streams &&
         driver == driver_for(product, *y, b) &&
         is_better_transposed(product, *x, a) == is_better_transposed(product, *y, b);
}

std::unique_ptr<const Product> transposed(const Product& original) {
  if (!can_be_transposed(original)) return nullptr;
  Product product{.dtype = original.dtype,
                  .b_dtype = original.dtype,
                  .a = original.b,
                  .b = original.a,
                  .c = original.c,
                  .batch = original.batch,
                  .rows = {original.columns},
                  .depth = original.depth,
                  .columns = original.rows[0],
                  .lanes = original.lanes,
                  .schedules = original.schedules,
                  .pack = original.pack,
                  .dots = original.dots};
  std::swap(product.columns.a, product.columns.b);
  for (auto* axes : {&product.batch, &product.rows, &product.depth}) {
    for (ProductAxis& axis : *axes) std::swap(axis.a, axis.b);
  }
  return std::make_unique<const Product>(std::move(product));
}

void run(const Product& product, const Product* transposed, const Frame& frame) {
  if (const std::optional<ProductShape> shape = shape_of(product, frame.sizes)) {
    if (transposed != nullptr && is_better_transposed(product, *shape, frame.sizes)) {
      run(*transposed, nullptr, frame);
      return;
    }
    const auto address = [&](const Address& at) {
      return reinterpret_cast<intptr_t>(frame.at(at));
    };
    const Offsets addresses{address(product.a), address(product.b), address(product.c)};
    multiply(product, frame, *shape,
             {.shape = *shape, .addresses = addresses, .scratch = frame.scratch});
    return;
  }
  const int64_t elements = count(product.batch, frame.sizes) * count(product.rows, frame.sizes) *
                           frame.sizes[product.columns.extent];
  if (elements != 0) std::memset(frame.at(product.c), 0, elements * byte_width(product.dtype));
}

void run_rows(const Product& product, const Frame& frame, const Offsets& addresses, Range rows,
              int thread) {
  const std::optional<ProductShape> whole = shape_of(product, frame.sizes);
  const int64_t each = count(product.rows, frame.sizes);
  if (!whole) {
    const Strides strides(product, frame.sizes);
    const int64_t bytes = frame.sizes[product.columns.extent] * byte_width(product.dtype);
    for (int64_t row = rows.begin; bytes != 0 && row < rows.begin + rows.size; ++row) {
      const Offsets at =
          strides.offsets(product.batch, row / each) + strides.offsets(product.rows, row % each);
      std::memset(to_pointer(addresses.c + at.c), 0, bytes);
    }
    return;
  }
  ProductPart part{
      .shape = *whole, .addresses = addresses, .scratch = frame.scratch.subspan(thread, 1)};
  while (rows.size > 0) {
    part.first_matrix = rows.begin / each;
    part.first_row = rows.begin % each;
    part.shape.rows = std::min(rows.size, each - part.first_row);
    part.shape.batch = part.shape.rows == each ? rows.size / each : 1;
    multiply(product, frame, *whole, part);
    const int64_t done = part.shape.batch * part.shape.rows;
    rows = {rows.begin + done, rows.size - done};
  }
}

}  // namespace pliant::runtime
