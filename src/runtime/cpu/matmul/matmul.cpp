#include "runtime/cpu/matmul/matmul.h"

#include <alloca.h>

#include <algorithm>
#include <cstring>

#include "runtime/cpu/matmul/dots.h"
#include "runtime/cpu/matmul/part.h"
#include "runtime/cpu/matmul/stream.h"
#include "runtime/cpu/matmul/tiles.h"
#include "runtime/threads/thread_pool.h"

namespace pliant::runtime::cpu {
namespace {

/// Each adds the terms in an order of its own, so the choice must depend on the shape alone.
enum class Driver : uint8_t { Tiles, Streams, Dots, TransposedDots };

Driver driver_for(const Matmul& matmul, const MatmulShape& shape, std::span<const int64_t> sizes) {
  if (matmul.kernels.dots && (matmul.fusion || sizes[matmul.k[0].b] == 1)) {
    if (suits_dots(shape)) return Driver::Dots;
    const bool can_be_transposed = shape.columns == 1 && !matmul.fusion &&
                                   matmul.b_dtype == matmul.dtype && matmul.rows.size() == 1 &&
                                   sizes[matmul.rows[0].c] == 1;
    if (can_be_transposed && suits_dots(transposed(shape))) return Driver::TransposedDots;
  }
  return suits_streams(shape) ? Driver::Streams : Driver::Tiles;
}

/// Streams have segments of their own, within the pieces that their threads take.
int64_t count_segments(Driver driver, const MatmulShape& shape) {
  if (driver == Driver::Streams) return 1;
  return (driver == Driver::Tiles ? shape.tile_segments() : dot_segments(shape)).count();
}

void multiply(const Matmul& matmul, const Frame& frame, Driver driver, const MatmulPart& part) {
  switch (driver) {
    case Driver::Tiles:
      multiply_by_tiles(matmul, frame, part);
      break;
    case Driver::Streams:
      multiply_by_streams(matmul, frame, part);
      break;
    case Driver::Dots:
    case Driver::TransposedDots:
      multiply_by_dots(matmul, frame, part, driver == Driver::TransposedDots);
      break;
  }
}

/// Each task sums its part of K into a copy of the result, which is dense, and the copies are then
/// added. They lie at the start of the threads' scratch, and the driver gets the rest.
void split_k(const Matmul& matmul, const Frame& frame, Driver driver, const MatmulPart& whole,
             const SplitKPlan& plan) {
  const int64_t copy_bytes = result_copy_bytes(whole.shape);
  const auto result_of = [&](int64_t task) {
    if (task == 0) return to_pointer(whole.addresses.c);
    return whole.scratch[task / kResultCopies] +
           task % kResultCopies * (copy_bytes / kResultCopies);
  };
  parallel_for(plan.tasks, plan.threads, [&](int64_t task, int thread) {
    std::byte* const scratch = whole.scratch[thread] + copy_bytes;
    const int64_t first = task * plan.task_segments;
    MatmulPart part = whole;
    part.addresses.c = reinterpret_cast<intptr_t>(result_of(task));
    part.segments = {first, std::min(plan.task_segments, whole.segments.size - first)};
    part.scratch = {&scratch, 1};
    multiply(matmul, frame, driver, part);
  });
  add_pairwise(plan.tasks, result_of, whole.shape.result_bytes(), whole.shape.dtype);
}

/// Calls `body` with the arguments of the matmul's fusion, or with null if it has none. They are on
/// the stack, since a repeated call must allocate nothing.
template <class Body>
void with_arguments(const Matmul& matmul, const Frame& frame, const Body& body) {
  if (!matmul.fusion) return body(nullptr);
  const MatmulFusion& fusion = *matmul.fusion;
  auto* const arguments = static_cast<int64_t*>(
      alloca((fusion.buffers.size() + fusion.sizes.size() + 1) * sizeof(int64_t)));
  int64_t* next = arguments;
  for (const Address& at : fusion.buffers) *next++ = reinterpret_cast<intptr_t>(frame.at(at));
  for (const SizeId size : fusion.sizes) *next++ = frame.sizes[size];
  body(arguments);
}

/// The tile that sets MR and NR: the widest that covers the rows and leaves at most an eighth of
/// the columns over, or else the tallest.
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

std::optional<MatmulShape> shape_of(const Matmul& matmul, std::span<const int64_t> sizes) {
  const int64_t rows = count(matmul.rows, sizes);
  const MatmulSchedule& schedule = matmul.schedules.at(sizes);
  const Tile& leading =
      leading_tile(schedule.tiles, matmul.kernels.lanes, rows, sizes[matmul.columns.extent]);
  const int64_t element_bytes = byte_width(matmul.dtype);
  const MatmulFusion* fusion = matmul.fusion ? &*matmul.fusion : nullptr;
  MatmulShape shape{.batch = count(matmul.batch, sizes),
                    .rows = rows,
                    .columns = sizes[matmul.columns.extent],
                    .k = count(innermost(matmul.k), sizes),
                    .taps = count(innermost(outer(matmul.k)), sizes),
                    .passes = count(outer(outer(matmul.k)), sizes),
                    .dtype = matmul.dtype,
                    .element_bytes = element_bytes,
                    .b_element_bytes = byte_width(matmul.b_dtype),
                    .word = element_bytes / byte_width(matmul.a_dtype.value_or(matmul.dtype)),
                    .fusion = fusion,
                    .tile_rows = leading.rows,
                    .tile_columns = int64_t{leading.vectors} * matmul.kernels.lanes,
                    .vector_bytes = matmul.kernels.lanes * element_bytes,
                    .b_has_contiguous_rows =
                        fusion != nullptr ? !fusion->reads_along_k : sizes[matmul.columns.b] == 1,
                    .has_borders = !matmul.borders.empty(),
                    .schedule = &schedule};
  const bool is_empty = shape.batch == 0 || shape.rows == 0 || shape.columns == 0 || shape.k == 0 ||
                        shape.taps == 0 || shape.passes == 0;
  if (is_empty) return std::nullopt;
  shape.matrices = shape.batch;
  // A B that repeats its elements, as the windows of an image do, may be too large to count.
  const double b_bytes = static_cast<double>(shape.batch * shape.columns * shape.b_element_bytes) *
                         static_cast<double>(shape.terms());
  shape.b_bytes = fusion != nullptr ? sizes[fusion->bytes_read]
                                    : static_cast<int64_t>(std::min(b_bytes, 0x1p62));
  shape.segment_terms = choose_segment_terms(shape);
  return shape;
}

int64_t scratch_bytes(const Matmul& matmul, std::span<const int64_t> sizes) {
  const std::optional<MatmulShape> shape = shape_of(matmul, sizes);
  if (!shape) return 0;
  return result_copy_bytes(*shape) +
         (suits_streams(*shape) ? stream_scratch_bytes(*shape) : tile_scratch_bytes(*shape));
}

bool rounds_alike(const Matmul& matmul, std::span<const int64_t> a, std::span<const int64_t> b) {
  const std::optional<MatmulShape> x = shape_of(matmul, a), y = shape_of(matmul, b);
  if (!x || !y) return !x && !y;
  // Streams cut K by the size of B, so they are never known to round alike.
  const Driver driver = driver_for(matmul, *x, a);
  return x->schedule == y->schedule && x->segment_terms == y->segment_terms &&
         driver != Driver::Streams && driver == driver_for(matmul, *y, b);
}

void run(const Matmul& matmul, const Frame& frame) {
  if (const std::optional<MatmulShape> shape = shape_of(matmul, frame.sizes)) {
    const auto address = [&](const Address& at) {
      return reinterpret_cast<intptr_t>(frame.at(at));
    };
    const Driver driver = driver_for(matmul, *shape, frame.sizes);
    MatmulPart whole{
        .shape = *shape,
        .addresses = {address(matmul.a), matmul.fusion ? 0 : address(matmul.b), address(matmul.c)},
        .segments = {0, count_segments(driver, *shape)},
        .scratch = frame.scratch};
    const SplitKPlan plan =
        plan_split_k(driver == Driver::TransposedDots ? transposed(*shape) : *shape,
                     whole.segments.size, frame.threads());
    with_arguments(matmul, frame, [&](const int64_t* arguments) {
      whole.arguments = arguments;
      if (plan.threads > 1) {
        split_k(matmul, frame, driver, whole, plan);
      } else {
        multiply(matmul, frame, driver, whole);
      }
    });
    return;
  }
  // An empty sum is 0.
  const int64_t elements = count(matmul.batch, frame.sizes) * count(matmul.rows, frame.sizes) *
                           frame.sizes[matmul.columns.extent];
  if (elements != 0) std::memset(frame.at(matmul.c), 0, elements * byte_width(matmul.dtype));
}

void run_rows(const Matmul& matmul, const Frame& frame, const Offsets& addresses, Range rows,
              int thread) {
  const std::optional<MatmulShape> whole = shape_of(matmul, frame.sizes);
  const int64_t each = count(matmul.rows, frame.sizes);
  if (!whole) {
    const Strides strides(matmul, frame.sizes);
    const int64_t bytes = frame.sizes[matmul.columns.extent] * byte_width(matmul.dtype);
    for (int64_t row = rows.begin; bytes != 0 && row < rows.begin + rows.size; ++row) {
      const Offsets at =
          strides.offsets(matmul.batch, row / each) + strides.offsets(matmul.rows, row % each);
      std::memset(to_pointer(addresses.c + at.c), 0, bytes);
    }
    return;
  }
  // The whole matmul's shape chooses the driver, so that all parts round alike.
  const Driver driver = driver_for(matmul, *whole, frame.sizes);
  MatmulPart part{.shape = *whole,
                  .addresses = {addresses.a, matmul.fusion ? 0 : addresses.b, addresses.c},
                  .segments = {0, count_segments(driver, *whole)},
                  .scratch = frame.scratch.subspan(thread, 1)};
  with_arguments(matmul, frame, [&](const int64_t* arguments) {
    part.arguments = arguments;
    while (rows.size > 0) {
      part.first_matrix = rows.begin / each;
      part.first_row = rows.begin % each;
      part.shape.rows = std::min(rows.size, each - part.first_row);
      part.shape.batch = part.shape.rows == each ? rows.size / each : 1;
      multiply(matmul, frame, driver, part);
      const int64_t done = part.shape.batch * part.shape.rows;
      rows = {rows.begin + done, rows.size - done};
    }
  });
}

}  // namespace pliant::runtime::cpu
